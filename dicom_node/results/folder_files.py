"""The names of the files that `spinecad analyze` writes, by which they are told from a user's own."""

import json
import os
import re
from itertools import filterfalse
from pathlib import Path

from dicom_node.results.result_file import FINDINGS_JSON
from pipeline.evaluation.csv_table import starts_with_columns

LABEL_MAP = "lesions.nii.gz"
TABLES = SCANS_CSV, LESIONS_CSV, VERTEBRAE_CSV = "scans.csv", "lesions.csv", "vertebrae.csv"
SHARED_COLUMNS = ["scan", "source", "patient_id", "study_date"]
UNFINISHED = "findings.json.unfinished"
"""Lies in a folder while its result is written, and then becomes its findings.json."""

_OBJECTS = re.compile(r"(seg|sr|kos|gsps(-\d+)?)\.dcm|(summary(-\d+)?|lesion-\d+)\.(dcm|png)")


def is_written_by_analyze(path: Path) -> bool:
    """Whether a file is part of a result, finished or not, or is one of a run's tables."""
    if path.name in TABLES:
        return starts_with_columns(path, SHARED_COLUMNS)
    return _is_named_as_result(path) and any(
        os.path.lexists(path.with_name(name)) for name in (FINDINGS_JSON, UNFINISHED)
    )


def files_in_the_way(folder: Path) -> list[Path]:
    """The user's own files, such as a seg.dcm, that a result in this folder would replace or remove."""
    named = sorted(filter(_is_named_as_result, folder.iterdir())) if folder.is_dir() else []
    return named if _is_foreign(folder / FINDINGS_JSON) else [*filterfalse(is_written_by_analyze, named)]


def remove_result(folder: Path) -> None:
    """Remove a folder's result, findings.json first. It leaves `UNFINISHED`, for the caller to deal with."""
    earlier = [path for path in folder.iterdir() if path.name not in TABLES and is_written_by_analyze(path)]
    (folder / UNFINISHED).touch()
    for path in sorted(earlier, key=lambda path: path.name != FINDINGS_JSON):
        if path.name != UNFINISHED:
            path.unlink()


def _is_named_as_result(path: Path) -> bool:
    return path.name in (FINDINGS_JSON, UNFINISHED, LABEL_MAP) or bool(_OBJECTS.fullmatch(path.name))


def _is_foreign(findings: Path) -> bool:
    """Whether another program wrote this findings.json. One that is cut short may be ours."""
    try:
        return "format_version" not in json.loads(findings.read_bytes())
    except (OSError, ValueError, TypeError):
        return False
