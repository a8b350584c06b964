"""Outline the vertebral body on each section, as the smooth ring that best follows its cortex.

A threshold cannot do this: marrow may be darker than the disc, and an aorta with contrast brighter than both.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from pipeline.anatomy.spine.column import SpinalColumn
from pipeline.imaging.filters import smooth
from pipeline.imaging.geometry import Floats
from pipeline.imaging.grid import Grid
from pipeline.imaging.sampling import sample
from pipeline.imaging.volume import FloatImage

RAYS = 48
ANGLES = np.arange(RAYS) * 2 * np.pi / RAYS
DIRECTIONS_YX = np.stack([np.sin(ANGLES), np.cos(ANGLES)], axis=1)
RADII_MM = np.arange(0.0, 38.0)

# These were set by eye on the public scans.
SMALLEST_RADIUS_MM = 6
# The search starts this far in front of the canal's centre, and a body ends at least this far in front of it.
FIRST_CENTRE_MM, BACK_WALL_MM = 20, 4
# Medians along the spine span more than one vertebra, so that no single lesion or disc moves them.
CENTRE_MEDIAN_MM, MEDIAN_MM = 40, 45
# How far inside and outside the median of the rings above and below it a ring may lie.
INSIDE_MM, OUTSIDE_MM = 1, 3
# Attenuation counts as bone from the first of these, fully at the second, and as soft tissue below the third.
BONE_HU, CORTEX_HU, SOFT_TISSUE_HU = 50, 350, 110
# What a ray pays for crossing fat or an earlier edge, and per mm in the canal; what a ring pays for bending.
CROSSING_COST, CANAL_COST, BEND_COST = 0.12, 0.15, 0.06


@dataclass(frozen=True, eq=False)
class Bodies:
    centre_yx: Floats
    """(sections, 2), in pixels."""
    radii_mm: Floats
    """(sections, RAYS): from the centre to the outside of the cortex."""
    depth_mm: FloatImage
    """How far inside the ring each voxel of the grid is; negative outside."""

    def sections(self, kept: slice) -> "Bodies":
        return Bodies(self.centre_yx[kept], self.radii_mm[kept], self.depth_mm[kept])


def outline_bodies(column: SpinalColumn) -> Bodies:
    grid = column.grid
    centre_yx = column.canal_yx - (FIRST_CENTRE_MM / grid.pixel_mm, 0)
    for _ in range(2):
        radii_mm = _best_rings(_edge_evidence(column, centre_yx))
        # The first harmonic of the radius is the ring's offset from the centre that it was measured from.
        offset_mm = 2 * radii_mm @ DIRECTIONS_YX / RAYS
        moved_yx = centre_yx + offset_mm / grid.pixel_mm - column.canal_yx
        window = int(CENTRE_MEDIAN_MM / grid.section_mm) | 1
        moved_yx = ndimage.median_filter(moved_yx, (window, 1), mode="nearest")
        centre_yx = column.canal_yx + smooth(moved_yx, (6 / grid.section_mm, 0))
    radii_mm = _best_rings(_edge_evidence(column, centre_yx))

    # A lesion can pull a ring in, and the aorta or a rib can pull it out.
    usual_mm = ndimage.median_filter(radii_mm, (int(MEDIAN_MM / grid.section_mm) | 1, 1), mode="reflect")
    radii_mm = np.clip(radii_mm, usual_mm - INSIDE_MM, usual_mm + OUTSIDE_MM)
    radii_mm = ndimage.gaussian_filter(radii_mm, (1 / grid.section_mm, 0.8), mode=("nearest", "wrap"))
    return Bodies(centre_yx, radii_mm, depth_in_rings(grid, centre_yx, radii_mm))


def _edge_evidence(column: SpinalColumn, centre_yx: Floats) -> FloatImage:
    """(sections, rays, radii): how much each point looks like the outer edge of the cortex."""
    grid = column.grid
    index = np.empty((3, len(centre_yx), RAYS, len(RADII_MM)), dtype=np.float32)
    index[0] = np.arange(len(centre_yx))[:, None, None]
    index[1:] = centre_yx.T[:, :, None, None] + DIRECTIONS_YX.T[:, None, :, None] * RADII_MM / grid.pixel_mm
    hu = sample(column.smooth_hu, np.moveaxis(index, 0, -1))

    boniness = np.sqrt(np.clip((hu - BONE_HU) / (CORTEX_HU - BONE_HU), 0, 1) + 0.05)
    evidence = np.zeros_like(hu)
    evidence[..., 1:-2] = boniness[..., :-3] - boniness[..., 3:]
    # Fat, lung and the canal are never inside a body, and nor is anything beyond the first clear edge.
    # In osteoporosis marrow is itself nearly as dark as fat, so the limit falls with it.
    marrow_hu = np.median(hu[..., :SMALLEST_RADIUS_MM], axis=(1, 2))
    marrow_hu = ndimage.median_filter(marrow_hu, int(MEDIAN_MM / grid.section_mm) | 1, mode="reflect")
    fat_hu = np.clip(marrow_hu - 60, -50, 30)[:, None, None]
    evidence -= np.cumsum(CROSSING_COST * np.clip((fat_hu - hu) / 50, 0, 1), axis=2)
    evidence -= CROSSING_COST * (np.cumsum(np.clip(evidence - 0.1, 0, None), axis=2) * (hu < SOFT_TISSUE_HU))
    behind_canal_mm = (index[1] - column.canal_yx[:, :1, None]) * grid.pixel_mm
    evidence -= np.clip(behind_canal_mm + BACK_WALL_MM, 0, None) * CANAL_COST
    evidence[..., :SMALLEST_RADIUS_MM] = -1
    return smooth(evidence, (3 / grid.section_mm, 0, 0))


def _best_rings(evidence: FloatImage) -> Floats:
    """For every section at once, the radius on each ray that gathers most evidence with least bending."""
    lead = RAYS // 4  # going a quarter turn further at each end closes the ring
    order = np.arange(-lead, RAYS + lead) % RAYS
    cost = (BEND_COST * np.subtract.outer(RADII_MM, RADII_MM) ** 2).astype(np.float32)
    totals = [evidence[:, order[0]]]
    for ray in order[1:]:
        best = totals[-1].copy()
        for jump in (1, 2, 3):
            np.maximum(best[:, jump:], totals[-1][:, :-jump] - cost[0, jump], out=best[:, jump:])
            np.maximum(best[:, :-jump], totals[-1][:, jump:] - cost[0, jump], out=best[:, :-jump])
        totals.append(best + evidence[:, ray])
    path = [totals.pop().argmax(axis=1)]
    for total in reversed(totals):
        path.append((total - cost[path[-1]]).argmax(axis=1))
    return RADII_MM[np.stack(path[::-1], axis=1)[:, lead:-lead]]


def depth_in_rings(grid: Grid, centre_yx: Floats, radii_mm: Floats) -> FloatImage:
    """How far inside its section's ring each voxel is, in millimetres; negative outside."""
    depth_mm = np.full(grid.hu.shape, -RADII_MM[-1], dtype=np.float32)
    reach = int((radii_mm.max() + 6) / grid.pixel_mm)
    closed_mm = np.c_[radii_mm[:, RAYS // 2 :], radii_mm[:, : RAYS // 2 + 1]]
    angles = np.linspace(-np.pi, np.pi, RAYS + 1)
    for z, (centre, radii) in enumerate(zip(centre_yx, closed_mm, strict=True)):
        rows, columns = (
            np.arange(max(int(at) - reach, 0), min(int(at) + reach, size))
            for at, size in zip(centre, grid.hu.shape[1:], strict=True)
        )
        y, x = (rows - centre[0]).astype(np.float32)[:, None], (columns - centre[1]).astype(np.float32)
        ring_mm = np.interp(np.arctan2(y, x), angles, radii)
        box = (z, slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1))
        depth_mm[box] = ring_mm - np.hypot(y, x) * grid.pixel_mm
    return depth_mm
