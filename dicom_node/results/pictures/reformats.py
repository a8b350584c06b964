"""Drawing the CT on a plane, in standard orientation whatever that of the source."""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage as ndi
from skimage.measure import find_contours

from dicom_node.results.pictures.canvas import BACKGROUND, WHITE, Colour, lesion_colour, write
from pipeline.findings import Lesion
from pipeline.imaging import sampling
from pipeline.imaging.geometry import Floats, Geometry
from pipeline.imaging.volume import AIR_HU, Outline, Volume

WINDOW_HU = (-200, 1100)
_SUPERSAMPLING = 3  # Outlines are drawn this much larger, then reduced.


def grey(hu: np.ndarray, window_hu: tuple[float, float] = WINDOW_HU) -> np.ndarray:
    low, high = window_hu
    return np.clip((hu - low) * (255 / (high - low)), 0, 255).astype(np.uint8)


def sample(volume: Volume, points_lps_mm: Floats, index_zyx: Floats) -> np.ndarray:
    """Interpolate HU at points given both in LPS and as indices. Gaps and the outside are air."""
    geometry = volume.geometry
    hu = sampling.sample(volume.hu, index_zyx)
    heights = points_lps_mm @ geometry.normal
    slab = np.minimum(np.searchsorted(geometry.slabs_mm[:, 1], heights), len(volume.hu) - 1)
    imaged = (heights >= geometry.slabs_mm[slab, 0] - 1e-6) & (heights <= geometry.slabs_mm[slab, 1])
    for axis in (1, 2):
        imaged &= (index_zyx[..., axis] >= -0.5) & (index_zyx[..., axis] <= volume.hu.shape[axis] - 0.5)
    hu[~imaged] = AIR_HU
    return hu


def share_inside(outline: Outline, index_zyx: Floats) -> np.ndarray:
    """The outline's mask, interpolated at each point: 0 outside, 1 inside."""
    near = np.ones(index_zyx.shape[:-1], bool)
    for axis, side in enumerate(outline.box):
        near &= (index_zyx[..., axis] > side.start - 1) & (index_zyx[..., axis] < side.stop)
    local = index_zyx[near] - outline.corner_zyx
    share = np.zeros(near.shape, np.float32)
    share[near] = ndi.map_coordinates(
        outline.mask.view(np.uint8), local.T, np.float32, order=1, mode="grid-constant"
    )
    return share


def contours(share: np.ndarray, level: float) -> list[Floats]:
    """The closed contours of `share` at `level`, as (column, row) from the first sample's centre."""
    rows, columns = np.nonzero(share)
    if not len(rows):
        return []
    top, left = rows.min(), columns.min()
    part = np.pad(share[top : rows.max() + 1, left : columns.max() + 1], 1)
    return [line[:, ::-1] + (left - 1, top - 1) for line in find_contours(part, level)]


def draw_edge(picture: Image.Image, share: np.ndarray, corner: Floats, scale: float, colour: Colour) -> None:
    """Draw the edge of the mask `share`, whose samples are `scale` pixels apart from `corner` (x, y)."""
    if not share.any():
        return
    lines = [line * scale + corner for line in contours(share, share.max() * 0.4)]
    points = np.concatenate(lines)
    origin = np.floor(points.min(axis=0)) - 2
    width, height = ((np.ceil(points.max(axis=0)) + 3 - origin) * _SUPERSAMPLING).astype(int).tolist()
    mask = Image.new("L", (width, height))
    pen = ImageDraw.Draw(mask)
    for line in lines:
        pen.line(((line - origin) * _SUPERSAMPLING).ravel().tolist(), 255, width=_SUPERSAMPLING + 1)
    picture.paste(colour, (int(origin[0]), int(origin[1])), mask.reduce(_SUPERSAMPLING))


@dataclass(frozen=True, eq=False)
class Reformat:
    """A square region of a plane through the patient."""

    centre_lps_mm: Floats
    right: Floats
    down: Floats
    size_mm: float

    @classmethod
    def axial(cls, geometry: Geometry, centre_lps_mm: Floats, size_mm: float) -> "Reformat":
        """A reformat parallel to the source's slices, seen from the feet with anterior at the top."""
        right = np.array([1, 0, 0]) - geometry.normal[0] * geometry.normal
        right /= np.linalg.norm(right)
        return cls(centre_lps_mm, right, np.cross(geometry.normal, right), size_mm)

    @classmethod
    def sagittal(cls, centre_lps_mm: Floats, size_mm: float) -> "Reformat":
        """A sagittal reformat, seen from the patient's left with the head at the top."""
        return cls(centre_lps_mm, np.array([0.0, 1, 0]), np.array([0.0, 0, -1]), size_mm)

    @classmethod
    def of(cls, plane: str, geometry: Geometry, centre_lps_mm: Floats, size_mm: float) -> "Reformat":
        """An "axial", "sagittal" or "coronal" one. The last is seen from the front."""
        if plane == "coronal":
            return cls(centre_lps_mm, np.array([1.0, 0, 0]), np.array([0.0, 0, -1]), size_mm)
        if plane == "axial":
            return cls.axial(geometry, centre_lps_mm, size_mm)
        return cls.sagittal(centre_lps_mm, size_mm)

    def points_lps_mm(self, count: int) -> Floats:
        """(count, count, 3): the centres of its pixels."""
        offsets = ((np.arange(count) + 0.5) / count - 0.5) * self.size_mm
        return self.centre_lps_mm + offsets[:, None, None] * self.down + offsets[:, None] * self.right

    def sampled(self, volume: Volume, count: int) -> tuple[np.ndarray, Floats]:
        """The HU of its (count, count) pixels, and their indices in the volume."""
        geometry, points = volume.geometry, self.points_lps_mm(count)
        if abs(self.right @ geometry.normal) > 1e-9:
            index = geometry.to_index(points)
        else:
            # Rows are parallel to the slices, so their indices can be interpolated from their two ends.
            first, last = geometry.to_index(points[:, [0, -1]]).transpose(1, 2, 0)
            index = np.linspace(first, last, count, axis=-1).transpose(1, 2, 0)
        return sample(volume, points, index), index

    def draw(self, volume: Volume, lesion: Lesion, pixels: int) -> Image.Image:
        count = min(pixels, math.ceil(self.size_mm / min(volume.geometry.spacing_zyx_mm[1:])))
        hu, index = self.sampled(volume, count)
        picture = Image.fromarray(grey(hu))
        picture = picture.resize((pixels, pixels), Image.Resampling.BICUBIC).convert("RGB")

        share, scale = share_inside(lesion.outline, index), pixels / count
        draw_edge(picture, share, np.full(2, scale / 2), scale, lesion_colour(lesion))
        return picture

    def annotate(self, view: Image.Image, *, letters: bool = True) -> None:
        """Draw a scale bar on its picture, and the letters of its orientation."""
        middle, far = view.width / 2, view.width - 12
        names = ("ARPL" if abs(self.right[0]) > 0.5 else "HAFP") * letters
        for letter, at in zip(
            names, [(middle, 12), (12, middle), (middle, far), (far, middle)], strict=False
        ):
            ImageDraw.Draw(view, "RGBA").circle(at, 10, (*BACKGROUND, 130))
            write(view, at, letter, 15, bold=True, align=0.5)
        ImageDraw.Draw(view).line((10, far, 10 + 10 * view.width / self.size_mm, far), WHITE, 2)
        write(view, (10, far - 12), "10 mm", 14)


def key_centre_lps_mm(geometry: Geometry, lesion: Lesion) -> Floats:
    """The lesion's voxel nearest the middle of its key slice."""
    voxels = lesion.outline.indices_zyx
    voxels = voxels[voxels[:, 0] == lesion.measurements.key_slice]
    return geometry.to_lps(voxels[np.argmin(np.square(voxels - voxels.mean(axis=0)).sum(axis=1))])
