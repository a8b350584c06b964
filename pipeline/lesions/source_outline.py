"""Carry a detection from the grid onto the source's own voxels."""

import numpy as np

from pipeline.imaging.geometry import Floats, Geometry
from pipeline.imaging.grid import Grid
from pipeline.imaging.source_voxels import sample_on_source
from pipeline.imaging.volume import Outline, Volume
from pipeline.stages.level_set import Detection


def onto_source(volume: Volume, grid: Grid, detection: Detection) -> tuple[Outline, Floats]:
    """The source voxels inside a detection's surface, never none, and a centre that lies among them."""
    z, y, x = (side.start for side in detection.box)
    box, inside = sample_on_source(volume, grid.geometry, detection.inside, (z, y, x), outside=-1)
    low, mask = np.array([side.start for side in box]), inside > 1e-6
    centre_lps_mm = grid.geometry.to_lps(detection.centre_zyx)
    if not mask.any():
        nearest = np.rint(volume.geometry.to_index(centre_lps_mm)).astype(int) - low
        mask[tuple(np.clip(nearest, 0, np.array(mask.shape) - 1))] = True
    outline = Outline.around(mask).moved_by(low)
    return outline, nearest_inside(outline, volume.geometry, centre_lps_mm)


def nearest_inside(outline: Outline, geometry: Geometry, point_lps_mm: Floats) -> Floats:
    """The point itself if it lies in the outline, and else the centre of the outline's nearest voxel."""
    voxel = np.rint(geometry.to_index(point_lps_mm)).astype(int)
    in_box = voxel - outline.corner_zyx
    if np.all((in_box >= 0) & (in_box < outline.mask.shape)) and outline.mask[tuple(in_box)]:
        bottom_mm, top_mm = geometry.slabs_mm[voxel[0]]
        if bottom_mm - 1e-6 <= point_lps_mm @ geometry.normal <= top_mm + 1e-6:
            return point_lps_mm
    points = outline.points_lps_mm(geometry)
    return points[np.linalg.norm(points - point_lps_mm, axis=1).argmin()]
