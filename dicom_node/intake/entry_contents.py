"""Reading an inbox entry, and saying what it adds to the index."""

import hashlib
import io
import time
import zlib
from dataclasses import dataclass
from typing import Any, BinaryIO

from dicom_node.intake.loss_notes import LostImage, indexable, lost_image_in, lost_image_of
from dicom_node.reading.errors import ReadError
from dicom_node.reading.formats import CT_SOP_CLASSES
from dicom_node.reading.headers.files import read_header
from dicom_node.reading.headers.header import Header
from storage.files.inbox_entries import Arrival, InboxEntry, LossNote
from storage.indexing import Instance, SeriesTags
from storage.records.losses import Loss, LossCause
from storage.records.studies import StudyTags

UNREADABLE = "unreadable"
"""An object whose header cannot be read is indexed with the header `{UNREADABLE: reason}`."""


@dataclass(frozen=True)
class EntryContents:
    entry: InboxEntry
    instance: Instance | None = None
    loss: Loss | None = None
    fault: str | None = None
    """Why the entry is to be set aside."""
    header: Header | None = None

    def given_up(self, fault: str) -> "EntryContents":
        """What is left to record if the instance cannot be indexed."""
        loss = loss_of(self.entry, lost_image_of(self.header)) if self.header else self.loss
        return EntryContents(self.entry, loss=loss, fault=fault)


def read_entry(entry: InboxEntry) -> EntryContents:
    """Read an entry. Raises if its file cannot be read, or is a note that cannot be parsed."""
    # Opening a named pipe would block.
    if not entry.path.is_file():
        raise io.UnsupportedOperation("not a file")
    if isinstance(entry, Arrival):
        with entry.path.open("rb") as file:
            return _read_object(entry, file)
    if isinstance(entry, LossNote):
        return EntryContents(
            entry, loss=loss_of(entry, LostImage.model_validate_json(entry.path.read_bytes()))
        )
    return EntryContents(entry)


def loss_of(entry: InboxEntry, image: LostImage | None) -> Loss | None:
    if image is None:
        return None
    cause = LossCause.REFUSED if image.refused else LossCause.DAMAGED
    return Loss(entry.name, entry.transfer, entry.time_ns / 1e9, cause, image.sop_uid, image.series)


def study_tags(header: Header) -> StudyTags:
    who, tags = header.identity, header.tags
    study = (header.study_uid, who.patient_id, who.patient_name, who.accession_number)
    # Old equipment writes 1998.03.14 (PS3.5 6.2).
    date = "".join(filter(str.isdigit, header.study_date))[:8]
    return StudyTags(*map(indexable, (*study, date, tags.get("StudyDescription", ""))))


def stored_key(arrival: Arrival) -> str:
    day = time.strftime("%Y-%m-%d", time.gmtime(arrival.time_ns // 10**9))
    return f"images/{day}/{arrival.name}.dcm"


def _read_object(arrival: Arrival, file: BinaryIO) -> EntryContents:
    sha256, crc = hashlib.sha256(), 0
    while chunk := file.read(2**20):
        sha256.update(chunk)
        crc = zlib.crc32(chunk, crc)
    if crc != arrival.crc32:
        fault = "it is not as it was received: the power failed, or the disk is failing"
        return EntryContents(arrival, loss=loss_of(arrival, lost_image_in(file)), fault=fault)
    name, header, loss = f"{arrival.name}.dcm", None, None
    try:
        described = _from_header(header := read_header(file, name=name))
    except ReadError as error:
        loss = loss_of(arrival, lost_image_in(file))
        described = {
            "study": StudyTags(f"{UNREADABLE}.{arrival.transfer}"),
            "series": SeriesTags(""),
            "sop_uid": sha256.hexdigest(),
            "identity": "",
            "header": {UNREADABLE: str(error)},
            "is_ct": False,
        }
    instance = Instance(
        **described,
        sha256=sha256.hexdigest(),
        file=stored_key(arrival),
        sender=arrival.sender,
        transfer=arrival.transfer,
        arrived_at=arrival.time_ns / 1e9,
        fetched=arrival.fetched,
    )
    return EntryContents(arrival, instance, loss, header=header)


def _from_header(header: Header) -> dict[str, Any]:
    series = (header.series_uid, header.modality, header.tags.get("SeriesDescription", ""))
    return {
        "study": study_tags(header),
        "series": SeriesTags(*map(indexable, series)),
        "sop_uid": indexable(header.sop_instance_uid),
        "identity": _identity(header),
        "header": header.model_dump(mode="json", exclude_defaults=True),
        "is_ct": header.sop_class_uid in CT_SOP_CLASSES,
        "damaged": header.damage is not None,
    }


def _identity(header: Header) -> str:
    # Empty parts at the end of a name mean nothing (PS3.5 6.2.1), and archives drop or add them.
    parts = [header.study_uid, *(value.rstrip("^= ") for value in header.identity.model_dump().values())]
    return hashlib.sha256("\\".join(parts).encode()).hexdigest()[:16]
