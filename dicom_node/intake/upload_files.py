"""The files of an upload: its parts, and the members of those that are zips."""

import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePath

from dicom_node.reading.file_names import is_attribute_file

DAMAGED_ZIP = "is a damaged or incomplete zip"
_HEADER_BYTES = 2**14
_ZIP_STARTS = (b"PK\x03\x04", b"PK\x05\x06")
ENCRYPTED, _UTF8_NAME = 1 << 0, 1 << 11
# Python unpacks the other methods with no bound on memory.
_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_BROKEN_ZIP = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError)


class UnreadableZip(Exception):
    """Nothing can be taken from a zip. The message names it and says why."""


@dataclass(frozen=True)
class UploadedFile:
    name: str
    """The file's name as the sender gave it. It is never used as a path."""
    path: Path
    damage: str | None = None
    """Why a member of a zip could not be unpacked. `path` then holds what came out of it."""
    is_named: bool = True
    """False if the sender gave no name, so that `name` is made up."""

    @property
    def is_named_as_zip(self) -> bool:
        return self.name.lower().endswith(".zip") and not is_attribute_file(PurePath(self.name).name)

    @property
    def is_zip(self) -> bool:
        with self.path.open("rb") as file:
            return file.read(4) in _ZIP_STARTS


def unpacked_sizes(part: UploadedFile) -> list[int]:
    """The size of a file, or the stated size of each member of a zip. `zipfile` reads no more than that."""
    if not part.is_zip:
        return [part.path.stat().st_size]
    try:
        with zipfile.ZipFile(part.path) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
    except _BROKEN_ZIP as error:
        raise UnreadableZip(f"{part.name} {DAMAGED_ZIP}") from error
    if members and all(map(_why_closed, members)):
        raise UnreadableZip(f"{part.name} {_why_closed(members[0])}")
    return [member.file_size for member in members]


def files_in(part: UploadedFile) -> Iterator[UploadedFile]:
    """Yield the file itself, or each member of a zip in turn."""
    if not part.is_zip:
        yield part
        return
    unpacked = part.path.with_suffix(".member")
    with zipfile.ZipFile(part.path) as archive:
        for member in archive.infolist():
            if not member.is_dir():
                name = f"{part.name}/{_name_of(member)}" if part.is_named else _name_of(member)
                fault = _unpack(archive, member, unpacked)
                yield UploadedFile(name, unpacked, fault and f"{name} {fault}")


def _unpack(archive: zipfile.ZipFile, member: zipfile.ZipInfo, path: Path) -> str | None:
    """Write as much of a member as can be read. Returns why that is not all of it."""
    with path.open("wb") as target:
        if why := _why_closed(member):
            return why
        try:
            with archive.open(member) as source:
                # A small first piece, so that the header survives damage further on.
                target.write(source.read(_HEADER_BYTES))
                shutil.copyfileobj(source, target)
        except _BROKEN_ZIP:
            return "is damaged in the zip"
    return None


def _why_closed(member: zipfile.ZipInfo) -> str | None:
    if member.flag_bits & ENCRYPTED:
        return "is protected by a password: unpack it, and send the folder"
    if member.compress_type not in _ZIP_METHODS:
        return "is not compressed with Deflate: unpack it, and send the folder"
    return None


def _name_of(member: zipfile.ZipInfo) -> str:
    # macOS writes names in UTF-8 without saying so, and `zipfile` then reads them as code page 437.
    if not member.flag_bits & _UTF8_NAME:
        with suppress(UnicodeError):
            return member.filename.encode("cp437").decode()
    return member.filename
