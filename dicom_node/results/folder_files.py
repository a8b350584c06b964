"""The names of the files that `spinecad analyze` writes, by which they are told from a user's own."""

import os
import re
from pathlib import Path

from dicom_node.results.result_file import FINDINGS_JSON

LABEL_MAP = "lesions.nii.gz"
TABLES = SCANS_CSV, LESIONS_CSV, VERTEBRAE_CSV = "scans.csv", "lesions.csv", "vertebrae.csv"
TABLES_START = "scan,source,patient_id,study_date,"
UNFINISHED = "findings.json.unfinished"
"""Lies in a folder while its result is written, and then becomes its findings.json."""

_OBJECTS = re.compile(r"(seg|sr|kos|gsps(-\d+)?)\.dcm|(summary(-\d+)?|lesion-\d+)\.(dcm|png)")


def is_written_by_analyze(path: Path) -> bool:
    """Whether a file is part of a result, finished or not, or is one of a run's tables."""
    if path.name in TABLES:
        return _starts_as_a_table(path)
    if path.name in (FINDINGS_JSON, UNFINISHED, LABEL_MAP) or _OBJECTS.fullmatch(path.name):
        return any(os.path.lexists(path.with_name(name)) for name in (FINDINGS_JSON, UNFINISHED))
    return False


def _starts_as_a_table(path: Path) -> bool:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            # A spreadsheet may have saved it again, with other separators and with quotes.
            return re.sub("[;\t]", ",", file.read(100).replace('"', "")).startswith(TABLES_START)
    except OSError:
        return False
