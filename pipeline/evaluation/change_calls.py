"""Scoring one comparison against lesions whose course is known."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pipeline.cases import KnownLesion, LabelledScan
from pipeline.evaluation.matching import REACH_MM, SMALLEST_LESION_ML, distances_mm
from pipeline.findings import ChangeKind, Findings, Lesion
from pipeline.simulation.lesion_pairs import LesionPair, ScanPair, SharedSites

RIGHT_CALLS = {
    "unchanged": "unchanged",
    "new": "new",
    "doubled": "larger",
    "halved": "smaller",
    "gone": "resolved",
}
UNMARKED = "unmarked"
# Labelled outlines whose volumes are within this ratio are of an unchanged lesion.
SAME_VOLUME_RATIO = 1.2


@dataclass(frozen=True)
class LesionCall:
    course: str
    call: str
    """A `ChangeKind`, "resolved", "not_resolved", "refused" or `UNMARKED`."""
    marked_alone: bool
    """Whether the cascade marks it without the other scan: now, or in the prior if it is gone."""
    contrast_hu: float | None
    ratio: float | None
    """The volume now over the volume then, as the comparison gave it."""


def score_lesions(scans: ScanPair, compared: Findings, prior: Findings) -> Iterator[LesionCall]:
    """Yield the call for each of the pair's lesions that is large enough to count in one scan at least."""
    comparison = compared.comparison
    assert comparison
    for pair in scans.pairs:
        seen = [(scan, each) for scan, each in ((scans.scan, pair.now), (scans.prior, pair.then)) if each]
        if max(each.outline.volume_ml(scan.volume.geometry) for scan, each in seen) < SMALLEST_LESION_ML:
            continue
        marks = _marks_on(*seen[0], compared if pair.now else prior)
        call, ratio = UNMARKED, None
        if marks and comparison.refusal:
            call = "refused"
        elif marks and not pair.now:
            is_resolved = any(each.prior_number == marks[0].number for each in comparison.resolved)
            call = "resolved" if is_resolved else "not_resolved"
        elif marks and (change := marks[0].change):
            call = str(change.kind)
            if change.prior_volume_ml:
                ratio = marks[0].measurements.volume_ml / change.prior_volume_ml
        alone = any(not (mark.change and mark.change.marked_by_comparison) for mark in marks)
        yield LesionCall(pair.course, call, alone, seen[0][1].contrast_hu, ratio)


def other_marks(scan: LabelledScan, compared: Findings) -> list[ChangeKind]:
    """The change of each mark that lies on no known lesion."""
    marks = _reported(compared)
    known = [each.outline for each in scan.lesions]
    away_mm = distances_mm([each.centre_lps_mm for each in marks], known, scan.volume.geometry)
    return [
        each.change.kind
        for each, away in zip(marks, away_mm, strict=True)
        if each.change and not np.any(away <= REACH_MM)
    ]


def pair_labels(scan: LabelledScan, prior: LabelledScan, shared: SharedSites) -> Iterator[LesionPair]:
    """Yield the labelled lesions that the prior shows, with the course that the two scans' labels give them.

    Left out are those that changed by less than a doubling, and those in both scans that are not traced.
    """
    now_geometry, then_geometry = scan.volume.geometry, prior.volume.geometry
    for now in scan.lesions:
        points = shared.in_prior(now.outline.points_lps_mm(now_geometry))
        if points is None:
            continue
        before = [each for each in prior.lesions if each.outline.holds(then_geometry.to_index(points)).any()]
        if not before:
            yield LesionPair("new", None, now)
        elif len(before) == 1 and now.traced and before[0].traced:
            ratio = now.outline.volume_ml(now_geometry) / before[0].outline.volume_ml(then_geometry)
            if 1 / SAME_VOLUME_RATIO <= ratio <= SAME_VOLUME_RATIO:
                yield LesionPair("unchanged", before[0], now)
            elif not 0.5 < ratio < 2:
                yield LesionPair("doubled" if ratio > 1 else "halved", before[0], now)


def _reported(findings: Findings) -> list[Lesion]:
    return [each for each in findings.lesions if each.is_reported(findings.threshold)]


def _marks_on(scan: LabelledScan, known: KnownLesion, findings: Findings) -> list[Lesion]:
    """The reported lesions that hit a known one, the largest first."""
    marks = _reported(findings)
    away_mm = distances_mm([each.centre_lps_mm for each in marks], [known.outline], scan.volume.geometry)
    hits = [marks[at] for at in np.flatnonzero(away_mm <= REACH_MM)]
    return sorted(hits, key=lambda each: -each.measurements.volume_ml)
