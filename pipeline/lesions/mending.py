"""Mending an outline as a reader asks: grow it, shrink it, or redraw it on one slice.

Each function returns the lesion measured afresh, or raises `NoOutline` where nothing would change.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import KDTree
from skimage.measure import points_in_poly

from pipeline.findings import Lesion
from pipeline.imaging.geometry import Floats, Geometry, Point
from pipeline.imaging.volume import Mask, Outline, Volume
from pipeline.lesions.from_click import ClickableScan, NoOutline

STEP_MM = 1
# A step that adds less than this share of the volume would not be seen.
LEAST_GROWTH = 0.03
# Wider than any vertebra, or the sacrum.
WIDEST_DRAWING_MM = 200
# A drawing that is further than this, and one slice, from the outline is of another lesion.
FURTHEST_DRAWING_MM = 10
# A picture between two voxels blends them, and shows an outline that holds either unless it lies this far
# from it, in voxels.
_SHOWN_WITHIN = 0.6


def grown(scan: ClickableScan, lesion: Lesion) -> Lesion:
    """One step larger all round, but not beyond its vertebra."""
    geometry, step = scan.volume.geometry, _step(scan.volume.geometry)
    box, mask = lesion.outline.with_margin(np.array(step.shape) // 2 + (1, 0, 0), scan.volume.hu.shape)
    corner, hu = [side.start for side in box], scan.volume.hu[box]
    added = ndimage.binary_dilation(mask, step) & ~mask
    if len(step) == 1 and added.any():
        # The next slice is more than a step away, so only what is dense in it is taken.
        dense = ndimage.gaussian_filter(hu, (0, 1, 1)) > (np.median(hu[mask]) + np.median(hu[added])) / 2
        beside = ndimage.binary_dilation(mask, np.ones((3, 1, 1))) & ~mask
        added |= ndimage.binary_opening(beside & dense, step)
    own = scan.vertebrae_at(lesion.outline.points_lps_mm(geometry))
    vertebra = np.bincount(own[own >= 0], minlength=1).argmax()
    added[added] = scan.vertebrae_at(geometry.to_lps(np.argwhere(added) + corner)) == vertebra
    if added.sum() < LEAST_GROWTH * mask.sum():
        raise NoOutline("the outline cannot grow, as it reaches the edge of its vertebra: redraw it instead")
    return scan.measured(Outline.around(mask | added).moved_by(np.array(corner)), lesion)


def shrunk(scan: ClickableScan, lesion: Lesion) -> Lesion:
    """One step smaller all round."""
    mask = ndimage.binary_erosion(lesion.outline.mask, _step(scan.volume.geometry))
    if not mask.any():
        raise NoOutline("the outline cannot shrink, as nothing would be left of it")
    return scan.measured(Outline.around(mask, lesion.outline.corner_zyx), lesion)


def _step(geometry: Geometry) -> Mask:
    """The voxels within a step of the middle one. A step is at least a pixel, but may be under a slice."""
    spacing_mm = np.array(geometry.spacing_zyx_mm)
    radius_mm = 1.05 * max(STEP_MM, *spacing_mm[1:])
    reach = (radius_mm / spacing_mm).astype(int)
    return (
        np.linalg.norm((np.moveaxis(np.indices(2 * reach + 1), 0, -1) - reach) * spacing_mm, axis=-1)
        <= radius_mm
    )


@dataclass(frozen=True, eq=False)
class Slab:
    """What one displayed slice stands for: the voxels that its plane shows, and all within its thickness."""

    point_lps_mm: Floats
    right: Floats
    down: Floats
    thickness_mm: float = 0

    def holds(self, geometry: Geometry, index_zyx: NDArray[np.intp]) -> Mask:
        normal, points = np.cross(self.right, self.down), geometry.to_lps(index_zyx)
        away_mm = (points - self.point_lps_mm) @ normal
        to_plane = geometry.to_index(points - away_mm[:, None] * normal) - index_zyx
        return (np.abs(away_mm) <= self.thickness_mm / 2) | (np.abs(to_plane).max(axis=1) < _SHOWN_WITHIN)

    def in_plane_mm(self, points_lps_mm: Floats) -> Floats:
        return (points_lps_mm - self.point_lps_mm) @ np.stack([self.right, self.down], axis=1)


def redrawn(
    scan: ClickableScan, lesion: Lesion | None, slab: Slab, polygon_lps_mm: Sequence[Point]
) -> Lesion:
    """The lesion with a polygon in place of its part in a slab. An empty polygon erases that part.

    Without a lesion, the polygon starts a new one.
    """
    geometry = scan.volume.geometry
    before = lesion.outline.indices_zyx if lesion else np.empty((0, 3), np.intp)
    in_slab = slab.holds(geometry, before)
    drawn = before[:0]
    if len(polygon_lps_mm):
        drawn = _voxels_in(scan.volume, slab, np.array(polygon_lps_mm, dtype=float))
        if not len(drawn):
            raise NoOutline("the drawing encloses no pixel of the scan: draw a closed line round the lesion")
        if (scan.vertebrae_at(geometry.to_lps(drawn)) < 0).all():
            raise NoOutline("the drawing lies outside the spine that was found")
        if lesion:
            _refuse_far(geometry, drawn, before)
    elif not in_slab.any():
        raise NoOutline("there is no outline on this slice to erase")
    elif in_slab.all():
        raise NoOutline("nothing would be left of the outline: reject or remove the mark instead")
    return scan.measured(Outline.from_indices(np.concatenate([before[~in_slab], drawn])), lesion)


def _refuse_far(geometry: Geometry, drawn: NDArray[np.intp], outline: NDArray[np.intp]) -> None:
    away_mm = KDTree(geometry.to_lps(outline)).query(geometry.to_lps(drawn))[0].min()
    if away_mm > FURTHEST_DRAWING_MM + geometry.spacing_zyx_mm[0]:
        raise NoOutline(
            f"the drawing lies {away_mm:.0f} mm from the outline: "
            "draw the slices between them first, or add it as a lesion of its own"
        )


def _voxels_in(volume: Volume, slab: Slab, polygon_lps_mm: Floats) -> NDArray[np.intp]:
    geometry, polygon_mm = volume.geometry, slab.in_plane_mm(polygon_lps_mm)
    if np.ptp(polygon_mm, axis=0).max() > WIDEST_DRAWING_MM:
        raise NoOutline(f"the drawing is over {WIDEST_DRAWING_MM} mm wide, which no vertebra is")
    on_plane = slab.point_lps_mm + polygon_mm @ [slab.right, slab.down]
    across = np.cross(slab.right, slab.down) * slab.thickness_mm / 2
    ends = geometry.to_index([on_plane - across, on_plane + across]).reshape(-1, 3)
    low, high = np.clip([np.floor(ends.min(axis=0)), np.ceil(ends.max(axis=0)) + 1], 0, volume.hu.shape)
    voxels = np.argwhere(np.ones((high - low).astype(int))) + low.astype(int)
    voxels = voxels[slab.holds(geometry, voxels)]
    return voxels[points_in_poly(slab.in_plane_mm(geometry.to_lps(voxels)), polygon_mm)]
