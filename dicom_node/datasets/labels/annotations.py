"""Turning annotations (points and boxes) into ellipsoid outlines on a scan."""

from collections import Counter
from collections.abc import Sequence
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from dicom_node.datasets.labels.annotation_table import (
    COLUMNS_FOR,
    Annotation,
    AnnotationTable,
    CoordinateSystem,
)
from dicom_node.datasets.labels.grids import MaskGrid, itk_stacks_upward
from dicom_node.datasets.labels.outlines import ScanLabels, reason_off_bone
from dicom_node.datasets.problems import DatasetError
from dicom_node.datasets.scans.found_scan import FoundScan
from dicom_node.datasets.scans.image_file import read_image_header
from pipeline.cases import KnownLesion
from pipeline.imaging.geometry import Floats, Geometry
from pipeline.imaging.volume import Outline, Volume

# A point becomes a ball of 0.52 ml: large enough to count as a lesion, small enough that a hit is near it.
POINT_DIAMETER_MM = 10.0
# Another coordinate system is more plausible when it puts a lesion on bone this much denser.
_DENSER_HU = 100


def ellipsoid(centre_lps_mm: ArrayLike, size_mm: ArrayLike, volume: Volume) -> Outline:
    """The ellipsoid inscribed in a box, drawn so that its volume does not depend on slice thickness."""
    geometry, centre = volume.geometry, np.asarray(centre_lps_mm, dtype=np.float64)
    radii = np.multiply(size_mm, [0.5, 0.5, 0.5])
    nearest = np.rint(geometry.to_index(centre)).astype(np.intp)
    if np.any((nearest < 0) | (nearest >= volume.hu.shape)):
        ends = np.sort(geometry.to_lps(np.outer([0, 1], np.subtract(volume.hu.shape, 1))), axis=0)
        spans = "x {:.0f} to {:.0f}, y {:.0f} to {:.0f}, z {:.0f} to {:.0f}".format(*ends.T.ravel())
        where = "LPS ({:.1f}, {:.1f}, {:.1f}) mm".format(*centre)
        raise DatasetError(f"{where} is outside the scan ({spans})")

    corners = geometry.to_index(centre + radii * np.array(list(product((-1, 1), repeat=3))))
    low = np.maximum(np.floor(corners.min(axis=0)).astype(int), 0)
    high = np.minimum(np.ceil(corners.max(axis=0)).astype(int) + 1, volume.hu.shape)
    # Each slice gets the ellipsoid's mean cross-section over its slab.
    slabs = (geometry.slabs_mm[low[0] : high[0]] - centre @ geometry.normal) / radii[2]
    within = np.clip(slabs, -1, 1)
    sections = np.diff(within - within**3 / 3)[:, 0] / np.diff(slabs)[:, 0]
    rows_columns = np.indices(high[1:] - low[1:]).reshape(2, -1).T + low[1:]
    inside = [nearest[None]]
    for index, section in enumerate(sections, low[0]):
        indices = np.insert(rows_columns, 0, index, axis=1)
        offsets = (geometry.to_lps(indices) - centre)[:, :2] / radii[:2]
        inside.append(indices[(offsets**2).sum(axis=1) < section])
    return Outline.from_indices(np.concatenate(inside))


def annotation_labels(
    annotation: Annotation, system: CoordinateSystem, scan: FoundScan, volume: Volume
) -> ScanLabels:
    if annotation.centre is None:
        return ScanLabels()
    size = np.full(3, POINT_DIAMETER_MM) if annotation.size is None else annotation.size
    if annotation.size_in_voxels:
        corners = (0 * size, *np.diag(size))
        start, *ends = (_to_lps(scan, each, CoordinateSystem.VOXEL, volume.geometry) for each in corners)
        size = np.abs(ends - start).sum(axis=0)
    outline = ellipsoid(_to_lps(scan, annotation.centre, system, volume.geometry), size, volume)
    if annotation.ignored:
        return ScanLabels(ignored=(outline,))
    if reason := reason_off_bone(outline, volume):
        raise DatasetError(f"read as {system}, it {reason}")
    return ScanLabels((KnownLesion(outline, traced=False),))


class CoordinateSystemCheck:
    """Detects a table whose x, y, z columns are probably RAS or voxel indices, though read as LPS.

    The sign is that most of its lesions would lie on denser bone in the other coordinate system.
    """

    def __init__(self) -> None:
        self._lesions: Counter[AnnotationTable] = Counter()
        self._denser: Counter[tuple[AnnotationTable, CoordinateSystem]] = Counter()

    def add(self, table: AnnotationTable, annotation: Annotation, scan: FoundScan, volume: Volume) -> None:
        if annotation.centre is None or annotation.ignored or len(table.systems) == 1:
            return
        self._lesions[table] += 1
        as_read, *others = (_density_hu(annotation.centre, system, scan, volume) for system in table.systems)
        for system, density_hu in zip(table.systems[1:], others, strict=True):
            self._denser[table, system] += density_hu > max(as_read, 0) + _DENSER_HU

    def problems(self) -> Sequence[str]:
        return [
            f"{table.path.name}: x, y, z are read as {table.systems[0]}, but {count} of "
            f"{self._lesions[table]} lesions lie on denser bone as {system}. Call the columns "
            f"{COLUMNS_FOR[system]} if that is what they are, or else {COLUMNS_FOR[table.systems[0]]}"
            for (table, system), count in self._denser.items()
            if 2 * count > self._lesions[table]
        ]


def _density_hu(position: Floats, system: CoordinateSystem, scan: FoundScan, volume: Volume) -> float:
    try:
        ball = ellipsoid(_to_lps(scan, position, system, volume.geometry), 6, volume)
    except DatasetError:
        return -np.inf
    return float(volume.hu[ball.box][ball.mask].mean())


def _to_lps(scan: FoundScan, position: Floats, system: CoordinateSystem, geometry: Geometry) -> Floats:
    """Convert a position from a table to patient coordinates."""
    if system in (CoordinateSystem.LPS, CoordinateSystem.RAS):
        return position * ((1, 1, 1) if system is CoordinateSystem.LPS else (-1, -1, 1))
    if scan.series_uid:
        return geometry.to_lps((_slice_index(scan, position[2], system, geometry), position[1], position[0]))
    if system is CoordinateSystem.IMAGE:
        raise DatasetError("only DICOM has image numbers; give k, the slice's index from 0")
    grid = MaskGrid.of_image(read_image_header(scan.files[0]))
    return grid.origin_lps_mm + position[::-1] @ grid.steps_lps_mm


def _slice_index(scan: FoundScan, value: float, system: CoordinateSystem, geometry: Geometry) -> float:
    if system is CoordinateSystem.SLICE:
        raise DatasetError(
            'viewers number DICOM slices in different ways; call the column "image_number" for the '
            "Instance Number, or give i, j, k for indices from 0 as in 3D Slicer"
        )
    if system is CoordinateSystem.VOXEL:
        return value if itk_stacks_upward(geometry) else len(geometry.heights_mm) - 1 - value
    numbers = np.array(scan.image_numbers, float)
    steps = np.diff(numbers)
    if len(numbers) != len(geometry.heights_mm) or not (np.all(steps > 0) or np.all(steps < 0)):
        raise DatasetError("the series' image numbers do not follow its slices; give millimetres")
    if not numbers.min() - 0.5 <= value <= numbers.max() + 0.5:
        raise DatasetError(
            f"there is no image {value:g}: they run from {numbers.min():g} to {numbers.max():g}"
        )
    order = np.argsort(numbers)
    return float(np.interp(value, numbers[order], order))
