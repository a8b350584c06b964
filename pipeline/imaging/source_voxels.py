"""Carry a part of the grid back onto the source's own voxels."""

import numpy as np

from pipeline.imaging.geometry import UNIT_CORNERS, Geometry
from pipeline.imaging.grid import Grid
from pipeline.imaging.sampling import sample_planes
from pipeline.imaging.volume import Box, FloatImage, Outline, Volume


def sample_on_source(
    volume: Volume, grid: Geometry, image: FloatImage, corner_zyx: tuple[int, int, int], outside: float = 0
) -> tuple[Box, FloatImage]:
    """The source's box around an image that starts at `corner_zyx` of the grid, and the values in it."""
    source = volume.geometry
    ends = UNIT_CORNERS * (np.array(image.shape) + 1) - 1
    ends = source.to_index(grid.to_lps(ends + corner_zyx))
    last = np.array(volume.hu.shape) - 1
    low, high = np.clip([np.floor(ends.min(axis=0)), np.ceil(ends.max(axis=0))], 0, last).astype(int)

    slices, rows, columns = (high - low + 1).tolist()
    firsts = grid.to_index(source.first_voxels_lps_mm(low, slices)) - corner_zyx
    # Not padded along z: at the scan's ends a source slice may lie beyond the last section's centre.
    padded = np.pad(image, ((0, 0), (1, 1), (1, 1)), constant_values=outside)
    steps_yx = source.steps_on(grid)
    values = sample_planes(padded, firsts + np.array([0, 1, 1]), steps_yx, (rows, columns))
    # Further out the image's last section must not repeat: the next slice may lie on the far side of a gap.
    half = len(image) / 2
    values[abs(firsts[:, 0] + 0.5 - half) > half] = outside
    z, y, x = map(slice, low.tolist(), (high + 1).tolist())
    return (z, y, x), values


def outline_on_source(volume: Volume, grid: Grid, outline: Outline) -> Outline | None:
    """The source voxels that lie in an outline on the grid; None if there are none."""
    box, inside = sample_on_source(volume, grid.geometry, outline.mask.astype(np.float32), outline.corner_zyx)
    # A voxel that lies exactly between two outlines belongs to neither.
    mask = inside > 0.5 + 1e-3
    return Outline.around(mask, (box[0].start, box[1].start, box[2].start)) if mask.any() else None
