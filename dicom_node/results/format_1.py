"""Reading a result of format 1: DICOM objects, findings.json and proposals.json, with no document.

This is the only place that learns anything from spinecad's own DICOM.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import pydicom
from pydicom import Dataset
from pydicom.dataelem import RawDataElement

from dicom_node.config.object_kinds import MANUFACTURER, SOP_CLASS_UIDS, ObjectKind
from dicom_node.reading.headers.character_set import attributes_of
from dicom_node.results.document.composing import sign
from dicom_node.results.document.findings_codec import Json, findings_from_json, score_of
from dicom_node.results.document.marks import Marks, Verdict
from dicom_node.results.document.patient_and_study import clean_study
from dicom_node.results.document.result_document import (
    FINDINGS_LOST,
    ResultDocument,
    Revision,
    SeriesFindings,
    SignOff,
)
from dicom_node.results.document.tracking import with_tracking_uids
from dicom_node.results.document.uids import uid_from
from dicom_node.results.result_file import FINDINGS_JSON
from pipeline.findings import Findings
from pipeline.study.alignment import Alignment
from pipeline.study.lesions import StudyLesion

# Format 1 gave these as ordinary notes.
_MISSING_IMAGES = re.compile(
    r"INCOMPLETE SERIES|Left out .* (is corrupt|is truncated|is empty|cannot be opened)"
)
_REVISED = re.compile(r"REVISED \(revision (\d+)\): (.*?)\. This replaces")
# The attribute that ends each kind of object, and so is the first to be lost from a file that is cut short.
_LAST_KEYWORDS = {
    SOP_CLASS_UIDS[ObjectKind.PICTURES]: "PixelData",
    SOP_CLASS_UIDS[ObjectKind.SEG]: "PixelData",
    SOP_CLASS_UIDS[ObjectKind.SR]: "ContentSequence",
    SOP_CLASS_UIDS[ObjectKind.KOS]: "ContentSequence",
    SOP_CLASS_UIDS[ObjectKind.GSPS]: "PresentationLUTShape",
}


def read_format_1(
    files: Mapping[str, Path], proposals: Path, stored_marks: Json | None, indexed_uids: tuple[str, str]
) -> tuple[ResultDocument, dict[str, str]]:
    """The document of a stored result, and the series UID of each of its objects that is whole, by file name.

    `files` are by name, and any of them may be damaged or absent. For a signed result, `proposals` is that
    of the result which was reviewed, and `stored_marks` are the marks as signed. `indexed_uids` are the
    study's and the series' UID by the database.

    If too much is damaged, the document has the reason `FINDINGS_LOST`, and only identifies the objects.
    """
    objects = {name: read for name, path in files.items() if name.endswith(".dcm") and (read := _read(path))}
    whole = {name: dataset for name, (dataset, is_whole) in objects.items() if is_whole}
    said = read_findings_json(files.get(FINDINGS_JSON)) or _said_by_report(whole.get("sr.dcm"))
    findings = _read_proposals(proposals) if said else None
    if not (said and findings):
        findings = Findings(0.0, "", FINDINGS_LOST)
        study_uid, series_uid = indexed_uids
        unknown = {"series_number": None, "software_version": "", "headline": ""}
        said = unknown | {"study_uid": study_uid, "series_uid": series_uid} | (said or {})
        said |= {"signed_by": None, "lesions": ()}

    # A file that is cut short may still have its patient, but may also end in the middle of a value.
    header = next(iter(whole.values()), None) or next((each for each, _ in objects.values()), Dataset())
    frame = attributes_of(whole.get("seg.dcm", Dataset())).text("FrameOfReferenceUID")
    series = SeriesFindings(said["series_uid"], said["series_number"], frame, replace(findings, lesions=()))
    recorded = {
        name: (str(each.SeriesInstanceUID), str(each.SOPInstanceUID)) for name, (each, _) in objects.items()
    }
    document = ResultDocument(
        clean_study(header) | {"StudyInstanceUID": said["study_uid"]},
        (series,),
        (Alignment(),),
        tuple(StudyLesion.on(0, lesion) for lesion in findings.lesions),
        missing_from_study=tuple(filter(_MISSING_IMAGES.match, findings.notes)),
        revision=_revision(said, has_outlines="seg.dcm" in files),
        uid_seed=uid_from("format 1", *sorted(recorded.items()), json.dumps(said)),
        recorded_uids=recorded,
        created_at=_created_at(header, proposals),
        software_version=said["software_version"],
    )
    document = with_tracking_uids(document)
    if said["signed_by"] is not None:
        sign_off = SignOff(said["signed_by"], _organisation(whole.get("sr.dcm")))
        marks = Marks.decode(document, stored_marks)
        document = sign(document, _as_signed(marks, said).encode(), sign_off)
    uids = {tuple(lesion["centre_lps_mm"]): lesion["tracking_uid"] for lesion in said.get("lesions", ())}
    if not uids and "seg.dcm" in whole:
        segments = zip(document.lesions, whole["seg.dcm"].SegmentSequence, strict=False)
        uids = {
            lesion.centre_lps_mm: str(each.TrackingUID) for lesion, each in segments if "TrackingUID" in each
        }
    tracking_uids = {
        lesion.number: uids.get(lesion.centre_lps_mm, document.tracking_uids[lesion.number])
        for lesion in document.lesions
    }
    return replace(document, tracking_uids=tracking_uids), {name: recorded[name][0] for name in whole}


def read_findings_json(path: Path | None) -> Json | None:
    """The content of a findings.json, or None if it is damaged or absent."""
    try:
        return json.loads(path.read_bytes()) if path else None
    except (FileNotFoundError, ValueError):
        return None


def _read_proposals(path: Path) -> Findings | None:
    try:
        return findings_from_json(json.loads(path.read_bytes()))
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None


def _said_by_report(report: Dataset | None) -> Json | None:
    """The values of a lost findings.json, apart from its lesions, as read from the SR."""
    if not report:
        return None
    (evidence,) = report.CurrentRequestedProcedureEvidenceSequence
    evaluations = next(item for item in report.ContentSequence if item.ValueType == "CONTAINER")
    observers = report.get("VerifyingObserverSequence")
    return {
        "study_uid": attributes_of(report).text("StudyInstanceUID"),
        "series_uid": attributes_of(evidence.ReferencedSeriesSequence[0]).text("SeriesInstanceUID"),
        "series_number": int(report.SeriesNumber) // 100 % 1000,
        "software_version": report.SoftwareVersions[0],
        "headline": evaluations.ContentSequence[0].TextValue,
        "signed_by": str(observers[0].VerifyingObserverName).removesuffix("^") if observers else None,
    }


def _as_signed(marks: Marks, said: Json) -> Marks:
    """The marks, with the verdicts that this result shows. A review keeps only those of its last sign-off."""
    if "lesions" not in said:
        return marks
    reported = {(tuple(each["centre_lps_mm"]), each["score"], each["volume_ml"]) for each in said["lesions"]}
    undecided = {mark.number for mark in marks.undecided}
    for mark in marks.lesions:
        if (mark.centre_lps_mm, score_of(mark), mark.measurements.volume_ml) in reported:
            marks = marks.with_verdict(mark.number, Verdict.ACCEPTED)
        elif marks.verdicts.get(mark.number) is Verdict.ACCEPTED or mark.number in undecided:
            marks = marks.with_verdict(mark.number, Verdict.REJECTED)
    return marks


def _read(path: Path) -> tuple[Dataset, bool] | None:
    """An object of spinecad's and whether it is whole; None if not even its UIDs can be read."""
    try:
        dataset = pydicom.dcmread(path)
        last = dataset.get_item(max(dataset.keys()))
        is_whole = _LAST_KEYWORDS[dataset.SOPClassUID] in dataset and (
            not isinstance(last, RawDataElement) or len(last.value or b"") == last.length
        )
        # Series Number follows the UIDs, so they are complete if it is there.
        if dataset.Manufacturer == MANUFACTURER and dataset.SeriesInstanceUID and "SeriesNumber" in dataset:
            return dataset, is_whole
    except FileNotFoundError:
        return None
    except Exception as error:  # pydicom raises many types on a damaged file.
        if isinstance(error, OSError) and error.errno:  # A failing disk may work at the next try.
            raise
    return None


def _revision(said: Json, *, has_outlines: bool) -> Revision | None:
    if not (match := _REVISED.match(said["headline"])):
        return None
    return Revision(int(match[1]), match[2], [said["series_number"]], [said["series_uid"]] * has_outlines)


def _created_at(header: Dataset, proposals: Path) -> datetime:
    values = attributes_of(header)
    try:
        text = values.text("InstanceCreationDate") + values.text("InstanceCreationTime")[:6]
        return datetime.strptime(text, "%Y%m%d%H%M%S").astimezone()
    except ValueError:
        return datetime.fromtimestamp(proposals.stat().st_mtime if proposals.exists() else 0).astimezone()


def _organisation(report: Dataset | None) -> str:
    observers = report.get("VerifyingObserverSequence") if report else None
    return str(observers[0].VerifyingOrganization) if observers else "organisation not known"
