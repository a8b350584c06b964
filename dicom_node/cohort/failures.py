"""The results of what gave no analysis at all."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from dicom_node.cohort.input_scan import PassedOver, why_no_scan
from dicom_node.cohort.scan_task import ScanSummary, ScanTask, Settings
from dicom_node.reading.errors import ReadError
from dicom_node.reading.headers.files import open_file
from dicom_node.reading.source import Source
from dicom_node.results import wording
from dicom_node.results.folder import write_folder
from pipeline.findings import Findings


def write_failure(task: ScanTask, reason: str) -> ScanSummary:
    """For a fault that may not be the scan's. The result has no digest, so the next run tries again."""
    findings, source = Findings(task.settings.threshold, task.settings.model_version, reason=reason), None
    if task.scan.header:
        with suppress(OSError, ReadError):
            source = Source(open_file(task.scan.files[0]).dataset())
    more_json = task.more_json(skipped=False, input_digest=None)
    write_folder(task.folder, source, None, findings, (), more_json=more_json)
    return ScanSummary(findings, wording.title(findings))


def write_no_scan_result(
    passed_over: Sequence[PassedOver], root: Path, out: Path, settings: Settings
) -> None:
    reason = why_no_scan([each.reason for each in passed_over])
    findings = Findings(settings.threshold, settings.model_version, reason=reason)
    write_folder(out, None, None, findings, more_json={"source": str(root)})
