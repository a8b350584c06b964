"""What a process is asked to do for one scan, and what it answers."""

import hashlib
import json
import os
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from dicom_node.cohort.input_scan import InputScan
from dicom_node.reading.errors import ReadError
from dicom_node.reading.headers.files import DicomFile, open_file
from pipeline.findings import Findings

# A whole slice of 512 by 512, so that it cannot all be padding.
_SAMPLE_BYTES = 1 << 19


@dataclass(frozen=True)
class Settings:
    model: Path | None
    model_version: str
    threshold: float


@dataclass(frozen=True, eq=False)
class ScanTask:
    name: str
    """The scan's name in the tables."""
    scan: InputScan
    folder: Path
    """The folder to write its result into."""
    settings: Settings
    priors: tuple[InputScan, ...] | None = None
    """The scans among which its prior is looked for. None if no comparison is asked for."""
    opened: tuple[Path | DicomFile, ...] = ()
    """The series' files, if their headers have been parsed ahead."""

    def with_headers_parsed(self) -> "ScanTask":
        return replace(self, opened=tuple(map(_opened, self.scan.files))) if self.scan.header else self

    def more_json(self, *, skipped: bool, input_digest: str | None) -> dict[str, Any]:
        """The keys that only `analyze` puts into findings.json."""
        return {"source": str(self.scan.path), "skipped": skipped, "input_digest": input_digest}

    def input_digest(self) -> str:
        """Changes with anything that could change the result. Files are known by name, size and time.

        Two patients' files may share all three, as when an archive sets one time, so a sample counts too.
        """
        scans = [self.scan, *(self.priors or ())]
        files = [[_sample(scan), *map(_stamp, scan.files)] for scan in scans]
        settings = [version("spinecad"), self.settings.model_version, self.settings.threshold]
        return hashlib.sha256(json.dumps([files, self.priors is None, settings]).encode()).hexdigest()[:16]


def _opened(path: Path) -> Path | DicomFile:
    try:
        return open_file(path)
    except (OSError, ReadError):  # The analysis will say so.
        return path


def _stamp(path: Path) -> tuple[str, int, int, bool] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return path.name, status.st_size, status.st_mtime_ns, os.access(path, os.R_OK)


def _sample(scan: InputScan) -> int | None:
    """A checksum of the middle of a series' first file, or of the file with an image's voxels."""
    path = scan.files[0 if scan.header else -1]
    try:
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - _SAMPLE_BYTES) // 2)
            return zlib.crc32(file.read(_SAMPLE_BYTES))
    except OSError:
        return None


@dataclass(frozen=True)
class ScanSummary:
    """What is printed for one scan. It omits the volume, to save memory."""

    findings: Findings
    title: str
    lines: tuple[str, ...] = ()
    """Sentences that say what was examined, and the notes on the input."""
    shortfalls: tuple[str, ...] = ()
    """Sentences about what should have been examined or compared, and was not."""
    skipped: bool = False


def analyse(task: ScanTask, threads: int, on_stage: Callable[[str], None]) -> ScanSummary | None:
    """`scan_analysis.run_task`, under a name that the command can send without importing torch."""
    from dicom_node.cohort.scan_analysis import run_task

    return run_task(task, threads, on_stage)
