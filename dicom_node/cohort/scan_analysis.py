"""Analysing one scan of a cohort, and writing its folder."""

import traceback
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import torch

from dicom_node.analysis.series import Analysis, analyse_series, read_and_analyse
from dicom_node.cohort.failures import write_failure
from dicom_node.cohort.image_files import IsMask, read_image_scan
from dicom_node.cohort.scan_task import ScanSummary, ScanTask, Settings
from dicom_node.config.object_kinds import ObjectKind
from dicom_node.datasets.labels.grids import MaskGrid, lies_evenly_stacked, stack_grid
from dicom_node.datasets.labels.label_map import encode_label_map
from dicom_node.datasets.scans.image_file import read_image_header
from dicom_node.results import wording
from dicom_node.results.document.composing import compose
from dicom_node.results.document.result_document import SeriesFindings
from dicom_node.results.folder import write_document, write_folder
from dicom_node.results.result import Result
from dicom_node.results.wording.levels import covered_levels
from dicom_node.runtime import garbage_collection
from dicom_node.runtime.thread_counts import use_threads
from pipeline.model import load_model
from pipeline.model.folder import Model
from pipeline.model.info import ModelError

# torch heeds OMP_NUM_THREADS, by which a user or a cluster may have set a limit.
_MOST_THREADS = torch.get_num_threads()


def run_task(task: ScanTask, threads: int, on_stage: Callable[[str], None]) -> ScanSummary | None:
    """Analyse a scan and write its result. Returns None for a mask, which gets none.

    Any error but a bad model or a failed write gives "not analysed".
    """
    use_threads(min(threads, _MOST_THREADS))
    model = _model(task.settings)
    # Taken before the files are read, so that a change during the analysis shows in the next run.
    input_digest = task.input_digest()
    try:
        try:
            analysis = _analyse(task, model, on_stage)
        except OSError as error:  # For example, a scratched disc on which only the headers could be read.
            name = Path(error.filename or "a file").name
            return write_failure(task, f"{name} cannot be read: {error.strerror}")
        return _summary(_write(task, analysis, model, input_digest, on_stage), analysis.skipped)
    except IsMask:
        return None
    except OSError:
        raise
    except Exception as error:
        traceback.print_exc()
        return write_failure(task, f"spinecad failed on this scan ({type(error).__name__})")


@lru_cache(maxsize=1)
def _model(settings: Settings) -> Model:
    with garbage_collection.loading():
        model = load_model(settings.model)
    if model.version != settings.model_version:
        raise ModelError("the model was changed during the run")
    return model


def _analyse(task: ScanTask, model: Model, on_stage: Callable[[str], None]) -> Analysis:
    threshold = task.settings.threshold
    if task.scan.header:
        return analyse_series(task.opened or task.scan.files, model, threshold=threshold, on_stage=on_stage)
    return read_and_analyse(lambda: read_image_scan(task.scan), model, threshold, on_stage)


def _write(
    task: ScanTask, analysis: Analysis, model: Model, input_digest: str, on_stage: Callable[[str], None]
) -> Result:
    source, volume, findings = analysis.source, analysis.volume, analysis.findings
    is_dicom = task.scan.header is not None
    # What could not be read may have been out of reach only for a while, so the next run tries again.
    is_final = analysis.skipped or (volume is not None and not findings.missing_images)
    more_json = task.more_json(skipped=analysis.skipped, input_digest=input_digest if is_final else None)
    if source is None or volume is None or findings.reason is not None:
        kinds = () if analysis.skipped else tuple(ObjectKind)
        source = source if is_dicom else None
        return write_folder(task.folder, source, volume, findings, kinds, more_json=more_json)

    if task.priors is None:
        document = compose([SeriesFindings.of(source, findings)], source)
    else:
        from dicom_node.cohort.priors import compare_with_prior  # Most runs can do without its imports.

        document = compare_with_prior(task, source, volume, findings, model, on_stage)
    on_stage("write")
    grid = stack_grid(volume) if is_dicom else MaskGrid.of_image(read_image_header(task.scan.path))
    return write_document(
        task.folder,
        document,
        [(source, volume)],
        tuple(ObjectKind) if is_dicom else (ObjectKind.PICTURES,),
        as_dicom=is_dicom,
        label_map=encode_label_map({each.number: each.outline for each in document.lesions}, volume, grid),
        more_json=more_json
        | {
            "levels_examined": covered_levels(document.findings)[0],
            "label_map_exact": lies_evenly_stacked(volume) if is_dicom else not grid.is_sheared,
        },
    )


def _summary(result: Result, skipped: bool) -> ScanSummary:
    # The candidates are not printed, and would take longest to send.
    findings = replace(result.findings, candidates=(), detections=())
    if findings.reason is not None:
        return ScanSummary(findings, wording.title(findings), tuple(wording.all_notes(findings)), (), skipped)
    lines = [*wording.closing(result), f"{wording.examined(result)} {wording.scope(findings)}"]
    lines += filter(None, [wording.compared(result.document), *wording.input_notes(result)])
    shortfalls = filter(None, [*wording.shortfalls(result), wording.not_compared_notice(result.document)])
    return ScanSummary(findings, wording.title_with_change(result.document), tuple(lines), tuple(shortfalls))
