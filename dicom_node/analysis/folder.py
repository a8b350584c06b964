"""Analysing every series in a folder, with no server: what `spinecad analyze` does."""

import re
import traceback
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from dicom_node.analysis.prior_folder import PriorFolder
from dicom_node.analysis.series import Analysis, analyse_series, not_analysed
from dicom_node.config.object_kinds import ObjectKind
from dicom_node.reading.folder import FolderContents, FolderSeries
from dicom_node.reading.series.assessment import Eligibility
from dicom_node.reading.series.eligibility import OWN_RESULT
from dicom_node.reading.series.notes import list_reasons
from dicom_node.reading.source import Source
from dicom_node.results import wording
from dicom_node.results.folder import write_document, write_folder
from pipeline.findings import Findings
from pipeline.model.folder import Model


@dataclass(frozen=True)
class SeriesTask:
    series: FolderSeries
    folder: Path
    """The folder to write its result into."""
    unreadable_files: tuple[Path, ...]
    """Files too damaged to name their series, from folders where this is the only axial CT series."""


@dataclass(frozen=True)
class SeriesSummary:
    """What is printed for one series. It omits the volume, to save memory."""

    findings: Findings
    title: str
    lines: tuple[str, ...]
    """Sentences that say what was examined, and the notes on the input."""
    shortfalls: tuple[str, ...] = ()
    """Sentences about what should have been examined or compared, and was not."""


def make_tasks(contents: FolderContents, out: Path) -> list[SeriesTask]:
    """Make a task for each series. A single series writes into `out`; several get a subfolder each."""
    series = [each for each in contents.series if not _is_earlier_output(each, out)]
    if len(series) > 1 and (out / "findings.json").exists():
        raise FileExistsError(
            f"{out} holds an earlier result, which would be taken for that of these {len(series)} series; "
            "remove it, or choose another folder"
        )
    ct_folders = [
        set()
        if each.assessment.eligibility is Eligibility.SKIPPED
        else {file.path.parent for file in each.files}
        for each in series
    ]
    series_per_folder = Counter(parent for folders in ct_folders for parent in folders)
    names: Counter[str] = Counter()
    tasks = []
    for each, folders in zip(series, ct_folders, strict=True):
        name = _folder_name(each)
        names[name] += 1
        folder = out / (name if names[name] == 1 else f"{name}-{names[name]}")
        unreadable_files = tuple(
            path
            for path in contents.unreadable
            if path.parent in folders and series_per_folder[path.parent] == 1
        )
        tasks.append(SeriesTask(each, folder if len(series) > 1 else out, unreadable_files))
    return tasks


def run_task(
    task: SeriesTask,
    model: Model,
    threshold: float | None,
    on_stage: Callable[[str], None],
    priors: PriorFolder | None = None,
) -> SeriesSummary:
    """Analyse one series and write its result. Any error but a failed write gives "not analysed"."""
    try:
        analysis = _analyse(task, model, threshold, on_stage)
        source, volume, findings = (
            analysis.source,
            analysis.volume,
            analysis.findings,
        )
        if priors and source and volume and findings.reason is None:
            document = priors.compare(source, volume, findings, on_stage)
            on_stage("write")
            result = write_document(task.folder, document, [(source, volume)])
        else:
            on_stage("write")
            kinds = () if analysis.skipped else tuple(ObjectKind)
            result = write_folder(task.folder, source, volume, findings, kinds)
    except OSError:
        raise
    except Exception as error:
        traceback.print_exc()
        findings = not_analysed(f"spinecad failed on this series ({type(error).__name__})", model, threshold)
        write_folder(task.folder, Source(task.series.files[0].dataset()), None, findings, ())
        return SeriesSummary(findings, wording.title(findings), ())
    if source is None or findings.reason is not None:
        return SeriesSummary(findings, wording.title(findings), tuple(wording.all_notes(findings)))
    lines = [*wording.closing(result), f"{wording.examined(result)} {wording.scope(findings)}"]
    lines += filter(None, [wording.compared(result.document), *wording.input_notes(result)])
    shortfalls = filter(None, [*wording.shortfalls(result), wording.not_compared_notice(result.document)])
    return SeriesSummary(
        result.findings, wording.title_with_change(result.document), tuple(lines), tuple(shortfalls)
    )


def _analyse(
    task: SeriesTask, model: Model, threshold: float | None, on_stage: Callable[[str], None]
) -> Analysis:
    files = task.series.files
    try:
        return analyse_series(files + task.unreadable_files, model, threshold=threshold, on_stage=on_stage)
    except OSError as error:  # For example, a scratched disc on which only the headers could be read.
        reason = f"{Path(error.filename or 'a file').name} cannot be read: {error.strerror}"
        return Analysis(not_analysed(reason, model, threshold), Source(files[0].dataset()), None)


def write_no_series_result(contents: FolderContents, out: Path, model: Model, threshold: float | None) -> str:
    """Write a "not analysed" result for a folder with no series, and return its reason."""
    reason = "no DICOM series was found"
    if contents.unreadable:
        reason += f": {list_reasons(list(contents.unreadable.values()))}"
    write_folder(out, None, None, not_analysed(reason, model, threshold))
    return reason


def _is_earlier_output(series: FolderSeries, out: Path) -> bool:
    return series.assessment.reason == OWN_RESULT and series.files[0].path.resolve().is_relative_to(
        out.resolve()
    )


def _folder_name(series: FolderSeries) -> str:
    header = series.files[0].header
    parts = ("series", header.tags.get("SeriesNumber", "")[:12], header.series_uid[:64])
    return re.sub(r"[^0-9A-Za-z.-]", "_", "-".join(filter(None, parts)))
