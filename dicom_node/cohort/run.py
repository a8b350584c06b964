"""Analysing the scans of a cohort that have no result yet, on every core, and writing its tables."""

import json
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Protocol

from dicom_node.cohort.input_scan import MASK, PassedOver
from dicom_node.cohort.inputs import Inputs
from dicom_node.cohort.processes import Call, Lost, in_processes
from dicom_node.cohort.scan_task import ScanSummary, ScanTask, Settings, analyse
from dicom_node.cohort.tables import CohortTables
from dicom_node.cohort.tasks import (
    earlier_result,
    make_tasks,
    name_of,
    remove_earlier,
    remove_superseded,
    says_no_scan,
)
from dicom_node.config.machine import default_workers
from dicom_node.results.folder_files import TABLES
from dicom_node.results.result_file import FINDINGS_JSON
from dicom_node.runtime import garbage_collection
from pipeline.imaging.cores import cores

# More headers than this take longer to parse and hand over than torch takes to import.
_MOST_PARSED_AHEAD = 1000


class Progress(Protocol):
    def begin(self, tasks: Sequence[ScanTask], resumed: int) -> None: ...
    def stage(self, task: ScanTask, stage: str) -> None: ...
    def result(self, task: ScanTask, summary: ScanSummary | None) -> None:
        """The summary is None for a mask."""


def analyse_cohort(
    inputs: Inputs,
    out: Path,
    settings: Settings,
    progress: Progress,
    *,
    priors: Inputs | None = None,
    workers: int | None = None,
) -> CohortTables:
    """Raises `ModelError`, or `OSError` if the results cannot be written."""
    tasks = make_tasks(inputs, out, settings, priors)
    out.mkdir(parents=True, exist_ok=True)
    for name in TABLES:  # If this run is killed, an earlier one's tables must not pass for its own.
        (out / name).unlink(missing_ok=True)
    if says_no_scan(out):
        (out / FINDINGS_JSON).unlink()
    remove_superseded(inputs, tasks, out)

    tables, waiting = CohortTables(), []
    for task in tasks:
        # A lone scan is analysed again, since its findings are printed in full.
        if task.folder != out and (said := earlier_result(task)):
            tables.add_result(task, said)
        else:
            waiting.append(task)
    progress.begin(tasks, len(tasks) - len(waiting))

    passed_over, share = list(inputs.passed_over), _CoreShare(waiting, workers)
    with closing(in_processes(waiting, share.call_for, share.workers, progress.stage)) as endings:
        for task, summary in endings:
            share.end(task)
            if isinstance(summary, Lost):
                from dicom_node.cohort.failures import write_failure  # Slow to import, and seldom needed.

                summary = write_failure(task, summary.reason)
            if summary is None:
                remove_earlier(task.folder)
                passed_over.append(PassedOver(task.scan.path, MASK))
            else:
                tables.add_result(task, json.loads((task.folder / FINDINGS_JSON).read_bytes()))
            progress.result(task, summary)

    if not tables.scans:
        from dicom_node.cohort.failures import write_no_scan_result

        write_no_scan_result(passed_over, inputs.root, out, settings)
    for each in passed_over:
        # The slash keeps a folder's name apart from that of a scan in it, since the tables join on the name.
        tables.add_passed_over(name_of(each.path, inputs) + "/" * each.path.is_dir(), each)
    tables.write(out)
    return tables


class _CoreShare:
    """A process for each core. A scan that is most of the work that is left gets most cores as threads."""

    def __init__(self, tasks: Sequence[ScanTask], workers: int | None) -> None:
        self.workers = workers or default_workers(at_most=cores())
        self._cores = min(cores(), workers or cores())
        self._first = tasks[0] if tasks else None
        self._unfinished = {task: 1 + sum(map(_size, task.scan.files)) for task in tasks}

    def call_for(self, task: ScanTask) -> Call:
        share = self._unfinished[task] / sum(self._unfinished.values())
        threads = max(1, self._cores // self.workers, round(self._cores * share))
        # While torch is imported, this process has a core to itself.
        if task is self._first and self._cores > 1 and len(task.scan.files) <= _MOST_PARSED_AHEAD:
            with garbage_collection.paused():
                task = task.with_headers_parsed()
        return partial(analyse, task, threads)

    def end(self, task: ScanTask) -> None:
        del self._unfinished[task]


def _size(path: Path) -> int:
    with suppress(OSError):
        return path.stat().st_size
    return 0
