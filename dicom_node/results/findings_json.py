"""Writing findings.json, the machine-readable form of a result."""

import json
from dataclasses import asdict
from typing import Any

import numpy as np

from dicom_node.results import wording
from dicom_node.results.document.findings_codec import score_of
from dicom_node.results.document.result_document import ResultDocument
from dicom_node.results.document.trend import volume_trend
from dicom_node.results.result import Result
from pipeline.findings import Findings
from pipeline.study.lesions import StudyLesion

FORMAT_VERSION = 1


def findings_json(result: Result) -> str:
    document, findings = result.document, result.findings
    is_known = bool(result.images)  # Otherwise no header could be read.
    said = {
        "format_version": FORMAT_VERSION,
        "outcome": findings.outcome,
        "pattern": findings.pattern,
        "reason": findings.reason,
        "headline": wording.headline(result) if is_known else None,
        "report_text": wording.report_text(result) if is_known else None,
        "signed_by": result.sign_off and result.sign_off.reader,
        "notes": wording.all_notes(findings),
        "missing_images": findings.missing_images,
        "patient_id": document.study.get("PatientID") or None,
        "study_date": document.study.get("StudyDate") or None,
        "study_uid": document.study["StudyInstanceUID"] if is_known else None,
        "series_uid": document.series[0].series_uid if is_known else None,
        "series_number": document.series[0].series_number,
        "software_version": document.software_version,
        "model_version": findings.model_version,
        "threshold": findings.threshold,
        **_coverage(findings),
        "neck_in_view": findings.neck_in_view,
        "total_volume_ml": findings.total_volume_ml,
        **_comparison(document),
        "lesions": [_lesion(result, lesion) for lesion in result.lesions],
        "vertebrae": [
            asdict(vertebra) | {"involved_percent": involved}
            for vertebra, involved in zip(findings.vertebrae, findings.involved_percent, strict=True)
        ],
        "series": [_series(result, at) for at in range(len(result.images))],
        "candidates": [
            {
                "centre_lps_mm": each.centre_lps_mm,
                "committee_score": each.committee_score,
                "score": each.score,
            }
            for each in findings.candidates
        ],
        "seconds": findings.seconds,
    }
    return json.dumps(said, indent=2, allow_nan=False, default=np.generic.item) + "\n"


def _comparison(document: ResultDocument) -> dict[str, Any]:
    prior = document.prior
    return {
        "prior": prior and {"study_uid": prior.study_uid, "study_date": prior.study_date or None},
        "not_compared_reason": document.not_compared,
        "volume_trend": [
            {"study_date": each.study_date or None, "volume_ml": each.volume_ml}
            for each in volume_trend(document)
        ],
        "resolved": [
            {
                "prior_number": wording.earlier_number(document, each),
                "prior_volume_ml": each.prior_volume_ml,
                "centre_lps_mm": each.centre_lps_mm,
                "series_uid": document.series[each.series_index].series_uid,
                **{name: getattr(each.place, name) for name in ("level", "region", "side", "part", "site")},
                "tracking_uid": prior and prior.lesions[each.prior_number].tracking_uid,
            }
            for each in wording.resolved_lesions(document.findings)
        ],
    }


def _change(document: ResultDocument, lesion: StudyLesion) -> dict[str, Any]:
    change = lesion.change
    return {
        "change": change and change.kind,
        "prior_volume_ml": change and change.prior_volume_ml,
        "prior_number": wording.earlier_number(document, lesion),
        "not_compared_reason": change and change.reason,
        "marked_by_comparison": bool(change and change.marked_by_comparison),
        "rejected_before": bool(change and change.rejected_before),
    }


def _coverage(findings: Findings) -> dict[str, Any]:
    return {
        "examined_z_mm": findings.examined_z_mm,
        "not_examined": [asdict(part) for part in findings.not_examined],
    }


def _series(result: Result, series_index: int) -> dict[str, Any]:
    series, alignment = result.document.series[series_index], result.document.alignments[series_index]
    return {
        "series_uid": series.series_uid,
        "series_number": series.series_number,
        "frame_of_reference_uid": series.frame_of_reference_uid or None,
        "aligned": alignment.group == 0,
        "offset_lps_mm": alignment.offset_lps_mm,
        **_coverage(series.findings),
        "notes": wording.all_notes(series.findings),
        "missing_images": series.findings.missing_images,
    }


def _lesion(result: Result, lesion: StudyLesion) -> dict[str, Any]:
    measurements, images = asdict(lesion.measurements), result.images_of(lesion)
    image = images[measurements.pop("key_slice")]
    return {
        "number": lesion.number,
        "score": score_of(lesion),
        "centre_lps_mm": lesion.centre_lps_mm,
        **measurements,
        **asdict(lesion.place),
        # A result stored without sites did not look at the back wall either.
        "reaches_back_wall": lesion.place.reaches_back_wall if lesion.place.site else None,
        "diffuse": lesion.diffuse,
        "ivory": lesion.ivory,
        "vertebra_index": lesion.vertebra_index,
        "series_uid": images.series_uid,
        "series_number": images.series_number,
        "image_number": image.instance_number,
        "frame_number": image.frame_number,
        "sop_instance_uid": image.sop_instance_uid,
        "tracking_uid": result.tracking_uid(lesion),
        **_change(result.document, lesion),
    }
