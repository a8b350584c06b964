"""Mapping a mask's voxels to the voxels of its scan."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from dicom_node.datasets.problems import DatasetError
from pipeline.imaging.geometry import Floats, Geometry
from pipeline.imaging.volume import Volume

# Large enough for rounding in headers, and small enough to catch an origin that is half a voxel off.
_TOLERANCE_VOXELS = 0.3


@dataclass(frozen=True, eq=False)
class MaskGrid:
    """The position of a 2D or 3D array in patient coordinates."""

    origin_lps_mm: Floats
    steps_lps_mm: Floats
    """(axes, 3): the step from one voxel to the next along each axis of the array."""
    shape: tuple[int, ...]

    @classmethod
    def of_image(cls, image: sitk.Image | sitk.ImageFileReader) -> "MaskGrid":
        steps = (np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()).T[::-1]
        return cls(np.array(image.GetOrigin()), steps, image.GetSize()[::-1])

    @property
    def is_sheared(self) -> bool:
        """Whether its axes are not at right angles, as with a tilted gantry. ITK writes no such NIfTI."""
        axes = self.steps_lps_mm / np.linalg.norm(self.steps_lps_mm, axis=1, keepdims=True)
        return bool(np.abs(axes @ axes.T - np.eye(len(axes))).max() * max(self.shape) > _TOLERANCE_VOXELS)


@dataclass(frozen=True, eq=False)
class MaskPlacement:
    corner_zyx: NDArray[np.intp]
    axes: NDArray[np.intp]

    def on_scan(self, mask_indices: NDArray[np.intp]) -> NDArray[np.intp]:
        return self.corner_zyx + mask_indices @ self.axes

    def on_mask(self, scan_indices: NDArray[np.intp]) -> NDArray[np.intp]:
        return (scan_indices - self.corner_zyx) @ self.axes.T


def place_mask(grid: MaskGrid, volume: Volume) -> MaskPlacement:
    """Map mask indices to scan indices. The mask may be flipped, transposed or cropped, not resampled."""
    corners = np.array(list(product(*[(0, size - 1) for size in grid.shape])))
    candidates = [volume.geometry]
    if len(grid.shape) == 3:
        candidates.append(evenly_stacked(volume.geometry))
    for geometry in candidates:
        origin = geometry.to_index(grid.origin_lps_mm)
        axes = np.rint(geometry.to_index(grid.origin_lps_mm + grid.steps_lps_mm) - origin).astype(np.intp)
        placement = MaskPlacement(np.rint(origin).astype(np.intp), axes)
        expected = placement.on_scan(corners)
        actual = geometry.to_index(grid.origin_lps_mm + corners @ grid.steps_lps_mm)
        if (
            np.array_equal(axes @ axes.T, np.eye(len(axes)))
            and np.abs(actual - expected).max() < _TOLERANCE_VOXELS
            and np.all((expected >= 0) & (expected < volume.hu.shape))
        ):
            return placement
    scan = _describe(volume.hu.shape, volume.geometry.spacing_zyx_mm, volume.geometry.to_lps((0, 0, 0)))
    mask = _describe(grid.shape, tuple(np.linalg.norm(grid.steps_lps_mm, axis=1)), grid.origin_lps_mm)
    raise DatasetError(f"it does not lie on the scan's voxels: it has {mask}, and the scan has {scan}")


def evenly_stacked(geometry: Geometry) -> Geometry:
    """The slices as ITK, and so most labelling tools, read them: evenly spaced and with no tilt."""
    length_mm = np.linalg.norm(geometry.positions_lps_mm[-1] - geometry.positions_lps_mm[0])
    rises_mm = np.linspace(0, length_mm, len(geometry.heights_mm))
    first = 0 if itk_stacks_upward(geometry) else -1
    positions = geometry.positions_lps_mm[first] + np.outer(rises_mm - rises_mm[first], geometry.normal)
    return Geometry(positions, geometry.row_step_lps_mm, geometry.column_step_lps_mm, geometry.thickness_mm)


def itk_stacks_upward(geometry: Geometry) -> bool:
    """ITK stacks slices along rows x columns, which may run toward the feet."""
    return bool(np.cross(geometry.column_step_lps_mm, geometry.row_step_lps_mm) @ geometry.normal > 0)


def stack_grid(volume: Volume) -> MaskGrid:
    """The grid of the image that ITK makes of a DICOM series."""
    geometry = evenly_stacked(volume.geometry)
    first, sign = (0, 1) if itk_stacks_upward(geometry) else (-1, -1)
    slice_step = sign * geometry.spacing_zyx_mm[0] * geometry.normal
    steps = np.stack([slice_step, geometry.row_step_lps_mm, geometry.column_step_lps_mm])
    return MaskGrid(geometry.positions_lps_mm[first], steps, volume.hu.shape)


def lies_evenly_stacked(volume: Volume) -> bool:
    """Whether `stack_grid` puts every slice where it is in the patient."""
    geometry = volume.geometry
    indices = evenly_stacked(geometry).to_index(geometry.positions_lps_mm)
    return bool(np.abs(indices - np.outer(np.arange(len(indices)), (1, 0, 0))).max() < _TOLERANCE_VOXELS)


def _describe(shape: tuple[int, ...], spacing_mm: tuple[float, ...], origin_lps_mm: Floats) -> str:
    return "{} voxels of {} mm from LPS ({:.1f}, {:.1f}, {:.1f})".format(
        " x ".join(map(str, shape[::-1])), " x ".join(f"{mm:.3g}" for mm in spacing_mm[::-1]), *origin_lps_mm
    )
