"""Normal variants that a few patients cannot show enough of: other arches, and contrast in the veins.

Like wear they are dense and benign, so a mark on one is false.
"""

import numpy as np
from numpy.typing import NDArray

from pipeline.imaging.filters import dilate, ramp, smooth
from pipeline.imaging.sampling import sample
from pipeline.imaging.source_voxels import sample_on_source
from pipeline.imaging.volume import FloatImage, Volume
from pipeline.simulation.noise import smooth_noise
from pipeline.simulation.sites import Sites

# The grain of the arches' pattern along the spine and across it. It changes little from level to level.
ALONG_MM, ACROSS_MM = 70, 6
ARCH_HU = 260
VEIN_HU = (300, 1300)
# Veins run through fat and muscle, and not through lung or bone.
LUNG_HU, BONE_BEGINS_HU = -200, (150, 300)


def vary_arches(volume: Volume, sites: Sites, rng: np.random.Generator) -> Volume:
    """Make some parts of the posterior elements denser and others less so, alike on each side and level.

    People differ there far more than one person's vertebrae do. Without this a network learns its patients'
    arches by heart, and marks the next patient's.
    """
    share = sites.fillable * ramp(-sites.depth_mm, 0, 4)
    if "sacrum" in sites.starts:
        share *= sites.vertebra > 0
    z, y, x = np.nonzero(share)
    if not len(z):
        return volume
    section_mm, pixel_mm, _ = sites.geometry.spacing_zyx_mm
    back_mm, left_mm = ((np.c_[y, x] - sites.canal_yx[z]) * pixel_mm).T
    at = np.c_[z * section_mm / ALONG_MM, (back_mm - back_mm.min()) / ACROSS_MM, np.abs(left_mm) / ACROSS_MM]
    pattern = sample(smooth_noise(rng, at.max(axis=0).astype(int) + 4, (0.8, 0.8, 0.8)), at)
    share[z, y, x] *= np.clip(rng.uniform(-0.1, 0.6) + rng.uniform(0.2, 0.7) * pattern, -0.3, 2)
    box, added = sample_on_source(volume, sites.geometry, share, (0, 0, 0))
    hu = volume.hu.copy()
    hu[box] += np.rint(ARCH_HU * added).astype(hu.dtype)
    return Volume(hu, volume.geometry)


def fill_veins(volume: Volume, sites: Sites, rng: np.random.Generator) -> Volume:
    """Winding veins full of contrast beside a few vertebrae, as after an injection into a narrowed vein."""
    spacing_mm = np.array(sites.geometry.spacing_zyx_mm)
    middle, reach = int(rng.integers(len(sites.vertebra))), int(rng.uniform(25, 60) / spacing_mm[0])
    first = max(middle - reach, 0)
    bone = sites.vertebra[first : middle + reach] >= 0
    surface = np.argwhere(dilate(bone, 1) & ~bone)
    if not len(surface):
        return volume
    veins = _tubes(bone.shape, rng.choice(surface, rng.integers(8, 30)), spacing_mm, rng)
    box, veins = sample_on_source(volume, sites.geometry, veins, (first, 0, 0))
    hu = volume.hu.copy()
    in_soft_tissue = (hu[box] > LUNG_HU) * (1 - ramp(hu[box], *BONE_BEGINS_HU))
    hu[box] += np.rint(rng.uniform(*VEIN_HU) * veins * in_soft_tissue).astype(hu.dtype)
    return Volume(hu, volume.geometry)


def _tubes(
    shape: tuple[int, ...], starts_zyx: NDArray, spacing_mm: NDArray, rng: np.random.Generator
) -> FloatImage:
    """From 0 to 1: a tube a few millimetres wide along a random curve through each start."""
    tubes = np.zeros(shape, dtype=np.float32)
    for start in starts_zyx:
        headings = rng.normal(size=3) * (1.5, 1, 1) + rng.normal(0, 0.25, (rng.integers(10, 45), 3)).cumsum(0)
        path_mm = (headings / np.linalg.norm(headings, axis=1, keepdims=True)).cumsum(axis=0)
        path = np.rint(start + (path_mm - path_mm[len(path_mm) // 2]) / spacing_mm).astype(int)
        tubes[tuple(path.clip(0, np.subtract(shape, 1)).T)] = rng.uniform(0.5, 2)
    tubes = smooth(tubes, rng.uniform(1, 1.8) / spacing_mm)
    return ramp(tubes / tubes.max(), 0.08, 0.55)
