"""Writing outlines as a NIfTI label map that overlays their scan."""

import struct
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import chain
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from dicom_node.datasets.labels.grids import MaskGrid, place_mask
from pipeline.imaging.simpleitk import image_from_array
from pipeline.imaging.volume import Outline, Volume

_SIZES_AT = 42
"""Where a NIfTI-1 header holds the number of columns, rows and slices."""
_GZIP_START = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"
_LAST_DEFLATE_BLOCK = b"\x03\x00"


def encode_label_map(outlines: Mapping[int, Outline], volume: Volume, grid: MaskGrid) -> bytes:
    """A .nii.gz on `grid` in which each outline has its value. Where two overlap, the smaller wins."""
    placement, pixel_type = place_mask(grid, volume), np.min_scalar_type(max(outlines, default=0))
    placed = {
        value: Outline.from_indices(placement.on_mask(outline.indices_zyx))
        for value, outline in sorted(outlines.items(), key=lambda each: -each[1].mask.sum())
    }

    def slices() -> Iterator[bytes]:
        empty = np.zeros(grid.shape[1:], pixel_type).tobytes()
        for z in range(grid.shape[0]):
            shown = {
                value: each for value, each in placed.items() if 0 <= z - each.box[0].start < len(each.mask)
            }
            if not shown:
                yield empty
                continue
            values = np.zeros(grid.shape[1:], pixel_type)
            for value, each in shown.items():
                values[each.box[1:]][each.mask[z - each.box[0].start]] = value
            yield values.tobytes()

    return _gzip(chain([_header(grid, pixel_type)], slices()))


def _header(grid: MaskGrid, pixel_type: np.dtype) -> bytes:
    """ITK's own header for the grid, taken from a file of one voxel."""
    voxel = np.zeros((1, 1, 1), pixel_type)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "voxel.nii")
        sitk.WriteImage(image_from_array(voxel, grid.origin_lps_mm, grid.steps_lps_mm), path)
        header = bytearray(path.read_bytes()[: -voxel.nbytes])
    struct.pack_into("=3h", header, _SIZES_AT, *grid.shape[::-1])
    return bytes(header)


def _gzip(pieces: Iterable[bytes]) -> bytes:
    """One gzip stream (RFC 1952) in which equal pieces are compressed once.

    Most slices are empty. Compressing each anew would add a tenth to the time of a scan's analysis.
    """
    parts, checksum, length = [_GZIP_START], 0, 0
    for piece in pieces:
        parts.append(_deflated(piece))
        checksum, length = zlib.crc32(piece, checksum), length + len(piece)
    return b"".join([*parts, _LAST_DEFLATE_BLOCK, struct.pack("<2I", checksum, length % 2**32)])


@lru_cache(maxsize=1)
def _deflated(piece: bytes) -> bytes:
    compressor = zlib.compressobj(3, wbits=-zlib.MAX_WBITS, strategy=zlib.Z_RLE)
    return compressor.compress(piece) + compressor.flush(zlib.Z_FULL_FLUSH)
