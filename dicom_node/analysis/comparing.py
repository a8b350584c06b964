"""Making a study's result document with its comparison to a prior. The node and `analyze` both use this."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from dicom_node.results.document.composing import compose, with_change
from dicom_node.results.document.patient_and_study import clean_study
from dicom_node.results.document.prior import Prior, PriorLesion, why_not_used
from dicom_node.results.document.prior_spine import PriorSpine
from dicom_node.results.document.result_document import ResultDocument, SeriesFindings, Verdict
from dicom_node.results.document.same_patient import why_no_prior_of
from dicom_node.results.document.tracking import with_tracking_uids
from dicom_node.results.document.trend import dates_compared, volume_histories
from dicom_node.results.result import SourceScan
from dicom_node.runtime.logs import log_fault
from pipeline.comparison import AnalysedScan, compare
from pipeline.findings import Change, ChangeKind, Findings, Lesion, Registration
from pipeline.imaging.geometry import Point
from pipeline.imaging.volume import Volume
from pipeline.study.alignment import SAME_VERTEBRA_MM
from pipeline.study.lesions import StudyLesion

# The prior's pixels are kept this far above and below the centres of the compared vertebrae.
KEPT_BEYOND_MM = 50


def compose_compared(
    series: Sequence[SeriesFindings],
    scans: Sequence[SourceScan],
    prior: ResultDocument,
    prior_volumes: Sequence[Volume | None],
    missing_images: Sequence[str] = (),
) -> ResultDocument:
    """As `compose`, and compared with `prior`. If the two cannot be compared, `not_compared` says why.

    `scans` has an entry for each of `series`, and `prior_volumes` one for each of the prior's. Give the
    prior's signed document if it has one. For a prior that has only findings, `compose` makes a document.
    """
    source = scans[0][0]
    volumes = [volume for _, volume in scans if volume is not None]
    if series[0].findings.reason is not None or len(volumes) < len(series):
        return compose(series, source, missing_images)

    def refused(reason: str) -> ResultDocument:
        return compose(
            series, source, missing_images, not_compared=why_not_used(prior.study["StudyDate"], reason)
        )

    if reason := why_no_prior_of(clean_study(source.dataset), prior.study):
        return refused(reason)
    if {each.series_uid for each in series} & {each.series_uid for each in prior.series}:
        return refused("it is this same scan")
    readable = [volume for volume in prior_volumes if volume is not None]
    if prior.reason is not None or len(readable) < len(prior.series):
        return refused(f"it could not be analysed: {prior.reason or 'its images cannot be read'}")
    try:
        compared = _compare_each(series, volumes, prior, readable)
        document = compose(compared, source, missing_images)
        comparison = document.findings.comparison
        assert comparison is not None
        if comparison.refusal:
            return replace(refused(comparison.refusal), prior_is_other_person=comparison.other_person)
        return with_tracking_uids(replace(document, prior=_kept_of(prior, readable, document)))
    except Exception as error:  # The scan's own findings are worth sending all the same.
        log_fault("comparison failed", error)
        return refused(f"the comparison failed ({type(error).__name__})")


def _compare_each(
    series: Sequence[SeriesFindings],
    volumes: Sequence[Volume],
    prior: ResultDocument,
    prior_volumes: Sequence[Volume],
) -> list[SeriesFindings]:
    reported = prior.lesions
    # Numbered on from the reported lesions. Under any threshold, they are neither followed nor resolved.
    rejected = [
        replace(mark, number=number, score=-1)
        for number, mark in enumerate(_rejected_marks(prior), len(reported) + 1)
    ]
    marks = [*(replace(lesion, score=1) for lesion in reported), *rejected]
    earlier = [
        AnalysedScan(volume, replace(each.findings, lesions=_on_series(marks, at), comparison=None))
        for at, (each, volume) in enumerate(zip(prior.series, prior_volumes, strict=True))
    ]
    doubted = {mark.number for mark in rejected}
    if prior.sign_off is None:  # Nobody has looked since, so an older verdict stands.
        doubted |= {each.number for each in reported if each.change and each.change.rejected_before}

    def with_verdict(lesion: Lesion, findings: Findings) -> Lesion:
        # Only this series may have been refused.
        refusal = findings.comparison.refusal if findings.comparison else None
        change = lesion.change or Change(ChangeKind.NOT_COMPARED, reason=refusal)
        number = change.prior_number
        return with_change(
            lesion,
            replace(
                change,
                prior_number=number if number and number <= len(reported) else None,
                rejected_before=number in doubted and change.kind is ChangeKind.UNCHANGED,
            ),
        )

    compared = []
    for each, volume in zip(series, volumes, strict=True):
        findings = compare(AnalysedScan(volume, each.findings), earlier)
        lesions = tuple(with_verdict(lesion, findings) for lesion in findings.lesions)
        compared.append(replace(each, findings=replace(findings, lesions=lesions)))
    return compared


def _rejected_marks(document: ResultDocument) -> list[StudyLesion]:
    return [mark for mark in document.proposals if document.verdicts.get(mark.number) is Verdict.REJECTED]


def _on_series(marks: Sequence[StudyLesion], series_index: int) -> tuple[Lesion, ...]:
    return tuple(
        replace(seen, score=mark.score, change=None)
        for mark in marks
        for seen in mark.on_series(series_index)
    )


def _kept_of(prior: ResultDocument, prior_volumes: Sequence[Volume], document: ResultDocument) -> Prior:
    """What `document` needs of the prior for its words and pictures."""
    # Each compared vertebra: its series here, its centre, and where it lies in the prior.
    matched: list[tuple[int, Point, Registration]] = [
        (at, vertebra.centre_lps_mm, registration)
        for at, each in enumerate(document.series)
        if (comparison := each.findings.comparison)
        for vertebra, registration in zip(each.findings.vertebrae, comparison.registrations, strict=False)
        if registration
    ]
    spines: list[PriorSpine | None] = []
    for at, (each, volume) in enumerate(zip(prior.series, prior_volumes, strict=True)):
        heights = [moved.to_prior(centre)[2] for _, centre, moved in matched if moved.prior_series == at]
        canal = np.reshape(each.findings.canal_lps_mm, (-1, 3))
        near = np.abs(canal[:, 2, None] - heights).min(axis=1, initial=np.inf) <= KEPT_BEYOND_MM
        kept = replace(each.findings, canal_lps_mm=tuple(compress(each.findings.canal_lps_mm, near)))
        spines.append(PriorSpine.cut(volume, kept) if near.any() else None)

    histories = volume_histories(prior)
    volumes_ml: list[list[float]] = [[] for _ in document.findings.vertebrae]
    for at, centre, registration in matched:
        there = registration.to_prior(centre)
        index = prior.nearest_vertebra(registration.prior_series, there)
        there += prior.alignments[registration.prior_series].offset_lps_mm
        if abs(prior.findings.vertebrae[index].centre_lps_mm[2] - there[2]) < SAME_VERTEBRA_MM:
            volumes_ml[document.nearest_vertebra(at, centre)] = histories[index]
    return Prior(
        prior.study["StudyInstanceUID"],
        prior.study["StudyDate"],
        {
            each.number: PriorLesion(
                prior.tracking_uids[each.number], each.place, each.series_index, each.centre_lps_mm
            )
            for each in prior.lesions
        },
        tuple(spines),
        dates_compared(prior)[:-1],
        volumes_ml,
    )
