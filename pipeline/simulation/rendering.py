"""What the scanner makes of something put into a patient: partial volume and blur."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from pipeline.cases import LabelledScan
from pipeline.imaging.filters import percentile, smooth
from pipeline.imaging.geometry import Floats
from pipeline.imaging.volume import AIR_HU, Box, FloatImage, Mask, Outline, Volume

# Lesions nearer than this would be one lesion to any reader.
MIN_GAP_MM = 3


@dataclass(frozen=True, eq=False)
class Patch:
    """A box of a scan. Each slice is the mean of planes through its thickness, which gives partial volume."""

    volume: Volume
    box: Box
    firsts_lps_mm: Floats
    """(slices, planes, 3): where the first point of each plane lies."""

    @classmethod
    def between(cls, volume: Volume, low_zyx: Floats, high_zyx: Floats) -> "Patch":
        """The part of the scan that holds two fractional indices and all between them."""
        geometry = volume.geometry
        low = np.maximum(np.floor(low_zyx), 0).astype(int)
        high = np.minimum(np.ceil(high_zyx) + 1, volume.hu.shape).astype(int)
        z, y, x = map(slice, low.tolist(), high.tolist())
        planes = int(np.ceil(geometry.thickness_mm / 1.3))
        through_mm = ((np.arange(planes) + 0.5) / planes - 0.5) * geometry.thickness_mm
        firsts_lps_mm = geometry.first_voxels_lps_mm(low, z.stop - z.start)[:, None]
        return cls(volume, (z, y, x), firsts_lps_mm + through_mm[:, None] * geometry.normal)

    @property
    def hu(self) -> FloatImage:
        return self.volume.hu[self.box].astype(np.float32)

    @property
    def plane_shape(self) -> tuple[int, int]:
        _, rows, columns = self.volume.hu[self.box].shape
        return rows, columns

    @property
    def in_plane_lps_mm(self) -> Floats:
        """(rows * columns, 3): from a plane's first point to each of its points."""
        steps_lps_mm = [self.volume.geometry.row_step_lps_mm, self.volume.geometry.column_step_lps_mm]
        return np.indices(self.plane_shape).reshape(2, -1).T @ steps_lps_mm

    def outline(self, mask: Mask) -> Outline:
        z, y, x = (side.start for side in self.box)
        return Outline.around(mask, (z, y, x))

    def blurred(self, image: FloatImage, sigma_mm: float) -> FloatImage:
        return smooth(image, (0, *(sigma_mm / np.array(self.volume.geometry.spacing_zyx_mm[1:]))))

    def draw_blur_mm(self, rng: np.random.Generator) -> float:
        """Estimate the scanner's in-plane blur from the correlation of noise between neighbouring pixels."""
        detail = np.diff(self.hu, axis=2)
        fine, finer = (percentile(np.abs(each).ravel(), 50) for each in (detail, np.diff(detail, axis=2)))
        roughness = finer / max(fine, 1)
        pixels = np.clip(1.22 / max(roughness, 0.1), 0.45, 1.3)  # exact for Gaussian-blurred white noise
        return float(pixels * self.volume.geometry.spacing_zyx_mm[2] * rng.uniform(0.85, 1.15))


@dataclass(frozen=True, eq=False)
class Rendered:
    """A lesion or a mimic, ready to be added to a box of the scan."""

    box: Box
    added_hu: FloatImage
    outline: Outline


class ScanCopy:
    """A copy of a scan's voxels, to which things are added where they are clear of all that is labelled."""

    def __init__(self, scan: LabelledScan) -> None:
        self.volume = Volume(scan.volume.hu.copy(), scan.volume.geometry)
        self.occupied = np.zeros(scan.volume.hu.shape, dtype=bool)
        for outline in (*scan.ignored, *scan.wear, *(lesion.outline for lesion in scan.lesions)):
            self._reserve(outline)

    def has_room(self, rendered: Rendered) -> bool:
        return not self.occupied[rendered.outline.box][rendered.outline.mask].any()

    def add(self, rendered: Rendered) -> bool:
        """Add it if there is room, and say whether there was."""
        if not self.has_room(rendered):
            return False
        hu = self.volume.hu[rendered.box]
        hu[:] = np.clip(np.rint(hu + rendered.added_hu), AIR_HU, 32767)
        self._reserve(rendered.outline)
        return True

    def _reserve(self, outline: Outline) -> None:
        spacing_mm = np.array(self.volume.geometry.spacing_zyx_mm)
        margin = np.maximum(np.rint(MIN_GAP_MM / spacing_mm).astype(int), 1)
        near, grown = outline.with_margin(margin, self.occupied.shape)
        self.occupied[near] |= ndimage.maximum_filter(grown, 2 * margin + 1)


def choose(rng: np.random.Generator, shares: dict[str, float], among: Sequence[str]) -> str:
    weights = np.array([shares[name] for name in among])
    return among[rng.choice(len(among), p=weights / weights.sum())]
