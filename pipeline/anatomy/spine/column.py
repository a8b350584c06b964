"""Stage 1: threshold attenuation, and grow a region from the spinal column to get the spine's bone."""

from dataclasses import dataclass, replace

import numpy as np
import SimpleITK as sitk

from pipeline.anatomy.spine.centreline import Centreline, find_centreline
from pipeline.anatomy.spine.scan_limits import exceeded_limit
from pipeline.anatomy.value import NoSpine
from pipeline.imaging.filters import smooth
from pipeline.imaging.geometry import Floats
from pipeline.imaging.grid import Grid, resample
from pipeline.imaging.volume import FloatImage, Mask, Volume


@dataclass(frozen=True)
class SpineParameters:
    pixel_mm: float = 1.0
    front_mm: float = 62
    """From the canal's centre to beyond the front of the largest lumbar body."""
    back_mm: float = 66
    """To beyond the tip of the longest spinous process."""
    side_mm: float = 56
    """To beyond the longest transverse process, so that only ribs and pelvis reach the edge."""
    bone_hu: float = 140
    """Above enhancing muscle, and below the thinnest cortex once it is blurred."""
    seed_mm: float = 14
    """Bone this near the canal's centre can only be its wall."""


@dataclass(frozen=True, eq=False)
class SpinalColumn:
    """The spine's box, and the bone in it that is joined to the spine, ribs and pelvis included."""

    grid: Grid
    smooth_hu: FloatImage
    canal_yx: Floats
    """(sections, 2): the canal's centre, in pixels."""
    bone: Mask
    centreline: Centreline
    """On the same sections as `grid`, until the sacrum adds more below."""

    def sections(self, kept: slice) -> "SpinalColumn":
        """The column on some of the sections. Its centreline stays whole."""
        images = self.smooth_hu[kept], self.canal_yx[kept], self.bone[kept]
        return SpinalColumn(self.grid.sections(kept), *images, self.centreline)

    @property
    def followed(self) -> Mask:
        """(sections,): False in a gap, and where the spine was lost."""
        tracked = self.centreline.followed
        return np.r_[self.grid.real[: -len(tracked)], tracked]

    @property
    def back_mm(self) -> FloatImage:
        """(sections, rows, 1): how far behind the canal's centre each row is."""
        rows = np.arange(self.grid.hu.shape[1]) - self.canal_yx[:, :1]
        return (rows * self.grid.pixel_mm).astype(np.float32)[:, :, None]

    @property
    def left_mm(self) -> FloatImage:
        """(sections, 1, columns): how far to the patient's left of the canal's centre each column is."""
        columns = np.arange(self.grid.hu.shape[2]) - self.canal_yx[:, 1:]
        return (columns * self.grid.pixel_mm).astype(np.float32)[:, None, :]


def grow_spine(volume: Volume, parameters: SpineParameters = SpineParameters()) -> SpinalColumn:
    """The bone that is joined to the wall of the spinal canal. Raises `NoSpine`."""
    if reason := exceeded_limit(volume):
        raise NoSpine(reason)
    centreline = find_centreline(volume)
    canal_lps_mm = centreline.grid.geometry.to_lps(centreline.index_zyx)
    margin_mm = np.c_[(parameters.front_mm, parameters.back_mm), (parameters.side_mm, parameters.side_mm)]
    pixel_mm, roll_degrees = parameters.pixel_mm, centreline.roll_degrees
    grid = resample(volume, canal_lps_mm, pixel_mm=pixel_mm, margin_mm=margin_mm, roll_degrees=roll_degrees)
    smooth_hu = smooth(grid.hu, grid.voxels(0, 0.8))
    canal_yx = grid.geometry.to_index(canal_lps_mm)[:, 1:]
    column = SpinalColumn(grid, smooth_hu, canal_yx, smooth_hu > parameters.bone_hu, centreline)

    back_mm, side_mm = column.back_mm, np.abs(column.left_mm)
    dense = column.bone & (back_mm > -parameters.front_mm) & (back_mm < parameters.back_mm)
    dense &= side_mm < parameters.side_mm
    seeds = np.argwhere(dense & (np.abs(back_mm) < parameters.seed_mm) & (side_mm < parameters.seed_mm))
    image = sitk.GetImageFromArray(dense.view(np.uint8))
    grown = sitk.ConnectedThreshold(image, seeds[::20, ::-1].tolist(), 1, 1)
    return replace(column, bone=sitk.GetArrayFromImage(grown).view(bool))
