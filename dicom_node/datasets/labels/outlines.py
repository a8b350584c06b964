"""A scan's labels as outlines on its voxels, and the checks that all label formats share."""

from dataclasses import dataclass

import cc3d
import numpy as np
from scipy.ndimage import find_objects

from dicom_node.datasets.problems import DatasetError
from pipeline.cases import KnownLesion
from pipeline.evaluation.matching import SMALLEST_LESION_ML
from pipeline.imaging.geometry import Geometry
from pipeline.imaging.volume import Outline, Volume

# Muscle and unenhanced organs are below this; even faint sclerosis in fatty marrow is above it.
_DENSEST_PART_HU = 100
# Below fat: the label is mostly lung or air.
_AIR_OR_LUNG_HU = -200


@dataclass(frozen=True)
class ScanLabels:
    lesions: tuple[KnownLesion, ...] = ()
    ignored: tuple[Outline, ...] = ()

    def __add__(self, other: "ScanLabels") -> "ScanLabels":
        return ScanLabels(self.lesions + other.lesions, self.ignored + other.ignored)

    @classmethod
    def from_segment(cls, segment: Outline, *, ignored: bool) -> "ScanLabels":
        """One label for each connected part, since one segment often holds several lesions."""
        numbered = cc3d.connected_components(segment.mask, connectivity=26)
        parts = []
        for number, box in enumerate(find_objects(numbered), 1):
            z, y, x = (at + side.start for at, side in zip(segment.corner_zyx, box, strict=True))
            parts.append(Outline((z, y, x), numbered[box] == number))
        return cls(ignored=tuple(parts)) if ignored else cls(tuple(map(KnownLesion, parts)))


def reason_off_bone(outline: Outline, volume: Volume) -> str | None:
    """Why these voxels cannot be a sclerotic lesion, or None. This catches shifted or mirrored labels."""
    median_hu, densest_hu = np.percentile(volume.hu[outline.box][outline.mask], [50, 95])
    if median_hu < _AIR_OR_LUNG_HU:
        return f"lies in air or lung ({median_hu:.0f} HU)"
    if densest_hu < _DENSEST_PART_HU:
        return f"does not lie on dense bone (its densest part is {densest_hu:.0f} HU)"
    return None


def require_bone(labels: ScanLabels, volume: Volume) -> None:
    """Raise `DatasetError` for lesions that are not on bone. Those too small to count are not checked."""
    problems = [
        f"the lesion at {_where(lesion.outline, volume.geometry)} {reason}"
        for lesion in labels.lesions
        if not lesion.simulated and lesion.outline.volume_ml(volume.geometry) >= SMALLEST_LESION_ML
        if (reason := reason_off_bone(lesion.outline, volume))
    ]
    if problems:
        raise DatasetError(*problems)


def _where(outline: Outline, geometry: Geometry) -> str:
    return "LPS ({:.0f}, {:.0f}, {:.0f}) mm".format(*outline.points_lps_mm(geometry).mean(axis=0))
