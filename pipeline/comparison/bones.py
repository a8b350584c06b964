"""The parts of a spine that each move as one: the vertebrae, and the sacrum."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pipeline.anatomy import Anatomy
from pipeline.anatomy.vertebra_labels import label_points, voxels_of
from pipeline.findings import Findings
from pipeline.imaging.filters import dilate, erode
from pipeline.imaging.geometry import Floats
from pipeline.imaging.volume import Mask

# A bone's surface is seen only with some of what lies outside it.
AROUND_MM = 3
# Cortex and endplates, with their blur, reach this far into a body.
CORTEX_MM = 3
# With less than this in view, a bone has too little shape to be registered by.
LEAST_ML = 4


@dataclass(frozen=True, eq=False)
class Bone:
    voxels_zyx: NDArray[np.intp]
    """(n, 3) on the anatomy's grid: the examined bone with half of each disc, and `AROUND_MM` around it."""
    inside: Mask
    marrow: Mask
    """(n,) each: which of the voxels are bone, and which are the marrow of a body or of the sacrum."""
    centre_lps_mm: Floats
    vertebra_indices: tuple[int, ...]
    """Which of `Findings.vertebrae` it is: several for the sacrum, none if too little of it is in view."""


def find_bones(anatomy: Anatomy, findings: Findings) -> list[Bone]:
    """From head to feet."""
    grid, examined = anatomy.grid, anatomy.examined_mask
    voxels = voxels_of(dilate(examined, round(AROUND_MM / grid.pixel_mm)))
    points = label_points(anatomy, voxels)
    inside = anatomy.look_up(examined, voxels) & ~(points.in_disc & ~points.coordinates.in_sacrum)
    in_body = (anatomy.look_up(anatomy.body_depth_mm, voxels) > CORTEX_MM) & (
        points.from_endplate_mm > CORTEX_MM
    )
    if anatomy.sacral_vertebrae:
        in_body |= anatomy.look_up(erode(anatomy.sacrum, round(CORTEX_MM / grid.pixel_mm)), voxels)
    marrow = inside & in_body
    centres = np.reshape([each.centre_lps_mm for each in findings.vertebrae], (-1, 3))
    listed = label_points(anatomy, grid.geometry.to_index(centres)).vertebra
    top_of_sacrum = anatomy.sacral_vertebrae - 1
    numbers, listed = np.maximum(points.vertebra, top_of_sacrum), np.maximum(listed, top_of_sacrum)
    bones = []
    for number in np.flatnonzero(np.bincount(numbers[inside]) * grid.geometry.voxel_ml[0] >= LEAST_ML)[::-1]:
        own = np.flatnonzero(numbers == number)
        centre_lps_mm = grid.geometry.to_lps(voxels[own].mean(axis=0))
        indices = tuple(np.flatnonzero(listed == number).tolist())
        bones.append(Bone(voxels[own], inside[own], marrow[own], centre_lps_mm, indices))
    return bones
