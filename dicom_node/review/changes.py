"""What a reader can change in a review. Each function gives the new marks, and stores nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from dicom_node.results.document.corrected_levels import Count
from dicom_node.results.document.marks import Marks, Origin, Verdict
from dicom_node.review.errors import ReviewError
from dicom_node.review.scans import ReviewScans
from dicom_node.review.state import Review
from pipeline.imaging.geometry import Point
from pipeline.study.lesions import StudyLesion


@dataclass(frozen=True)
class MarksChange:
    marks: Marks
    action: str
    """Its kind, for the audit trail."""
    what: str
    """Such as "accepted lesion 2 (T9, left body)"."""
    number: int | None = None
    """The mark that it is about."""


class Drawing(NamedTuple):
    """A closed line on one displayed slice. With no corners, it erases the outline there."""

    plane: Literal["axial", "sagittal", "coronal"]
    point_lps_mm: Point
    """Any point of the slice."""
    polygon_lps_mm: Sequence[Point]
    scroll_step_mm: float = 0
    """How far the next sagittal or coronal slice is."""


def judged(review: Review, number: int, verdict: Verdict | None) -> MarksChange:
    mark = _mark(review, number)
    what = f"{verdict or 'took back the verdict on'} {review.name(mark)}"
    return MarksChange(review.marks.with_verdict(number, verdict), "judged a mark", what, number)


def diffuse_judged(review: Review, verdict: Verdict) -> MarksChange:
    verdicts = {mark.number: verdict for mark in review.marks.lesions if mark.diffuse}
    if not verdicts:
        raise ReviewError("this result has no diffuse sclerosis")
    marks = replace(review.marks, verdicts={**review.marks.verdicts, **verdicts})
    return MarksChange(marks, "judged a mark", f"{verdict} all the diffuse sclerosis", min(verdicts))


def removed(review: Review, number: int) -> MarksChange:
    mark = _mark(review, number)
    if review.marks.origin(mark) is not Origin.ADDED:
        raise ReviewError(f"only an added lesion can be removed: reject {review.name(mark)} instead")
    return MarksChange(review.marks.without(number), "removed a lesion", f"removed {review.name(mark)}")


def relevelled(review: Review, number: int, level: str, *, recount: bool) -> MarksChange:
    """Give a mark another level. With `recount`, all the vertebrae are counted from its own."""
    marks, mark = review.marks, _mark(review, number)
    if recount:
        (in_study,) = marks.document.in_study([marks.outlined[number]])
        if in_study.vertebra_index is None:
            raise ReviewError(
                "too little of its vertebra is in view to count from: correct this lesion alone"
            )
        marks = replace(marks, count=Count(in_study.vertebra_index, level)).with_level(number, None)
        what = f"counted the vertebrae again, with {review.name(mark)} in {level}"
    elif mark.is_whole_vertebra:
        raise ReviewError("this mark stands for a whole vertebra, so its level changes only with the count")
    else:
        marks, what = marks.with_level(number, level), f"moved {review.name(mark)} to {level}"
    return MarksChange(marks, "corrected a level", what, number)


def added(review: Review, scans: ReviewScans, series_id: int, where: Point | Drawing) -> MarksChange:
    """Outline and accept the lesion under a click, or inside a drawing."""
    before, at = review.marks, review.index_of(series_id)
    hidden = [mark.number for mark in before.judged(None) if before.origin(mark) is Origin.CANDIDATE]
    if isinstance(where, Drawing):
        lesion = scans.outlined(review, at, "redrawn", None, *where)
    else:
        candidates = [seen for number in hidden for seen in before.outlined[number].on_series(at)]
        lesion = scans.outlined(review, at, "lesion_at", where, candidates)
    marks, number = before.with_added(lesion, at)
    if lesion.number and number not in before.outlined:
        number = lesion.number  # The candidate under the click, though its own outline is of another size.
    if number in hidden:
        marks = before.with_outline(number, lesion, at).with_verdict(number, Verdict.ACCEPTED)
    elif isinstance(where, Drawing) and number in before.outlined:
        raise ReviewError(f"that is {review.name(marks.mark(number))}: choose it, and redraw it")
    verb = "accepted" if number in before.outlined else "outlined"
    return MarksChange(marks, "added a lesion", f"{verb} {review.name(marks.mark(number))}", number)


def mended(
    review: Review, scans: ReviewScans, number: int, how: Literal["grow", "shrink"] | Drawing
) -> MarksChange:
    """Change an outline, on the series that it was measured on. Its verdict stays."""
    name, before = review.name(_mark(review, number)), review.marks.outlined[number]
    at = before.series_index
    if isinstance(how, Drawing):
        verb, lesion = "redrew", scans.outlined(review, at, "redrawn", before, *how)
    elif how == "grow":
        verb, lesion = "grew", scans.outlined(review, at, "grown", before)
    else:
        verb, lesion = "shrank", scans.outlined(review, at, "shrunk", before)
    marks = review.marks.with_outline(number, lesion, at)
    return MarksChange(marks, "changed an outline", f"{verb} {name}", number)


def _mark(review: Review, number: int) -> StudyLesion:
    if number not in review.marks.outlined:
        raise ReviewError(f"there is no mark {number}")
    return review.marks.mark(number)
