"""An evaluation's two tables: a row for each lesion that counts, and one for each false mark."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.evaluation.csv_table import starts_with_columns, write_table

if TYPE_CHECKING:
    from pipeline.evaluation.scan_results import Evaluation, LesionResult, ScanResult

TABLES = LESIONS_CSV, FALSE_MARKS_CSV = "lesions.csv", "false-marks.csv"
_SCAN = ["case", "patient", "draw", "kind", "thickness_mm"]
_CENTRE = ["x_lps_mm", "y_lps_mm", "z_lps_mm"]
_KNOWN = ["volume_ml", "contrast_hu", "style", "site"]
_OUTCOME = ["found", "fate", "score", "dice", "volume_error"]

Row = dict[str, Any]


def is_report_table(path: Path) -> bool:
    """Whether an evaluation wrote this file, which a user's labels could be called too."""
    return path.name in TABLES and starts_with_columns(path, _SCAN)


def write_tables(evaluation: "Evaluation", against: "Evaluation | None", out: Path) -> None:
    lesions = [_scan(result) | _known(each) | _outcome(each) for result, each in _lesions(evaluation)]
    columns = [*_SCAN, *_CENTRE, *_KNOWN, *_OUTCOME]
    if against:
        columns += [f"against_{column}" for column in _OUTCOME]
        for row, (_, lesion) in zip(lesions, _lesions(against), strict=True):
            row |= {f"against_{column}": value for column, value in _outcome(lesion).items()}
    write_table(out / LESIONS_CSV, columns, lesions)
    marks = [
        _scan(result) | dict(zip(_CENTRE, mark.centre_lps_mm, strict=True)) | {"score": mark.score, "by": by}
        for by, each in (("model", evaluation), ("against", against))
        for result in (each.results if each else ())
        for mark in result.false_marks
    ]
    write_table(out / FALSE_MARKS_CSV, [*_SCAN, *_CENTRE, "score", *["by"] * bool(against)], marks)


def _lesions(evaluation: "Evaluation") -> Iterator[tuple["ScanResult", "LesionResult"]]:
    return ((result, lesion) for result in evaluation.results for lesion in result.lesions)


def _scan(result: "ScanResult") -> Row:
    return {column: getattr(result, column) for column in _SCAN}


def _known(lesion: "LesionResult") -> Row:
    centre = dict(zip(_CENTRE, lesion.centre_lps_mm, strict=True))
    return centre | {column: getattr(lesion, column) for column in _KNOWN}


def _outcome(lesion: "LesionResult") -> Row:
    return {
        "found": lesion.is_found,
        "fate": lesion.fate.value,
        "score": lesion.score if math.isfinite(lesion.score) else None,
        "dice": lesion.dice,
        "volume_error": lesion.volume_error,
    }
