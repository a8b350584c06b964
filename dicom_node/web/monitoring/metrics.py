"""Prometheus metrics. Counters cover this machine; the queue's gauges cover all that share the database."""

from collections.abc import Iterator
from dataclasses import dataclass

from prometheus_client.core import CounterMetricFamily, Metric
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.registry import Collector
from sqlalchemy import Connection
from sqlalchemy.exc import SQLAlchemyError

from dicom_node.config.settings import Settings
from dicom_node.runtime.shared_status import COUNTERS, ProcessStatus
from dicom_node.runtime.stalls import Stall, Work, find_stalls
from dicom_node.runtime.stores import Stores
from storage import worklist
from storage.files import trash
from storage.queues.workers import live_workers
from storage.records.studies import count_faults


@dataclass(eq=False)
class NodeCollector(Collector):
    settings: Settings
    stores: Stores
    process_statuses: list[ProcessStatus]

    def collect(self) -> Iterator[Metric]:
        for name, meaning in COUNTERS.items():
            total = sum(getattr(process, name) for process in self.process_statuses)
            yield CounterMetricFamily(f"spinecad_{name}", meaning, total)
        inbox = self.stores.inbox
        yield Gauge("spinecad_disk_free_bytes", "Free space in the data folder.", inbox.free_bytes())
        yield Gauge("spinecad_inbox_images", "Objects not yet indexed.", inbox.count_waiting())
        set_aside = len(inbox.set_aside_names())
        yield Gauge("spinecad_inbox_set_aside", "Files that could not be indexed.", set_aside)
        try:
            with self.stores.database.reading() as connection:
                queue, stalls = _queue(connection), find_stalls(self.settings, inbox, connection)
        except SQLAlchemyError:
            queue, stalls = [], find_stalls(self.settings, inbox, None)
        yield Gauge("spinecad_database_up", "1 if the database answers.", bool(queue))
        yield from queue
        yield _stalled(stalls, list(Work) if queue else [Work.INDEXING])


def _queue(connection: Connection) -> list[Metric]:
    jobs = Gauge("spinecad_jobs", "Series in each state.", labels=["state"])
    waiting = Gauge("spinecad_deliveries_waiting", "Results not yet sent.", labels=["destination"])
    oldest = Gauge("spinecad_delivery_oldest_seconds", "Age of the oldest of those.", labels=["destination"])
    for state, count in worklist.count_by_state(connection).items():
        jobs.add_metric([state], count)
    for destination, (count, age_s) in worklist.waiting_deliveries(connection).items():
        waiting.add_metric([destination], count)
        oldest.add_metric([destination], age_s)
    workers = Gauge("spinecad_workers", "Workers that are alive.", len(live_workers(connection)))
    faults = Gauge("spinecad_faults", "Series with a fault in the node.", count_faults(connection))
    refused = sum(count for count, _ in trash.refusals(connection).values())
    undeleted = Gauge("spinecad_trash_undeleted", "Files that the store would not delete.", refused)
    return [jobs, waiting, oldest, workers, faults, undeleted]


def _stalled(stalls: list[Stall], looked_at: list[Work]) -> Metric:
    gauge = Gauge("spinecad_stalled", "1 if this kind of work has stopped moving.", labels=["work"])
    for work in looked_at:
        gauge.add_metric([work], any(stall.work is work for stall in stalls))
    return gauge
