"""The prior laid over the scan, bone by bone, with what contrast agent and tube voltage add taken out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pipeline.comparison.overlay import Overlay
from pipeline.imaging.grid import Grid
from pipeline.imaging.volume import FloatImage, Mask, Outline

# Marrow and compact bone, as the blurred scans show them.
MARROW_HU, COMPACT_HU = (0, 250), (350, 1200)
LEAST_VOXELS = 200
# The most that contrast agent adds to marrow, and that tube voltage changes bone by (80 against 140 kV).
MOST_ENHANCEMENT_HU, MOST_GAIN = 60, 1.5
# Fatty marrow enhances less than red, so a bone may differ from the others by this much.
OWN_ENHANCEMENT_HU = 15
# A bone is no guide to any of these if this share of it lies in a lesion that stands for a whole vertebra.
DISEASED_SHARE = 0.1
# A rise counts from so many standard deviations of the difference in normal marrow, kept within these limits.
# A wider spread is unmarked disease, and not noise.
NOISE_DEVIATIONS, LEAST_RISE_HU = 2.5, (45, 90)
# For normal noise, the standard deviation over the median deviation.
SD_PER_MEDIAN = 1.48
# The share of a lesion that the prior must show for it to be compared.
LEAST_SHOWN = 0.8


@dataclass(frozen=True, eq=False)
class Difference:
    """Every image is on the grid of the scan's anatomy."""

    grid: Grid
    now_hu: FloatImage
    then_hu: FloatImage
    """The same as `now_hu` where nothing is compared."""
    compared: Mask
    """Bone and its near surroundings, where the prior shows them."""
    bone: Mask
    marrow: Mask
    """The part of `compared` that is bone, and the part of that which is clear of cortex and endplates."""
    owner: NDArray[np.int8]
    """The index of the bone that each voxel of `compared` is in or near."""
    least_rise_hu: float
    """A change of attenuation under this may be noise."""
    thickest_step_mm: float

    def shows(self, outline: Outline) -> bool:
        return bool(self.compared[outline.box][outline.mask].mean() >= LEAST_SHOWN)

    def owner_of(self, outline: Outline) -> int:
        """The bone that holds most of an outline which the prior shows."""
        return int(np.bincount(self.owner[outline.box][outline.mask & self.compared[outline.box]]).argmax())


def subtract(overlay: Overlay, lesions: Mask, whole_vertebrae: Mask) -> Difference:
    """The masks hold the marks of both scans, which are left out when their attenuations are matched."""
    bones, grid = overlay.scan.bones, overlay.scan.anatomy.grid
    now_hu, then_hu = np.zeros((2, *grid.hu.shape), dtype=np.float32)
    compared, in_bone, marrow = np.zeros((3, *grid.hu.shape), dtype=bool)
    owner = np.zeros(grid.hu.shape, dtype=np.int8)
    all_normal, step_mm = [], grid.section_mm
    for series in sorted({fit.registration.prior_series for fit in overlay.fits.values()}):
        pair, shown, normal = overlay.pairs[series], [], []
        blurred_then, blurred_now = pair.without_lung()
        np.copyto(now_hu, blurred_now.on_own_slices(), where=~compared)
        np.copyto(then_hu, now_hu, where=~compared)
        for at, fit in overlay.fits.items():
            if fit.registration.prior_series != series:
                continue
            bone, there = bones[at], pair.on_prior_grid(bones[at].voxels_zyx, fit.registration)
            kept = np.flatnonzero(pair.shown(there) & pair.in_both_views(bone.voxels_zyx, there))
            voxels = np.ravel_multi_index(tuple(bone.voxels_zyx.T), grid.hu.shape)[kept]
            compared.put(voxels, True)
            owner.put(voxels, at)
            in_bone.put(voxels, bone.inside[kept])
            marrow.put(voxels, bone.marrow[kept])
            then_hu.put(voxels, blurred_then.at_indices(there.take(kept, axis=0)))
            shown.append(voxels)
            some = voxels[bone.inside[kept]][::7]
            is_healthy = whole_vertebrae.take(some).sum() < DISEASED_SHARE * len(some)
            normal.append(some[~lesions.take(some) & is_healthy])
        _calibrate(then_hu, now_hu, shown, normal)
        all_normal += normal
        step_mm = max(step_mm, pair.prior.grid.section_mm)

    then, now = (each.take(np.concatenate(all_normal)) for each in (then_hu, now_hu))
    apart_hu = np.abs(now - then)[_within(then, now, MARROW_HU)]
    noise_hu = SD_PER_MEDIAN * np.median(apart_hu) if len(apart_hu) >= LEAST_VOXELS else np.inf
    least_rise_hu = float(np.clip(NOISE_DEVIATIONS * noise_hu, *LEAST_RISE_HU))
    return Difference(grid, now_hu, then_hu, compared, in_bone, marrow, owner, least_rise_hu, step_mm)


def _calibrate(
    then_hu: FloatImage, now_hu: FloatImage, bones: Sequence[NDArray], normal: Sequence[NDArray]
) -> None:
    """Bring `then_hu` to `now_hu` in some bones, going by their `normal` voxels. Both are flat indices."""
    everywhere = np.concatenate(normal)
    gain, shift_hu = _gain_and_shift(then_hu.take(everywhere), now_hu.take(everywhere))
    for voxels, own in zip(bones, normal, strict=True):
        _, left_hu = _medians(then_hu.take(own) * gain + shift_hu, now_hu.take(own), MARROW_HU) or (0, 0)
        own_hu = np.clip(left_hu, -OWN_ENHANCEMENT_HU, OWN_ENHANCEMENT_HU)
        then_hu.put(voxels, then_hu.take(voxels) * gain + shift_hu + own_hu)


def _gain_and_shift(then_hu: FloatImage, now_hu: FloatImage) -> tuple[float, float]:
    """What brings the prior's marrow and compact bone to the scan's, as far as technique can explain it."""
    marrow, compact = (_medians(then_hu, now_hu, each) for each in (MARROW_HU, COMPACT_HU))
    if marrow and compact:
        slope = (compact[1] - marrow[1]) / max(compact[0] - marrow[0], 1)
        shift_hu = marrow[1] - slope * marrow[0]
        if 1 / MOST_GAIN < 1 + slope < MOST_GAIN and abs(shift_hu) < MOST_ENHANCEMENT_HU:
            return 1 + slope, shift_hu
    return 1, float(np.clip(marrow[1], -MOST_ENHANCEMENT_HU, MOST_ENHANCEMENT_HU)) if marrow else 0


def _medians(
    then_hu: FloatImage, now_hu: FloatImage, range_hu: tuple[float, float]
) -> tuple[float, float] | None:
    """Of the voxels in a range of attenuation, if there are enough: their median then, and their rise."""
    within = _within(then_hu, now_hu, range_hu)
    if np.count_nonzero(within) < LEAST_VOXELS:
        return None
    return float(np.median(then_hu[within])), float(np.median((now_hu - then_hu)[within]))


def _within(then_hu: FloatImage, now_hu: FloatImage, range_hu: tuple[float, float]) -> Mask:
    """By the mean of the two, or noise would pass for a gain."""
    mean_hu = (then_hu + now_hu) / 2
    return (mean_hu > range_hu[0]) & (mean_hu < range_hu[1])
