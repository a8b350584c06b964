"""A process that does what a worker does with a series, from files to encoded objects, and times it."""

import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.timing import peak_gb
from dicom_node.analysis.series import analyse_series
from dicom_node.results.document.composing import compose
from dicom_node.results.document.findings_codec import LEAST_SCORE, decode_findings, encode_findings
from dicom_node.results.document.result_document import SeriesFindings
from dicom_node.results.files import build_files
from dicom_node.runtime import garbage_collection
from dicom_node.runtime.process_settings import reuse_freed_memory
from pipeline.imaging.geometry import Floats
from pipeline.model import load_model
from pipeline.model.folder import Model


@dataclass(frozen=True)
class Job:
    seconds: float
    stages: dict[str, Floats]
    """The processor seconds of each stage: of all threads, and of the main one, which runs alone."""
    pixels_gb: float
    peak_gb: float
    """The most that the process has held so far."""


@cache
def _model() -> Model:
    reuse_freed_memory()
    with garbage_collection.loading():
        return load_model()


def do_job(files: Sequence[Path]) -> Job:
    model, began = _model(), {}

    def begin(stage: str) -> None:
        began[stage] = time.process_time(), time.thread_time()

    started = time.perf_counter()
    analysis = analyse_series(files, model, threshold=min(model.info.threshold, LEAST_SCORE), on_stage=begin)
    if analysis.findings.reason:
        raise RuntimeError(f"{files[0].parent} was not analysed: {analysis.findings.reason}")
    begin("objects")
    findings = decode_findings(encode_findings(replace(analysis.findings, threshold=model.info.threshold)))
    document = compose([SeriesFindings.of(analysis.source, findings)], analysis.source)
    build_files(document, [(analysis.source, analysis.volume)])
    document.encode()
    begin("end")
    stages = dict(zip(began, np.diff(list(began.values()), axis=0), strict=False))
    return Job(time.perf_counter() - started, stages, analysis.volume.hu.nbytes / 1e9, peak_gb())


def median_seconds_of(jobs: Sequence[Job]) -> float:
    return statistics.median(job.seconds for job in jobs)
