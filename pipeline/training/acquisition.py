"""Make a scan look as if another patient or scanner had given it, so that a model learns neither."""

import numpy as np

from pipeline.filters import smooth
from pipeline.geometry import Geometry
from pipeline.volume import AIR_HU, Volume


def vary_marrow(volume: Volume, rng: np.random.Generator) -> Volume:
    """From osteoporotic to young: scale what bone has over soft tissue."""
    hu = volume.hu.astype(np.float32)
    over_soft_hu = np.maximum(smooth(hu, (0, 1.5, 1.5)) - 60, 0)
    marrow, cortex = rng.uniform(-0.4, 0.7), rng.uniform(-0.15, 0.15)
    return _rounded(hu + marrow * np.minimum(over_soft_hu, 150) + cortex * over_soft_hu, volume.geometry)


def fade(with_lesions: Volume, without: Volume, rng: np.random.Generator) -> Volume:
    """Weaken inserted lesions, so that the faintest that matter are not at the edge of what is learned."""
    added_hu = (with_lesions.hu - without.hu) * np.float32(rng.uniform(0.65, 1))
    return _rounded(without.hu + added_hu, without.geometry)


def vary_scanner(volume: Volume, rng: np.random.Generator) -> Volume:
    """Other slices, another kernel, more noise, sometimes a short stretch. Nothing moves in the patient."""
    geometry = volume.geometry
    hu = volume.hu.astype(np.float32)
    step_mm, *pixel_mm = geometry.spacing_zyx_mm
    positions_lps_mm, thickness_mm = geometry.positions_lps_mm, geometry.thickness_mm
    if rng.random() < 0.3 and 2 * step_mm <= 6 and len(hu) >= 20 and not geometry.gap_after.any():
        join = max(2, int(rng.uniform(3, 5.2) / step_mm))
        kept = slice(start := rng.integers(join), start + (len(hu) - start) // join * join)
        hu = hu[kept].reshape(-1, join, *hu.shape[1:]).mean(axis=1)
        positions_lps_mm = positions_lps_mm[kept].reshape(-1, join, 3).mean(axis=1)
        thickness_mm, step_mm = thickness_mm + (join - 1) * step_mm, join * step_mm
    if rng.random() < 0.15 and (count := int(rng.uniform(40, 150) / step_mm)) < len(hu):
        kept = slice(start := rng.integers(len(hu) - count), start + count)
        hu, positions_lps_mm = hu[kept], positions_lps_mm[kept]

    in_plane = (0, *(1 / np.array(pixel_mm)))
    if rng.random() < 0.6:  # below 0 blurs, above it sharpens
        hu += rng.uniform(-0.8, 1.6) * (hu - smooth(hu, np.multiply(in_plane, rng.uniform(0.7, 1.2))))
    if rng.random() < 0.6:
        noise = smooth(
            rng.standard_normal(hu.shape, dtype=np.float32), np.multiply(in_plane, rng.uniform(0.25, 0.8))
        )
        hu += noise * (rng.uniform(5, 40) / noise.std())
    return _rounded(
        hu, Geometry(positions_lps_mm, geometry.row_step_lps_mm, geometry.column_step_lps_mm, thickness_mm)
    )


def _rounded(hu: np.ndarray, geometry: Geometry) -> Volume:
    return Volume(np.rint(np.clip(hu, AIR_HU, 32767)).astype(np.int16), geometry)
