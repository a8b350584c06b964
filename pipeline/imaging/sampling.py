"""Linear interpolation of a stack of sections: at any points, or over planes."""

import cv2
import numpy as np
from numpy.typing import NDArray

from pipeline.imaging.geometry import Floats
from pipeline.imaging.volume import FloatImage

# OpenCV maps from and to pictures of fewer than 32,767 rows and columns.
_LARGEST_SIDE = 32_000


def sample(image: NDArray, index_zyx: NDArray) -> FloatImage:
    """The values at (..., 3) fractional indices. The edge's values repeat beyond it."""
    points = index_zyx.reshape(-1, 3)
    values = np.empty(len(points), dtype=np.float32)
    last = np.array(image.shape, dtype=np.float32)[:, None] - 1
    for first in range(0, len(points), _LARGEST_SIDE):
        chunk = slice(first, first + _LARGEST_SIDE)
        at = np.array(points[chunk].T, dtype=np.float32, order="C")
        values[chunk] = _sample_inside(image, at.clip(0, last, out=at))
    return values.reshape(index_zyx.shape[:-1])


def sample_oblique(image: FloatImage, centres_zyx: Floats, steps_zyx: Floats, pixels: int) -> FloatImage:
    """(..., pixels, pixels): square planes of any orientation around (..., 3) indices.

    `steps_zyx` is (..., 2, 3): the step from one row of a plane to the next, and from one column.
    """
    offsets = np.indices((pixels, pixels), dtype=np.float32).reshape(2, -1) - np.float32((pixels - 1) / 2)
    offsets = np.vstack([offsets, np.ones_like(offsets[:1])])
    maps = np.concatenate([steps_zyx, centres_zyx[..., None, :]], axis=-2, dtype=np.float32).reshape(-1, 3, 3)
    last = np.array(image.shape, dtype=np.float32)[:, None] - 1
    step, values = _LARGEST_SIDE // pixels**2, []
    for first in range(0, len(maps), step):
        at = (maps[first : first + step].transpose(2, 0, 1) @ offsets).reshape(3, -1)
        values.append(_sample_inside(image, at.clip(0, last, out=at)))
    return np.concatenate(values).reshape(*centres_zyx.shape[:-1], pixels, pixels)


def _sample_inside(image: NDArray, at: FloatImage) -> FloatImage:
    """The values at (3, n) indices. The sections that they span are read as one tall picture."""
    z, y, x = at
    first, last, rows = int(z.min()), int(z.max()), image.shape[1]
    if (last - first + 2) * rows > _LARGEST_SIDE and last > first:
        values, lower = np.empty_like(z), z < (first + last + 1) // 2
        for half in (lower, ~lower):
            values[half] = _sample_inside(image, at[:, half])
        return values
    tall = image[first : last + 2].reshape(-1, image.shape[2])
    below = np.floor(z)
    row = (below - first) * rows + y
    low, high = (
        cv2.remap(tall, x[None], each[None], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)[0]
        for each in (row, row + rows * (z > below).astype(np.float32))
    )
    return low + (z - below) * np.subtract(high, low, dtype=np.float32)


def sample_planes(
    image: FloatImage, firsts_zyx: Floats, steps_yx: Floats, shape: tuple[int, int]
) -> FloatImage:
    """(..., rows, columns): planes that start at (..., 3) indices. The edge's values repeat beyond it.

    `steps_yx` is (2, 2): the step in the image from one row of a plane to the next, and from one column.
    """
    planes = np.empty((*firsts_zyx.shape[:-1], *shape), dtype=np.float32)
    firsts = firsts_zyx.reshape(-1, 3)
    maps = plane_maps(firsts[:, 1:], steps_yx)
    heights = firsts[:, 0].clip(0, len(image) - 1).round(6).tolist()
    for plane, z, onto in zip(planes.reshape(-1, *shape), heights, maps, strict=True):
        warp(image[int(z)], onto, plane)
        if share := z % 1:
            above = warp(image[int(z) + 1], onto, np.empty_like(plane))
            cv2.addWeighted(plane, 1 - share, above, share, 0, plane)
    return planes


def plane_maps(firsts_yx: Floats, steps_yx: Floats) -> Floats:
    """(planes, 2, 3) maps for `warp`, in OpenCV's order: x before y."""
    maps = np.empty((len(firsts_yx), 2, 3))
    maps[..., :2], maps[..., 2] = steps_yx.T[::-1, ::-1], firsts_yx[:, ::-1]
    return maps


def warp(section: NDArray, onto: Floats, out: FloatImage, outside: float | None = None) -> FloatImage:
    """Fill `out` from a section. Beyond its edge the value is `outside`, or else the edge's own."""
    border = cv2.BORDER_REPLICATE if outside is None else cv2.BORDER_CONSTANT
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    # For a section of another type OpenCV would make a new array, and leave `out` as it was.
    pixels = np.asarray(section, dtype=np.float32)
    cv2.warpAffine(pixels, onto, out.shape[::-1], out, flags, border, (outside or 0,))
    return out
