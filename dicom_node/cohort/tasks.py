"""Deciding where each scan's result goes, what it is compared with, and whether it has one already."""

import json
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path, PurePath
from typing import Any

from dicom_node.cohort.folder_names import folder_names, name_choices
from dicom_node.cohort.input_scan import NO_SCAN, InputScan
from dicom_node.cohort.inputs import Inputs
from dicom_node.cohort.scan_task import ScanTask, Settings
from dicom_node.results.folder_files import (
    LABEL_MAP,
    TABLES,
    UNFINISHED,
    files_in_the_way,
    is_written_by_analyze,
    remove_result,
)
from dicom_node.results.result_file import FINDINGS_JSON


def make_tasks(inputs: Inputs, out: Path, settings: Settings, priors: Inputs | None) -> list[ScanTask]:
    """A task for each scan. A lone scan writes into `out`; several get a subfolder each.

    Raises `FileExistsError` if that would overwrite a file of the user's, or leave a misleading one.
    """
    lone, names = _lone_scan(inputs), folder_names(inputs.scans, inputs.root)
    priors_of = _prior_finder(lone, priors)
    tasks = [
        ScanTask(name_of(scan.path, inputs), scan, out, settings, priors_of(scan))
        if scan is lone
        else ScanTask(names[scan].as_posix(), scan, out / names[scan], settings, priors_of(scan))
        for scan in inputs.scans
    ]
    if tasks and lone is None and (out / FINDINGS_JSON).exists() and not says_no_scan(out):
        raise FileExistsError(
            f"{out} holds an earlier result, which would be taken for that of these {len(tasks)} scans; "
            "remove it, or choose another folder"
        )
    tables = (out / name for name in TABLES)
    theirs = [path for path in tables if path.exists() and not is_written_by_analyze(path)]
    may_find_no_scan = all(scan.named_as_mask for scan in inputs.scans)  # A result in `out` then says so.
    for folder in [task.folder for task in tasks] + [out] * may_find_no_scan:
        theirs += files_in_the_way(folder)
    if theirs:
        raise FileExistsError(
            f"{theirs[0]} is not spinecad's own, and would be overwritten; choose another folder"
        )
    return tasks


def remove_superseded(inputs: Inputs, tasks: Sequence[ScanTask], out: Path) -> None:
    """Remove what an earlier run wrote for these inputs in other folders, where it would grow stale.

    A scan's folder changes when a series or a namesake is put beside it. What is passed over has none.
    """
    names = [name for choices in name_choices(inputs.scans, inputs.root).values() for name in choices]
    names += [each.path.relative_to(inputs.root) for each in inputs.passed_over if not each.skipped]
    for folder in {out / name for name in names} - {out, *(task.folder for task in tasks)}:
        remove_earlier(folder)


def remove_earlier(folder: Path) -> None:
    if os.path.lexists(folder / FINDINGS_JSON) and not files_in_the_way(folder):
        remove_result(folder)
        (folder / UNFINISHED).unlink()


def name_of(path: Path, inputs: Inputs) -> str:
    """What the tables call an input that has no subfolder."""
    within = PurePath(path.relative_to(inputs.root))
    return within.as_posix() if within.parts else inputs.root.absolute().name or str(inputs.root)


def earlier_result(task: ScanTask) -> dict[str, Any] | None:
    """The findings.json in the task's folder, if it is whole and of the same input and settings."""
    try:
        said = json.loads((task.folder / FINDINGS_JSON).read_bytes())
        is_whole = said["reason"] is not None or (task.folder / LABEL_MAP).exists()
        return said if is_whole and said["input_digest"] == task.input_digest() else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def says_no_scan(out: Path) -> bool:
    """Whether an earlier run found no scan at all, as when the archives were still packed."""
    try:
        return bool(json.loads((out / FINDINGS_JSON).read_bytes())["reason"].startswith(NO_SCAN))
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return False


def _lone_scan(inputs: Inputs) -> InputScan | None:
    """The only scan, if there is just one beside those that are named as masks."""
    scans = [scan for scan in inputs.scans if not scan.named_as_mask] or inputs.scans
    return scans[0] if len(scans) == 1 else None


def _prior_finder(
    lone: InputScan | None, priors: Inputs | None
) -> Callable[[InputScan], tuple[InputScan, ...] | None]:
    if priors is None:
        return lambda scan: None
    by_patient = defaultdict(list)
    for prior in priors.scans:
        if prior.header:
            by_patient[prior.patient_id].append(prior)
    lone_prior = _lone_scan(priors)

    def priors_of(scan: InputScan) -> tuple[InputScan, ...]:
        if scan.header is None:
            return (lone_prior,) if scan is lone and lone_prior and lone_prior.header is None else ()
        # With none of the patient's, another patient's scans give the reason why it was not compared.
        return tuple(by_patient.get(scan.patient_id) or next(iter(by_patient.values()), ()))

    return priors_of
