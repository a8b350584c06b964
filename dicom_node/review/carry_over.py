"""Carrying a reader's work over to the result that has replaced the one on which it was done."""

from dataclasses import replace

import numpy as np

from dicom_node.results import wording
from dicom_node.results.document.corrected_levels import Count
from dicom_node.results.document.marks import Marks, Verdict
from dicom_node.results.document.result_document import ResultDocument
from dicom_node.results.document.tracking import same_marks
from dicom_node.results.wording.text import counted, joined_by_and
from dicom_node.review.scans import ReviewScans
from dicom_node.review.state import Review
from pipeline.imaging.geometry import UNIT_CORNERS, Geometry
from pipeline.imaging.volume import Outline
from pipeline.study.alignment import SAME_VERTEBRA_MM
from pipeline.study.lesions import ALIKE_RATIO, StudyLesion


def carried_over(earlier: Marks, review: Review, scans: ReviewScans) -> tuple[Marks, str]:
    """The marks with which a new review starts, and what to tell its reader. That is empty with no work."""
    marks, same, kept, lost = review.marks, same_marks(review.document, earlier.document), 0, []
    for old in earlier.outlined.values():
        verdict, level = earlier.verdicts.get(old.number), earlier.levels.get(old.number)
        is_drawn = earlier.is_drawn(old)
        if not (verdict or level or is_drawn):
            continue
        number = same.get(old.number)
        if number is None and verdict is Verdict.REJECTED:
            continue
        is_missed = number is None
        if number and not _is_alike(earlier, old, review.marks.outlined[number]):
            number = None
        # An accepted lesion that this analysis lacks is kept, as if the reader had added it.
        stands_alone = verdict is Verdict.ACCEPTED and not old.is_whole_vertebra
        if (is_drawn and number) or (stands_alone and (is_drawn or is_missed)):
            marks, number = _with_outline(replace(review, marks=marks), scans, earlier, old, number)
        if number is None:
            lost.append(f"{wording.site(earlier.mark(old.number))} ({verdict or 'no verdict'})")
        else:
            marks, kept = marks.with_verdict(number, verdict).with_level(number, level), kept + 1
    carried = [f"the work on {counted(kept, 'mark')}"] * bool(kept)
    if earlier.count and (count := _same_count(earlier.count, earlier.document, review.document)):
        marks = replace(marks, count=count)
        carried.append("the count of the vertebrae")
    elif earlier.count:
        lost.append("the count of the vertebrae")
    return marks, _notice(carried, lost)


def _notice(carried: list[str], lost: list[str]) -> str:
    sentences = [f"Carried over: {joined_by_and(carried)}."] if carried else []
    if lost:
        sentences.append(f"Not carried over, as the new result differs there: {'; '.join(lost)}.")
    return " ".join(["This result has replaced one that was reviewed.", *sentences]) if sentences else ""


def _is_alike(earlier: Marks, old: StudyLesion, new: StudyLesion) -> bool:
    """Whether a reader who has seen a proposal, before and after mending it, has as good as seen `new`."""
    seen = (earlier.document.proposals[old.number - 1], old)
    volumes = (sorted(each.measurements.volume_ml for each in (one, new)) for one in seen)
    return old.diffuse == new.diffuse and any(large <= ALIKE_RATIO * small for small, large in volumes)


def _with_outline(
    review: Review, scans: ReviewScans, earlier: Marks, old: StudyLesion, number: int | None
) -> tuple[Marks, int | None]:
    """Give an earlier outline, measured on the new images, to the mark `number` or else to a new one."""
    marks, own = review.marks, earlier.document.series[old.series_index]
    at = _series_index(review.document, own.series_uid)
    then, now = own.findings.geometry, None if at is None else review.document.series[at].findings.geometry
    if at is None or not (then and now and (outline := _resampled(old.outline, then, now))):
        return marks, None
    before = marks.outlined[number].on_series(at) if number else []
    lesion = scans.outlined(review, at, "measured", outline, next(iter(before), None))
    if number is None:
        marks, number = marks.with_added(lesion, at)
        # A mark of the new analysis that it repeats takes the reader's outline, unless it has one already.
        if number not in review.marks.outlined or review.marks.verdicts.get(number) is Verdict.ACCEPTED:
            return marks, number
    return marks.with_outline(number, lesion, at), number


def _resampled(outline: Outline, then: Geometry, now: Geometry) -> Outline | None:
    """The same bone on other slices of its series. A new slice takes the outline of the nearest old one."""
    corners = now.to_index(
        then.to_lps(np.subtract(outline.corner_zyx, 0.5) + UNIT_CORNERS * outline.mask.shape)
    )
    low, high = np.floor(corners.min(axis=0)).astype(int), np.ceil(corners.max(axis=0)).astype(int) + 1
    low, high[0] = np.maximum(low, 0), min(high[0], len(now.heights_mm))
    indices = np.argwhere(np.ones(np.maximum(high - low, 0), bool)) + low
    inside = indices[outline.holds(then.to_index(now.to_lps(indices)))] if len(indices) else indices
    return Outline.from_indices(inside) if len(inside) else None


def _same_count(count: Count, earlier: ResultDocument, document: ResultDocument) -> Count | None:
    """The count from the same vertebra, if a series of both results shows that one."""
    centre = earlier.findings.vertebrae[count.vertebra].centre_lps_mm
    for series, alignment in zip(earlier.series, earlier.alignments, strict=True):
        at = _series_index(document, series.series_uid)
        point = np.subtract(centre, alignment.offset_lps_mm)
        vertebrae = () if at is None else document.series[at].findings.vertebrae
        if at is not None and any(
            np.linalg.norm(point - each.centre_lps_mm) < SAME_VERTEBRA_MM for each in vertebrae
        ):
            return Count(document.nearest_vertebra(at, point), count.level)
    return None


def _series_index(document: ResultDocument, series_uid: str) -> int | None:
    return next((at for at, each in enumerate(document.series) if each.series_uid == series_uid), None)
