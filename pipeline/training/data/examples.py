"""Training examples for both tiers: tier 1's detections in a labelled scan, each true or false."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from pipeline.anatomy import NoSpine
from pipeline.anatomy.spine_coordinates import to_spine_coordinates
from pipeline.cascade import Detected, detect
from pipeline.cases import KnownLesion, LabelledScan
from pipeline.evaluation.matching import FALSE, match_findings
from pipeline.imaging.geometry import Floats, Geometry
from pipeline.imaging.grid import Grid
from pipeline.imaging.sampling import sample_planes
from pipeline.imaging.volume import FloatImage
from pipeline.lesions.measurement import BONE_ISLAND_MEAN_HU
from pipeline.simulation import Sites, add_wear, insert_lesions
from pipeline.simulation.sites import SITE_SHARES
from pipeline.simulation.variants import fill_veins, vary_arches
from pipeline.stages.committee import Committee
from pipeline.stages.features import FEATURES
from pipeline.stages.patches import Layout, Patches, cut_masks, cut_patches, place_patches
from pipeline.training.data.augmentation import fade_lesions, vary_marrow, vary_scanner

# A smaller simulated lesion looks like the dense dots in healthy marrow, so it is not trained on.
SMALLEST_TRAINED_ML = 0.2
MAX_EXAMPLES_PER_LESION = 3
# False detections kept from each scan even if the committee drops them, so that the network always has some.
MIN_FALSE_EXAMPLES = 8
LESIONS_PER_VERTEBRA = (0.5, 3.2)
# Lesions behind the body and in the sacrum are the hardest to learn, so training has more than their share.
TRAINING_SITE_SHARES = SITE_SHARES | {"pedicle": 0.14, "arch": 0.2, "process": 0.18, "sacrum": 0.45}
VARIED_ARCHES_SHARE, FILLED_VEINS_SHARE = 0.75, 0.15
# The spread of a patch's tilt about each axis, so that the same bone is seldom seen in the same planes.
TILT_DEGREES = 7
# Nearer than this to the middle of a disc, very dense bone is wear and no bone island.
ISLAND_FROM_DISC_MM = 7


@dataclass(frozen=True, eq=False)
class Examples:
    features: Floats
    patches: Patches
    masks: NDArray[np.int8]
    """On the layout's `mask_sections`: 1 in a lesion, -1 outside, and 0 where that is not known."""
    lesion: NDArray[np.intp]
    """The same number, from 0, for detections of one lesion; `FALSE` for false ones."""
    case: NDArray[np.intp]

    @property
    def true(self) -> NDArray[np.bool_]:
        return self.lesion != FALSE

    @classmethod
    def joined(cls, parts: Sequence["Examples"]) -> "Examples":
        firsts = np.cumsum([0] + [part.lesion.max(initial=FALSE) + 1 for part in parts])
        return cls(
            np.concatenate([part.features for part in parts]),
            np.concatenate([part.patches for part in parts]),
            np.concatenate([part.masks for part in parts]),
            np.concatenate(
                [part.lesion + first * part.true for part, first in zip(parts, firsts, strict=False)]
            ),
            np.concatenate([part.case for part in parts]),
        )

    def where(self, keep: NDArray) -> "Examples":
        return Examples(*(getattr(self, field.name)[keep] for field in fields(self)))


def draw_examples(
    scan: LabelledScan,
    sites: Sites | None,
    case: int,
    seed: Sequence[int],
    styles: Sequence[str],
    committee: Committee | None,
    layout: Layout,
) -> Examples:
    """The examples from one random augmentation of a scan, with wear and lesions of `styles` inserted.

    With a committee, only detections that it keeps are returned. Without one, all are, but with no patches.
    """
    rng = np.random.default_rng(seed)
    varied = replace(scan, volume=vary_marrow(scan.volume, rng))
    if styles and sites:
        # Axial sections alone cannot tell wear from a lesion at an endplate, so they are not taught it.
        with_wear = not committee or len(layout.planes) > 1
        varied = _simulated(varied, sites, styles, with_wear, rng)
    try:
        found = detect(vary_scanner(varied.volume, rng))
    except NoSpine:
        none = np.empty(0, dtype=np.intp)
        patches, masks = _empty_patches(0, layout, layout.pixels if committee else 0)
        return Examples(np.empty((0, len(FEATURES))), patches, masks, none, none)
    lesion, usable = _label(varied, found)
    if committee:
        scores = committee.score(found.features)
        hardest = np.sort(scores[usable & (lesion == FALSE)])[-MIN_FALSE_EXAMPLES:]
        usable &= scores >= hardest.min(initial=committee.threshold)
    # Limit the detections per lesion, or one ivory vertebra would outweigh ten small lesions.
    for number in np.unique(lesion[usable & (lesion != FALSE)]):
        usable[rng.permutation(np.flatnonzero(usable & (lesion == number)))[MAX_EXAMPLES_PER_LESION:]] = False
    count, centres_zyx = int(usable.sum()), found.centres_zyx[usable]
    patches, masks = _empty_patches(count, layout, 0)
    if committee:
        tilts = rng.normal(0, TILT_DEGREES * layout.vertebral_axes, (count, 3))
        turns = Rotation.from_rotvec(tilts, degrees=True).as_matrix()
        placement = place_patches(layout, found.anatomy, centres_zyx, turns)
        patches = cut_patches(found.density, placement)
        masks = cut_masks(_labels_on(found.density.grid, varied), placement)
    return Examples(found.features[usable], patches, masks, lesion[usable], np.full(count, case))


def _simulated(
    scan: LabelledScan, sites: Sites, styles: Sequence[str], with_wear: bool, rng: np.random.Generator
) -> LabelledScan:
    count = round(sites.vertebrae * rng.uniform(*LESIONS_PER_VERTEBRA))
    lesion_seed, wear_seed = rng.integers(2**32, size=2).tolist()
    volume = vary_arches(scan.volume, sites, rng) if rng.random() < VARIED_ARCHES_SHARE else scan.volume
    if rng.random() < FILLED_VEINS_SHARE:
        volume = fill_veins(volume, sites, rng)
    scan = replace(scan, volume=volume)
    if with_wear:  # before lesions, since it can only lie at a disc and they would leave it no room
        scan = add_wear(scan, seed=wear_seed, sites=sites)
    diseased = insert_lesions(
        scan, seed=lesion_seed, count=count, styles=styles, sites=sites, site_shares=TRAINING_SITE_SHARES
    )
    return replace(diseased, volume=fade_lesions(diseased.volume, scan.volume, rng))


def _empty_patches(count: int, layout: Layout, pixels: int) -> tuple[Patches, NDArray[np.int8]]:
    planes = (count, len(layout.planes))
    patches = np.empty((*planes, layout.channels, pixels, pixels), np.int16)
    return patches, np.empty((*planes, len(layout.mask_sections), pixels, pixels), np.int8)


def _labels_on(grid: Grid, scan: LabelledScan) -> FloatImage:
    """The values of `Examples.masks` for a whole grid."""
    source = scan.volume.geometry
    known = np.full(scan.volume.hu.shape, -1, dtype=np.float32)
    for outline in scan.ignored:
        known[outline.box] = 0
    for lesion in scan.lesions:
        known[lesion.outline.box][lesion.outline.mask] = lesion.traced and _is_trainable(lesion, source)
    firsts_zyx = source.to_index(grid.geometry.positions_lps_mm)
    return sample_planes(known, firsts_zyx, grid.geometry.steps_on(source), grid.hu.shape[1:])


def _is_trainable(lesion: KnownLesion, source: Geometry) -> bool:
    return not lesion.simulated or lesion.outline.volume_ml(source) >= SMALLEST_TRAINED_ML


def _label(scan: LabelledScan, found: Detected) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """Each detection's lesion number or `FALSE`, and whether that label is certain enough to train on."""
    grid, source = found.density.grid, scan.volume.geometry
    owner = np.full(scan.volume.hu.shape, FALSE, dtype=np.int16)
    for number, known in enumerate(scan.lesions):
        owner[known.outline.box][known.outline.mask] = number
    matches = match_findings(scan, grid.geometry.to_lps(found.centres_zyx))
    from_disc_mm = np.abs(to_spine_coordinates(found.anatomy, found.centres_zyx).above_disc_mm)
    trainable = [_is_trainable(known, source) for known in scan.lesions]

    lesion, usable = np.full(len(found.detections), FALSE), np.zeros(len(found.detections), dtype=bool)
    for index, (detection, match) in enumerate(zip(found.detections, matches.lesion, strict=True)):
        outline = detection.outline
        voxels = np.rint(source.to_index(outline.points_lps_mm(grid.geometry))).astype(int)
        owners = owner[tuple(np.clip(voxels, 0, np.array(owner.shape) - 1).T)]
        shares = np.bincount(owners + 1, minlength=2)[1:] / len(voxels)
        most = int(shares.argmax())
        if match == FALSE:
            # Bone islands cannot be told from metastases, so they are never used as false examples.
            island = (
                detection.core_hu >= BONE_ISLAND_MEAN_HU
                and from_disc_mm[index] > ISLAND_FROM_DISC_MM
                and found.anatomy.body_depth_mm[outline.box][outline.mask].mean() > 4
            )
            usable[index] = shares[most] < 0.1 and not island
        elif match >= 0 and not scan.lesions[match].traced:
            lesion[index], usable[index] = match, True
        elif shares[most] >= 0.25 and trainable[most]:
            lesion[index], usable[index] = most, True
    return lesion, usable
