"""A worker's process: it keeps the model loaded, analyses series, and builds their study's result."""

import errno
import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import structlog

from dicom_node.analysis.series import read_and_analyse
from dicom_node.config.settings import Settings
from dicom_node.reading.errors import ReadError
from dicom_node.reading.job_input import JobInput
from dicom_node.reading.stored import LostImages, read_stored
from dicom_node.results.document.findings_codec import LEAST_SCORE, encode_findings
from dicom_node.results.result import SourceScan
from dicom_node.results.stored import LostFindings
from dicom_node.runtime import garbage_collection
from dicom_node.runtime.logs import log_fault
from dicom_node.runtime.loops import repeat, repeat_in_thread
from dicom_node.runtime.model_config import model_config_of
from dicom_node.runtime.outages import outage
from dicom_node.runtime.process_settings import die_first_when_memory_runs_out, reuse_freed_memory
from dicom_node.runtime.shared_status import WEB, ProcessStatus
from dicom_node.runtime.stores import Stores, open_stores
from dicom_node.service.processes.building import Builder
from dicom_node.service.processes.child import Process
from dicom_node.service.processes.core_share import CoreShare
from pipeline.model import load_model
from pipeline.model.device import best_device, gpu_fault
from pipeline.model.folder import Model
from storage import indexing, priorities
from storage.database import UNAVAILABLE
from storage.queues import builds, failures, jobs, leases, workers
from storage.queues.builds import Build
from storage.queues.jobs import Job
from storage.queues.leases import LeaseLost
from storage.records import events, studies

log = structlog.get_logger()


class _GaveWay(Exception):
    """The job has been put back in the queue."""


class Worker:
    def __init__(
        self,
        settings: Settings,
        stores: Stores,
        model: Model,
        process_status: ProcessStatus,
        share: CoreShare,
        has_console: Callable[[], bool] = lambda: False,
    ) -> None:
        self._share = share
        self._settings, self._stores, self._model, self._process_status = (
            settings,
            stores,
            model,
            process_status,
        )
        self._database, self._model_config = stores.database, model_config_of(model.info, settings)
        self._name = f"{socket.gethostname()}:{os.getpid()}"
        self._threshold = model.info.choose_threshold(settings.threshold)
        self._builder = Builder(settings, stores, self._threshold, has_console)

    def register(self) -> None:
        self._database.migrate()
        with self._database.writing() as connection:
            workers.register(connection, self._name, self._model_config.model, self._model_config.settings)
        self._process_status.serving = True

    def unregister(self) -> None:
        with suppress(*UNAVAILABLE), self._database.writing() as connection:
            workers.unregister(connection, self._name)

    def step(self) -> bool:
        """Do the next build, or else the next job. Returns False if there is neither."""
        lease_s = self._settings.workers.lease_s
        if not self._process_status.serving:
            return False
        if build := builds.claim(self._database, lease_s, self._model_config):
            self._build(build, {})
        elif job := jobs.claim(self._database, self._model_config, lease_s):
            self._analyse(job)
        else:
            return False
        return True

    def _analyse(self, job: Job) -> None:
        workers_settings, job_input = self._settings.workers, JobInput.model_validate(job.input)
        last_try, build = job.failures + 1 >= workers_settings.tries, None

        def before_stage(_: str) -> None:
            leases.check(self._database, job.lease)
            self._give_way(job)
            self._share.set_threads()

        with self._working_on(job):
            with self._database.writing() as connection:
                leases.write(connection, job.lease, claimed=True)
                events.record(connection, job.series_id, "started", f"by worker {self._name}")
            log.info("analysing", job=job.series_id, images=len(job_input.instance_ids))
            started = time.perf_counter()
            # Candidates under the threshold are kept too, since a reader may accept them.
            analysis = read_and_analyse(
                lambda: read_stored(self._stores, job_input, last_try=last_try),
                self._model,
                min(self._threshold, LEAST_SCORE),
                before_stage,
            )
            if analysis.undecodable:
                # If the node has a sound copy of one of them, this cancels the job for a new one.
                with self._database.writing() as connection:
                    studies.touch(connection, job.series_id)
                    indexing.note_undecodable(
                        connection, [job_input.instance_ids[at] for at in analysis.undecodable]
                    )
            findings = replace(analysis.findings, threshold=self._threshold)
            with self._database.writing() as connection:
                jobs.finish(
                    connection,
                    job,
                    encode_findings(findings),
                    findings.reason,
                    unreadable=analysis.volume is None,
                )
                build = builds.claim_after(connection, job.lease, job.series_id, workers_settings.lease_s)
            self._process_status.count("jobs_finished")
            log.info("analysed", job=job.series_id, seconds=round(time.perf_counter() - started, 2))
        if build and analysis.source:
            self._build(build, {job.series_id: (analysis.source, analysis.volume)})

    def _give_way(self, job: Job) -> None:
        """Put back a job that is not live, if a live one finds no free worker."""
        if job.priority > priorities.LIVE and jobs.is_live_job_waiting(self._database, self._model_config):
            with self._database.writing() as connection:
                failures.requeue(connection, job.lease, "a live study goes first")
            raise _GaveWay

    def _build(self, build: Build, in_memory: dict[int, SourceScan]) -> None:
        with self._working_on(build):
            self._share.set_threads()
            self._builder.run(build, in_memory)

    @contextmanager
    def _working_on(self, work: Job | Build) -> Iterator[None]:
        """Show the lease to the watchdog, which renews it, and record any failure of the work."""
        started = time.perf_counter()
        self._process_status.set_lease(work.lease)
        try:
            yield
        except _GaveWay:
            log.info("analysis put back", job=work.series_id, why="a live study goes first")
        except LeaseLost:
            log.info("analysis dropped", job=work.series_id, why="the series changed, or the lease ran out")
        except Exception as error:
            with suppress(LeaseLost):
                self._record_failure(work, error)
        finally:
            self._process_status.set_lease(None)
            self._process_status.count("job_seconds", time.perf_counter() - started)
            self._process_status.announce_work()

    def _record_failure(self, work: Job | Build, error: Exception) -> None:
        # An I/O error on one file may be permanent, so it uses up a try. Any other outage does not.
        why = None if isinstance(error, OSError) and error.errno == errno.EIO else outage(error)
        if why:
            with self._database.writing() as connection:
                failures.requeue(connection, work.lease, why, self._settings.workers.lease_s)
            raise error
        if isinstance(error, LostImages):
            # The planner decides what follows, and queues the work again if it is still wanted.
            with self._database.writing() as connection:
                if isinstance(work, Build):
                    builds.finish(connection, work)
                else:
                    studies.touch(connection, work.series_id)
                    leases.write(connection, work.lease, current=False, **leases.closed("cancelled"))
        else:
            log_fault("analysis failed", error, job=work.series_id)
            with self._database.writing() as connection:
                failures.fail(connection, work.lease, _describe(error), self._settings.workers.tries)


def _describe(error: Exception) -> str:
    """The error in words that hold no patient data, and so may go into a result."""
    if isinstance(error, OSError):
        return f"a stored file cannot be read: {error.strerror}"
    if isinstance(error, MemoryError):
        return "the worker ran out of memory"
    if isinstance(error, ReadError | LostFindings):
        return str(error)
    return f"an internal error ({type(error).__name__})"


def run(process: Process) -> None:
    settings = process.settings
    # When the processor or memory is short, reception comes first.
    os.nice(settings.workers.nice)
    die_first_when_memory_runs_out()
    reuse_freed_memory()
    with garbage_collection.loading():
        model = load_model(settings.model)
    worker = Worker(
        settings,
        open_stores(settings),
        model,
        process.process_status,
        CoreShare(process.process_statuses),
        has_console=lambda: process.process_statuses[WEB].heartbeat > 0,
    )
    registering = repeat_in_thread("signing in", worker.register, process.stop, workers.ALIVE_S / 4)
    if fault := gpu_fault():
        log.warning("the GPU cannot be used, so the CPU is", why=fault)
    log.info("worker ready", device=best_device().type)
    repeat("analysis", worker.step, process.stop, wake_on=process.work_announced)
    registering.join()
    worker.unregister()
