"""The input to stages 3 to 8: the spine's attenuation without its cortex, and this patient's normal bone."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from pipeline.anatomy import Anatomy
from pipeline.imaging.filters import dilate, erode, percentile, smooth
from pipeline.imaging.grid import Grid
from pipeline.imaging.threads import in_slabs
from pipeline.imaging.volume import FloatImage, Mask


@dataclass(frozen=True)
class DensityParameters:
    cortex_mm: float = 2
    """An opening of this radius removes cortex, and keeps any lesion 5 mm across."""
    neighbours_mm: float = 160
    """Normal marrow is read from five or more vertebrae, so that one ivory vertebra cannot set it."""
    normal_percentile: float = 40
    """Below the median, because lesions and endplates only ever raise attenuation."""


@dataclass(frozen=True, eq=False)
class Density:
    grid: Grid
    hu: FloatImage
    """Attenuation with thin bright structures removed."""
    searched: Mask
    """The spine, on the sections that are examined."""
    marrow_hu: FloatImage
    """(sections,): the bodies' usual attenuation around each section."""
    normal_hu: FloatImage
    """For each voxel: `marrow_hu` in a body, and the posterior elements' usual attenuation elsewhere. The
    sacrum's bodies and its wings have their own, where their marrow is more fatty."""


def measure_density(anatomy: Anatomy, parameters: DensityParameters = DensityParameters()) -> Density:
    grid = anatomy.grid
    radius = round(parameters.cortex_mm / grid.pixel_mm)

    def without_cortex(slab: slice) -> FloatImage:
        # Fat and lung are raised to soft tissue, or bone beside them would seem to have a sharper edge.
        return dilate(erode(smooth(np.maximum(grid.hu[slab], 0), grid.voxels(0, 1)), radius), radius)

    hu, searched = in_slabs(without_cortex, len(grid.hu)), anatomy.examined_mask

    def usual_hu(where: Mask) -> FloatImage:
        sections = [z for z, section in enumerate(where) if np.count_nonzero(section) > 20]
        if not sections:
            return np.full(len(hu), np.median(hu[anatomy.mask]), dtype=np.float32)
        each = [percentile(hu[z][where[z]], parameters.normal_percentile) for z in sections]
        window = min(int(parameters.neighbours_mm / grid.section_mm), len(each))
        usual = ndimage.percentile_filter(np.array(each), parameters.normal_percentile, window)
        return smooth(np.interp(np.arange(len(hu)), sections, usual), [10 / grid.section_mm])

    depth_mm = anatomy.body_depth_mm
    marrow_hu = usual_hu(searched & ~anatomy.sacrum & (depth_mm > 3))
    arch_hu = np.maximum(usual_hu(erode(searched, 2) & ~anatomy.sacrum & (depth_mm < 0)), marrow_hu)
    normal_hu = np.where(depth_mm > 0, marrow_hu[:, None, None], arch_hu[:, None, None])
    if anatomy.sacral_vertebrae:
        before_canal = np.arange(hu.shape[1])[:, None] < anatomy.canal_yx[:, :1, None]
        for part in (anatomy.sacrum & ~anatomy.wings & before_canal, anatomy.wings):
            # Never above the marrow of the spine, or a wholly sclerotic sacrum would pass for normal.
            fatty_hu = np.minimum(usual_hu(erode(part, 2) & searched), marrow_hu)
            np.copyto(normal_hu, fatty_hu[:, None, None], where=part)
    return Density(grid, hu, searched, marrow_hu, normal_hu)
