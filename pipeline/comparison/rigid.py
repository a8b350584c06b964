"""Registering one bone rigidly with SimpleITK, and measuring how well the two scans then agree on it."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike, NDArray

from pipeline.comparison.bones import Bone
from pipeline.comparison.matched_resolution import Blurred
from pipeline.comparison.pair import Pair
from pipeline.findings import Registration
from pipeline.imaging.filters import smooth
from pipeline.imaging.geometry import Floats
from pipeline.imaging.simpleitk import image_from_array

# SimpleITK works in this unit, about a vertebra's radius, so that a turn and a shift of 1 move it alike.
UNIT_MM = 25
# How far a bone may move from where it starts. This is under half the height of any vertebra with its disc.
REACH_MM = 7
# The fit goes by this many points, on even rows and columns.
POINTS, POINT_STEP = 1500, np.array([1, 2, 2])
MOST_EVALUATIONS = 25
# Fat and lung count as soft tissue, and a lesion as no denser than cortex.
BONE_HU = (-50, 350)
# What varies more slowly than this is taken out, as contrast agent changes it.
SHADING_MM = 4
# Two people's vertebrae can be much the same shape. The thickness of the cortex and the pattern of the marrow
# differ, so agreement goes by fine detail within the slices, at any attenuation but that of metal.
AGREEMENT_HU, FINE_MM = (-100, 1500), 1.5
# With this as the unit of attenuation, the optimiser's first step is about as long as it should be.
UNIT_HU = 400
# A bone of which the prior shows less than this share cannot be told from its neighbour.
LEAST_SHOWN = 0.35


@dataclass(frozen=True)
class Fit:
    registration: Registration
    agreement: float
    """The correlation of the two scans' detail, in and around the bone."""
    shown: float
    """The share of the bone that the prior examined."""


def register(pair: Pair, bone: Bone, start: Registration) -> Fit | None:
    """The best fit within `REACH_MM` of `start`. None if the prior shows too little of that place."""
    _, rows, columns = bone.voxels_zyx.T
    voxels = bone.voxels_zyx[np.flatnonzero((rows | columns) % 2 == 0)]
    shown = pair.shown(pair.on_prior_grid(voxels, start))
    if shown.mean() < LEAST_SHOWN:
        return None
    voxels = voxels[shown]
    now, now_corner = _detail(pair.now, voxels, BONE_HU, SHADING_MM)
    then, then_corner = _detail(pair.then, pair.on_prior_grid(voxels, start), BONE_HU, SHADING_MM)

    low, high = voxels.min(axis=0), voxels.max(axis=0) + 1
    fixed = now.hu[tuple(map(slice, low - now_corner, high - now_corner, POINT_STEP))]
    points = np.zeros(fixed.shape, dtype=np.uint8)
    points[tuple(((np.random.default_rng(0).permutation(voxels)[:POINTS] - low) // POINT_STEP).T)] = 1
    # Both images are laid out around the bone's centre, the prior as `start` would have it.
    grid, centre_lps_mm = pair.scan.anatomy.grid, bone.centre_lps_mm
    at_fixed = grid.geometry.to_lps(low) - centre_lps_mm, grid.steps_lps_mm * POINT_STEP[:, None]
    at_moving = (
        start.from_prior(then.geometry.to_lps(then_corner)) - centre_lps_mm,
        pair.prior.grid.steps_lps_mm @ start.rotation,
    )
    turn, shift_mm = _optimise(
        _image(fixed, *at_fixed), _image(points, *at_fixed), _image(then.hu, *at_moving)
    )
    rotation = start.rotation @ turn
    translation_mm = start.to_prior(centre_lps_mm + shift_mm) - rotation @ centre_lps_mm
    found = Registration.of(start.prior_series, rotation, translation_mm)
    return Fit(found, _agreement(pair, voxels, found), float(shown.mean()))


def _agreement(pair: Pair, voxels_zyx: NDArray, registration: Registration) -> float:
    details = []
    for image, index in ((pair.now, voxels_zyx), (pair.then, pair.on_prior_grid(voxels_zyx, registration))):
        detail, corner = _detail(image, index, AGREEMENT_HU, (0, FINE_MM, FINE_MM))
        values = detail.at_indices(index - corner)
        details.append((values - values.mean()) / (values.std() + 1e-9))
    return float(np.mean(details[0] * details[1]))


def _optimise(fixed: sitk.Image, points: sitk.Image, moving: sitk.Image) -> tuple[Floats, Floats]:
    """The rotation about the origin, and then the shift in millimetres, from `fixed` to `moving`."""
    transform, method = sitk.Euler3DTransform(), sitk.ImageRegistrationMethod()
    # With more threads the sums would depend on their number.
    method.SetNumberOfWorkUnits(1)
    method.SetMetricAsMeanSquares()
    method.SetMetricFixedMask(points)
    method.MetricUseFixedImageGradientFilterOff()
    method.MetricUseMovingImageGradientFilterOff()
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsLBFGSB(
        gradientConvergenceTolerance=2e-3,
        maximumNumberOfFunctionEvaluations=MOST_EVALUATIONS,
        costFunctionConvergenceFactor=1e10,
        lowerBound=-REACH_MM / UNIT_MM,
        upperBound=REACH_MM / UNIT_MM,
    )
    method.SetInitialTransform(transform)
    method.Execute(fixed, moving)
    return np.reshape(transform.GetMatrix(), (3, 3)), np.multiply(transform.GetTranslation(), UNIT_MM)


def _detail(
    image: Blurred, index_zyx: NDArray, range_hu: tuple[float, float], finer_than_mm: ArrayLike
) -> tuple[Blurred, NDArray[np.intp]]:
    """The detail in the box around some indices, and that box's corner."""
    spacing_mm = np.array(image.geometry.spacing_zyx_mm)
    low = np.maximum(index_zyx.min(axis=0) - REACH_MM / spacing_mm, 0).astype(int)
    high = np.ceil(index_zyx.max(axis=0) + REACH_MM / spacing_mm + 1).astype(int)
    bone = image.hu[tuple(map(slice, low, high))].clip(*range_hu)
    return Blurred((bone - smooth(bone, finer_than_mm / spacing_mm)) / UNIT_HU, image.geometry), low


def _image(values: NDArray, corner_mm: Floats, steps_mm: Floats) -> sitk.Image:
    return image_from_array(values, corner_mm / UNIT_MM, steps_mm / UNIT_MM)
