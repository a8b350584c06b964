"""The regular, patient-aligned grid that the stages work on, and the way to it from a source volume."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from pipeline.imaging.filters import dilate, erode
from pipeline.imaging.geometry import UNIT_CORNERS, Floats, Geometry, plane_corners_yx
from pipeline.imaging.sampling import plane_maps, warp
from pipeline.imaging.threads import in_threads
from pipeline.imaging.volume import AIR_HU, FloatImage, Mask, Volume

# Thinner slices are averaged up to about this, so that thin and thick series look alike to every stage.
THINNEST_SECTION_MM = 1.8
CHUNK_SECTIONS = 32
# Scanners pad with -1000 HU or less.
PADDING_HU = -990


@dataclass(frozen=True, eq=False)
class Grid:
    """Evenly spaced sections, parallel to the source's slices and stacked straight toward the head.

    Columns run to the patient's left and rows to the back. A gantry tilt is kept, not interpolated away.
    """

    hu: FloatImage
    geometry: Geometry
    real: Mask
    """(sections,): False in a gap, where `hu` repeats the nearest slice and nothing may be reported."""

    @property
    def section_mm(self) -> float:
        return self.geometry.spacing_zyx_mm[0]

    @property
    def pixel_mm(self) -> float:
        return self.geometry.spacing_zyx_mm[1]

    @property
    def steps_lps_mm(self) -> Floats:
        """(3, 3): from a voxel to the next one in each of the three directions."""
        return self.geometry.to_lps(np.eye(3)) - self.geometry.positions_lps_mm[0]

    def voxels(self, z_mm: float, in_plane_mm: float) -> tuple[float, float, float]:
        """Two lengths as a count of voxels along each axis."""
        return z_mm / self.section_mm, in_plane_mm / self.pixel_mm, in_plane_mm / self.pixel_mm

    def sections(self, kept: slice) -> "Grid":
        """The grid of some of the sections."""
        geometry = replace(self.geometry, positions_lps_mm=self.geometry.positions_lps_mm[kept])
        return Grid(self.hu[kept], geometry, self.real[kept])


def corners_lps_mm(volume: Volume) -> Floats:
    """The centres of a volume's eight corner voxels."""
    return volume.geometry.to_lps(UNIT_CORNERS * (np.array(volume.hu.shape) - 1))


def outside_view(hu: FloatImage) -> Mask:
    """The voxels outside the field of view: padding, which is as dark as air but has no noise."""
    outside = hu < PADDING_HU
    for z in np.flatnonzero(outside.any(axis=(1, 2))):
        outside[z] &= dilate(hu[z], 2) - erode(hu[z], 2) < 0.5
    return dilate(outside, 2)


def runs(flags: Mask) -> list[slice]:
    """Each unbroken run of True."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return [slice(start, stop) for start, stop in zip(edges[::2], edges[1::2], strict=True)]


def resample(
    volume: Volume,
    around_lps_mm: Floats,
    *,
    pixel_mm: float,
    margin_mm: Floats | float = 0,
    average: bool = True,
    roll_degrees: float = 0,
) -> Grid:
    """The grid that holds the points `around_lps_mm`.

    `margin_mm` widens it in plane: ((front, right), (back, left)). Without `average`, each section is
    just the source slice that covers most of it, which is quicker and noisier. `roll_degrees` turns
    the grid with a patient who lies askew, their left side toward the table.
    """
    source = volume.geometry
    step_mm = source.spacing_zyx_mm[0]
    section_mm = step_mm * np.ceil(THINNEST_SECTION_MM / step_mm - 1e-3)
    left = np.array([1.0, 0, 0]) - source.normal[0] * source.normal
    left /= np.linalg.norm(left)
    roll = np.radians(roll_degrees)
    left = np.cos(roll) * left + np.sin(roll) * np.cross(source.normal, left)
    axes = np.stack([np.array([0, 0, 1 / source.normal[2]]), np.cross(source.normal, left), left])
    points = around_lps_mm @ np.linalg.inv(axes)

    bottom_mm, top_mm = source.slabs_mm[0, 0], source.slabs_mm[-1, 1]
    count = max(1, int((top_mm - bottom_mm) / section_mm + 0.6))
    ends_mm = np.array([points[:, 0].min(), points[:, 0].max()])
    first, last = np.clip((ends_mm - bottom_mm) // section_mm, 0, count - 1)
    edges_mm = bottom_mm + np.arange(first, last + 2) * section_mm
    margin = np.broadcast_to(margin_mm, (2, 2))
    # Whole multiples of the pixel, so that where the samples fall does not depend on the box.
    low = np.floor((points[:, 1:].min(axis=0) - margin[0]) / pixel_mm + 1e-6)
    high = np.ceil((points[:, 1:].max(axis=0) + margin[1]) / pixel_mm - 1e-6)
    positions = np.outer(edges_mm[:-1] + section_mm / 2, axes[0]) + low * pixel_mm @ axes[1:]
    geometry = Geometry(positions, axes[1] * pixel_mm, axes[2] * pixel_mm, float(section_mm))

    hu = np.zeros((len(positions), *(high - low + 1).astype(int)), dtype=np.float32)

    def fill(z: int) -> Mask:
        end = z + CHUNK_SECTIONS
        return _fill(hu[z:end], edges_mm[z : end + 1], volume, geometry, average)

    real = in_threads(fill, range(0, len(hu), CHUNK_SECTIONS))
    return Grid(hu, geometry, np.concatenate(real))


def _fill(hu: FloatImage, edges_mm: Floats, volume: Volume, onto: Geometry, average: bool) -> Mask:
    """Add to some sections the slices that they overlap, and say which overlap any."""
    source = volume.geometry
    first, last = np.searchsorted(source.heights_mm, edges_mm[[0, -1]])
    near = np.arange(max(first - 1, 0), min(last + 1, len(volume.hu)))
    bottoms_mm, tops_mm = source.slabs_mm[near].T
    overlap_mm = np.minimum(edges_mm[1:, None], tops_mm) - np.maximum(edges_mm[:-1, None], bottoms_mm)
    covered = overlap_mm > 0.1 * source.spacing_zyx_mm[0]
    weights = np.where(covered & average, overlap_mm, 0)
    weights[np.arange(len(weights)), overlap_mm.round(2).argmax(axis=1)] += 1e-6
    weights /= weights.sum(axis=1, keepdims=True)

    needed = np.flatnonzero(weights.any(axis=0))
    planes = _sample_slices(volume, near[needed], onto, (hu.shape[1], hu.shape[2]))
    for shares, plane in zip(weights.T[needed], planes, strict=True):
        for section in np.flatnonzero(shares):
            cv2.scaleAdd(plane, shares[section], hu[section], hu[section])
    return covered.any(axis=1)


def _sample_slices(
    volume: Volume, slices: NDArray[np.intp], onto: Geometry, shape: tuple[int, int]
) -> Iterator[FloatImage]:
    """Source slices, each in its own plane, at the rows and columns of `onto`."""
    source = volume.geometry
    heights = (source.heights_mm[slices] - onto.heights_mm[0]) / onto.thickness_mm
    firsts_yx = source.to_index(onto.to_lps(np.outer(heights, (1, 0, 0))))[:, 1:]
    steps_yx = onto.steps_on(source)
    corners_yx = firsts_yx[:, None] + plane_corners_yx(shape, steps_yx)

    # Pixels much finer than the grid's are averaged first, or their noise would be sampled at full strength.
    block = np.maximum(1, (onto.spacing_zyx_mm[1] / np.array(source.spacing_zyx_mm[1:]) + 0.25).astype(int))
    size = np.array(volume.hu.shape[1:])
    block = np.minimum(block, size)
    # Blocks start from the patient's front and right, whichever way the source's rows and columns run.
    backward = np.stack([source.row_step_lps_mm, source.column_step_lps_mm]) @ (1, 0.9, 0) < 0
    phase = size % block * backward
    low = np.clip(np.floor(corners_yx.min(axis=(0, 1))).astype(int) - block, phase, size - block)
    low -= (low - phase) % block
    high = np.clip(np.ceil(corners_yx.max(axis=(0, 1))).astype(int) + 2 * block, low + block, size)
    high -= (high - low) % block

    blocks_xy = ((high - low) // block)[::-1].tolist()
    maps = plane_maps((firsts_yx - low + 0.5) / block - 0.5, steps_yx / block)
    for z, onto_blocks in zip(slices, maps, strict=True):
        pixels = volume.hu[z, low[0] : high[0], low[1] : high[1]].astype(np.float32)
        blocks = cv2.resize(pixels, blocks_xy, interpolation=cv2.INTER_AREA)
        yield warp(blocks, onto_blocks, np.empty(shape, dtype=np.float32), outside=AIR_HU)
