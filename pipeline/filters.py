"""Small image filters, written as shifted whole-array operations: several times quicker than ndimage's."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray


def smooth(image: NDArray, sigma_voxels: Iterable[float]) -> NDArray[np.float32]:
    """A Gaussian blur that repeats the edge."""
    result = torch.from_numpy(np.ascontiguousarray(image, dtype=np.float32))
    for axis, sigma in enumerate(sigma_voxels):
        if sigma < 0.3:
            continue
        reach, size = int(2.5 * sigma + 0.5), result.shape[axis]
        weights = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
        weights /= weights.sum()
        ends = [result.narrow(axis, at, 1) for at in (0, size - 1)]
        padded = torch.cat([ends[0]] * reach + [result] + [ends[1]] * reach, axis)
        result = padded.narrow(axis, 0, size) * weights[0]
        for shift, weight in enumerate(weights[1:], 1):
            result.add_(padded.narrow(axis, shift, size), alpha=weight)
    return result.numpy()


def _spread(image: NDArray, axes: Sequence[int], join: Callable) -> NDArray:
    """Join each voxel with its two neighbours along each of `axes`."""
    result = image.copy()
    for axis in axes:
        source, target = image.swapaxes(0, axis), result.swapaxes(0, axis)
        join(target[1:], source[:-1], out=target[1:])
        join(target[:-1], source[1:], out=target[:-1])
    return result


def _octagon(image: NDArray, radius: int, join: Callable) -> NDArray:
    for step in range(radius):
        image = (
            _spread(_spread(image, [-1], join), [-2], join) if step % 2 else _spread(image, [-1, -2], join)
        )
    return image


def dilate(image: NDArray, radius_pixels: int) -> NDArray:
    """In-plane dilation of a mask or a grey image by an octagon."""
    return _octagon(image, radius_pixels, np.maximum)


def erode(image: NDArray, radius_pixels: int) -> NDArray:
    return _octagon(image, radius_pixels, np.minimum)


def sample(image: NDArray[np.float32], index_zyx: NDArray[np.floating]) -> NDArray[np.float32]:
    """Trilinear values at (..., 3) fractional indices. Beyond the edge, the edge."""
    unit = (index_zyx.astype(np.float32) + 0.5) * (2 / np.array(image.shape, dtype=np.float32)) - 1
    at = torch.from_numpy(unit).flip(-1).reshape(1, 1, 1, -1, 3)
    values = F.grid_sample(
        torch.from_numpy(image)[None, None], at, padding_mode="border", align_corners=False
    )
    return values.numpy().reshape(index_zyx.shape[:-1])
