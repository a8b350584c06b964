"""Augmentation of whole scans, so that a model does not depend on particular patients or scanners."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from pipeline.imaging.filters import smooth
from pipeline.imaging.geometry import Geometry
from pipeline.imaging.volume import AIR_HU, FloatImage, Volume


def vary_marrow(volume: Volume, rng: np.random.Generator) -> Volume:
    """Scale the attenuation of bone at random, from osteoporotic to young."""
    marrow, cortex = rng.uniform(-0.45, 0.8), rng.uniform(-0.25, 0.45)

    def vary(hu: FloatImage) -> FloatImage:
        over_soft_hu = np.maximum(smooth(hu, (0, 1.5, 1.5)) - 60, 0)
        hu += marrow * np.minimum(over_soft_hu, 150) + cortex * np.maximum(over_soft_hu - 150, 0)
        return hu

    return Volume(_by_slice(volume.hu, vary), volume.geometry)


def fade_lesions(with_lesions: Volume, without: Volume, rng: np.random.Generator) -> Volume:
    """Lower inserted lesions' contrast by up to 35%, so that training covers fainter ones than tests do."""
    hu, changed = without.hu.copy(), np.flatnonzero(with_lesions.hu != without.hu)
    before, after = (volume.hu.ravel()[changed].astype(np.float32) for volume in (without, with_lesions))
    hu.ravel()[changed] = np.rint(before + (after - before) * rng.uniform(0.65, 1))
    return Volume(hu, without.geometry)


def vary_scanner(volume: Volume, rng: np.random.Generator) -> Volume:
    """Imitate another scanner: thicker slices, another kernel, more noise, and a shorter range."""
    geometry, hu = volume.geometry, volume.hu
    step_mm, *pixel_mm = geometry.spacing_zyx_mm
    positions_lps_mm, thickness_mm = geometry.positions_lps_mm, geometry.thickness_mm
    if rng.random() < 0.3 and 2 * step_mm <= 6 and len(hu) >= 20 and not geometry.gap_after.any():
        join = max(2, int(rng.uniform(3, 5.2) / step_mm))
        kept = slice(start := rng.integers(join), start + (len(hu) - start) // join * join)
        hu = hu[kept].reshape(-1, join, *hu.shape[1:]).mean(axis=1, dtype=np.float32)
        positions_lps_mm = positions_lps_mm[kept].reshape(-1, join, 3).mean(axis=1)
        thickness_mm, step_mm = thickness_mm + (join - 1) * step_mm, join * step_mm
    # Bone that is cut by a scan's end is a common false mark, so the ends fall somewhere new each time.
    length_mm = len(hu) * step_mm
    length_mm = (
        rng.uniform(40, 150) if rng.random() < 0.2 else length_mm - rng.uniform(0, min(length_mm / 5, 50))
    )
    if (count := int(length_mm / step_mm)) < len(hu):
        kept = slice(start := rng.integers(len(hu) - count + 1), start + count)
        hu, positions_lps_mm = hu[kept], positions_lps_mm[kept]

    in_plane = np.array([0, *(1 / np.array(pixel_mm))])
    # Below 0 blurs, above it sharpens.
    sharpening, kernel = rng.uniform(-0.8, 1.6) * (rng.random() < 0.6), in_plane * rng.uniform(0.7, 1.2)
    noise_hu, grain = rng.uniform(5, 40) * (rng.random() < 0.6), in_plane * rng.uniform(0.25, 0.8)

    def vary(hu: FloatImage) -> FloatImage:
        if sharpening:
            hu += sharpening * (hu - smooth(hu, kernel))
        if noise_hu:
            noise = smooth(rng.standard_normal(hu.shape, dtype=np.float32), grain)
            hu += noise * (noise_hu / noise.std())
        return hu

    varied = Geometry(positions_lps_mm, geometry.row_step_lps_mm, geometry.column_step_lps_mm, thickness_mm)
    return Volume(_by_slice(hu, vary), varied)


def _by_slice(hu: NDArray, vary: Callable[[FloatImage], FloatImage]) -> NDArray[np.int16]:
    """Apply `vary` to one slice at a time, which keeps the work in the processor's cache."""
    varied = np.empty(hu.shape, dtype=np.int16)
    for z in range(len(hu)):
        varied[z] = np.rint(vary(hu[z : z + 1].astype(np.float32))[0].clip(AIR_HU, 32767))
    return varied
