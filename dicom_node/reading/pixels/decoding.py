"""Decoding a file's Pixel Data into 16-bit words, frame by frame."""

import struct
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from pydicom import uid
from pydicom.encaps import generate_frames

from dicom_node.reading.headers.deflate import inflating
from dicom_node.reading.headers.files import DicomFile
from dicom_node.reading.headers.header import PixelFormat

Words = NDArray[np.uint16]
Shape = tuple[int, int]

# Rows of the right length differ from the next by less than this share of what sheared rows do.
_UNSHEARED_SHARE = 0.95


def encoded_frames(file: DicomFile) -> Iterator[bytes]:
    """Yield each frame's encoded bytes, so that a multi-frame instance is never in memory whole."""
    header, location = file.header, file.location
    assert location is not None and header.pixels is not None
    with file.path.open("rb") as opened:
        stream: BinaryIO = opened
        if header.transfer_syntax_uid == uid.DeflatedExplicitVRLittleEndian:
            stream.seek(location.data_set_at)
            stream = inflating(stream)
            stream.read(location.value_at)
        else:
            stream.seek(location.data_set_at + location.value_at)
        if location.length is None:
            yield from islice(
                generate_frames(stream, number_of_frames=len(header.frames)), len(header.frames)
            )
        else:
            for _ in header.frames:
                yield stream.read(header.pixels.frame_bytes)


def decode(data: bytes, file: DicomFile) -> Words:
    """Decode one frame, with the stored bits in the low bits. Raises the codec's error on bad data."""
    header, pixels, location = file.header, file.header.pixels, file.location
    assert location is not None and pixels is not None
    shape = (pixels.rows, pixels.columns)
    if location.length is None:
        values = _CODECS[header.transfer_syntax_uid](data, shape).reshape(shape)
        return values.view(np.uint16) if values.itemsize == 2 else values.astype(np.uint16)
    order = ">" if header.transfer_syntax_uid == uid.ExplicitVRBigEndian else "<"
    words: Words = np.frombuffer(data, f"{order}u2").reshape(shape)
    if _is_sheared(words, location.length // 2 // len(header.frames), pixels):
        raise ValueError("the rows are longer than the header says")
    return _in_low_bits(words, pixels)


def _is_sheared(words: Words, stored_count: int, pixels: PixelFormat) -> bool:
    """Whether the `stored_count` words of a frame make a smoother picture in rows longer than Columns."""
    if stored_count == words.size:
        return False
    values = words.ravel().astype(np.int16).astype(np.int32)

    def roughness(columns: int) -> float:
        return float(np.abs(values[columns:] - values[:-columns]).mean())

    longer = range(pixels.columns + 1, min(2 * pixels.columns, words.size))
    limit = _UNSHEARED_SHARE * roughness(pixels.columns) if longer else 0
    return any(roughness(columns) < limit for columns in longer if stored_count % columns == 0)


def _in_low_bits(words: Words, pixels: PixelFormat) -> Words:
    """Shift the stored bits down. High Bit is often wrong, so it counts only if the bits below are clear."""
    spare = pixels.high_bit + 1 - pixels.bits_stored
    if spare <= 0 or pixels.high_bit >= 16 or (words & ((1 << spare) - 1)).any() or not np.ptp(words):
        return words
    return words >> np.uint16(spare)


def _check(data: bytes, stated: Shape, shape: Shape) -> None:
    """Raise on a wrong size or a truncated stream: codecs would allocate any size, and pad the rest."""
    if stated != shape:
        raise ValueError("the stream's matrix is not the header's")
    if b"\xff\xd9" not in data.rstrip(b"\x00\xff")[-16:]:
        raise ValueError("the stream has no end marker")


def _jpeg_shape(data: bytes) -> Shape:
    """Rows and columns from the start-of-frame segment of JPEG (T.81 B.2.2) or JPEG-LS (T.87 C.2.2)."""
    at = 2
    while data[at + 1] not in (0xC0, 0xC1, 0xC2, 0xC3, 0xF7):
        at += 1 if data[at + 1] == 0xFF else 2 + int.from_bytes(data[at + 2 : at + 4])
    return struct.unpack_from(">HH", data, at + 5)


def _jpeg2000_shape(data: bytes) -> Shape:
    """Rows and columns from the SIZ segment (T.800 A.5.1), which some writers put inside a JP2 box."""
    right, bottom, left, top = struct.unpack_from(">4L", data, data.index(b"\xff\x4f\xff\x51") + 8)
    return bottom - top, right - left


def _jpeg(data: bytes, shape: Shape) -> NDArray[Any]:
    _check(data, _jpeg_shape(data), shape)
    return imagecodecs.jpeg8_decode(data)


def _jpeg_ls(data: bytes, shape: Shape) -> NDArray[Any]:
    _check(data, _jpeg_shape(data), shape)
    return imagecodecs.jpegls_decode(data)


def _jpeg2000(data: bytes, shape: Shape) -> NDArray[Any]:
    """Decode JPEG 2000 or HTJ2K. `htj2k_decode` is a little faster, but raises no error on bad data."""
    _check(data, _jpeg2000_shape(data), shape)
    return imagecodecs.jpeg2k_decode(data)


def _rle(data: bytes, shape: Shape) -> NDArray[Any]:
    return np.frombuffer(imagecodecs.dicomrle_decode(data, "<u2", out=2 * shape[0] * shape[1]), "<u2")


_CODECS: dict[str, Callable[[bytes, Shape], NDArray[Any]]] = {
    uid.JPEGExtended12Bit: _jpeg,
    uid.JPEGLossless: _jpeg,
    uid.JPEGLosslessSV1: _jpeg,
    uid.JPEGLSLossless: _jpeg_ls,
    uid.JPEGLSNearLossless: _jpeg_ls,
    uid.JPEG2000Lossless: _jpeg2000,
    uid.JPEG2000: _jpeg2000,
    uid.HTJ2KLossless: _jpeg2000,
    uid.HTJ2KLosslessRPCL: _jpeg2000,
    uid.HTJ2K: _jpeg2000,
    uid.RLELossless: _rle,
}
