"""Tracking UIDs, which stay with a lesion when its number changes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from dicom_node.results.document.result_document import ResultDocument, SeriesFindings
from dicom_node.results.document.uids import uid_from
from pipeline.study.lesions import SLACK_MM, StudyLesion, points_of, slice_step_mm


def with_tracking_uids(document: ResultDocument, others: Sequence[ResultDocument] = ()) -> ResultDocument:
    """Give each lesion its UID in the prior, in the first of `others` to have it, or from its position."""
    uids: dict[int, str] = {}
    for matches in (_in_prior(document), *(_matches(document, other) for other in others)):
        for _, number, uid in sorted(matches):
            if number not in uids and uid not in uids.values():
                uids[number] = uid
    for lesion in document.lesions:
        place = [round(value * 10) for value in lesion.centre_lps_mm], np.count_nonzero(lesion.outline.mask)
        uid = uid_from("lesion", document.series[lesion.series_index].series_uid, *place)
        uids.setdefault(lesion.number, uid_from(uid) if uid in uids.values() else uid)
    return replace(document, tracking_uids=dict(sorted(uids.items())))


def same_marks(document: ResultDocument, other: ResultDocument) -> dict[int, int]:
    """For each proposal of `other` that `document` has too, its number there. Neither is signed.

    Lesions go by their tracking UIDs. Candidates have none, and go by the rule that would hand one on.
    """
    numbers = {uid: number for number, uid in document.tracking_uids.items()}
    same = {old: numbers[uid] for old, uid in other.tracking_uids.items() if uid in numbers}
    for _, number, old in sorted(_covering(document, document.proposals, other, other.proposals)):
        if old not in same and number not in same.values():
            same[old] = number
    return same


def _in_prior(document: ResultDocument) -> Iterator[tuple[float, int, str]]:
    """As `_matches`, for the prior's lesions. Of several pieces of one, the largest sorts first."""
    for lesion in document.lesions:
        if document.prior and lesion.change and (number := lesion.change.prior_number):
            yield -lesion.measurements.volume_ml, lesion.number, document.prior.lesions[number].tracking_uid


def _matches(document: ResultDocument, other: ResultDocument) -> Iterator[tuple[float, int, str]]:
    """Yield each lesion that covers the centre of one in `other`: their distance, its number, that UID."""
    # A UID that came from a prior goes only by a comparison: that prior may have proved to be a stranger's.
    of_prior = {uid for _, _, uid in _in_prior(other)} - {uid for _, _, uid in _in_prior(document)}
    earlier = [lesion for lesion in other.lesions if other.tracking_uids[lesion.number] not in of_prior]
    for away_mm, number, old in _covering(document, document.lesions, other, earlier):
        yield away_mm, number, other.tracking_uids[old]


def _covering(
    document: ResultDocument,
    lesions: Sequence[StudyLesion],
    other: ResultDocument,
    others: Sequence[StudyLesion],
) -> Iterator[tuple[float, int, int]]:
    """Yield each of `lesions` that covers the centre of one of `others`: their distance and both numbers."""
    earlier = [(seen, lesion.number) for lesion in others for seen in _seen(lesion)]
    if not earlier:
        return
    centres = np.array([seen.centre_lps_mm for seen, _ in earlier])
    for lesion in lesions:
        for seen in _seen(lesion):
            series = document.series[seen.series_index]
            points = points_of(seen, series.findings)
            slack_mm = max(SLACK_MM, slice_step_mm(series.findings))
            near = (centres >= points.min(axis=0) - slack_mm) & (centres <= points.max(axis=0) + slack_mm)
            for at in np.flatnonzero(near.all(axis=1)).tolist():
                old, number = earlier[at]
                covers = np.linalg.norm(points - centres[at], axis=1).min() <= slack_mm
                if covers and _share_coordinates(series, other.series[old.series_index]):
                    yield float(np.linalg.norm(centres[at] - seen.centre_lps_mm)), lesion.number, number


def _seen(lesion: StudyLesion) -> tuple[StudyLesion, ...]:
    return lesion, *lesion.also_seen


def _share_coordinates(one: SeriesFindings, other: SeriesFindings) -> bool:
    frame = one.frame_of_reference_uid
    return one.series_uid == other.series_uid or (bool(frame) and frame == other.frame_of_reference_uid)
