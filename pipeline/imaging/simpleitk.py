"""Convert a SimpleITK image to a volume, and an array to a SimpleITK image."""

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from pipeline.imaging.geometry import Floats, Geometry
from pipeline.imaging.volume import AIR_HU, Volume


def volume_from_image(image: sitk.Image) -> Volume:
    """A 3D image in HU as a volume, sliced along whichever of its axes runs closest to feet-to-head."""
    if not isinstance(image, sitk.Image):
        raise TypeError(
            f"a CT must be a SimpleITK image, which knows its spacing, not {type(image).__name__}"
        )
    if image.GetDimension() != 3 or image.GetNumberOfComponentsPerPixel() != 1:
        raise ValueError(
            f"a CT must be a 3D image with one value per voxel, not {image.GetDimension()}D "
            f"with {image.GetNumberOfComponentsPerPixel()}"
        )
    image = sitk.DICOMOrient(image, "LPS")
    values = sitk.GetArrayViewFromImage(image)
    hu = np.empty(values.shape, dtype=np.int16)
    for z, section in enumerate(values):
        if section.dtype.kind == "f":
            section = np.rint(np.nan_to_num(section, nan=AIR_HU))
        hu[z] = np.clip(section, AIR_HU, np.iinfo(np.int16).max)
    column, row, step = (np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()).T
    positions = np.array(image.GetOrigin()) + np.outer(np.arange(len(hu)), step)
    return Volume(hu, Geometry(positions, row, column, float(np.linalg.norm(step))))


def image_from_array(values: NDArray, corner_lps_mm: Floats, steps_lps_mm: Floats) -> sitk.Image:
    """An image of evenly spaced voxels. `steps_lps_mm` is (3, 3): to the next slice, row and column."""
    image, spacing = sitk.GetImageFromArray(values), np.linalg.norm(steps_lps_mm[::-1], axis=1)
    image.SetOrigin(corner_lps_mm.tolist())
    image.SetSpacing(spacing.tolist())
    image.SetDirection((steps_lps_mm[::-1].T / spacing).ravel().tolist())
    return image
