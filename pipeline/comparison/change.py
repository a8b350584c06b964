"""How the sclerosis at one place has changed, going by the pixels of both scans.

Both are cut at the same attenuation, so that no difference between two outlines can pass for growth. Cortex
that is dense in both counts in both. docs/comparison-method.md gives the noise behind the thresholds.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from pipeline.comparison.difference import Difference
from pipeline.findings import ChangeKind
from pipeline.imaging.filters import percentile, ramp
from pipeline.imaging.volume import FloatImage, Mask, Outline

# A lesion is larger or smaller only if its volume has changed by this ratio and by this much.
LEAST_RATIO, LEAST_ML = 1.25, 0.1
# Noise averages out over a change of this many millilitres, and this share of it is left.
AVERAGED_ML, NOISE_LEFT = (0.1, 0.4), (1, 0.6)
# What is gained or lost counts this far beyond the outline. The lesion itself is blurred this far.
GROWTH_MM, BLUR_MM = 4, 2
# Normal bone is read within this distance. It is no denser than an arch, however dense the neighbours are.
SURROUNDINGS_MM, DENSEST_NORMAL_HU = 9, 350
LEAST_CONTRAST_HU = 80
# A focal lesion's edge is half way up its contrast, give or take this share.
EDGE_SHARES = (0.3, 0.7)
# In diffuse sclerosis, marrow is sclerotic from this much above normal, whatever its
# peak. Normal is then hard to see, and is taken as no more than that of a young adult.
SCLEROTIC_HU, DENSEST_MARROW_HU = (60, 160), 200
LEAST_MARROW_VOXELS = 30
# A lesion is in one scan only if its volume has changed by this ratio, and its densest part owes this share
# of its contrast to the change: that part of one which has only grown was dense before.
APPEARED_RATIO, APPEARED_SHARE = 2, 0.35
# The same where the cascade suspected the place in the other scan, and for a whole vertebra.
APPEARED_SHARE_IF_SUSPECTED, WHOLE_APPEARED_RATIO = 0.6, 3
# Growth is a shell around what was there. A change whose middle reaches this share of its peak is none.
SOLID_SHARE = 0.75


@dataclass(frozen=True)
class MeasuredChange:
    kept_ml: float
    """What is sclerotic in both scans."""
    gained_ml: float
    """Net of what was lost. 0 if the attenuation has changed by no more than noise."""
    appeared: bool = False
    appeared_if_suspected: bool = False
    """Whether the place looks normal in the scan that has less; and whether so plainly that this holds
    although the cascade suspected it there."""

    @property
    def ratio(self) -> float:
        """The larger volume over the smaller."""
        return _ratio(self.kept_ml, self.gained_ml)

    @property
    def kind(self) -> ChangeKind:
        """Unchanged, larger or smaller."""
        if self.ratio < LEAST_RATIO or abs(self.gained_ml) < LEAST_ML:
            return ChangeKind.UNCHANGED
        return ChangeKind.LARGER if self.gained_ml > 0 else ChangeKind.SMALLER

    def prior_volume_ml(self, volume_ml: float) -> float:
        return round(volume_ml / self.ratio if self.gained_ml > 0 else volume_ml * self.ratio, 6)

    def is_in_one_scan(self, *, suspected: bool) -> bool:
        """Whether it is new or gone."""
        return self.kind is not ChangeKind.UNCHANGED and (
            self.appeared_if_suspected if suspected else self.appeared
        )


def measure_focus(difference: Difference, place: Outline, others: Mask) -> MeasuredChange:
    """The change at a place that the prior shows, without what lies nearer to the lesions in `others`."""
    geometry = difference.grid.geometry
    spacing_mm, voxel_ml = np.array(geometry.spacing_zyx_mm), geometry.voxel_ml[0]
    box, core = place.with_margin(np.ceil(SURROUNDINGS_MM / spacing_mm), difference.bone.shape)
    now_hu, then_hu, compared = difference.now_hu[box], difference.then_hu[box], difference.compared[box]
    away_mm = ndimage.distance_transform_edt(~core, spacing_mm)
    own = compared & (away_mm <= max(GROWTH_MM, spacing_mm[0]))
    if (other := others[box] & ~core).any():
        own &= away_mm <= ndimage.distance_transform_edt(~other, spacing_mm)
    around = difference.bone[box] & ~core & (away_mm <= SURROUNDINGS_MM)
    core &= compared

    normal_hu = _normal_hu(now_hu[around], then_hu[around], DENSEST_NORMAL_HU)
    peak_hu = percentile(np.maximum(now_hu[core], then_hu[core]), 80)
    contrast_hu = max(peak_hu - normal_hu, LEAST_CONTRAST_HU)
    now, then = (ramp((hu[own] - normal_hu) / contrast_hu, *EDGE_SHARES) for hu in (now_hu, then_hu))
    gained_ml = float((now - then).sum() * voxel_ml)
    kept_ml = float(np.minimum(now, then)[core[own]].sum() * voxel_ml)

    more_hu, rise_hu = (now_hu, now_hu - then_hu) if gained_ml > 0 else (then_hu, then_hu - now_hu)
    top_hu = percentile(rise_hu[core], 90)
    # A lesion that has shrunk has changed outside its outline, so all that has changed is looked at too.
    changed = np.maximum((now - then) * np.sign(gained_ml), 0)
    noise_hu = difference.least_rise_hu * np.interp(abs(gained_ml), AVERAGED_ML, NOISE_LEFT)
    if max(top_hu, rise_hu[own] @ changed / (changed.sum() + 1e-9)) < noise_hu:
        return MeasuredChange(kept_ml, 0)

    densest = core & (more_hu >= percentile(more_hu[core], 60))
    share = percentile(rise_hu[densest], 50) / max(percentile(more_hu[densest], 50) - normal_hu, 1)
    share *= _ratio(kept_ml, gained_ml) >= APPEARED_RATIO
    solid = top_hu >= LEAST_CONTRAST_HU and _is_solid(rise_hu, own & (away_mm <= BLUR_MM), top_hu)
    appeared = share >= APPEARED_SHARE or solid
    return MeasuredChange(kept_ml, gained_ml, appeared, share >= APPEARED_SHARE_IF_SUSPECTED)


def measure_vertebra(difference: Difference, place: Outline) -> MeasuredChange | None:
    """The change of a vertebra with diffuse sclerosis, going by its marrow. None if it has too little.

    The arch is left out, as it is dense in health too.
    """
    spacing_mm = np.array(difference.grid.geometry.spacing_zyx_mm)
    box, core = place.with_margin(np.ceil(GROWTH_MM / spacing_mm), difference.bone.shape)
    near = ndimage.maximum_filter(core, 2 * np.rint(GROWTH_MM / spacing_mm).astype(int) + 1)
    marrow = near & difference.marrow[box] & (difference.owner[box] == difference.owner_of(place))
    if np.count_nonzero(marrow & core) < LEAST_MARROW_VOXELS:
        return None
    now_hu, then_hu = difference.now_hu[box][marrow], difference.then_hu[box][marrow]
    normal_hu = _normal_hu(now_hu, then_hu, DENSEST_MARROW_HU)
    now, then = (ramp(hu - normal_hu, *SCLEROTIC_HU) for hu in (now_hu, then_hu))
    voxel_ml = difference.grid.geometry.voxel_ml[0]
    kept_ml, gained_ml = float(np.minimum(now, then).sum() * voxel_ml), float((now - then).sum() * voxel_ml)
    if percentile((now_hu - then_hu) * np.sign(gained_ml), 80) < difference.least_rise_hu:
        return MeasuredChange(kept_ml, 0)
    appeared = _ratio(kept_ml, gained_ml) >= WHOLE_APPEARED_RATIO
    return MeasuredChange(kept_ml, gained_ml, appeared, appeared)


def _ratio(kept_ml: float, gained_ml: float) -> float:
    return 1 + abs(gained_ml) / max(kept_ml, 0.01)


def _normal_hu(now_hu: FloatImage, then_hu: FloatImage, most_hu: float) -> float:
    """Below the median of the darker scan, because lesions and cortex only ever raise attenuation."""
    return min(most_hu, percentile(np.minimum(now_hu, then_hu), 35)) if len(now_hu) else most_hu


def _is_solid(rise_hu: FloatImage, place: Mask, top_hu: float) -> bool:
    risen = np.argwhere(place & (rise_hu >= top_hu / 2))
    return bool(rise_hu[tuple(np.rint(risen.mean(axis=0)).astype(int))] >= SOLID_SHARE * top_hu)
