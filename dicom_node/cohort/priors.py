"""Comparing one scan of a cohort with its prior."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from dicom_node.analysis.comparing import compose_compared
from dicom_node.analysis.prior_folder import PriorFolder
from dicom_node.analysis.series import read_and_analyse
from dicom_node.cohort.image_files import IsMask, read_image_scan
from dicom_node.cohort.input_scan import MASK, InputScan
from dicom_node.cohort.scan_task import ScanTask
from dicom_node.reading.folder import group_series
from dicom_node.reading.source import Source
from dicom_node.results.document.composing import compose
from dicom_node.results.document.result_document import ResultDocument, SeriesFindings
from pipeline.findings import Findings
from pipeline.imaging.volume import Volume
from pipeline.model.folder import Model


def compare_with_prior(
    task: ScanTask,
    source: Source,
    volume: Volume,
    findings: Findings,
    model: Model,
    on_stage: Callable[[str], None],
) -> ResultDocument:
    """The scan's document. If it cannot be compared, that gives the reason."""
    priors, threshold = task.priors or (), task.settings.threshold
    if task.scan.header:
        files = tuple(path for prior in priors for path in prior.files)
        return _prior_folder(files, model, threshold).compare(source, volume, findings, on_stage)
    series = [SeriesFindings.of(source, findings)]
    try:
        prior, prior_volume = _analysed_image(priors, model, threshold, on_stage)
    except _NoPrior as reason:
        return compose(series, source, not_compared=str(reason))
    on_stage("compare")
    return compose_compared(series, [(source, volume)], prior, [prior_volume])


@lru_cache(maxsize=1)  # The series of one study follow each other, and mostly have one prior.
def _prior_folder(files: tuple[Path, ...], model: Model, threshold: float) -> PriorFolder:
    return PriorFolder(group_series(files), model, threshold)


class _NoPrior(Exception):
    """With a phrase that says why."""


def _analysed_image(
    priors: tuple[InputScan, ...], model: Model, threshold: float, on_stage: Callable[[str], None]
) -> tuple[ResultDocument, Volume]:
    if not priors:
        raise _NoPrior("an image file names no patient, so PATH and --prior must each be one image file")
    on_stage("prior")
    try:
        analysis = read_and_analyse(lambda: read_image_scan(priors[0]), model, threshold, lambda stage: None)
    except IsMask:
        raise _NoPrior(f"the prior is {MASK}") from None
    if analysis.source is None or analysis.volume is None:
        raise _NoPrior(f"the prior could not be analysed: {analysis.findings.reason}")
    return compose([SeriesFindings.of(analysis.source, analysis.findings)], analysis.source), analysis.volume
