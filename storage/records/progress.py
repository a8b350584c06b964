"""When each kind of work last made progress."""

from sqlalchemy import Connection, select

from storage.clock import NOW
from storage.schema import progress
from storage.upsert import upsert

PLANNING = "planning"
ANALYSIS = "analysis"
"""Jobs and builds, which the same workers take."""


def delivery_to(destination: str) -> str:
    return f"delivery to {destination}"


def resend_to(destination: str) -> str:
    """Noted when someone asks for a resend, which ends the dispatcher's back-off."""
    return f"resend to {destination}"


def note(connection: Connection, work: str) -> None:
    """Record progress. Call this last in a transaction, as it locks a row that other processes write too."""
    row = upsert(connection, progress).values(work=work, at=NOW)
    connection.execute(row.on_conflict_do_update(index_elements=["work"], set_={"at": NOW}))


def noted_at(connection: Connection, work: str) -> float | None:
    return connection.scalar(select(progress.c.at).where(progress.c.work == work))


def idle_s(connection: Connection, work: str) -> float:
    """The time since this work last made progress, which is infinite if it never did."""
    since_s = connection.scalar(select(NOW - progress.c.at).where(progress.c.work == work))
    return float("inf") if since_s is None else since_s
