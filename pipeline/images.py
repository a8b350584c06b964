"""Between SimpleITK images and volumes."""

import numpy as np
import SimpleITK as sitk

from pipeline.geometry import Geometry
from pipeline.volume import AIR_HU, Volume


def volume_from_image(image: sitk.Image) -> Volume:
    """A 3D image in HU as a volume, sliced along whichever of its axes runs closest to feet-to-head."""
    if image.GetDimension() != 3 or image.GetNumberOfComponentsPerPixel() != 1:
        raise ValueError(
            f"a CT must be a 3D image with one value per voxel, not {image.GetDimension()}D "
            f"with {image.GetNumberOfComponentsPerPixel()}"
        )
    image = sitk.DICOMOrient(image, "LPS")
    values = np.nan_to_num(sitk.GetArrayViewFromImage(image), nan=AIR_HU)
    if values.dtype.kind == "f":
        values = np.rint(values)
    hu = np.clip(values, AIR_HU, np.iinfo(np.int16).max).astype(np.int16)
    column, row, step = (np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()).T
    positions = np.array(image.GetOrigin()) + np.outer(np.arange(len(hu)), step)
    return Volume(hu, Geometry(positions, row, column, float(np.linalg.norm(step))))
