"""Deleting files. A key is listed in the transaction that removes its row, so a crash leaves no orphan.

It stays listed until the store has deleted it.
"""

from collections.abc import Collection, Mapping, Sequence

from sqlalchemy import Connection, delete, func, select, update

from storage.clock import NOW
from storage.database import Database
from storage.files.store import FileStore, NotDeleted
from storage.schema import trash
from storage.upsert import upsert

RETRY_S = 3600.0
"""A store that refuses a delete will go on doing so until someone changes its permissions."""


def discard(
    connection: Connection, keys: Collection[str], after_s: float = 0.0, series_id: int | None = None
) -> None:
    """`series_id` says whose files they are. It is needed only for those that are not due at once."""
    # An instance whose file is already deleted has an empty key, which in S3 would name the whole store.
    if rows := [{"key": key} for key in keys if key]:
        listed = upsert(connection, trash).values(due_at=NOW + after_s, series_id=series_id)
        connection.execute(listed.on_conflict_do_nothing(), rows)


def cancel(connection: Connection, keys: Collection[str]) -> None:
    connection.execute(delete(trash).where(trash.c.key.in_(keys)))


def delete_now(database: Database, store: FileStore, keys: Sequence[str]) -> None:
    """Delete files that no row names. Any that the store refuses to delete go to the trash."""
    if refused := _delete(store, keys):
        with database.writing() as connection:
            _note_refused(connection, refused)


def empty(database: Database, store: FileStore) -> int:
    """Delete every file that is due. Returns how many the store refused, which are tried again later."""
    count = 0
    while True:
        with database.reading() as connection:
            keys = list(connection.scalars(select(trash.c.key).where(trash.c.due_at <= NOW).limit(500)))
        if not keys:
            return count
        refused = _delete(store, keys)
        count += len(refused)
        with database.writing() as connection:
            cancel(connection, set(keys) - refused.keys())
            _note_refused(connection, refused)


def hasten(connection: Connection, series_ids: Collection[int]) -> None:
    """Make due what workers wrote of these series' results, and did not finish."""
    connection.execute(update(trash).where(trash.c.series_id.in_(series_ids)).values(due_at=NOW))


def retry_refused(connection: Connection) -> None:
    connection.execute(update(trash).where(trash.c.error.is_not(None)).values(due_at=NOW))


def refusals(connection: Connection) -> dict[str, tuple[int, str]]:
    """For each reason that the store has given: how many keys it did not delete, and one of them."""
    query = select(trash.c.error, func.count(), func.min(trash.c.key)).where(trash.c.error.is_not(None))
    return {why: (count, key) for why, count, key in connection.execute(query.group_by(trash.c.error))}


def describe_refusals(connection: Connection) -> list[str]:
    return [
        f"the store would not delete {count:,} files or folders ({why}), such as {key}. "
        "They are kept in the trash, and tried again every hour"
        for why, (count, key) in refusals(connection).items()
    ]


def _delete(store: FileStore, keys: Sequence[str]) -> Mapping[str, str]:
    try:
        store.delete(keys)
    except NotDeleted as error:
        return error.why_by_key
    return {}


def _note_refused(connection: Connection, why_by_key: Mapping[str, str]) -> None:
    for key, why in why_by_key.items():
        values = {"due_at": NOW + RETRY_S, "error": why}
        row = upsert(connection, trash).values(key=key, **values)
        connection.execute(row.on_conflict_do_update(index_elements=["key"], set_=values))
