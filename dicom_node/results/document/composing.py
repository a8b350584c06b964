"""Making a result document: `compose` from findings, `sign` with a reader's marks, `issue` for sending."""

from collections.abc import Sequence
from dataclasses import replace
from uuid import uuid4

from dicom_node.config.object_kinds import ObjectKind
from dicom_node.reading.source import Source
from dicom_node.results.document.findings_codec import Json
from dicom_node.results.document.marks import Marks
from dicom_node.results.document.patient_and_study import clean_study, now_in_zone
from dicom_node.results.document.result_document import (
    EarlierResult,
    ResultDocument,
    Revision,
    SeriesFindings,
    SignOff,
    in_reading_order,
    software_version,
)
from dicom_node.results.document.tracking import with_tracking_uids
from pipeline.findings import GROWING, Change, Lesion
from pipeline.lesions.bone_island import is_widespread, without_bone_island_flag
from pipeline.study.alignment import align
from pipeline.study.lesions import merge_lesions, numbered, with_shared_level
from pipeline.study.shared_levels import share_levels


def compose(
    series: Sequence[SeriesFindings],
    source: Source,
    missing_images: Sequence[str] = (),
    *,
    not_compared: str | None = None,
) -> ResultDocument:
    """The document of some series, best first. `source` gives the patient and the study.

    A series' lesions may include candidates under its threshold. `missing_images` are sentences about the
    study, beside those in each series' findings. `not_compared` is as in the document.
    """
    found = [each.findings for each in series]
    if len(found) > 1 and any(each.reason is not None for each in found):
        raise ValueError("a series that was not analysed cannot share a result with another")
    alignments = align(found, [each.frame_of_reference_uid for each in series])
    found, overruled = share_levels(found, alignments)
    if len(found) > 1:
        for at, each in enumerate(found):
            named = (with_shared_level(lesion, each, overruled=at in overruled) for lesion in each.lesions)
            found[at] = replace(each, lesions=tuple(named))
    lesions, threshold = in_reading_order(merge_lesions(found, alignments), alignments), found[0].threshold
    reported = [lesion for lesion in lesions if lesion.is_reported(threshold)]
    if len(found) > 1 and is_widespread(reported, len(reported)):
        # Each series has only judged by its own lesions.
        lesions, reported = (list(map(without_bone_island_flag, each)) for each in (lesions, reported))
    others = [lesion for lesion in lesions if not lesion.is_reported(threshold)]
    others.sort(key=lambda each: -each.score)
    study = clean_study(source.dataset)
    document = ResultDocument(
        study,
        tuple(
            replace(one, findings=replace(own, lesions=())) for one, own in zip(series, found, strict=True)
        ),
        tuple(alignments),
        numbered([*reported, *others]),
        overruled=tuple(sorted(overruled)),
        missing_from_study=tuple(missing_images),
        not_compared=None if found[0].reason is not None else not_compared,
        created_at=now_in_zone(study),
    )
    return with_tracking_uids(document)


def with_change(lesion: Lesion, change: Change) -> Lesion:
    """The lesion with its change. What is new or larger is not flagged as a bone island."""
    return replace(without_bone_island_flag(lesion) if change.kind in GROWING else lesion, change=change)


def sign(document: ResultDocument, stored_marks: Json, sign_off: SignOff) -> ResultDocument:
    """The document that reports what the reader accepted. `stored_marks` is from `Marks.encode`."""
    signed = replace(Marks.decode(document, stored_marks).corrected, sign_off=sign_off)
    return with_tracking_uids(signed, [document])


def issue(
    document: ResultDocument, earlier: Sequence[EarlierResult] = (), reason: str = ""
) -> ResultDocument:
    """The document with new UIDs, dated now. It revises any `earlier` results, which come oldest first."""
    issued = replace(
        document,
        revision=_revision(earlier, reason) if earlier else None,
        uid_seed=uuid4().hex,
        recorded_uids={},
        created_at=now_in_zone(document.study),
        software_version=software_version(),
    )
    return with_tracking_uids(issued, [*(each.document for each in reversed(earlier)), document])


def _revision(earlier: Sequence[EarlierResult], reason: str) -> Revision:
    documents = [each.document for each in earlier]
    marked = {each.series[lesion.series_index].series_uid for each in documents for lesion in each.lesions}
    return Revision(
        len(earlier),
        reason,
        series_numbers=list(dict.fromkeys(one.series_number for each in documents for one in each.series)),
        marked_series_uids=sorted(marked),
        reports=[
            [each.document.study["StudyInstanceUID"], stored.series_uid, stored.sop_uid]
            for each in earlier
            for stored in each.objects
            if stored.kind == ObjectKind.SR and stored.series_uid
        ],
    )
