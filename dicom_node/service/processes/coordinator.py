"""The coordinator's process: indexing, planning, retrieval, delivery and retention. Several may run."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import structlog

from dicom_node.config.settings import Settings
from dicom_node.delivery.dispatcher import Dispatcher
from dicom_node.intake.indexer import Indexer
from dicom_node.intake.retrieval import start_retrieval
from dicom_node.planning.image_counts import start_counting
from dicom_node.planning.planner import Planner
from dicom_node.runtime.logs import log_fault
from dicom_node.runtime.loops import repeat, repeat_in_thread
from dicom_node.runtime.model_config import configured_model
from dicom_node.runtime.outages import outage
from dicom_node.runtime.stores import Stores, open_stores
from dicom_node.service.processes.audit_forwarding import start_forwarding
from dicom_node.service.processes.child import Process
from dicom_node.service.processes.retention import start_retention
from storage import schema
from storage.clock import read_clock
from storage.queues import deliveries, jobs, leases
from storage.queues.leases import MAX_BACKOFF_S
from storage.records import studies

log = structlog.get_logger()

OTHERS_SHARE = 0.1
"""The share of the time for indexing other objects while workers, which have a low priority, are busy."""
_PLANNING_S = 1.0


class Coordinator:
    def __init__(self, settings: Settings, stores: Stores) -> None:
        self._settings, self._stores = settings, stores
        self._model_config = configured_model(settings)
        self._planner: Planner | None = None
        self._ct, self._others = (
            Indexer(stores.inbox, stores.database, stores.files, ct=ct) for ct in (True, False)
        )
        self._others_rest_until = 0.0
        self.indexing_works = threading.Event()
        """Nothing is sent unless this is set, as images that cannot be indexed may outdate it."""

    def step(self, announce: Callable[[], None] = lambda: None) -> bool:
        """Index a batch of CT, plan the studies that are due, and then index a batch of other objects.

        `announce` is called after any planning. Returns True if there is more to do at once.
        """
        with self._pausing_delivery_on_error():
            planner = self._planner = self._planner or self._start()
            more_ct = self._ct.step()
        self.indexing_works.set()
        if planned := self._plan_due(planner):
            announce()
        return more_ct or self._index_others() or planned

    def _index_others(self) -> bool:
        """Index a batch of objects that are not CT, unless a worker needs the processor more."""
        started = time.monotonic()
        if started < self._others_rest_until and self._is_analysing():
            return False
        more = self._others.step()
        self._others_rest_until = started + (time.monotonic() - started) / OTHERS_SHARE
        return more

    def _is_analysing(self) -> bool:
        with self._stores.database.reading() as connection:
            return any(leases.any_claimed(connection, table) for table in (schema.jobs, schema.builds))

    def _start(self) -> Planner:
        self._stores.database.migrate()
        with self._stores.database.writing() as connection:
            jobs.replan_waiting(connection)
            return Planner(self._settings, self._model_config, read_clock(connection))

    @contextmanager
    def _pausing_delivery_on_error(self) -> Iterator[None]:
        try:
            yield
        except Exception:
            self.indexing_works.clear()
            raise

    def _plan_due(self, planner: Planner) -> bool:
        """Plan the studies that are due, for about a second at most. Returns False if none is due."""
        with self._stores.database.reading() as connection:
            due, clock = studies.due_for_planning(connection), read_clock(connection)
        # A sender must not seem silent while its images wait in the inbox, so the clock is set back.
        lag_s, ends_at = self._ct.lag_s(), time.monotonic() + _PLANNING_S
        for study_id in due:
            self._plan(planner, study_id, clock - lag_s, min(lag_s, _PLANNING_S))
            if time.monotonic() > ends_at:
                break
        return bool(due)

    def _plan(self, planner: Planner, study_id: int, now: float, not_again_for_s: float) -> None:
        database = self._stores.database
        try:
            with database.writing() as connection:
                planner.plan(connection, study_id, now)
                # A study that waits for the inbox to catch up would be due again at once.
                studies.delay_if_due(connection, study_id, not_again_for_s)
        except Exception as error:
            if outage(error):
                raise
            # One study whose planning fails must not delay the others.
            log_fault("planning failed", error, study=study_id)
            with database.writing() as connection:
                studies.record_planning_failure(
                    connection, study_id, MAX_BACKOFF_S, f"planning failed: {error!r}"
                )


def run(process: Process) -> None:
    settings, stop = process.settings, process.stop
    # A sender waits for the receiver, and not for the index. Analysis comes after both.
    os.nice(settings.workers.nice // 2)
    stores = open_stores(settings)
    coordinator = Coordinator(settings, stores)

    def coordinate() -> bool:
        return coordinator.step(process.process_status.announce_work)

    threads = [repeat_in_thread("indexing", coordinate, stop, wake_on=process.work_announced)]
    while not stop.is_set() and not coordinator.indexing_works.wait(0.1):
        pass
    start_retention(settings.retention, stores, stop)
    start_forwarding(settings.syslog, stores.database, stop)
    start_counting(settings, stores.database, stop, process.process_status.announce_work)
    start_retrieval(settings, stores, stop, process.process_status.announce_work)
    started: set[str] = set()

    def start_dispatchers() -> None:
        """Start a dispatcher for each destination, and for each removed one that results still wait for."""
        with stores.database.reading() as connection:
            names = deliveries.awaited_destinations(connection) | set(settings.destinations)
        for name in names - started:
            dispatcher = Dispatcher(name, settings, stores, coordinator.indexing_works)
            threads.append(
                repeat_in_thread(f"delivery to {name}", dispatcher.step, stop, wake_on=process.work_announced)
            )
            started.add(name)

    repeat("delivery", start_dispatchers, stop, MAX_BACKOFF_S)
    for thread in threads:
        thread.join()
    # What is left in the inbox is safe there.
    with suppress(Exception):
        coordinator.step()
