"""Which findings are hits, which are false, and which count neither way."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pipeline.cases import LabelledScan
from pipeline.imaging.geometry import Floats, Geometry
from pipeline.imaging.volume import Mask, Outline

SMALLEST_LESION_ML = 0.3
REACH_MM = 2.0

FALSE = -1
IGNORED = -2

# Allows for rounding, so that a lesion of exactly 0.3 ml counts and a finding exactly 2 mm away hits.
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Matches:
    lesion: NDArray[np.intp]
    """(findings,): the index in `scan.lesions` of the nearest lesion hit, else `IGNORED` or `FALSE`."""
    hits: Mask
    """(findings, lesions): every counted lesion that each finding reaches, since lesions may touch."""
    counted: Mask
    """(lesions,): whether each lesion is large enough to count."""

    def best_scores(self, scores: ArrayLike) -> Floats:
        """(lesions,): the highest of the findings' scores on each lesion; -inf where there is none."""
        on_lesion = np.where(self.hits, np.asarray(scores, dtype=np.float64)[:, None], -np.inf)
        return on_lesion.max(axis=0, initial=-np.inf)


def match_findings(scan: LabelledScan, centres_lps_mm: ArrayLike) -> Matches:
    """Match (n, 3) finding centres to the scan's lesions.

    A finding that hits no counted lesion is `IGNORED` when it reaches a smaller one or an ignored focus.
    """
    geometry = scan.volume.geometry
    outlines = [lesion.outline for lesion in scan.lesions]
    counted = np.array(
        [each.volume_ml(geometry) >= SMALLEST_LESION_ML - _ROUNDING for each in outlines], bool
    )
    distances = distances_mm(centres_lps_mm, [*outlines, *scan.ignored], geometry)
    reached = distances <= REACH_MM + _ROUNDING
    hits = reached[:, : len(outlines)] & counted

    lesion = np.where(reached.any(axis=1), IGNORED, FALSE)
    if hits.any():
        nearest = np.where(hits, distances[:, : len(outlines)], np.inf).argmin(axis=1)
        lesion = np.where(hits.any(axis=1), nearest, lesion)
    return Matches(lesion, hits, counted)


def distances_mm(centres_lps_mm: ArrayLike, outlines: Sequence[Outline], geometry: Geometry) -> Floats:
    """The (centres, outlines) distances: 0 inside an outline, and inf if its bounding box is out of reach.

    Distance is measured to the surface of the voxels. Measured to their centres, a finding inside a 5 mm
    slice could count as a miss.
    """
    _, row_mm, column_mm = geometry.spacing_zyx_mm
    axes = np.stack(
        [geometry.normal, geometry.row_step_lps_mm / row_mm, geometry.column_step_lps_mm / column_mm], axis=1
    )
    centres = np.asarray(centres_lps_mm, dtype=np.float64).reshape(-1, 3) @ axes
    half_pixel = np.array([row_mm, column_mm]) / 2

    distances = np.full((len(centres), len(outlines)), np.inf)
    for column, outline in enumerate(outlines):
        indices = outline.indices_zyx
        in_plane = geometry.to_lps(indices) @ axes[:, 1:]
        slabs = geometry.slabs_mm[indices[:, 0]]
        low = np.column_stack([slabs[:, 0], in_plane - half_pixel])
        high = np.column_stack([slabs[:, 1], in_plane + half_pixel])
        outside_box = np.maximum(low.min(axis=0) - centres, centres - high.max(axis=0)).max(axis=1)
        for row in np.flatnonzero(outside_box <= REACH_MM + _ROUNDING):
            apart = np.maximum(np.maximum(low - centres[row], centres[row] - high), 0)
            distances[row, column] = np.sqrt(np.einsum("ij,ij->i", apart, apart).min())
    return distances
