"""Changing the priority of a study, and with it that of its waiting work."""

from sqlalchemy import Connection, Subquery, exists, select, update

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


def move_up(connection: Connection, series_id: int) -> bool:
    """Put the study of this series ahead of those that were not moved up. False if it is finished."""
    study_id, in_work = study_rows.get_series(connection, series_id).study_id, _studies_in_work()
    if not connection.scalar(select(exists().where(in_work.c.id == study_id))):
        return False
    set_priority(connection, study_id, priorities.MOVED_UP)
    events.record(connection, series_id, "moved up")
    return True


def priorities_in_work(connection: Connection) -> list[int]:
    """The priority of each study that is not live, has come, and is not finished, most urgent first."""
    priority = _studies_in_work().c.priority
    return sorted(connection.scalars(select(priority).where(priority > priorities.LIVE)))


def _studies_in_work() -> Subquery:
    """The ID and priority of each study that is still to be planned, analysed or built."""
    waiting = select(*studies.c["id", "priority"]).where(studies.c.plan_at.is_not(None))
    with_work = (
        select(series.c.study_id, table.c.priority)
        .join_from(table, series)
        .where(table.c.due_at.is_not(None))
        for table in (jobs, builds)
    )
    return waiting.union(*with_work).subquery()
