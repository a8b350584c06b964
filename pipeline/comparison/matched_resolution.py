"""Two scans sampled at the same places, each blurred as far as it takes to be as blurred as the other."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pipeline.findings import Registration
from pipeline.imaging.filters import smooth
from pipeline.imaging.geometry import Floats, Geometry
from pipeline.imaging.sampling import sample
from pipeline.imaging.volume import FloatImage, Volume

# Both scans get this blur in plane, as a standard deviation. It hides noise and the scanner's kernel.
IN_PLANE_BLUR_MM = 1.3


@dataclass(frozen=True, eq=False)
class Blurred:
    """A stack of slices whose values, as `at_indices` gives them, have a known blur."""

    hu: FloatImage
    geometry: Geometry

    @classmethod
    def to(cls, blur_z_mm: float, hu: NDArray, geometry: Geometry, thickness_mm: float) -> "Blurred":
        """`blur_z_mm` is from `matched_blur_z_mm`, and `thickness_mm` is that of the scanner's slices."""
        step_mm, *pixel_mm = geometry.spacing_zyx_mm
        lacking = max(0, blur_z_mm**2 - own_blur_z_mm(step_mm, thickness_mm) ** 2) / step_mm**2
        in_plane = np.sqrt(np.maximum(0, (IN_PLANE_BLUR_MM / np.array(pixel_mm)) ** 2 - 1 / 4))
        return cls(smooth(hu, (_sampled_sigma(lacking), *in_plane)), geometry)

    def on_own_slices(self) -> FloatImage:
        """`at_indices` at every voxel."""
        return smooth(self.hu, (_sampled_sigma(1 / 4), 0, 0))

    def at_indices(self, index_zyx: NDArray) -> FloatImage:
        """Values at (..., 3) indices, by a quadratic B-spline across the slices.

        Linear interpolation would be sharp on a slice and blurred between two; this blurs alike everywhere.
        """
        index = index_zyx.astype(np.float32)
        nearest = np.rint(index[..., 0])
        beyond = index[..., 0] - nearest
        # The spline's three weights, as two linear interpolations.
        index[..., 0] = nearest - (0.5 - beyond) / 2
        lower = sample(self.hu, index)
        index[..., 0] = nearest + (0.5 + beyond) / 2
        return lower + (0.5 + beyond) * (sample(self.hu, index) - lower)


def own_blur_z_mm(step_mm: float, thickness_mm: float) -> float:
    """The standard deviation of a slice's profile together with that of the spline."""
    return float(np.sqrt(max(step_mm, thickness_mm) ** 2 / 12 + step_mm**2 / 4))


def matched_blur_z_mm(*steps_and_thicknesses_mm: tuple[float, float]) -> float:
    return max(IN_PLANE_BLUR_MM, *(own_blur_z_mm(*each) for each in steps_and_thicknesses_mm))


def _sampled_sigma(variance: float) -> float:
    """The sigma whose kernel has this variance. Under half a voxel, a sampled Gaussian is too narrow."""
    if not 0 < variance < 0.36:
        return float(np.sqrt(variance))
    return float(np.sqrt(-0.5 / np.log(variance / (2 - 2 * variance))))


def then_and_now(
    volume: Volume, prior: Volume, registration: Registration, points_lps_mm: Floats
) -> tuple[FloatImage, FloatImage]:
    """The prior's and this scan's HU at (..., 3) points of this scan, at matched resolution.

    `prior` is the series that `registration` names. A point that a scan does not show is NaN in it.
    """
    slices = [(each.geometry.spacing_zyx_mm[0], each.geometry.thickness_mm) for each in (volume, prior)]
    blur_z_mm = matched_blur_z_mm(*slices)
    then = _sample_near(prior, registration.to_prior(points_lps_mm), blur_z_mm)
    return then, _sample_near(volume, points_lps_mm, blur_z_mm)


def _sample_near(volume: Volume, points_lps_mm: Floats, blur_z_mm: float) -> FloatImage:
    """Blur only the box around the points."""
    geometry, size = volume.geometry, np.array(volume.hu.shape)
    index = geometry.to_index(points_lps_mm)
    flat, reach = index.reshape(-1, 3), 3 * blur_z_mm / np.array(geometry.spacing_zyx_mm) + 2
    low = np.clip(flat.min(axis=0) - reach, 0, size - 1).astype(int)
    high = np.clip(flat.max(axis=0) + reach, low + 1, size).astype(int)
    near = Blurred.to(blur_z_mm, volume.hu[tuple(map(slice, low, high))], geometry, geometry.thickness_mm)

    nearest = np.rint(index[..., 0]).clip(0, size[0] - 1).astype(int)
    height_mm, slabs_mm = points_lps_mm @ geometry.normal, geometry.slabs_mm[nearest]
    shown = (height_mm >= slabs_mm[..., 0] - 1e-3) & (height_mm <= slabs_mm[..., 1] + 1e-3)
    shown &= np.all((index[..., 1:] >= -0.5) & (index[..., 1:] <= size[1:] - 0.5), axis=-1)
    return np.where(shown, near.at_indices(index - low), np.float32("nan"))
