"""The queue of studies that are to be fetched from an archive, as a prior or for a pull."""

from collections.abc import Collection

from sqlalchemy import ColumnElement, Connection, Row, func, insert, select, update

from storage.clock import NOW
from storage.database import Database
from storage.queues import archive_requests, leases
from storage.queues.leases import Lease
from storage.records import studies as study_rows
from storage.schema import fetches, pulls, studies

FOR_A_PRIOR = fetches.c.pull_id.is_(None)
GIVE_UP_ON_PRIOR_S = 24 * 3600.0
"""For how long an absent archive is asked for a prior, and then for its images."""
LATE_IMAGES_S = 300.0
"""For how long after a C-MOVE its images may still come. Some archives answer first, and send later."""


def fetches_of(connection: Connection, study_uid: str) -> list[Row]:
    """A study's fetches, oldest first, each with `deliver` from its pull."""
    query = select(fetches, pulls.c.deliver).outerjoin(pulls).where(fetches.c.study_uid == study_uid)
    return list(connection.execute(query.order_by(fetches.c.id)))


def enqueue_prior(
    connection: Connection, archive: str, study_uid: str, patient_id: str, priority: int, study_date: str = ""
) -> None:
    values = {"archive": archive, "study_uid": study_uid, "patient_id": patient_id, "priority": priority}
    connection.execute(insert(fetches).values(**values, study_date=study_date, **archive_requests.fresh()))


def hasten(connection: Connection, fetch: Row, priority: int) -> None:
    if priority < fetch.priority:
        connection.execute(update(fetches).filter_by(id=fetch.id).values(priority=priority))


def latest_date_to_be_pulled(connection: Connection, patient_id: str, before_date: str) -> str:
    """The date of the patient's latest study before this date that a pull has yet to fetch, or ""."""
    waiting = (fetches.c.patient_id == patient_id, fetches.c.state == "open", ~FOR_A_PRIOR)
    query = select(func.max(fetches.c.study_date)).where(*waiting, fetches.c.study_date < before_date)
    return connection.scalar(query) or ""


def any_due(connection: Connection, *where: ColumnElement[bool]) -> bool:
    return connection.scalar(select(fetches.c.id).where(fetches.c.due_at <= NOW, *where).limit(1)) is not None


def claim(database: Database, lease_s: float, *where: ColumnElement[bool]) -> Row | None:
    return leases.claim(database, fetches, lease_s, *where, order=fetches.c["priority", "id"])


def lease_of(fetch: Row) -> Lease:
    return Lease(fetches, fetch.id, fetch.token)


def note_start(connection: Connection, fetch: Row, *, by_move: bool) -> None:
    """Record that images are about to be asked for."""
    leases.write(
        connection, lease_of(fetch), started=True, moved_until=NOW + LATE_IMAGES_S if by_move else None
    )


def finish(connection: Connection, fetch: Row) -> None:
    _before_the_end(connection, fetch)
    leases.write(connection, lease_of(fetch), **archive_requests.ended("done"))


def fail(connection: Connection, fetch: Row, error: str, *, for_good: bool) -> None:
    _before_the_end(connection, fetch)
    archive_requests.fail(connection, lease_of(fetch), error, for_good=for_good)


def put_back(connection: Connection, fetch: Row, why: str) -> None:
    """Return a fetch that could not be tried, through no fault of its own."""
    _before_the_end(connection, fetch)
    leases.write(connection, lease_of(fetch), **leases.reopened(), error=why)


def may_have_moved(connection: Connection, own: Collection[Row], arrived_at: float) -> bool:
    """Whether an image that names no Move Originator may yet have come through one of these fetches.

    That attribute is optional (PS3.7 9.1.1), so for an archive that never gives it the time must tell.
    """
    for fetch in own:
        if fetch.moved_until is not None and (fetch.claimed or arrived_at <= fetch.moved_until):
            naming = select(fetches.c.id).where(
                fetches.c.archive == fetch.archive, fetches.c.names_originator
            )
            if connection.scalar(naming.limit(1)) is None:
                return True
    return False


def note_originator_named(connection: Connection, own: Collection[Row]) -> None:
    if moves := [fetch.id for fetch in own if fetch.moved_until is not None and not fetch.names_originator]:
        connection.execute(update(fetches).where(fetches.c.id.in_(moves)).values(names_originator=True))


def _before_the_end(connection: Connection, fetch: Row) -> None:
    """Have the fetched study planned, and those that may be waiting for it as their prior."""
    if study_id := connection.scalar(select(studies.c.id).filter_by(study_uid=fetch.study_uid)):
        study_rows.replan(connection, study_id)
    if fetch.pull_id is None:
        study_rows.replan_seeking(
            connection, [fetch.patient_id], fetch.study_date, within_s=3 * GIVE_UP_ON_PRIOR_S
        )
    moved = update(fetches).where(lease_of(fetch).row, fetches.c.moved_until.is_not(None))
    connection.execute(moved.values(moved_until=NOW + LATE_IMAGES_S))
