"""Finding what a node holds of a patient. The headers decide, since one study may name several patients."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sqlalchemy import Row

from dicom_node.intake.entry_contents import UNREADABLE, stored_key
from dicom_node.intake.loss_notes import series_key
from dicom_node.reading.errors import ReadError
from dicom_node.reading.headers.files import read_header
from dicom_node.reading.headers.header import Identity
from dicom_node.runtime.stores import Stores
from dicom_node.service.maintenance import Refused
from storage import erasure
from storage.files.inbox_entries import Arrival, parse_entry
from storage.records import audit_erasure

_HEADER_BYTES = 2**20
# In little endian, with or without the VR. The value is at most 64 characters, of up to four bytes.
_ID, _ISSUER = (
    re.compile(re.escape(tag) + rb"(?:LO(.)\0|(.)\0\0\0)(.{0,256})", re.DOTALL)
    for tag in (b"\x10\0\x20\0", b"\x10\0\x21\0")
)


@dataclass(frozen=True)
class Patient:
    id: str
    issuer: str
    """Empty for the images that name none."""

    def is_named_by(self, who: Identity) -> bool:
        return (who.patient_id, who.issuer_of_patient_id) == (self.id, self.issuer)


@dataclass(frozen=True)
class Found:
    """An object that has the patient's ID."""

    who: Identity
    study_uid: str
    """That under which it is indexed, or would be."""
    series_uid: str = ""
    key: str = ""
    """Where it is in the store, or would be. Empty for work in progress."""
    file: Path | None = None
    """Where it lies, if it is not indexed."""

    @property
    def is_readable(self) -> bool:
        return not self.study_uid.startswith(UNREADABLE)


@dataclass(frozen=True)
class Holdings:
    patient: Patient
    found: list[Found]
    other_issuers: list[str]
    """Those under which the same ID is another patient's."""
    audit_entries: int
    """How many have the ID. They outlive the images."""


def survey(stores: Stores, patient_id: str, issuer: str | None) -> Holdings:
    """Raises `Refused` if no issuer is given, and the ID has several."""
    if not (patient_id := patient_id.strip()):
        raise Refused("the patient ID is empty")
    # The inbox comes first, so that an image that is indexed meanwhile is not missed.
    found = [each for path in _loose_files(stores) if (each := _read(path))]
    found += _indexed(stores, patient_id)
    found = [each for each in found if each.who.patient_id == patient_id]
    issuers = sorted({each.who.issuer_of_patient_id for each in found})
    if issuer is None and len(issuers) > 1:
        choices = " or ".join(f"--issuer {each!r}" for each in issuers)
        raise Refused(f"that ID has several issuers, and so may be several patients'. Choose with {choices}")
    patient = Patient(patient_id, (issuers or [""])[0] if issuer is None else issuer.strip())
    own = [each for each in found if patient.is_named_by(each.who)]
    with stores.database.reading() as connection:
        audit_entries = audit_erasure.count_naming(connection, patient_id)
    return Holdings(patient, own, [each for each in issuers if each != patient.issuer], audit_entries)


def instances_of(patient: Patient, rows: Sequence[Row], unreadable: Collection[str]) -> list[Row]:
    """Which of these instances are the patient's. The files in `unreadable` are known to be."""
    named = [row for row in rows if patient.is_named_by(_identity(row.header)) or row.file in unreadable]
    # An image that was corrected to this patient was theirs before, too.
    images = {(row.series_uid, row.sop_uid) for row in named if row.current}
    earlier = [row for row in rows if not row.current and (row.series_uid, row.sop_uid) in images]
    ids = {row.id for row in (*named, *earlier)}
    # So is an object that names nobody, if it lies in a study in which nobody else is left.
    shared = {row.study_id for row in rows if row.id not in ids and _identity(row.header).patient_id}
    alone = {row.study_id for row in rows if row.id in ids and UNREADABLE not in row.header} - shared
    return [row for row in rows if row.id in ids or row.study_id in alone]


def _identity(header: dict[str, Any]) -> Identity:
    return Identity.model_validate(header.get("identity", {}))


def _loose_files(stores: Stores) -> list[Path]:
    in_progress = (path for each in stores.work_in_progress() for path in (each, *each.rglob("*")))
    return [*stores.inbox.files(), *filter(Path.is_file, in_progress)]


def _indexed(stores: Stores, patient_id: str) -> list[Found]:
    with stores.database.reading() as connection:
        rows = erasure.instances_in(connection, erasure.studies_naming(connection, patient_id))
        unreadable = erasure.instances_in(connection, erasure.studies_starting(connection, f"{UNREADABLE}."))
    found = [Found(_identity(row.header), row.study_uid, row.series_uid, row.file) for row in rows]
    for row in (row for row in unreadable if row.file):
        with stores.files.fetch([row.file]) as (path,), suppress(FileNotFoundError):
            found.append(Found(_search(path), row.study_uid, key=row.file))
    return found


def _read(path: Path) -> Found | None:
    """None if it has gone meanwhile. Raises OSError if it cannot be read, as it may be the patient's."""
    entry = parse_entry(path.parent, path.name)
    key, transfer = (stored_key(entry), entry.transfer) if isinstance(entry, Arrival) else ("", "")
    with suppress(FileNotFoundError), path.open("rb") as file:
        # Of work in progress, an archive of many files is not one patient's.
        is_object = key or file.read(132)[128:] == b"DICM"
        with suppress(ReadError):
            header = read_header(path)
            return Found(header.identity, *series_key(header), key, path)
        if is_object:
            return Found(_search(path), f"{UNREADABLE}.{transfer}", key=key, file=path)
    return None


def _search(path: Path) -> Identity:
    """The ID and its issuer in a file that is too damaged to be parsed."""
    with path.open("rb") as file:
        start = file.read(_HEADER_BYTES)

    def value(element: re.Pattern[bytes]) -> str:
        match = element.search(start)
        return match[3][: ord(match[1] or match[2])].decode(errors="replace").strip(" \0") if match else ""

    return Identity(patient_id=value(_ID), issuer_of_patient_id=value(_ISSUER))
