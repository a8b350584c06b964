"""What happens to a job or a build that its worker could not finish."""

from sqlalchemy import Connection, select

from storage import schema
from storage.queues import builds, leases
from storage.queues.leases import Lease
from storage.records import events, studies

_TRIES_TO_COMPARE = 2


def requeue(connection: Connection, lease: Lease, why: str, after_s: float = 0.0) -> None:
    """Return work that was interrupted through no fault of its own."""
    row = leases.write(connection, lease, **leases.reopened(after_s))
    events.record(connection, row.series_id, "interrupted", why)


def fail(connection: Connection, lease: Lease, error: str, max_tries: int) -> None:
    """Count a crash against the work. It is tried again later, or after `max_tries` is set aside."""
    series_id = connection.scalar(select(lease.table.c.series_id).where(lease.row))
    if series_id is None:
        raise leases.LeaseLost
    studies.touch(connection, series_id)
    row = leases.write(connection, lease, failures=lease.table.c.failures + 1)
    events.record(connection, series_id, "failed", error)
    is_build = lease.table is schema.builds
    if (
        is_build
        and row.failures >= min(_TRIES_TO_COMPARE, max_tries)
        and builds.give_up_comparing(connection, row)
    ):
        return
    if row.failures < max_tries:
        leases.write(connection, lease, error=error, **leases.reopened(leases.backoff_s(row.failures)))
        return
    why = f"{'making the result' if is_build else 'the analysis'} failed {row.failures} times: {error}"
    leases.write(connection, lease, error=why, **leases.closed("failed"))
    if is_build:
        builds.set_jobs_aside(connection, row, why)
    events.record(connection, series_id, "set aside", why)
