"""The received DICOM instances. `storage.indexing` adds them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, Row, func, select, update

from storage.records import events, studies
from storage.schema import instances, series


@dataclass(frozen=True)
class Portion:
    """The instances of a series that one transfer was the first to bring: the released ones, or the rest."""

    series_id: int
    first_transfer: str
    released: bool
    first_at: float
    last_at: float


def portions_of(connection: Connection, study_id: int) -> list[Portion]:
    key, at = instances.c["series_id", "first_transfer", "released"], instances.c.arrived_at
    query = select(*key, func.min(at).label("first_at"), func.max(at).label("last_at"))
    query = (
        query.join_from(instances, series)
        .where(series.c.study_id == study_id, instances.c.current)
        .group_by(*key)
    )
    return [Portion(**row._asdict()) for row in connection.execute(query)]


def uids_before(connection: Connection, series_uid: str, arrived_at: float) -> set[str]:
    """The SOP Instance UIDs of a series that had come before this time on the receiver's clock."""
    query = select(instances.c.sop_uid).join(series).where(series.c.series_uid == series_uid)
    return set(connection.scalars(query.where(instances.c.arrived_at < arrived_at)))


def instances_of(connection: Connection, series_id: int, limit: int | None = None) -> list[Row]:
    """The current version of each instance of a series, by SOP Instance UID."""
    query = select(instances).where(instances.c.series_id == series_id, instances.c.current).limit(limit)
    # Sorted here, because each database has its own collation.
    return sorted(connection.execute(query), key=lambda row: row.sop_uid)


def get_instances(connection: Connection, instance_ids: Sequence[int]) -> list[Row]:
    """These versions, current or not, in the order given. They must be of one series."""
    series_id = select(instances.c.series_id).where(instances.c.id.in_(instance_ids[:1])).scalar_subquery()
    by_id = {
        row.id: row for row in connection.execute(select(instances).where(instances.c.series_id == series_id))
    }
    return [by_id[instance_id] for instance_id in instance_ids]


def current_versions(connection: Connection, sop_uids: Sequence[str]) -> list[Row]:
    """The current version under each of these UIDs, in every series that has one."""
    return list(
        connection.execute(select(instances).where(instances.c.sop_uid.in_(sop_uids), instances.c.current))
    )


def note_committed(connection: Connection, sop_uids: Sequence[str]) -> None:
    """Keep the files of these instances' series for as long as their study."""
    own = select(instances.c.series_id).where(instances.c.sop_uid.in_(sop_uids))
    new = select(series.c.id).where(series.c.id.in_(own), ~series.c.committed).order_by(series.c.study_id)
    for series_id in connection.scalars(new).all():
        studies.lock_series(connection, series_id)
        connection.execute(update(series).filter_by(id=series_id).values(committed=True))


def mark_lost(connection: Connection, rows: Collection[Row]) -> None:
    """Record that the stored files of these instances, all of one series, are missing or damaged."""
    if newly_lost := [row for row in rows if not row.lost]:
        series_id = newly_lost[0].series_id
        studies.touch(connection, series_id)
        for row in newly_lost:
            connection.execute(update(instances).filter_by(id=row.id).values(lost=True))
        events.record(
            connection, series_id, "lost", f"{len(newly_lost)} stored images are missing or damaged"
        )
