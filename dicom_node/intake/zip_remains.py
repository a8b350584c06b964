"""What can still be read of a zip that cannot be opened, such as one whose end is cut off."""

import mmap
import re
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from dicom_node.intake.upload_files import ENCRYPTED

_START_BYTES = 2**16
"""Enough for a DICOM header as far as its UIDs."""
# A local file header (APPNOTE 4.3.7): the flags and the method, and then the lengths of two fields.
_LOCAL_HEADER = re.compile(rb"PK\x03\x04.{2}(.{4}).{16}(.{4})", re.DOTALL)


def starts_of_members(path: Path) -> Iterator[bytes]:
    """The first bytes of each member, or none if it cannot be unpacked. No checksum vouches for them."""
    if not path.stat().st_size:
        return
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        at = 0
        # Not `finditer`, which would keep the map from closing if the caller stops early.
        while found := _LOCAL_HEADER.search(content, at):
            flags, method, *lengths = struct.unpack("<4H", found[1] + found[2])
            at = found.end() + sum(lengths)
            yield b"" if flags & ENCRYPTED else _unpacked(content[at : at + _START_BYTES], method)


def _unpacked(packed: bytes, method: int) -> bytes:
    if method == zipfile.ZIP_DEFLATED:
        with suppress(zlib.error):
            return zlib.decompressobj(-zlib.MAX_WBITS).decompress(packed, _START_BYTES)
    return packed if method == zipfile.ZIP_STORED else b""
