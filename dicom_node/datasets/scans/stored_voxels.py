"""Where a NRRD or MetaImage file keeps its voxels, and whether compressed voxels match their checksum."""

import gzip
import os
import re
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from dicom_node.datasets.problems import DatasetError

_CHUNK_BYTES = 1 << 20
_FIELD = re.compile(r"([^:=]*)[:=](.*)")
_NRRD, _METAIMAGE = (".nrrd", ".nhdr"), (".mha", ".mhd")


@dataclass(frozen=True)
class StoredVoxels:
    file: Path
    """The image file itself, or the data file that it names."""
    offset_bytes: int = 0
    compressed: bool = False

    @classmethod
    def of(cls, image: Path) -> "StoredVoxels":
        """For NIfTI, the whole file. Raises `OSError`."""
        suffix = image.suffix.lower()
        if suffix not in _NRRD + _METAIMAGE:
            return cls(image, compressed=suffix == ".gz")
        fields = {}
        with image.open("rb") as file:
            # A NRRD header ends with an empty line, and a MetaImage header with the name of its data file.
            while line := os.fsdecode(file.readline(_CHUNK_BYTES)).strip():
                if field := _FIELD.match(line):
                    fields[field[1].replace(" ", "").lower()] = field[2].strip()
                if "elementdatafile" in fields:
                    break
            header_bytes = file.tell()
        compressed = fields.get("encoding", "").lower() in ("gzip", "gz")
        compressed |= fields.get("compresseddata", "").lower() in ("true", "t", "1")
        # Where other content comes first, the compressed voxels are left to ITK to find.
        compressed &= fields.get("lineskip", "0") == fields.get("headersize", "0") == "0"
        name = fields.get("datafile") or fields.get("elementdatafile") or "LOCAL"
        if name.upper() == "LOCAL":
            return cls(image, header_bytes, compressed)
        return cls(image.parent / name, 0, compressed)

    def checked_size_bytes(self) -> int:
        """The size once uncompressed. Raises `DatasetError` if the checksum is missing or wrong."""
        if not self.compressed:
            return self.file.stat().st_size - self.offset_bytes
        with self.file.open("rb") as file:
            file.seek(self.offset_bytes)
            is_gzip = file.peek(2).startswith(b"\x1f\x8b")
            try:
                return _gzip_size(file) if is_gzip else _zlib_size(file)
            except (EOFError, gzip.BadGzipFile, zlib.error) as error:
                raise DatasetError(f"it is truncated or corrupt ({error})") from None


def _gzip_size(file: BinaryIO) -> int:
    with gzip.open(file) as stream:
        return sum(map(len, iter(lambda: stream.read(_CHUNK_BYTES), b"")))


def _zlib_size(file: BinaryIO) -> int:
    stream, size = zlib.decompressobj(), 0
    while not stream.eof:
        if not (piece := stream.unconsumed_tail or file.read(_CHUNK_BYTES)):
            raise EOFError("the compressed voxels end early")
        size += len(stream.decompress(piece, _CHUNK_BYTES))
    return size
