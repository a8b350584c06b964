"""Parsing one DICOM file up to its Pixel Data, and checking that the Pixel Data is complete."""

import errno
import io
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

from pydicom import Dataset, FileMetaDataset, uid
from pydicom.filereader import read_dataset
from pydicom.tag import BaseTag

from dicom_node.reading.errors import NotDicom, ReadError
from dicom_node.reading.formats import CT_SOP_CLASSES
from dicom_node.reading.headers.attributes import Attributes
from dicom_node.reading.headers.deflate import InflatedOnDemand
from dicom_node.reading.headers.from_dataset import summarise
from dicom_node.reading.headers.header import Header
from dicom_node.reading.limits import GIB, MAX_HEADER_BYTES, MAX_OBJECT_BYTES

_PIXEL_DATA = 0x7FE00010
_UNDEFINED_LENGTH = 0xFFFFFFFF
_ITEM = struct.Struct("<HHL")
_ORDINARY_PIXEL_BYTES = 1024 * 1024 * 2
_MOST_EMPTY_TAGS = 100
# With an explicit VR, what is read as the length is far greater.
_LONGEST_COMMAND_VALUE = 1024
# Some archives save the bare data set. It starts with group 0002 or 0008, or with the length of group 0000.
_BARE_STARTS = (b"\x02\x00", b"\x08\x00", _ITEM.pack(0, 0, 4))


@dataclass(frozen=True)
class PixelDataLocation:
    data_set_at: int
    """Where the data set starts in the file."""
    value_at: int
    """Where the value of Pixel Data starts in the data set, inflated if need be."""
    length: int | None
    """Of that value; None if it is encapsulated."""


@dataclass(frozen=True, eq=False)
class DicomFile:
    path: Path
    header: Header
    location: PixelDataLocation | None
    cached_dataset: Dataset | None = field(default=None, repr=False)

    def dataset(self) -> Dataset:
        """Every attribute that comes before the pixels."""
        if self.cached_dataset is not None:
            return self.cached_dataset
        with self.path.open("rb") as stream:
            return _parse(stream, self.path.name)[2]

    def without_dataset(self) -> "DicomFile":
        """A copy that parses its dataset again on demand, and so takes a twentieth of the memory."""
        return replace(self, cached_dataset=None)


def open_file(path: Path) -> DicomFile:
    """Parse a file. Raises `ReadError` if its series is unknown; other damage is in `header.damage`.

    An OSError says nothing about the content and may be temporary, so it is raised as it is.
    """
    with path.open("rb") as stream:
        header, location, dataset = _parse(stream, path.name)
    # A series needs the dataset of only one of its images, and that of a single slice is soon parsed again.
    return DicomFile(path, header, location, None if len(header.frames) == 1 else dataset)


def read_header(
    file: Path | bytes | BinaryIO, *, name: str = "the object", inflate_all: bool = False
) -> Header:
    """The header of a DICOM file, given as a path, as its bytes, or as a stream that can seek.

    `name` is what messages call a file that has no path. With `inflate_all`, even a large deflated object is
    checked for truncation. Raises as `open_file` does.
    """
    if isinstance(file, Path):
        with file.open("rb") as stream:
            return _parse(stream, file.name, inflate_all)[0]
    return _parse(io.BytesIO(file) if isinstance(file, bytes) else file, name, inflate_all)[0]


def read_meta_uids(stream: BinaryIO) -> tuple[str, str]:
    """The SOP Class and SOP Instance UID in the File Meta Information. Each is empty if it cannot be read."""
    with suppress(ReadError), _as_read_error("the object"):
        values = Attributes([_read_file_meta(stream, "the object")[0]], ["latin_1"])
        return values.text("MediaStorageSOPClassUID"), values.text("MediaStorageSOPInstanceUID")
    return "", ""


@contextmanager
def _as_read_error(name: str) -> Iterator[None]:
    """Turn the many errors that pydicom raises on a broken stream, some of which quote it, into one."""
    try:
        yield
    except ReadError:
        raise
    except Exception as error:
        # pydicom raises an OSError of its own, with no number, for any failure inside a sequence.
        for cause in (error, error.__context__):
            # EINVAL comes from seeking to where a corrupt length points.
            if isinstance(cause, OSError) and cause.errno not in (None, errno.EINVAL):
                raise cause from None
        raise ReadError(f"{name} is truncated or corrupt: its header cannot be parsed") from error


def _parse(
    stream: BinaryIO, name: str, inflate_all: bool = False
) -> tuple[Header, PixelDataLocation | None, Dataset]:
    with _as_read_error(name):
        size = stream.seek(0, io.SEEK_END)
        meta, syntax = _read_file_meta(stream, name)
        data_set_at = start = stream.tell()
        if syntax == uid.DeflatedExplicitVRLittleEndian:
            inflated = InflatedOnDemand(stream, MAX_HEADER_BYTES)
            stream, start = inflated, 0
            stop = _StopCondition(stream, inflated.may_reach, partial(_has_pixels, inflated, inflate_all))
        else:
            stop = _StopCondition(stream, lambda end: end <= size, lambda end, _: end <= size)
        dataset = read_dataset(
            stream, syntax == uid.ImplicitVRLittleEndian, syntax != uid.ExplicitVRBigEndian, stop_when=stop
        )
        dataset.file_meta = meta
        if size > MAX_OBJECT_BYTES:
            stop.fault = f"is {size / GIB:.1f} GiB; the limit is {MAX_OBJECT_BYTES // GIB} GiB"
        elif stop.encapsulated:
            stop.fault = _fragment_fault(stream, stop.pixels_at)
        header = summarise(dataset, syntax, name=name, damage=stop.fault and f"{name} {stop.fault}")
    if header.damage or header.sop_class_uid not in CT_SOP_CLASSES:
        return header, None, dataset
    if fault := _pixel_fault(stop, header):
        return header.model_copy(update={"damage": f"{name} {fault}"}), None, dataset
    length = None if stop.encapsulated else stop.pixel_bytes
    return header, PixelDataLocation(data_set_at, stop.pixels_at - start, length), dataset


def _has_pixels(inflated: InflatedOnDemand, inflate_all: bool, end: int, length: int) -> bool:
    """Whether deflated Pixel Data is complete. Large data is checked only with `inflate_all`."""
    if length <= _ORDINARY_PIXEL_BYTES:
        return inflated.may_reach(end)
    return not inflate_all or inflated.skip_to(end)


def _read_file_meta(stream: BinaryIO, name: str) -> tuple[FileMetaDataset, str]:
    stream.seek(0)
    start = stream.read(132)
    if not start:
        raise NotDicom(f"{name} is empty")
    if start[128:] != b"DICM":
        if len(start) < 132 or not start.startswith(_BARE_STARTS):
            raise NotDicom(f"{name} is not a DICOM file")
        stream.seek(0)
    meta = FileMetaDataset()
    if _peek(stream).startswith(b"\x02\x00"):
        meta = FileMetaDataset(read_dataset(stream, False, True, stop_when=lambda tag, *_: tag >> 16 != 2))
    _skip_command_set(stream)
    values = Attributes([meta], ["latin_1"])
    if values.text("MediaStorageSOPClassUID") == uid.MediaStorageDirectoryStorage:
        raise NotDicom(f"{name} is a DICOMDIR")
    if not (syntax := values.text("TransferSyntaxUID")):
        syntax = uid.ExplicitVRLittleEndian if _peek(stream)[4:6].isalpha() else uid.ImplicitVRLittleEndian
        meta.TransferSyntaxUID = syntax
    return meta, str(syntax)


def _peek(stream: BinaryIO) -> bytes:
    """The next element's tag and length, which are left unread."""
    start = stream.read(_ITEM.size)
    stream.seek(-len(start), io.SEEK_CUR)
    return start


def _skip_command_set(stream: BinaryIO) -> None:
    """Skip a C-STORE command that a receiver left in the file. It is Implicit VR whatever the data set is."""
    while len(start := _peek(stream)) == _ITEM.size and any(start):
        group, _, length = _ITEM.unpack(start)
        if group or length > _LONGEST_COMMAND_VALUE:
            return
        stream.seek(_ITEM.size + length, io.SEEK_CUR)


@dataclass
class _StopCondition:
    """A `stop_when` callback that stops at Pixel Data, or at an element with an impossible length."""

    stream: BinaryIO
    reaches: Callable[[int], bool]
    """Whether the stream is at least so long."""
    has_pixels: Callable[[int, int], bool]
    """Whether the stream holds Pixel Data that has this end and this length."""
    fault: str | None = None
    pixels_at: int = 0
    pixel_bytes: int = 0
    empty_tags: int = 0

    @property
    def encapsulated(self) -> bool:
        return self.pixel_bytes == _UNDEFINED_LENGTH

    def __call__(self, tag: BaseTag, vr: str | None, length: int) -> bool:
        at, number = self.stream.tell(), int(tag)
        end = at if length == _UNDEFINED_LENGTH else at + length
        if not (self.has_pixels(end, end - at) if number == _PIXEL_DATA else self.reaches(end)):
            self.fault = "is truncated"
        elif number == _PIXEL_DATA:
            self.pixels_at, self.pixel_bytes = at, length
        elif end > MAX_HEADER_BYTES:
            self.fault = f"has a header over the limit of {MAX_HEADER_BYTES >> 20} MiB"
        else:
            # A run of zero bytes parses as millions of empty elements.
            self.empty_tags += number == 0
            return self.empty_tags > _MOST_EMPTY_TAGS
        return True


def _pixel_fault(stop: _StopCondition, header: Header) -> str | None:
    if not stop.pixel_bytes:
        return "has no pixels"
    if header.pixels is None:
        return "does not say how its pixels are laid out"
    expected = header.pixels.frame_bytes * len(header.frames)
    # Some writers leave spare bytes at the end. Decoding tells those from a wrong number of columns.
    if not stop.encapsulated and not 0 <= stop.pixel_bytes - expected < header.pixels.frame_bytes:
        return f"is corrupt: it has {stop.pixel_bytes:,} bytes of pixels where {expected:,} belong"
    return None


def _fragment_fault(stream: BinaryIO, at: int) -> str | None:
    """What is wrong with the items of the encapsulated Pixel Data that starts at `at`, if anything."""
    while True:
        stream.seek(at)
        if len(item := stream.read(_ITEM.size)) < _ITEM.size:
            return "is truncated"
        group, element, length = _ITEM.unpack(item)
        if (group, element) != (0xFFFE, 0xE000):
            return (
                None if (group, element) == (0xFFFE, 0xE0DD) else "is corrupt: its fragments are out of step"
            )
        at += _ITEM.size + length
