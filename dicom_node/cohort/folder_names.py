"""Naming each scan's folder of results after its source."""

import hashlib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePath

from dicom_node.cohort.input_scan import InputScan
from dicom_node.datasets.scans.names import image_suffix

# DICOM allows no longer Patient ID.
_LONGEST_VALUE = 64


def folder_names(scans: Sequence[InputScan], root: Path) -> dict[InputScan, PurePath]:
    """Each scan's own path below `root`, with as much added as tells it from the others in its folder.

    So a name does not depend on the order of the scans, nor on the scans in other folders.
    """
    choices = name_choices(scans, root)
    # A series' folder keeps its name when an image file of the same name is put beside it.
    of_series = Counter(_folded(name) for scan in scans if scan.header for name in choices[scan])
    of_all = Counter(_folded(name) for scan in scans for name in choices[scan])
    return {
        scan: min(names, key=lambda name: (of_series if scan.header else of_all)[_folded(name)])
        for scan, names in choices.items()
    }


def name_choices(scans: Sequence[InputScan], root: Path) -> dict[InputScan, list[PurePath]]:
    """Names for each scan, from the plainest to one that no other has."""
    studies = defaultdict(set)
    for scan in scans:
        if scan.header:
            studies[scan.path].add((scan.patient_id, scan.header.study_uid))
    return {scan: _choices(scan, root, len(studies[scan.path]) > 1) for scan in scans}


def _choices(scan: InputScan, root: Path, among_studies: bool) -> list[PurePath]:
    path = PurePath(scan.path.relative_to(root))
    identity = (path, scan.files[0].name, scan.patient_id, scan.header and scan.header.series_uid)
    digest = hashlib.sha256(ascii(identity).encode()).hexdigest()[:8]
    if scan.header is None:
        suffix = image_suffix(path)
        stem = path.name[: -len(suffix)].strip(". ") or "image"
        names = [stem, stem + suffix.replace(".", "-"), f"{stem}-{digest}"]
        return [path.with_name(name) for name in names]
    study = [scan.patient_id, scan.header.study_date] if among_studies else []
    series = "-".join(map(_safe, filter(None, [*study, "series", scan.tag("SeriesNumber")])))
    return [*([path] if path.parts else []), path / series, path / f"{series}-{digest}"]


def _safe(value: str) -> str:
    """A header's value as part of a file name."""
    return re.sub(r"[^0-9A-Za-z-]", "_", value[:_LONGEST_VALUE])


def _folded(name: PurePath) -> str:
    """Results get copied to disks on which neither case nor the coding of an accent tells names apart."""
    return unicodedata.normalize("NFC", str(name)).casefold()
