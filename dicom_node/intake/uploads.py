"""Puts uploaded files, and the members of uploaded zips, into the inbox as C-STORE does."""

import io
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import BinaryIO

from dicom_node.intake.loss_notes import LossNotes, LostImage, lost_image_in, lost_image_of
from dicom_node.intake.upload_files import DAMAGED_ZIP, UnreadableZip, UploadedFile, files_in, unpacked_sizes
from dicom_node.intake.upload_losses import Siblings
from dicom_node.intake.zip_remains import starts_of_members
from dicom_node.reading.errors import NotDicom, ReadError
from dicom_node.reading.formats import CT_SOP_CLASSES
from dicom_node.reading.headers.files import read_header
from dicom_node.reading.headers.header import Header
from storage.files.inbox import GB, Inbox, NoRoom, new_transfer


class BadUpload(Exception):
    """The whole upload was refused. The message says why."""


class TooLarge(BadUpload):
    """The upload is over the limit of its size or of its number of files."""


@dataclass(frozen=True)
class UploadLimits:
    gb: float
    """The limit on size, which applies both as sent and when unpacked."""
    files: int

    def check(self, size: int, files: int, suffix: str = "") -> None:
        if size > self.gb * GB:
            raise TooLarge(f"the upload is over the limit of {self.gb:g} GB{suffix}")
        if files > self.files:
            raise TooLarge(f"the upload is over the limit of {self.files:,} files{suffix}")


@dataclass(frozen=True)
class UploadFailure:
    why: str
    header: Header | None = None
    damaged: bool = True


@dataclass
class UploadOutcome:
    taken: list[Header] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)
    """A message for each file that is not a DICOM object, such as a DICOMDIR, a viewer or a note."""
    failed: list[UploadFailure] = field(default_factory=list)


def store_upload(
    parts: Sequence[UploadedFile],
    inbox: Inbox,
    limits: UploadLimits,
    *,
    sender: str,
    study_uid: str | None = None,
) -> UploadOutcome:
    """Put the uploaded instances into the inbox. With `study_uid`, those of other studies fail.

    Raises `BadUpload` or `NoRoom` before anything is stored. If the disk fills later, it raises OSError and
    releases nothing, so that what was stored counts as a transfer that was cut off.
    """
    upload, readable, sizes = _Upload(inbox, limits, sender, study_uid), [], []
    for part in parts:
        try:
            sizes += unpacked_sizes(part)
            readable.append(part)
        except UnreadableZip as error:
            upload.fail_zip(part, str(error))
    limits.check(sum(sizes), len(sizes), " when unpacked")
    if not inbox.has_room(sum(sizes) + max(sizes, default=0)):
        raise NoRoom("the disk is too full for this upload")
    for part in readable:
        for file in files_in(part):
            upload.take(file)
    return upload.finish()


class _Upload:
    def __init__(self, inbox: Inbox, limits: UploadLimits, sender: str, study_uid: str | None) -> None:
        self._inbox, self._sender, self._study_uid = inbox, sender, study_uid
        self._members_left = limits.files
        """How many more members of zips that cannot be opened are looked at."""
        self._outcome = UploadOutcome()
        # One for each study: files come in any order, so the start of one study is not the end of another.
        self._transfers: dict[tuple[str, bool], str] = defaultdict(new_transfer)
        self._parsed: list[tuple[str, Header]] = []
        self._lost: list[tuple[str, LostImage]] = []
        self._lost_in_zips: list[LostImage] = []
        self._headerless: list[tuple[UploadedFile, str]] = []
        """Files that do not start as DICOM does, each with the reason."""

    def take(self, file: UploadedFile) -> None:
        if file.is_named_as_zip and file.is_zip:
            self.fail_zip(file, f"{file.name} is a zip inside a zip: send it by itself")
            return
        with file.path.open("rb") as stream:
            try:
                header = read_header(stream, name=file.name, inflate_all=True)
            except NotDicom as error:
                if file.is_named_as_zip:
                    self.fail_zip(file, file.damage or f"{file.name} {DAMAGED_ZIP}")
                else:
                    self._headerless.append((file, str(error)))
            except ReadError as error:
                self._fail(file.damage or str(error))
                self._lose(file, lost_image_in(stream))
            else:
                self._take_parsed(file, stream, header)

    def finish(self) -> UploadOutcome:
        """Note the losses, and then release the transfers."""
        siblings = Siblings(self._parsed)
        for file, why in self._headerless:
            may_be_image = (siblings.may_be_dicom if file.damage else siblings.is_named_as_dicom)(file.name)
            if may_be_image or file.damage:
                self._fail(file.damage or why)
            else:
                self._outcome.passed_over.append(why)
            self._lose(file, LostImage() if may_be_image else None)
        notes = LossNotes(self._inbox)
        attributed = filter(None, (siblings.attribute(*each) for each in self._lost))
        for image in (*attributed, *self._lost_in_zips):
            transfer = self._transfers[image.series[0][0], True]
            notes.add(transfer, image)
            notes.write(transfer)
        for (_, ct), transfer in self._transfers.items():
            self._inbox.release(transfer, ct=ct)
        return self._outcome

    def _take_parsed(self, file: UploadedFile, stream: BinaryIO, header: Header) -> None:
        if self._study_uid not in (None, header.study_uid) and not file.damage:
            self._outcome.failed.append(UploadFailure(f"{file.name} is of another study", header, False))
            return
        if not file.damage:
            self._parsed.append((file.name, header))
        if damage := file.damage or header.damage:
            self._fail(damage, header)
            self._lose(file, lost_image_of(header))
            return
        stream.seek(0)
        ct = header.sop_class_uid in CT_SOP_CLASSES
        chunks = iter(partial(stream.read, 2**20), b"")
        self._inbox.put(chunks, sender=self._sender, transfer=self._transfers[header.study_uid, ct], ct=ct)
        self._outcome.taken.append(header)

    def fail_zip(self, file: UploadedFile, why: str) -> None:
        """Nothing is taken from it, but each image whose header is found counts against its own series."""
        self._fail(why)
        for start in islice(starts_of_members(file.path), self._members_left):
            self._members_left -= 1
            if (image := lost_image_in(io.BytesIO(start))) and image.series:
                self._lost_in_zips.append(image)

    def _fail(self, why: str, header: Header | None = None) -> None:
        self._outcome.failed.append(UploadFailure(why, header))

    def _lose(self, file: UploadedFile, image: LostImage | None) -> None:
        if image:
            self._lost.append((file.name, image))
