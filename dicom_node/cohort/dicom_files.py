"""Grouping a cohort's DICOM files into series, without parsing each one.

Parsing every header here, and again for the analysis, would add a tenth to a run and leave all cores but one
idle meanwhile. So files whose identifying bytes equal those of a parsed file are put into its series. The
analysis parses them all, and refuses files of several series.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from dicom_node.cohort.input_scan import InputScan
from dicom_node.reading.errors import ReadError
from dicom_node.reading.folder import FolderSeries, group_series
from dicom_node.reading.headers.files import DicomFile, read_header
from dicom_node.reading.series.assessment import Eligibility

# Patient ID, Study Instance UID and Series Instance UID in little endian, with an explicit VR or without.
_PATIENT_ID = re.compile(rb"\x10\x00\x20\x00(?:LO.\x00|.\x00\x00\x00)[^\x00]{0,64}", re.DOTALL)
_UIDS = re.compile(rb"\x20\x00[\x0d\x0e]\x00(?:UI.\x00|.\x00\x00\x00)[^\x00]{0,64}", re.DOTALL)
# Scanners put those within a few kilobytes of the start. A file that has them later is parsed.
_SEARCHED_BYTES = 8192


def find_dicom_scans(
    paths: Iterable[Path], named: Path, on_file: Callable[[], None]
) -> tuple[list[InputScan], dict[Path, str]]:
    """The series, and the reason for each damaged file that names no series. The user gave `named`."""
    alike = _alike_files(paths, on_file)
    contents = group_series(alike, named=named)
    scans = []
    for series in contents.series:
        for copy in _copies(series):
            files = tuple(sorted(path for file in copy for path in alike[file.path]))
            folder = Path(os.path.commonpath({path.parent for path in files}) or ".")
            scans.append(InputScan(named if named.is_file() else folder, files, copy[0].header))
    return scans, contents.unreadable


def _alike_files(paths: Iterable[Path], on_file: Callable[[], None]) -> dict[Path, list[Path]]:
    """The files in groups of one folder, patient and series, each under its first file."""
    groups: dict[Path, list[Path]] = {}
    first_with: dict[tuple[Path, bytes], Path] = {}
    for path in paths:
        first = path
        with suppress(OSError, ReadError):  # It stays alone, and `group_series` gives the reason.
            identity = _identifying_bytes(path)
            key = (path.parent, identity)
            if identity and key not in first_with:
                series_uid = read_header(path).series_uid
                if series_uid and series_uid.encode() in identity:
                    first_with[key] = path
            first = first_with.get(key, path)
        groups.setdefault(first, []).append(path)
        on_file()
    return groups


def _identifying_bytes(path: Path) -> bytes:
    with path.open("rb", buffering=0) as file:
        start = file.read(_SEARCHED_BYTES)
    return b"".join([*_PATIENT_ID.findall(start), *_UIDS.findall(start)])


def _copies(series: FolderSeries) -> list[Sequence[DicomFile]]:
    """A series is one scan however its files are spread, unless each folder starts with the same image."""
    by_folder = defaultdict(list)
    for file in series.files:
        by_folder[file.path.parent].append(file)
    firsts = {(files[0].header.sop_instance_uid, files[0].header.frames[:1]) for files in by_folder.values()}
    return list(by_folder.values()) if len(firsts) == 1 else [series.files]


def with_damaged_files(scans: Sequence[InputScan], damaged: Sequence[Path]) -> list[InputScan]:
    """Give each damaged file to its folder's axial CT if there is just one, which is then incomplete."""
    folders = {path.parent for path in damaged}
    axial_ct = defaultdict(list)
    for scan in scans:
        shared = folders and folders & {path.parent for path in scan.files}
        if shared and _may_be_axial_ct(scan):
            for folder in shared:
                axial_ct[folder].append(scan)
    given = defaultdict(list)
    for path in damaged:
        if len(owners := axial_ct[path.parent]) == 1:
            given[owners[0]].append(path)
    return [replace(scan, files=(*scan.files, *given[scan])) for scan in scans]


def _may_be_axial_ct(scan: InputScan) -> bool:
    return any(
        each.assessment.eligibility is not Eligibility.SKIPPED for each in group_series(scan.files).series
    )
