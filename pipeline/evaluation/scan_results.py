"""Scoring one scan's findings against its known lesions."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Literal, get_args

import numpy as np
from scipy import ndimage

from pipeline.cases import Case, KnownLesion, LabelledScan
from pipeline.evaluation.froc import ScanScores
from pipeline.evaluation.galleries import Thumbnail, centroid_lps_mm, cut_thumbnail
from pipeline.evaluation.matching import FALSE, IGNORED, match_findings
from pipeline.findings import Findings
from pipeline.imaging.geometry import Point
from pipeline.imaging.volume import Outline, Volume

LesionKind = Literal["real", "simulated"]
KINDS: tuple[LesionKind, ...] = get_args(LesionKind)

VIEW_COUNTS = (1, 2, 3, 5, 10, 20, 30, 50, 75, 100)
_SURROUND_MM = 5


class Fate(StrEnum):
    """Whether a lesion was found, or else the stage at which it was lost."""

    NOT_ANALYSED = "scan not analysed"
    NOT_EXAMINED = "outside the examined range"
    NOT_DETECTED = "not detected"
    DROPPED = "dropped by the committee"
    UNDER_THRESHOLD = "under the threshold"
    IN_WHOLE_VERTEBRA = "outlined only as part of a whole vertebra"
    FOUND = "found"


@dataclass(frozen=True)
class LesionResult:
    centre_lps_mm: Point
    volume_ml: float
    contrast_hu: float
    style: str | None
    site: str | None
    fate: Fate
    score: float
    """The cascade's best score on the lesion; -inf if no candidate reached it."""
    dice: float | None
    volume_error: float | None
    """The signed error as a share of the true volume. Like `dice`, only for a found, traced lesion."""
    thumbnail: Thumbnail | None
    """None unless the lesion was missed."""

    @property
    def is_found(self) -> bool:
        return self.fate is Fate.FOUND


@dataclass(frozen=True)
class FalseMark:
    centre_lps_mm: Point
    score: float
    thumbnail: Thumbnail


@dataclass(frozen=True)
class ScanResult:
    case: str
    patient: str
    draw: int | None
    """Which insertion of simulated lesions this is; None for the scan as it was given."""
    kind: LesionKind
    reason: str | None
    """Why the scan was not analysed."""
    thickness_mm: float
    tier_1: ScanScores
    cascade: ScanScores
    lesions: tuple[LesionResult, ...]
    """The lesions that are large enough to count."""
    too_small: int
    false_marks: tuple[FalseMark, ...]
    fragments: int
    ignored_marks: int
    by_views: dict[int, ScanScores]
    """The scores from each number of views. Empty unless this scan was also run with 100 views."""

    @property
    def is_untouched(self) -> bool:
        """Whether it has no lesion of any size, real or simulated."""
        return self.kind == "real" and not self.lesions and not self.too_small


@dataclass(frozen=True)
class Evaluation:
    results: tuple[ScanResult, ...] = ()
    left_out: tuple[tuple[str, str], ...] = ()
    """Each case that took no simulated lesions, and why."""
    models: tuple[dict[str, object], ...] = ()
    """The version, threshold and number of views of each model that was run."""

    def __add__(self, other: "Evaluation") -> "Evaluation":
        return Evaluation(
            self.results + other.results, self.left_out + other.left_out, self.models + other.models
        )


def score_scan(
    case: Case, draw: int | None, scan: LabelledScan, findings: Findings, all_views: Findings | None = None
) -> ScanResult:
    """Score `findings`, which were made with the model's own threshold and number of views.

    Real and simulated lesions are never pooled: in a scan that has both, the real ones count neither way.
    """
    simulated = tuple(lesion for lesion in scan.lesions if lesion.simulated)
    kind: LesionKind = "simulated" if simulated or draw is not None else "real"
    if kind == "simulated":
        real = tuple(lesion.outline for lesion in scan.lesions if not lesion.simulated)
        scan = replace(scan, lesions=simulated, ignored=scan.ignored + real)

    detections = match_findings(scan, [each.centre_lps_mm for each in findings.detections])
    committee_scores = [each.committee_score for each in findings.detections]
    tier_1 = ScanScores.of(case.patient, detections, committee_scores, findings.examined_mm)
    candidates = match_findings(scan, [each.centre_lps_mm for each in findings.candidates])
    scores = [-np.inf if each.score is None else each.score for each in findings.candidates]
    cascade = ScanScores.of(case.patient, candidates, scores, findings.examined_mm)

    marks = match_findings(scan, [each.centre_lps_mm for each in findings.lesions])
    lesions, hit_numbers = [], set()
    for at, index in enumerate(np.flatnonzero(marks.counted)):
        on_it = [mark for mark, hit in zip(findings.lesions, marks.hits[:, index], strict=True) if hit]
        best = max(on_it, key=lambda mark: mark.score, default=None)
        lesion, score = scan.lesions[index], float(cascade.lesion_scores[at])
        if best:
            hit_numbers.add(best.number)
        tier_1_score = tier_1.lesion_scores[at]
        fate = Fate.FOUND if best else _miss_reason(lesion, scan.volume, findings, tier_1_score, score)
        lesions.append(_result(lesion, scan.volume, fate, score, best.outline if best else None))

    false_marks = [mark for mark, on in zip(findings.lesions, marks.lesion, strict=True) if on == FALSE]
    return ScanResult(
        case=case.name,
        patient=case.patient,
        draw=draw,
        kind=kind,
        reason=findings.reason,
        thickness_mm=scan.volume.geometry.thickness_mm,
        tier_1=tier_1,
        cascade=cascade,
        lesions=tuple(lesions),
        too_small=len(scan.lesions) - len(lesions),
        false_marks=tuple(
            FalseMark(mark.centre_lps_mm, mark.score, cut_thumbnail(scan.volume, mark.centre_lps_mm))
            for mark in false_marks
        ),
        fragments=int(np.count_nonzero(marks.lesion >= 0)) - len(hit_numbers),
        ignored_marks=int(np.count_nonzero(marks.lesion == IGNORED)),
        by_views=_by_views(case.patient, scan, all_views) if all_views else {},
    )


def _miss_reason(
    lesion: KnownLesion, volume: Volume, findings: Findings, detected: float, score: float
) -> Fate:
    if findings.reason is not None:
        return Fate.NOT_ANALYSED
    whole = [mark.outline for mark in findings.lesions if mark.is_whole_vertebra]
    if sum(map(lesion.outline.shared_voxels, whole)) >= lesion.outline.mask.sum() / 2:
        return Fate.IN_WHOLE_VERTEBRA
    if score > -np.inf:
        return Fate.UNDER_THRESHOLD
    if detected > -np.inf:
        return Fate.DROPPED
    z_mm = centroid_lps_mm(lesion.outline, volume)[2]
    examined = any(low <= z_mm <= high for low, high in findings.examined_z_mm)
    return Fate.NOT_DETECTED if examined else Fate.NOT_EXAMINED


def _result(
    lesion: KnownLesion, volume: Volume, fate: Fate, score: float, mark: Outline | None
) -> LesionResult:
    truth = lesion.outline
    centre, volume_ml = centroid_lps_mm(truth, volume), truth.volume_ml(volume.geometry)
    dice = volume_error = None
    if mark is not None and lesion.traced:
        dice = 2 * truth.shared_voxels(mark) / int(truth.mask.sum() + mark.mask.sum())
        volume_error = mark.volume_ml(volume.geometry) / volume_ml - 1
    return LesionResult(
        centre_lps_mm=centre,
        volume_ml=volume_ml,
        contrast_hu=_contrast_hu(truth, volume) if lesion.contrast_hu is None else lesion.contrast_hu,
        style=lesion.style,
        site=lesion.site,
        fate=fate,
        score=score,
        dice=dice,
        volume_error=volume_error,
        thumbnail=None if mark is not None else cut_thumbnail(volume, centre, truth),
    )


def _contrast_hu(outline: Outline, volume: Volume) -> float:
    """The lesion's mean HU minus the median of its surroundings in the same slices."""
    margin = np.ceil(np.divide([0, _SURROUND_MM, _SURROUND_MM], volume.geometry.spacing_zyx_mm)).astype(int)
    inside = np.pad(outline.mask, np.column_stack([margin, margin]))
    ring = np.argwhere(ndimage.maximum_filter(inside, 2 * margin + 1) & ~inside) + outline.corner_zyx - margin
    around = volume.hu[tuple(np.clip(ring, 0, np.subtract(volume.hu.shape, 1)).T)]
    return float(volume.hu[outline.box][outline.mask].mean() - np.median(around))


def _by_views(patient: str, scan: LabelledScan, findings: Findings) -> dict[int, ScanScores]:
    """The scan's scores when only the first N views are averaged, for each N of `VIEW_COUNTS`."""
    scored = [each for each in findings.candidates if each.score is not None]
    matches = match_findings(scan, [each.centre_lps_mm for each in scored])
    means = {count: [np.mean(each.view_scores[:count]) for each in scored] for count in VIEW_COUNTS}
    return {count: ScanScores.of(patient, matches, means[count], findings.examined_mm) for count in means}
