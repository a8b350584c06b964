"""What the database says of the nodes that use it, and of series that need the administrator."""

from collections.abc import Iterator

from sqlalchemy import Connection

from dicom_node.service.agreement.in_database import WATCH_S
from dicom_node.service.agreement.shared_settings import SharedSettings
from dicom_node.service.check.result import CheckResult, Grade
from storage import worklist
from storage.database import Database
from storage.files import trash
from storage.queues.workers import live_workers
from storage.records import nodes, studies
from storage.records.events import counted
from storage.states import State

_MOST_FAULTS = 20


def check_database(database: Database, connection: Connection, ours: SharedSettings) -> Iterator[CheckResult]:
    counts, workers = worklist.count_by_state(connection), len(live_workers(connection))
    url = database.file or database.url.set(query={})
    yield CheckResult(
        Grade.OK,
        "database",
        f"{url}; {counted(sum(counts.values()), 'job')}; {counted(workers, 'worker')} running",
    )
    for node in nodes.all_nodes(connection):
        if node.silent_s < WATCH_S and (differences := ours.differences(node.settings)):
            detail = (
                f"{node.name} is running, and differs from this configuration in {', '.join(differences)}"
            )
            yield CheckResult(Grade.NOTE, "nodes", detail)
    if counts[State.QUEUED] and not workers:
        yield CheckResult(Grade.NOTE, "queue", f"{counts[State.QUEUED]} queued, and no worker is running")
    for state in (State.FAILED, State.REFUSED, State.HELD):
        if counts[state]:
            yield CheckResult(
                Grade.NOTE, "queue", f"{counts[state]} {state}: see `spinecad jobs --state {state}`"
            )
    for destination, (count, age_s) in worklist.waiting_deliveries(connection).items():
        waiting = f"{counted(count, 'result waits', 'results wait')} for {destination}"
        yield CheckResult(Grade.NOTE, "queue", f"{waiting}, the oldest {age_s / 60:.0f} min")
    for refusal in trash.describe_refusals(connection):
        yield CheckResult(Grade.FAILED, "trash", refusal)
    for series_id, fault in studies.faults(connection, _MOST_FAULTS).items():
        yield CheckResult(Grade.NOTE, f"job {series_id}", fault)
