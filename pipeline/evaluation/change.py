"""Scoring a comparison against lesions whose course is known."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pipeline.cases import KnownLesion, LabelledScan
from pipeline.evaluation.matching import REACH_MM, SMALLEST_LESION_ML, distances_mm
from pipeline.findings import ChangeKind, Findings, Lesion
from pipeline.simulation.lesion_pairs import ScanPair

RIGHT_CALLS = {
    "unchanged": "unchanged",
    "new": "new",
    "doubled": "larger",
    "halved": "smaller",
    "gone": "resolved",
}
UNMARKED, REFUSED = "unmarked", "refused"


@dataclass(frozen=True)
class LesionCall:
    """What a comparison said of a lesion whose course is known."""

    course: str
    call: str
    """A `ChangeKind`, "resolved", `UNMARKED` or `REFUSED`."""
    marked_alone: bool
    """Whether the cascade marks it without the other scan: now, or in the prior if it is gone."""
    volume_ml: float
    contrast_hu: float | None
    ratio: float | None
    """The volume now over the volume then, as the comparison measured it."""


def score_lesions(scans: ScanPair, compared: Findings, prior: Findings) -> Iterator[LesionCall]:
    """Yield the call for each lesion that is large enough to count in one scan at least."""
    assert compared.comparison
    resolved = {each.prior_number for each in compared.comparison.resolved}
    for pair in scans.pairs:
        seen = [(scan, each) for scan, each in ((scans.scan, pair.now), (scans.prior, pair.then)) if each]
        volume_ml = max(each.outline.volume_ml(scan.volume.geometry) for scan, each in seen)
        if volume_ml < SMALLEST_LESION_ML:
            continue
        marks = _marks_on(*seen[0], compared if pair.now else prior)
        call, ratio = UNMARKED, None
        if compared.comparison.refusal:
            call = REFUSED
        elif marks and not pair.now:
            call = "resolved" if marks[0].number in resolved else "not_resolved"
        elif marks and (change := marks[0].change):
            call = str(change.kind)
            ratio = (
                marks[0].measurements.volume_ml / change.prior_volume_ml if change.prior_volume_ml else None
            )
        alone = any(not (mark.change and mark.change.marked_by_comparison) for mark in marks)
        yield LesionCall(pair.course, call, alone, volume_ml, seen[0][1].contrast_hu, ratio)


def _marks_on(scan: LabelledScan, known: KnownLesion, findings: Findings) -> list[Lesion]:
    """The reported lesions that hit a known one, the largest first."""
    marks = [each for each in findings.lesions if each.is_reported(findings.threshold)]
    away_mm = distances_mm([each.centre_lps_mm for each in marks], [known.outline], scan.volume.geometry)
    hits = [marks[at] for at in np.flatnonzero(away_mm <= REACH_MM)]
    return sorted(hits, key=lambda each: -each.measurements.volume_ml)


def false_changes(scans: ScanPair, compared: Findings) -> list[Lesion]:
    """The marks that are called new, larger or smaller, and lie on no known lesion."""
    changed = [
        each
        for each in compared.lesions
        if each.is_reported(compared.threshold)
        and each.change
        and each.change.kind not in (ChangeKind.UNCHANGED, ChangeKind.NOT_COMPARED)
    ]
    known = [each.outline for each in scans.scan.lesions]
    away_mm = distances_mm([each.centre_lps_mm for each in changed], known, scans.scan.volume.geometry)
    return [each for each, away in zip(changed, away_mm, strict=True) if not np.any(away <= REACH_MM)]
