"""The names of the files that `spinecad analyze` writes, by which they are told from a user's own."""

import os
import re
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
    if path.name in (FINDINGS_JSON, UNFINISHED, LABEL_MAP) or _OBJECTS.fullmatch(path.name):
        return any(os.path.lexists(path.with_name(name)) for name in (FINDINGS_JSON, UNFINISHED))
    return False
