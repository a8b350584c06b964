"""The lesions of both scans on one grid, that of the later scan's anatomy."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from pipeline.comparison.overlay import Overlay
from pipeline.comparison.scan import AnalysedScan
from pipeline.findings import SAME_PLACE, Findings, Lesion, Registration
from pipeline.imaging.geometry import UNIT_CORNERS, Geometry, rounded_point
from pipeline.imaging.grid import Grid
from pipeline.imaging.source_voxels import outline_on_source
from pipeline.imaging.volume import Mask, Outline
from pipeline.lesions.measurement import measure
from pipeline.lesions.place import place_lesion
from pipeline.lesions.source_outline import nearest_inside

# Two outlines are of one lesion if they share this much of the smaller.
SAME_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Placed:
    lesion: Lesion
    outline: Outline
    """On the grid."""
    is_reported: bool
    registration: Registration = SAME_PLACE
    """What brought one of the prior's lesions here."""

    def overlap(self, other: "Placed") -> int:
        """The voxels that it shares with another outline of the same lesion; 0 with any other."""
        shared = self.outline.shared_voxels(other.outline)
        smaller = min(np.count_nonzero(each.outline.mask) for each in (self, other)) if shared else 0
        return shared if shared >= SAME_SHARE * smaller else 0


def own_lesions(scan: AnalysedScan) -> Iterator[Placed]:
    grid = scan.anatomy.grid
    for lesion in scan.findings.lesions:
        outline = outline_on_grid(lesion.outline, scan.volume.geometry, grid)
        # One that another version found may lie off the grid. Nothing is compared at the grid's corner.
        outline = outline or Outline.from_indices(np.zeros((1, 3), dtype=np.intp))
        yield Placed(lesion, outline, lesion.is_reported(scan.findings.threshold))


def earlier_lesions(overlay: Overlay) -> Iterator[Placed]:
    """The prior's lesions, as far as they lie on the grid."""
    grid = overlay.scan.anatomy.grid
    for at, pair in overlay.pairs.items():
        geometry, findings = pair.prior.volume.geometry, pair.prior.findings
        for lesion in findings.lesions:
            registration = overlay.nearest_in_prior(at, lesion.centre_lps_mm)
            if registration and (outline := outline_on_grid(lesion.outline, geometry, grid, registration)):
                yield Placed(lesion, outline, lesion.is_reported(findings.threshold), registration)


def added_lesion(scan: AnalysedScan, on_grid: Outline) -> Placed | None:
    """A lesion that the comparison has outlined, measured as any other. None if it holds no source voxel."""
    volume, grid = scan.volume, scan.anatomy.grid
    outline = outline_on_source(volume, grid, on_grid)
    if outline is None:
        return None
    points = outline.points_lps_mm(volume.geometry)
    centre_lps_mm = rounded_point(nearest_inside(outline, volume.geometry, points.mean(axis=0)))
    place, vertebra = place_lesion(scan.anatomy, points)
    score = best_score(scan.findings, on_grid, grid)
    return Placed(
        Lesion(0, score, centre_lps_mm, outline, measure(volume, outline), place, vertebra), on_grid, True
    )


def best_score(
    findings: Findings, on_grid: Outline, grid: Grid, registration: Registration = SAME_PLACE
) -> float:
    """The highest score among a scan's candidates whose centres lie in an outline, or 0."""
    centres = np.reshape([each.centre_lps_mm for each in findings.candidates], (-1, 3))
    scores = np.array([each.score or 0.0 for each in findings.candidates])
    return float(
        scores[on_grid.holds(grid.geometry.to_index(registration.from_prior(centres)))].max(initial=0)
    )


def mask_of(lesions: Iterable[Placed], grid: Grid) -> Mask:
    mask = np.zeros(grid.hu.shape, dtype=bool)
    for each in lesions:
        mask[each.outline.box] |= each.outline.mask
    return mask


def outline_on_grid(
    outline: Outline, geometry: Geometry, grid: Grid, registration: Registration = SAME_PLACE
) -> Outline | None:
    """An outline on a scan's own voxels, as one on the grid. None if it lies off the grid."""
    corners = geometry.to_lps(UNIT_CORNERS * (np.array(outline.mask.shape) + 1) - 1 + outline.corner_zyx)
    corners = grid.geometry.to_index(registration.from_prior(corners))
    low, high = np.clip([corners.min(axis=0), corners.max(axis=0) + 2], 0, grid.hu.shape).astype(int)
    points = grid.geometry.to_lps(np.moveaxis(np.indices(high - low), 0, -1) + low)
    mask = outline.holds(geometry.to_index(registration.to_prior(points)))
    if mask.any():
        return Outline.around(mask, tuple(low.tolist()))
    # It may be thinner than a section.
    index = np.rint(grid.geometry.to_index(registration.from_prior(outline.points_lps_mm(geometry))))
    index = index[np.all((index >= 0) & (index < grid.hu.shape), axis=1)].astype(np.intp)
    return Outline.from_indices(index) if len(index) else None
