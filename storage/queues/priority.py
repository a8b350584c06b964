"""Changing the priority of a study, and with it that of its waiting work."""

from sqlalchemy import Connection, select, update

from storage import priorities
from storage.clock import NOW
from storage.records import events
from storage.records import studies as study_rows
from storage.schema import builds, jobs, prior_queries, series, studies


def set_priority(connection: Connection, study_id: int, priority: int) -> None:
    """The study is planned again, which passes its priority on to its prior."""
    connection.execute(update(studies).filter_by(id=study_id).values(priority=priority, plan_at=NOW))
    members = select(series.c.id).filter_by(study_id=study_id)
    for table in (jobs, builds):
        connection.execute(update(table).where(table.c.series_id.in_(members)).values(priority=priority))
    connection.execute(update(prior_queries).filter_by(study_id=study_id).values(priority=priority))


def set_for_series(connection: Connection, series_id: int, priority: int) -> None:
    set_priority(connection, study_rows.get_series(connection, series_id).study_id, priority)


def move_up(connection: Connection, series_id: int) -> None:
    """Put the study of this series ahead of all others that have not been moved up."""
    set_for_series(connection, series_id, priorities.MOVED_UP)
    events.record(connection, series_id, "moved up")


def priorities_in_work(connection: Connection) -> list[int]:
    """The priority of each study that is not live, has come, and is not finished, most urgent first."""
    waiting = select(*studies.c["id", "priority"]).where(studies.c.plan_at.is_not(None))
    with_work = (
        select(series.c.study_id, table.c.priority)
        .join_from(table, series)
        .where(table.c.due_at.is_not(None))
        for table in (jobs, builds)
    )
    rows = waiting.union(*with_work).subquery()
    return sorted(connection.scalars(select(rows.c.priority).where(rows.c.priority > priorities.LIVE)))
