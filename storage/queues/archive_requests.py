"""What the three queues of requests to archives share: queries for priors, pulls and fetches."""

from typing import Any

from sqlalchemy import Connection, Row

from storage.clock import NOW
from storage.queues import leases
from storage.queues.leases import Lease


def fresh() -> dict[str, Any]:
    """The column values of a request that has not been tried."""
    return {**leases.reopened(), "created_at": NOW, "ended_at": None, "failures": 0, "error": None}


def ended(state: str, error: str | None = None) -> dict[str, Any]:
    return {**leases.closed(state), "ended_at": NOW, "error": error}


def fail(connection: Connection, lease: Lease, error: str, *, for_good: bool) -> Row:
    """Count a failure against a request. Unless it is `for_good`, the request is tried again later."""
    row = leases.write(connection, lease, failures=lease.table.c.failures + 1, error=error)
    values = ended("failed", error) if for_good else leases.reopened(leases.backoff_s(row.failures))
    return leases.write(connection, lease, **values)
