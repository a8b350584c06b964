"""A CT volume, and a region of one."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pipeline.imaging.geometry import Floats, Geometry

AIR_HU = -1024

FloatImage = NDArray[np.float32]
Mask = NDArray[np.bool_]
Box = tuple[slice, slice, slice]


@dataclass(frozen=True, eq=False)
class Volume:
    """The source's own slices, not resampled."""

    hu: NDArray[np.int16]
    """(slices, rows, columns). Padding, and anything below air, is `AIR_HU`."""
    geometry: Geometry

    @property
    def holds_air_or_fat(self) -> bool:
        """Whether any voxel is as dark as fat, which is so in every CT of a patient that is in HU."""
        return bool(self.hu.min() <= -30)


@dataclass(frozen=True, eq=False)
class Outline:
    """Some voxels of a volume, kept as a mask over their bounding box."""

    corner_zyx: tuple[int, int, int]
    mask: Mask

    @classmethod
    def around(cls, mask: Mask, corner_zyx: tuple[int, int, int] = (0, 0, 0)) -> "Outline":
        """The outline of a mask that is not empty and whose first voxel is at `corner_zyx`."""
        z, y, x = (np.flatnonzero(mask.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1)))
        corner = (corner_zyx[0] + int(z[0]), corner_zyx[1] + int(y[0]), corner_zyx[2] + int(x[0]))
        return cls(corner, mask[z[0] : z[-1] + 1, y[0] : y[-1] + 1, x[0] : x[-1] + 1].copy())

    @classmethod
    def from_indices(cls, indices_zyx: NDArray[np.intp]) -> "Outline":
        """The outline of the voxels at (n, 3) indices, of which there is at least one."""
        corner = indices_zyx.min(axis=0)
        mask = np.zeros(indices_zyx.max(axis=0) - corner + 1, dtype=bool)
        mask[tuple((indices_zyx - corner).T)] = True
        return cls(tuple(corner.tolist()), mask)

    def moved_by(self, shift_zyx: NDArray[np.intp]) -> "Outline":
        z, y, x = (shift_zyx + self.corner_zyx).tolist()
        return Outline((z, y, x), self.mask)

    @property
    def box(self) -> Box:
        """`volume.hu[outline.box][outline.mask]` are the outlined voxels."""
        z, y, x = (slice(at, at + size) for at, size in zip(self.corner_zyx, self.mask.shape, strict=True))
        return z, y, x

    @property
    def indices_zyx(self) -> NDArray[np.intp]:
        return np.argwhere(self.mask) + self.corner_zyx

    def with_margin(self, margin_zyx: NDArray, shape: tuple[int, ...]) -> tuple[Box, Mask]:
        """A wider box, as far as it fits into an image of `shape`, and the mask over that."""
        low = np.maximum(self.corner_zyx - margin_zyx, 0).astype(int)
        high = np.minimum(np.add(self.corner_zyx, self.mask.shape) + margin_zyx, shape).astype(int)
        mask = np.zeros(high - low, dtype=bool)
        mask[self.moved_by(-low).box] = self.mask
        z, y, x = map(slice, low.tolist(), high.tolist())
        return (z, y, x), mask

    def holds(self, index_zyx: Floats) -> Mask:
        """Whether the voxel nearest to each of (..., 3) indices is outlined."""
        index = (np.rint(index_zyx).astype(int) - self.corner_zyx + 1).clip(0, np.add(self.mask.shape, 1))
        return np.pad(self.mask, 1)[tuple(np.moveaxis(index, -1, 0))]

    def points_lps_mm(self, geometry: Geometry) -> Floats:
        return geometry.to_lps(self.indices_zyx)

    def volume_ml(self, geometry: Geometry) -> float:
        return float(self.mask.sum(axis=(1, 2)) @ geometry.voxel_ml[self.box[0]])

    def shared_voxels(self, other: "Outline") -> int:
        low = np.maximum(self.corner_zyx, other.corner_zyx)
        high = np.minimum(*(np.add(part.corner_zyx, part.mask.shape) for part in (self, other)))
        if np.any(high <= low):
            return 0
        mine, theirs = (
            part.mask[tuple(map(slice, low - part.corner_zyx, high - part.corner_zyx))]
            for part in (self, other)
        )
        return int(np.count_nonzero(mine & theirs))
