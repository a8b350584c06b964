"""Two scans sampled at the same places, each blurred as far as it takes to be as blurred as the other."""

import numpy as np

from pipeline.findings import Registration
from pipeline.imaging.filters import smooth
from pipeline.imaging.geometry import Floats, Geometry
from pipeline.imaging.sampling import sample
from pipeline.imaging.volume import AIR_HU, FloatImage, Volume

# Both scans get at least this blur, as a standard deviation, which hides noise and the kernel.
LEAST_BLUR_MM = 1.0


def then_and_now(
    volume: Volume, prior: Volume, registration: Registration, points_lps_mm: Floats
) -> tuple[FloatImage, FloatImage]:
    """The prior's and this scan's HU at (..., 3) points of this scan, at matched resolution.

    `prior` is the series that `registration` names. A point that a scan does not show is NaN in it.
    """
    blur_mm = matched_blur_mm(volume.geometry, prior.geometry)
    then = sample_blurred(prior, registration.to_prior(points_lps_mm), blur_mm)
    return then, sample_blurred(volume, points_lps_mm, blur_mm)


def matched_blur_mm(one: Geometry, other: Geometry) -> Floats:
    """The blur along slices, rows and columns that both scans can be brought to."""
    return np.hypot(np.maximum(own_blur_mm(one), own_blur_mm(other)), LEAST_BLUR_MM)


def own_blur_mm(geometry: Geometry) -> Floats:
    """A scan's blur as a standard deviation: that of its voxel's box, and of interpolating between voxels."""
    spacing_mm = np.array(geometry.spacing_zyx_mm)
    width_mm = np.maximum(spacing_mm, (geometry.thickness_mm, 0, 0))
    return np.sqrt(width_mm**2 / 12 + spacing_mm**2 / 6)


def sample_blurred(volume: Volume, points_lps_mm: Floats, blur_mm: Floats) -> FloatImage:
    """The HU at (..., 3) points, with the scan's own blur made up to `blur_mm`; NaN where it has no slice."""
    geometry, size = volume.geometry, np.array(volume.hu.shape)
    index = geometry.to_index(points_lps_mm)
    sigma = np.sqrt((blur_mm**2 - own_blur_mm(geometry) ** 2).clip(0)) / geometry.spacing_zyx_mm
    flat = index.reshape(-1, 3)
    low = np.clip(flat.min(axis=0) - 3 * sigma, 0, size - 1).astype(int)
    high = np.clip(flat.max(axis=0) + 3 * sigma + 2, low + 1, size).astype(int)
    hu = sample(smooth(volume.hu[tuple(map(slice, low, high))], sigma), index - low)

    nearest = np.rint(index[..., 0]).clip(0, size[0] - 1).astype(int)
    height_mm, slabs_mm = points_lps_mm @ geometry.normal, geometry.slabs_mm[nearest]
    shown = (height_mm >= slabs_mm[..., 0] - 1e-3) & (height_mm <= slabs_mm[..., 1] + 1e-3)
    shown &= np.all((index[..., 1:] >= -0.5) & (index[..., 1:] <= size[1:] - 0.5), axis=-1)
    return np.where(shown, hu.clip(AIR_HU), np.float32("nan"))
