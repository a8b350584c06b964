"""Stage 7: each 3D detection seeds a level set that outlines the lesion."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from pipeline.imaging.filters import dilate, percentile
from pipeline.imaging.geometry import Floats
from pipeline.imaging.grid import Grid
from pipeline.imaging.threads import in_threads
from pipeline.imaging.volume import Box, FloatImage, Outline
from pipeline.stages.density import Density
from pipeline.stages.merge_3d import SMALLEST_ML


@dataclass(frozen=True)
class LevelSetParameters:
    reach_mm: float = 3
    """How far the front may move. The seed is already close, and further it would run along the cortex."""
    edge: float = 0.5
    """The front settles at this share of the way from the surround to the core."""
    core_percentile: float = 70
    surround_percentile: float = 40
    """Below the median, because some of the surround is cortex."""
    curvature: float = 0.6
    iterations: int = 6
    least_seed_ml: float = 0.3
    """A smaller seed, as three in four are, is a few voxels across and stays as it is."""


@dataclass(frozen=True, eq=False)
class Detection:
    """A 3D detection, on the grid."""

    outline: Outline
    centre_zyx: Floats
    """Inside the outline."""
    box: Box
    inside: FloatImage
    """Over `box`: positive inside the surface and negative outside, which places it between voxels."""
    core_hu: float
    surround_hu: float


def centres_of(detections: Sequence[Detection]) -> Floats:
    return np.array([detection.centre_zyx for detection in detections]).reshape(-1, 3)


def outline_seeds(density: Density, seeds: Sequence[Outline]) -> list[Detection]:
    """Outline each seed, and drop those that come out too small to report."""
    outlined = in_threads(lambda seed: outline_lesion(density, seed), seeds)
    return [each for each in outlined if each.outline.volume_ml(density.grid.geometry) >= SMALLEST_ML]


def outline_lesion(
    density: Density, seed: Outline, parameters: LevelSetParameters = LevelSetParameters()
) -> Detection:
    grid = density.grid
    reach = round(parameters.reach_mm / grid.pixel_mm)
    margins = (int(np.ceil(parameters.reach_mm / grid.section_mm)), reach + 1, reach + 1)
    z, y, x = (slice(max(at.start - by, 0), at.stop + by) for at, by in zip(seed.box, margins, strict=True))
    box, corner = (z, y, x), (z.start, y.start, x.start)
    hu, searched = density.hu[box], density.searched[box]
    start = np.zeros(hu.shape, dtype=bool)
    start[seed.moved_by(np.negative(corner)).box] = seed.mask

    core_hu = percentile(hu[start], parameters.core_percentile)
    own = slice(seed.corner_zyx[0] - z.start, seed.box[0].stop - z.start)
    ring = dilate(start[own], reach + 1) & ~dilate(start[own] | ~searched[own], 1)
    normal_hu = float(density.normal_hu[box][start].mean())
    surrounded = ring.sum() > 0.15 * start.sum()
    surround_hu = percentile(hu[own][ring], parameters.surround_percentile) if surrounded else normal_hu

    inside = start - np.float32(0.5)
    if seed.volume_ml(grid.geometry) >= parameters.least_seed_ml:
        rise_hu = max(core_hu - surround_hu, 0.4 * (core_hu - normal_hu), 20)
        speed = np.clip(2 * (hu - core_hu) / rise_hu + 2 * (1 - parameters.edge), -1, 1)
        moved = _move_front(inside, np.where(searched, speed, -1), grid, parameters)
        moved[~searched] = np.minimum(moved[~searched], -0.5)
        if (moved > 0).sum() >= 0.25 * start.sum():  # or else curvature has shrunk the seed away
            inside = moved

    outline = Outline.around(inside > 0, corner)
    return Detection(outline, _centre(outline, density), box, inside, core_hu, surround_hu)


def _move_front(
    inside: FloatImage, speed: FloatImage, grid: Grid, parameters: LevelSetParameters
) -> FloatImage:
    # The filter grows the front where the image lies between its thresholds, fastest midway between them.
    level_set = sitk.ThresholdSegmentationLevelSetImageFilter()
    level_set.SetNumberOfThreads(1)
    level_set.SetNumberOfWorkUnits(1)
    level_set.SetLowerThreshold(0)
    level_set.SetUpperThreshold(2)
    level_set.SetCurvatureScaling(parameters.curvature)
    level_set.SetNumberOfIterations(parameters.iterations)
    images = [sitk.GetImageFromArray(array.astype(np.float32)) for array in (-inside, speed)]
    for image in images:
        image.SetSpacing(grid.geometry.spacing_zyx_mm[::-1])
    return np.clip(-sitk.GetArrayFromImage(level_set.Execute(*images)), -1, 1)


def _centre(outline: Outline, density: Density) -> Floats:
    """The centroid or, for a shape that does not hold its own, the voxel nearest to that."""
    indices = outline.indices_zyx
    centroid = indices.mean(axis=0)
    if outline.mask[tuple(np.rint(centroid).astype(int) - outline.corner_zyx)]:
        return centroid
    offsets_mm = (indices - centroid) * density.grid.geometry.spacing_zyx_mm
    return indices[(offsets_mm**2).sum(axis=1).argmin()].astype(float)
