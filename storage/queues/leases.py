"""Claims on rows of work: jobs, builds, deliveries and requests to archives alike.

A row is free to claim once `due_at` has passed. Claiming it moves `due_at` to the end of a lease, so the
work of a process that dies comes due again by itself. Each claim raises `token`, and a write counts only if
it shows the newest token: a process that lost its lease can change nothing.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Table, select, update

from storage.clock import NOW
from storage.database import Database
from storage.records import progress

MAX_BACKOFF_S = 60.0


class LeaseLost(Exception):
    """The work was cancelled, or another process has claimed it."""


@dataclass(frozen=True)
class Lease:
    table: Table
    id: int
    token: int

    @property
    def row(self) -> ColumnElement[bool]:
        """Selects the claimed row for as long as the lease holds."""
        columns = self.table.c
        return (columns.id == self.id) & (columns.token == self.token) & columns.claimed


def backoff_s(failures: int) -> float:
    """1, 2, 4, ... seconds, up to a minute."""
    return min(2.0 ** min(failures - 1, 10), MAX_BACKOFF_S)


def any_claimed(connection: Connection, table: Table) -> bool:
    """Whether some process is working on a row of this table."""
    claimed = select(table.c.id).where(table.c.due_at > NOW, table.c.claimed)
    return connection.scalar(claimed.limit(1)) is not None


def claim(
    database: Database,
    table: Table,
    lease_s: float,
    *where: ColumnElement[bool],
    order: Iterable[ColumnElement[Any]] = (),
) -> Row | None:
    """Claim the first due row in `order`, or else the one that has been due longest."""
    due = select(table.c.id).where(table.c.due_at <= NOW, *where)
    due = due.order_by(*(list(order) or [table.c.due_at]), table.c.id).limit(1)
    # Most polls find nothing, and should not queue for SQLite's write lock to learn that.
    with database.reading() as connection:
        if connection.scalar(due) is None:
            return None
    with database.writing() as connection:
        found = connection.scalar(due.with_for_update(skip_locked=True, of=table))
        if row := claim_row(connection, table, found, lease_s):
            _note_progress(connection, table, row)
        return row


def claim_row(connection: Connection, table: Table, row_id: int | None, lease_s: float) -> Row | None:
    values = {**reopened(lease_s), "token": table.c.token + 1, "claimed": True}
    return connection.execute(
        update(table).where(table.c.id == row_id).values(values).returning(table)
    ).first()


def write(connection: Connection, lease: Lease, **values: Any) -> Row:
    """Change a claimed row, and return it as changed."""
    row = connection.execute(
        update(lease.table).where(lease.row).values(values).returning(lease.table)
    ).first()
    if row is None:
        raise LeaseLost
    return row


def check(database: Database, lease: Lease) -> None:
    with database.reading() as connection:
        if connection.scalar(select(lease.table.c.id).where(lease.row)) is None:
            raise LeaseLost


def renew(database: Database, lease: Lease, lease_s: float) -> None:
    with database.writing() as connection:
        _note_progress(connection, lease.table, write(connection, lease, due_at=NOW + lease_s))


def _note_progress(connection: Connection, table: Table, row: Row) -> None:
    if "destination" in table.c:
        progress.note(connection, progress.delivery_to(row.destination))
    elif "archive" not in table.c:
        progress.note(connection, progress.ANALYSIS)


def reopened(after_s: float = 0.0) -> dict[str, Any]:
    """The column values that make a row claimable."""
    return {"state": "open", "due_at": NOW + after_s, "claimed": False}


def closed(state: str) -> dict[str, Any]:
    """The column values of a row that nobody can claim."""
    return {"state": state, "due_at": None, "claimed": False}
