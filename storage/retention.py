"""Deleting old studies, and the files of objects that will never be analysed."""

from typing import Any

from sqlalchemy import Select, Table, delete, exists, select, update

from storage.clock import NOW
from storage.database import Database
from storage.files import trash
from storage.records import events
from storage.records import studies as study_rows
from storage.schema import builds, fetches, instances, jobs, losses, pulls, results, series, studies
from storage.worklist import FINISHED, STATE


def delete_finished(database: Database, older_than_s: float) -> int:
    """Delete the studies in which everything is delivered or skipped and nothing has happened for so long.

    Their files go to the trash. Returns how many studies there were.
    """
    old = studies.alias()
    unfinished = exists().where(series.c.study_id == old.c.id, STATE.not_in(FINISHED))
    # A result that waits to be repaired leaves the state of its series as it is.
    building = old.c.id.in_(select(series.c.study_id).join_from(builds, series))
    # A compared result holds what it shows of its prior, but making it again takes the prior's images.
    compared = select(results.c.id).select_from(results.join(series).join(studies))
    needed = compared.where(
        results.c.prior_study_uid == old.c.study_uid,
        results.c.withdrawn_at.is_(None),
        studies.c.changed_at >= NOW - older_than_s,
    ).exists()
    is_old = (old.c.changed_at < NOW - older_than_s) & old.c.plan_at.is_(None)
    expired = select(old.c.id).where(is_old, ~old.c.keep, ~building, ~unfinished, ~needed)
    with database.reading() as connection:
        candidates = list(connection.scalars(expired))
    deleted = 0
    for study_id in candidates:
        with database.writing() as connection:
            study = study_rows.lock(connection, study_id)
            if study is None or connection.scalar(expired.where(old.c.id == study_id)) is None:
                continue
            members = select(series.c.id).where(series.c.study_id == study_id)
            for table, key in ((instances, instances.c.file), (results, results.c.folder)):
                trash.discard(
                    connection, connection.scalars(select(key).where(table.c.series_id.in_(members))).all()
                )
            connection.execute(delete(losses).filter_by(study_uid=study.study_uid))
            connection.execute(delete(studies).where(studies.c.id == study_id))
            deleted += 1
    return deleted


def delete_other_objects(database: Database, older_than_s: float) -> int:
    """Move to the trash the files of series that have been known for so long not to be axial CT.

    Their rows and history stay. Returns how many files there were.
    """
    expired = (
        select(series.c.id)
        .join(studies)
        .where(
            series.c.other_objects_since < NOW - older_than_s,
            series.c.last_image_at < NOW - older_than_s,
            ~series.c.committed,
            studies.c.plan_at.is_(None),
        )
    )
    with database.reading() as connection:
        candidates = list(connection.scalars(expired))
    deleted = 0
    for series_id in candidates:
        with database.writing() as connection:
            study_rows.lock_series(connection, series_id)
            if connection.scalar(expired.where(series.c.id == series_id)) is None:
                continue
            # Earlier versions of its instances may have been axial CT, from which a result was made.
            never_analysed = instances.c.current | ~exists().where(jobs.c.series_id == series_id)
            stored = (instances.c.series_id == series_id, instances.c.file != "", never_analysed)
            if keys := connection.scalars(select(instances.c.file).where(*stored)).all():
                trash.discard(connection, keys)
                connection.execute(update(instances).where(*stored).values(file="", lost=False))
                events.record(connection, series_id, "deleted", f"the files of {len(keys)} objects")
            connection.execute(update(series).filter_by(id=series_id).values(other_objects_since=None))
            deleted += len(keys)
    return deleted


def delete_stray_losses(database: Database, older_than_s: float) -> None:
    """Forget old losses that bear on no study. The others must stay for as long as their study does."""
    stray = select(losses.c.id).where(
        losses.c.noted_at < NOW - older_than_s,
        ~exists().where(studies.c.study_uid == losses.c.study_uid),
        (losses.c.study_uid != "") | ~exists().where(instances.c.transfer == losses.c.transfer),
    )
    _delete(database, losses, stray)


def delete_old_requests(database: Database, older_than_s: float) -> None:
    """Forget the ended fetches whose studies are not here, and then the pulls that have none left."""
    running = select(fetches.c.pull_id).where(fetches.c.due_at.is_not(None), fetches.c.pull_id.is_not(None))
    old_fetches = select(fetches.c.id).where(
        fetches.c.ended_at < NOW - older_than_s,
        ~exists().where(studies.c.study_uid == fetches.c.study_uid),
        fetches.c.pull_id.is_(None) | fetches.c.pull_id.not_in(running.correlate(None)),
    )
    old_pulls = select(pulls.c.id).where(
        pulls.c.ended_at < NOW - older_than_s, ~exists().where(fetches.c.pull_id == pulls.c.id)
    )
    _delete(database, fetches, old_fetches)
    _delete(database, pulls, old_pulls)


def _delete(database: Database, table: Table, ids: Select[Any]) -> None:
    """Take the write lock only if there is something to delete."""
    with database.reading() as connection:
        if connection.scalar(ids.limit(1)) is None:
            return
    with database.writing() as connection:
        connection.execute(delete(table).where(table.c.id.in_(ids.correlate(None))))
