"""Decide which vertebrae are sclerotic as a whole, and whether that makes the disease diffuse.

The cascade finds bone that is denser than its surroundings, so it is blind where no normal bone is left.
Attenuation here is that of L1, as in `normal_marrow`.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.anatomy import Anatomy
from pipeline.imaging.volume import FloatImage
from pipeline.lesions.diffuse.normal_marrow import (
    ADULT_HU,
    NormalRange,
    level_offset_hu,
    normal_range,
    rib_hu,
)
from pipeline.lesions.diffuse.vertebral_bone import VertebralBone
from pipeline.scan_facts import ScanFacts
from pipeline.stages.density import Density

Cores = dict[VertebralBone, FloatImage]
"""The attenuation of each body's core."""


@dataclass(frozen=True)
class SclerosisParameters:
    over_ribs_hu: float = 5
    """Normal marrow is no denser than the ribs by more than this. See `benchmarks.diffuse`."""
    mottled: float = 0.32
    """Marrow is mottled when its quartiles lie this share of it apart. In dense normal marrow, about 0.2."""
    spared_hu: float = 220
    """A quadrant of a body that is under this is not sclerotic."""
    over_lowest_tenth_hu: float = 25
    """Normal marrow's median lies this far over its 10th percentile."""
    even_hu: float = 45
    even_share: float = 0.18
    """In even marrow the 2nd percentile lies no further under the 10th than this, nor than this share of
    the way from the 10th to the 90th. In mottled sclerosis the share is 0.3."""
    assumed_rise_hu: float = 200
    """Where no normal marrow is left, it is taken to have been at least this much darker than it is now."""
    rise_hu: float = 120
    """Marrow counts as sclerotic this far over the patient's normal marrow..."""
    least_hu: float = 230
    """...and over this, so that fatty marrow, as after radiotherapy, cannot make the rest seem dense."""
    whole_share: float = 0.7
    """A body with this share of its core sclerotic is so as a whole."""
    involved_share: float = 0.15
    """Wear seldom reaches this share of a core. With less, a vertebra keeps its focal lesions."""
    confluent_share: float = 0.33
    """Disease is confluent once most cores have this share. Many separate lesions seldom reach it."""
    least_core: float = 0.4
    """A body is evidence if its core is this share of the cube of its radius. A whole one's is about 1.2."""


@dataclass(frozen=True, eq=False)
class Sclerosis:
    diffuse: bool
    vertebrae: tuple[VertebralBone, ...] = ()
    """Those to be outlined as one lesion each. Unless `diffuse`, they are ivory vertebrae."""
    normal_hu: float = ADULT_HU
    """The patient's normal marrow, or where none is left, what it is likely to have been."""


def judge_sclerosis(
    anatomy: Anatomy,
    density: Density,
    vertebrae: Sequence[VertebralBone],
    facts: ScanFacts = ScanFacts(),
    parameters: SclerosisParameters = SclerosisParameters(),
) -> Sclerosis:
    cores = {each: each.values(density.hu, each.core) - level_offset_hu(each) for each in vertebrae}
    judged = {each: hu for each, hu in cores.items() if _is_evidence(each, parameters)}
    if not judged:
        return Sclerosis(diffuse=False)
    marrow_hu, normal = typical_marrow_hu(judged), normal_range(facts)
    limit_hu, too_dense = normal.usual_hu, False
    # One or two vertebrae are no pattern, and too little to go by unless they are plainly too dense.
    enough = len(judged) >= 2 and sum(len(hu) > 0 for hu in cores.values()) >= 3
    suspect_hu = normal.usual_hu if enough else normal.highest_hu
    if marrow_hu > suspect_hu and not _spares_a_side(judged, parameters):
        limit_hu = _limit_hu(normal, rib_hu(anatomy, density), parameters)
        too_dense = marrow_hu > limit_hu or _spread_hu(judged) > parameters.mottled * marrow_hu
    normal_hu = _normal_hu(judged, limit_hu, too_dense, parameters)
    shares = {each: _share(each, hu, normal_hu, parameters) for each, hu in cores.items() if len(hu)}

    whole = [each for each in judged if shares[each] >= parameters.whole_share]
    involved = [each for each in judged if shares[each] >= parameters.involved_share]
    usual_share = np.median([shares[each] for each in judged])
    if (
        (too_dense and enough)
        or len(whole) >= max(3, len(judged) / 3)
        or (len(involved) >= 4 and usual_share >= parameters.confluent_share)
    ):
        return Sclerosis(True, tuple(_involved(vertebrae, shares, parameters)), normal_hu)
    return Sclerosis(False, tuple(each for each in whole if not each.collapsed), normal_hu)


def _is_evidence(vertebra: VertebralBone, parameters: SclerosisParameters) -> bool:
    """The normal sacrum varies too much, and of a body that the scan cuts, only an endplate may be left."""
    core_mm3 = 1000 * vertebra.core.sum() * vertebra.grid.geometry.voxel_ml[0]
    in_view = vertebra.marrow_hu is not None and core_mm3 >= parameters.least_core * vertebra.radius_mm**3
    return bool(in_view and vertebra.region != "sacral")


def _share(
    vertebra: VertebralBone, core_hu: FloatImage, normal_hu: float, parameters: SclerosisParameters
) -> float:
    """How much of a body's core is sclerotic."""
    sclerotic = core_hu > max(normal_hu + parameters.rise_hu, parameters.least_hu)
    if parameters.involved_share <= sclerotic.mean() < 0.95:
        # Leave out the blur around dense lesions.
        rise_hu = np.zeros(len(vertebra.voxels), dtype=np.float32)
        rise_hu[vertebra.core] = core_hu - normal_hu
        sclerotic &= (rise_hu > vertebra.highest_near(rise_hu) / 2)[vertebra.core]
    return float(sclerotic.mean())


def _involved(
    vertebrae: Sequence[VertebralBone], shares: dict[VertebralBone, float], parameters: SclerosisParameters
) -> Iterator[VertebralBone]:
    """Those with enough disease. One whose core is out of view goes with a wholly sclerotic neighbour."""
    for at, each in enumerate(vertebrae):
        if each in shares:
            if shares[each] >= parameters.involved_share:
                yield each
        elif any(
            shares.get(near, 0) >= parameters.whole_share for near in vertebrae[max(at - 1, 0) : at + 2]
        ):
            yield each


def typical_marrow_hu(vertebrae: Iterable[VertebralBone]) -> float:
    """The median of the bodies' marrow."""
    measured = [each.marrow_hu - level_offset_hu(each) for each in vertebrae if each.marrow_hu is not None]
    return float(np.median(measured))


def _limit_hu(normal: NormalRange, ribs_hu: float | None, parameters: SclerosisParameters) -> float:
    """The densest that this patient's even marrow can be. Youth, contrast and low kV raise the ribs too."""
    if ribs_hu is None:
        return normal.without_ribs_hu
    return float(np.clip(ribs_hu + parameters.over_ribs_hu, normal.usual_hu, normal.highest_hu))


def _spread_hu(cores: Cores) -> float:
    """How far apart a core's quartiles usually lie."""
    return float(np.median([np.ptp(np.percentile(hu, (25, 75))) for hu in cores.values()]))


def _spares_a_side(cores: Cores, parameters: SclerosisParameters) -> bool:
    """Wear can raise a whole body's median, but it spares the quadrant that bears least load."""
    least_hu = []
    for vertebra, hu in cores.items():
        quadrants = vertebra.quadrant[vertebra.core]
        least_hu.append(min(np.median(hu[quadrants == each]) for each in np.unique(quadrants)))
    return bool(np.median(least_hu) < parameters.spared_hu)


def _normal_hu(cores: Cores, limit_hu: float, too_dense: bool, parameters: SclerosisParameters) -> float:
    """Disease only raises attenuation, so what is left of normal marrow is the darkest."""
    pooled_hu = np.concatenate(list(cores.values()))
    lowest_hu, low_hu, median_hu, high_hu = np.percentile(pooled_hu, (2, 10, 50, 90)).tolist()
    darkest_hu = min(low_hu + parameters.over_lowest_tenth_hu, median_hu)
    # Normal marrow is even, whereas the darkest part of mottled sclerosis trails off.
    is_even = low_hu - lowest_hu < min(parameters.even_hu, parameters.even_share * (high_hu - low_hu))
    if not too_dense or (is_even and darkest_hu < min(limit_hu, high_hu - parameters.rise_hu)):
        return darkest_hu
    return min(ADULT_HU, median_hu - parameters.assumed_rise_hu)
