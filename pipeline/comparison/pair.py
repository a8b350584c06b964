"""A scan and one series of its prior, at matched resolution."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pipeline.comparison.matched_resolution import Blurred, matched_blur_z_mm
from pipeline.comparison.scan import AnalysedScan
from pipeline.findings import Registration
from pipeline.imaging.filters import dilate
from pipeline.imaging.grid import Grid, outside_view
from pipeline.imaging.volume import AIR_HU, FloatImage, Mask

# The blur that matches two scans reaches this far in plane, on grids of 1 mm.
BLURRED_PIXELS = 3


@dataclass(frozen=True, eq=False)
class Pair:
    scan: AnalysedScan
    prior: AnalysedScan
    prior_series: int

    @cached_property
    def blur_z_mm(self) -> float:
        return matched_blur_z_mm(
            (self.scan.anatomy.grid.section_mm, self.scan.volume.geometry.thickness_mm),
            (self.prior.grid.section_mm, self.prior.volume.geometry.thickness_mm),
        )

    @cached_property
    def now(self) -> Blurred:
        return self._blurred(self.scan, self.scan.anatomy.grid, AIR_HU)

    @cached_property
    def then(self) -> Blurred:
        return self._blurred(self.prior, self.prior.grid, AIR_HU)

    def without_lung(self) -> tuple[Blurred, Blurred]:
        """`then` and `now` with lung and fat raised to water before the blur.

        Lung comes and goes with each breath, and would darken the bone beside it in one scan only.
        """
        return self._blurred(self.prior, self.prior.grid, 0), self._blurred(
            self.scan, self.scan.anatomy.grid, 0
        )

    def _blurred(self, scan: AnalysedScan, grid: Grid, least_hu: float) -> Blurred:
        return Blurred.to(
            self.blur_z_mm, grid.hu.clip(least_hu), grid.geometry, scan.volume.geometry.thickness_mm
        )

    def on_prior_grid(self, voxels_zyx: NDArray, registration: Registration) -> FloatImage:
        """Where (n, 3) voxels of the scan's grid lie on the prior's. Both are even, so the map is affine."""
        corners = registration.to_prior(self.now.geometry.to_lps(np.eye(4, 3, -1)))
        first, *others = self.then.geometry.to_index(corners)
        return voxels_zyx.astype(np.float32) @ np.float32(others - first) + np.float32(first)

    @cached_property
    def _beyond_views(self) -> tuple[Mask, Mask]:
        """On the scan's grid and on the prior's: the padding, and what the blur mixes with it."""
        now, then = (
            dilate(outside_view(each.hu), BLURRED_PIXELS)
            for each in (self.scan.anatomy.grid, self.prior.grid)
        )
        return now, then

    def in_both_views(self, voxels_zyx: NDArray, prior_index_zyx: NDArray) -> Mask:
        """Whether each of (n, 3) voxels lies in both fields of view, given its place on the prior's grid.

        A section counts as examined although the field of view may cut off the tips of its processes.
        """
        now, then = self._beyond_views
        there = np.ravel_multi_index(tuple(np.rint(prior_index_zyx.T).astype(np.intp)), then.shape, "clip")
        return ~(now[tuple(voxels_zyx.T)] | then.take(there))

    def shown(self, prior_index_zyx: NDArray) -> Mask:
        """Whether the prior examined each of (n, 3) places on its grid."""
        z, y, x = np.rint(prior_index_zyx.T).astype(np.int32)
        _, rows, columns = self.then.hu.shape
        in_plane = (y >= 0) & (y < rows) & (x >= 0) & (x < columns)
        return in_plane & np.pad(self.prior.examined, 1).take(z + 1, mode="clip")
