"""Copying the database as it is at one moment, and making such a copy fit to start a node from."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sqlalchemy import (
    JSON,
    ColumnElement,
    Connection,
    Table,
    column,
    delete,
    exists,
    func,
    insert,
    select,
    table,
    union,
    update,
)

from storage.clock import NOW
from storage.database import Database, sqlite_url
from storage.queues import restored
from storage.schema import credentials, fetches, metadata, nodes, prior_queries, series, studies, workers
from storage.worklist import FINISHED, STATE

_ROWS_AT_ONCE = 1000


@contextmanager
def frozen(database: Database) -> Iterator[Connection]:
    """A connection that goes on seeing the database as it is now. It holds up no writer."""
    with database.reading() as connection:
        if database.file:
            connection.exec_driver_sql("BEGIN")
        else:
            connection.execution_options(isolation_level="REPEATABLE READ")
        connection.execute(select(studies.c.id).limit(1)).all()  # The first read fixes the moment.
        yield connection


def save(snapshot: Connection, file: Path) -> None:
    """Write what a `frozen` connection sees to a new SQLite file, whichever kind of database it is."""
    file.touch(0o600, exist_ok=False)
    if isinstance(source := snapshot.connection.driver_connection, sqlite3.Connection):
        with closing(sqlite3.connect(file)) as copy:
            # In one step. A copy that is made in several starts again whenever the node writes.
            source.backup(copy, pages=-1)
        return
    with closing(Database(sqlite_url(file))) as database:
        database.migrate()
        with database.writing() as connection:
            copy_rows(snapshot, connection)


def is_empty(connection: Connection) -> bool:
    """Whether the database holds nothing but what a node writes by merely running."""
    lasting = (each for each in metadata.sorted_tables if each.name not in ("nodes", "workers", "progress"))
    return not any(connection.scalar(select(exists().select_from(each))) for each in lasting)


def copy_rows(source: Connection, target: Connection) -> None:
    """Give `target` the rows of `source` in place of its own."""
    for each in reversed(metadata.sorted_tables):
        target.execute(delete(each))
    for each in metadata.sorted_tables:
        _copy_table(source, target, each)


def prepare_for_restart(connection: Connection) -> int:
    """End the sessions, and keep back the results of unfinished studies. Returns how many those are."""
    connection.execute(delete(credentials).filter_by(kind="session"))
    connection.execute(delete(nodes))
    connection.execute(delete(workers))

    def has_series(condition: ColumnElement[bool]) -> ColumnElement[bool]:
        return studies.c.id.in_(select(series.c.study_id).where(condition))

    # A prior that is still to come would revise a finished result.
    asked_for = union(
        *(select(each.c.patient_id).filter_by(state="open") for each in (prior_queries, fetches))
    )
    awaits_prior = studies.c.seeks_prior & has_series(series.c.patient_id.in_(asked_for))
    unfinished = studies.c.plan_at.is_not(None) | has_series(STATE.not_in(FINISHED)) | awaits_prior
    count = connection.execute(update(studies).where(unfinished).values(restored_at=NOW)).rowcount
    restored.keep_back_waiting(connection)
    return count


def _copy_table(source: Connection, target: Connection, copied: Table) -> None:
    # By default a NULL would be written as JSON's null.
    columns = (
        column(
            each.name, JSON(none_as_null=bool(each.nullable)) if isinstance(each.type, JSON) else each.type
        )
        for each in copied.columns
    )
    into = insert(table(copied.name, *columns))
    # A row may name a later one of its own table.
    own = [key.parent for key in copied.foreign_keys if key.column.table is copied]
    unset = dict.fromkeys(each.name for each in own)
    for rows in source.execute(select(copied).execution_options(yield_per=_ROWS_AT_ONCE)).partitions():
        target.execute(into, [row._asdict() | unset for row in rows])
    for each in own:
        for row_id, value in source.execute(select(copied.c.id, each).where(each.is_not(None))):
            target.execute(update(copied).filter_by(id=row_id).values({each: value}))
    if target.dialect.name == "postgresql" and (numbered := copied.autoincrement_column) is not None:
        sequence = func.pg_get_serial_sequence(copied.name, numbered.name)
        target.execute(select(func.setval(sequence, func.max(numbered))))
