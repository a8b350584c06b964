"""Where the vertebrae of one scan lie in another scan of the patient, for putting a lesion into both.

It shares no code with `pipeline.comparison`, which it serves to measure. It pairs the vertebrae by their
level names, and is run before any lesion is inserted.
"""

import numpy as np
import SimpleITK as sitk

from pipeline.anatomy import Anatomy
from pipeline.findings import Registration
from pipeline.imaging.filters import dilate, smooth
from pipeline.imaging.grid import Grid
from pipeline.imaging.simpleitk import image_from_array
from pipeline.imaging.volume import Box, Outline
from pipeline.simulation.sites import Sites

POINTS = 6000
# A fit is trusted if the attenuations then correlate this well.
LEAST_CORRELATION = 0.92


def find_correspondence(anatomy: Anatomy, sites: Sites, other: Anatomy) -> dict[int, Registration]:
    """By the numbers in `sites.vertebra`, for the vertebrae that both scans name and that could be fitted."""
    centres = [
        {each.level: np.array(each.centre_lps_mm) for each in one.vertebrae} for one in (anatomy, other)
    ]
    found = {}
    for number in np.unique(sites.vertebra[sites.vertebra >= 0]).tolist():
        level = "S1" if number < anatomy.sacral_vertebrae else anatomy.levels[number]
        if level and level in centres[0] and level in centres[1]:
            around = Outline.around(dilate(sites.vertebra == number, 3))
            if registration := _fit(anatomy.grid, around, other.grid, centres[0][level], centres[1][level]):
                found[number] = registration
    return found


def _fit(
    grid: Grid, around: Outline, other: Grid, centre_lps_mm: np.ndarray, other_lps_mm: np.ndarray
) -> Registration | None:
    transform = sitk.VersorRigid3DTransform()
    transform.SetCenter(centre_lps_mm.tolist())
    transform.SetTranslation((other_lps_mm - centre_lps_mm).tolist())
    ends = grid.geometry.to_lps(np.outer((0, 1), around.mask.shape) + around.corner_zyx)
    low, high = other.geometry.to_index(ends + other_lps_mm - centre_lps_mm)[:, 0] + (-4, 4)
    fixed = _image(grid, around.box)
    mask = sitk.GetImageFromArray(around.mask.astype(np.uint8))
    mask.CopyInformation(fixed)

    method = sitk.ImageRegistrationMethod()
    method.SetNumberOfWorkUnits(1)
    method.SetMetricAsCorrelation()
    method.SetMetricFixedMask(mask)
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentage(min(1, POINTS / around.mask.sum()), seed=1)
    method.MetricUseFixedImageGradientFilterOff()
    method.MetricUseMovingImageGradientFilterOff()
    method.SetOptimizerAsRegularStepGradientDescent(1.5, 0.02, 80, gradientMagnitudeTolerance=1e-8)
    method.SetOptimizerScales([50**2] * 3 + [1] * 3)
    method.SetInitialTransform(transform)
    method.Execute(fixed, _image(other, (slice(max(int(low), 0), int(high)), slice(0, None), slice(0, None))))
    # SimpleITK's metric is the negative square of the correlation.
    if -method.GetMetricValue() < LEAST_CORRELATION**2:
        return None
    return Registration.of(0, transform.GetMatrix(), transform.TransformPoint((0, 0, 0)))


def _image(grid: Grid, box: Box) -> sitk.Image:
    corner_lps_mm = grid.geometry.to_lps([side.start for side in box])
    return image_from_array(
        smooth(grid.hu[box].clip(-200), grid.voxels(1, 1)), corner_lps_mm, grid.steps_lps_mm
    )
