"""How far a clicked lesion extends.

What the model misses is mostly faint or lies among cortex, and has no edge that would stop a growing region.
So the lesion is first taken to be a ball, and its voxels then decide as far as their contrast allows.
The weights were fitted to simulated lesions in the public training patients.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist
from scipy.special import logit, softmax

from pipeline.imaging.filters import smooth
from pipeline.imaging.geometry import Floats
from pipeline.imaging.sampling import sample
from pipeline.imaging.volume import FloatImage
from pipeline.lesions.click_surroundings import Surroundings

_RADII_MM = np.array([3, 4, 5, 6, 7, 8, 9, 10, 12, 14, 16, 19, 22, 26])


@dataclass(frozen=True)
class ExtentParameters:
    shell_mm: int = 4
    """A ball or an outline is compared with the bone this far around it."""
    noise_hu: float = 30
    """The least spread of bone. It keeps a slight step in very even marrow from counting as an edge."""
    normal_mm3: float = 30
    """So much normal bone is added to each shell, for a ball that fills its vertebra and has none."""
    usual_radius_mm: float = 8.5
    size_weight: float = 2.9
    """How firmly a ball's radius is held to the usual one, by the square of their log ratio."""
    off_centre_weight: float = 1.5
    """A reader clicks near the middle."""
    filled_weight: float = 0.9
    """A ball that lies mostly outside the bone is unlikely."""
    ball_contrast_weight: float = 2.3
    voxel_contrast_weight: float = 0.9
    """These two weigh a step in density, counted in standard deviations, against all of the above."""
    plain_hu: float = 120
    plain_share: float = 0.7
    """Bone of the body is plainly sclerotic if both its excesses reach this, and this share of the ball's."""
    plain_ml: float = 3
    """With this much of it, the lesion may be of any size and shape. Less may be a worn endplate."""
    blur_mm: float = 1
    """Smooths the outline."""


def extent(around: Surroundings, parameters: ExtentParameters = ExtentParameters()) -> FloatImage:
    """Over the box: positive inside the lesion, which is in one piece, and negative outside."""
    likely = _in_likely_balls(around, parameters)
    likely /= likely.max()
    log_odds = logit(likely.clip(0.01, 0.99))
    log_odds += parameters.voxel_contrast_weight * _like_the_inside(around, likely, parameters)
    log_odds = np.maximum(log_odds, _plainly_sclerotic(around, likely, parameters))
    inside = around.blurred(log_odds.clip(-2, 2), parameters.blur_mm)
    # The likeliest voxels are inside in any case.
    inside -= min(inside.max() - 0.5, 0)
    return _nearest_piece(around, around.image(inside.clip(-1, 1), outside=-1))


def _in_likely_balls(around: Surroundings, parameters: ExtentParameters) -> Floats:
    """For each voxel of bone, the probability that it lies in the lesion, if that is a ball."""
    centres_mm, voxel_mm3 = _centres_mm(around), around.spacing_mm.prod()
    rings = _RADII_MM[-1] + parameters.shell_mm + 1
    ring = np.minimum(cdist(centres_mm, around.offsets_mm).astype(np.intp), rings - 1)

    def in_ball_and_shell(values: Floats) -> Floats:
        """(2, centres, radii) sums."""
        within = np.cumsum([np.bincount(each, values, rings) for each in ring], axis=1)
        ball = within[:, _RADII_MM - 1]
        return np.stack([ball, within[:, _RADII_MM - 1 + parameters.shell_mm] - ball])

    counts = in_ball_and_shell(np.ones(ring.shape[1])).clip(1)
    counts[1] += parameters.normal_mm3 / voxel_mm3
    score = parameters.filled_weight * np.log(counts[0] * voxel_mm3 / _RADII_MM**3)
    score -= parameters.size_weight * np.log(_RADII_MM / parameters.usual_radius_mm) ** 2
    score -= parameters.off_centre_weight * np.square(centres_mm).sum(axis=1)[:, None] / _RADII_MM**2
    for hu in around.excesses_hu:
        means = in_ball_and_shell(hu) / counts
        variance = (in_ball_and_shell(hu**2) / counts - means**2).mean(axis=0) + parameters.noise_hu**2
        score += parameters.ball_contrast_weight * (means[0] - means[1]) / np.sqrt(variance)
    holding = softmax(score) @ (_RADII_MM[:, None] > np.arange(rings))
    return np.take_along_axis(holding, ring, axis=1).sum(axis=0)


def _centres_mm(around: Surroundings) -> Floats:
    """Points in the bone within 8 mm of the click: 2 mm apart near it, and half as many further out."""
    steps = np.argwhere(np.ones((9, 9, 9))) - 4
    away = np.linalg.norm(steps, axis=1)
    centres_mm = 2.0 * steps[(away <= 2) | ((away <= 4) & (steps.sum(axis=1) % 2 == 0))]
    spacing_mm = around.spacing_mm
    in_bone = sample(smooth(around.bone, 1 / spacing_mm), around.click_zyx + centres_mm / spacing_mm)
    return centres_mm[in_bone >= 0.3 * in_bone.max()]


def _like_the_inside(around: Surroundings, likely: Floats, parameters: ExtentParameters) -> Floats:
    """For each voxel of bone, how far it is on the lesion's side of halfway to its surround, in spreads."""
    size = 2 * np.ceil(parameters.shell_mm / around.spacing_mm).astype(int) + 1
    near = ndimage.maximum_filter(around.image(likely) > 0.4, size)[around.bone]
    # The inside and the surround, each without the doubtful voxels between them.
    weights = np.stack([likely**2, near * (1 - likely) ** 4])
    totals = weights.sum(axis=1) + np.array([0, parameters.normal_mm3 / around.spacing_mm.prod()])
    evidence = np.zeros(len(likely))
    for hu in around.excesses_hu:
        means = weights @ hu / totals
        variance = (weights @ hu**2 / totals - means**2).mean() + parameters.noise_hu**2
        half_step = max(means[0] - means[1], 0) / 2
        evidence += np.clip(hu - means.mean(), -2 * half_step, half_step) / np.sqrt(variance)
    return evidence


def _plainly_sclerotic(around: Surroundings, likely: Floats, parameters: ExtentParameters) -> Floats:
    """For each voxel of bone, its log odds of lying in a large lesion that needs no ball to be seen."""
    excess_hu = around.blurred(around.excesses_hu.min(axis=0), parameters.blur_mm)
    in_ball_hu = float(np.average(excess_hu, weights=likely**2))
    level_hu = max(parameters.plain_hu, parameters.plain_share * in_ball_hu)
    plain_ml = np.sum(around.in_body & (excess_hu > level_hu)) * around.spacing_mm.prod() / 1000
    counts = around.in_body & (plain_ml >= parameters.plain_ml)
    return np.where(counts, 2 * (excess_hu - level_hu) / parameters.noise_hu, -np.inf)


def _nearest_piece(around: Surroundings, inside: FloatImage) -> FloatImage:
    """Without the pieces other than the one that has most voxels close to the click."""
    pieces, _ = ndimage.label(inside > 0)
    closeness = np.exp(-np.linalg.norm(around.offsets_mm, axis=1) / 2)
    nearest = np.bincount(pieces[around.bone], closeness)[1:].argmax() + 1
    return np.where((pieces > 0) & (pieces != nearest), -1, inside).astype(np.float32)
