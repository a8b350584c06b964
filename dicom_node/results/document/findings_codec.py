"""Findings as JSON and back, with the lesions' outlines. The scores of single views are dropped."""

import base64
import json
import math
from dataclasses import asdict, fields
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from pipeline.findings import (
    Candidate,
    Change,
    Comparison,
    Findings,
    Lesion,
    Measurements,
    NotExamined,
    Place,
    Vertebra,
)
from pipeline.imaging.geometry import Geometry
from pipeline.imaging.volume import Outline
from pipeline.study.lesions import StudyLesion

LEAST_SCORE = 0.05
"""Candidates from this probability up are measured and kept for the reader."""

Json = dict[str, Any]

_CHANGE, _COMPARISON = TypeAdapter(Change), TypeAdapter(Comparison)


def score_of(lesion: Lesion) -> float | None:
    """The lesion's probability, or None if a reader added it and so no model has scored it."""
    return None if math.isnan(lesion.score) else lesion.score


def encode_findings(findings: Findings) -> str:
    return dump(findings_to_json(findings))


def decode_findings(text: str) -> Findings:
    return findings_from_json(json.loads(text))


def dump(value: Json) -> str:
    """JSON in ASCII, which every database can store whatever a note or a name holds."""
    return json.dumps(value, allow_nan=False, separators=(",", ":"), default=lambda array: array.tolist())


def findings_to_json(findings: Findings) -> Json:
    return {name: value for name, value in vars(findings).items() if name != "detections"} | {
        "not_examined": [vars(part) for part in findings.not_examined],
        "lesions": [lesion_to_json(lesion) for lesion in findings.lesions],
        "candidates": [
            (each.centre_lps_mm, each.committee_score, each.score) for each in findings.candidates
        ],
        "vertebrae": [vars(vertebra) for vertebra in findings.vertebrae],
        "geometry": findings.geometry
        and [getattr(findings.geometry, each.name) for each in fields(Geometry)],
        "comparison": findings.comparison and asdict(findings.comparison),
    }


def findings_from_json(stored: Json) -> Findings:
    """Also reads the proposals.json of format 1, which lacks the keys that have a default here."""
    geometry = None
    if stored.get("geometry"):
        positions, row_step, column_step, thickness_mm = stored["geometry"]
        geometry = Geometry(np.array(positions), np.array(row_step), np.array(column_step), thickness_mm)
    return Findings(
        stored["threshold"],
        stored["model_version"],
        stored["reason"],
        examined_z_mm=tuple(map(tuple, stored["examined_z_mm"])),
        not_examined=tuple(
            NotExamined(tuple(part["z_mm"]), part["reason"]) for part in stored["not_examined"]
        ),
        lesions=tuple(map(_lesion, stored["lesions"])),
        candidates=tuple(Candidate(tuple(centre), *scores) for centre, *scores in stored["candidates"]),
        vertebrae=tuple(
            Vertebra(**each | {"centre_lps_mm": tuple(each["centre_lps_mm"])}) for each in stored["vertebrae"]
        ),
        canal_lps_mm=tuple(map(tuple, stored["canal_lps_mm"])),
        notes=tuple(stored["notes"]),
        missing_images=tuple(stored.get("missing_images", ())),
        seconds=stored["seconds"],
        geometry=geometry,
        neck_in_view=stored.get("neck_in_view", False),
        examines_sacral_wings=stored.get("examines_sacral_wings", False),
        comparison=_COMPARISON.validate_python(stored["comparison"]) if stored.get("comparison") else None,
    )


def lesion_to_json(lesion: Lesion) -> Json:
    outline = lesion.outline
    stored = {
        "number": lesion.number,
        "score": score_of(lesion),
        "centre_lps_mm": list(lesion.centre_lps_mm),
        "corner_zyx": list(outline.corner_zyx),
        "shape": list(outline.mask.shape),
        "mask": base64.b64encode(np.packbits(outline.mask).tobytes()).decode(),
        "measurements": asdict(lesion.measurements),
        "place": asdict(lesion.place),
        "vertebra_index": lesion.vertebra_index,
        "diffuse": lesion.diffuse,
        "ivory": lesion.ivory,
    }
    if lesion.change:
        stored["change"] = asdict(lesion.change)
    if isinstance(lesion, StudyLesion):
        stored |= {
            "series_index": lesion.series_index,
            "also_seen": list(map(lesion_to_json, lesion.also_seen)),
        }
    return stored


def study_lesion_from_json(stored: Json) -> StudyLesion:
    """A lesion of format 1 names no series, since its result had only one."""
    return StudyLesion(
        **vars(_lesion(stored)),
        series_index=stored.get("series_index", 0),
        also_seen=tuple(map(study_lesion_from_json, stored.get("also_seen", ()))),
    )


def _lesion(stored: Json) -> Lesion:
    packed = np.frombuffer(base64.b64decode(stored["mask"]), np.uint8)
    bits = np.unpackbits(packed, count=math.prod(stored["shape"]))
    return Lesion(
        stored["number"],
        math.nan if stored["score"] is None else stored["score"],
        tuple(stored["centre_lps_mm"]),
        Outline(tuple(stored["corner_zyx"]), bits.reshape(stored["shape"]).astype(bool)),
        Measurements(**stored["measurements"]),
        Place(**stored["place"]),
        stored.get("vertebra_index"),
        stored.get("diffuse", False),
        stored.get("ivory", False),
        _CHANGE.validate_python(stored["change"]) if "change" in stored else None,
    )
