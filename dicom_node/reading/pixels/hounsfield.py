"""Converting stored 16-bit words to Hounsfield units, with padding set to air."""

from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from dicom_node.reading.headers.header import Frame, PixelFormat
from dicom_node.reading.pixels.decoding import Words
from pipeline.imaging.volume import AIR_HU, Mask

Hounsfield = NDArray[np.int16]

# The top of the ordinary CT scale.
DENSEST_HU = 3071


def write_hu(words: Words, pixels: PixelFormat, frame: Frame, out: Hounsfield) -> None:
    table, maybe_padding = _tables(pixels, frame.slope, frame.intercept)
    out[:] = cv2.LUT(words.astype(np.uint16, copy=False), table)  # OpenCV assumes native byte order.
    if maybe_padding is not None and maybe_padding[words[:, [0, -1]]].any():
        # If tissue can have the padding value too, such as 0 HU, only runs from a row's ends are padding.
        padded = maybe_padding[words]
        out[np.logical_and.accumulate(padded, axis=1)] = AIR_HU
        out[:, ::-1][np.logical_and.accumulate(padded[:, ::-1], axis=1)] = AIR_HU


@lru_cache(maxsize=16)
def _tables(pixels: PixelFormat, slope: float, intercept: float) -> tuple[Hounsfield, Mask | None]:
    """Two lookup tables by word: its HU, and whether it could be either padding or tissue (or None)."""
    words = np.arange(1 << 16, dtype=np.uint16)
    whole = words.view(np.int16) if pixels.signed else words
    # Bits above Bits Stored may contain anything, and are ignored (PS3.5 8.1.1).
    spare = 16 - pixels.bits_stored
    stored = (whole << spare) >> spare
    table = np.clip(np.rint(stored * slope + intercept), AIR_HU, np.iinfo(np.int16).max).astype(np.int16)
    # Undeclared negative padding in pixels marked as unsigned overflows to the top of the scale.
    padding = table == np.iinfo(np.int16).max
    if pixels.padding is not None:
        low, high = sorted(whole[list(pixels.padding)])
        declared = ((stored >= low) & (stored <= high)) | ((whole >= low) & (whole <= high))
        table[declared & ((table > DENSEST_HU) | (stored != whole))] = AIR_HU
        padding |= declared
    maybe_padding = padding & (table > AIR_HU)
    return table, maybe_padding if maybe_padding.any() else None
