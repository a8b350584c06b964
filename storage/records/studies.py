"""Studies and their series: locking a study, when to plan it next, and what was planned."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from sqlalchemy import Connection, Row, ScalarSelect, Select, func, select, update

from storage.clock import NOW
from storage.records import events, progress
from storage.records.words import fold
from storage.schema import instances, results, series, studies

PRIOR_WITHIN_STUDIES = 30
"""How many of a patient's CT studies back a prior may lie. Anonymisers can give thousands the same ID."""
_NOT_PLANNED = "its study cannot be planned: see the node's log"


@dataclass(frozen=True)
class StudyTags:
    study_uid: str
    patient_id: str = ""
    patient_name: str = ""
    accession: str = ""
    study_date: str = ""
    description: str = ""


class Choice(StrEnum):
    PENDING = "pending"
    CHOSEN = "chosen"
    SKIPPED = "skipped"
    HELD = "held"


class Origin(StrEnum):
    PRIOR = "prior"
    """Fetched only to be compared with. It gets no result."""
    PULLED = "pulled"
    PUSHED = "pushed"


@dataclass(frozen=True)
class SeriesPlan:
    choice: Choice
    reason: str | None = None
    settled: bool = True
    deliverable: bool = False
    result_id: int | None = None
    fault: str | None = None


def lock(connection: Connection, study_id: int) -> Row | None:
    """Lock a study until the transaction ends. None if retention has deleted it."""
    query = select(studies).where(studies.c.id == study_id).with_for_update(key_share=True)
    return connection.execute(query).first()


def lock_series(connection: Connection, series_id: int) -> None:
    """Lock the study that a series belongs to."""
    if study_id := connection.scalar(select(series.c.study_id).where(series.c.id == series_id)):
        lock(connection, study_id)


def touch(connection: Connection, series_id: int) -> None:
    """Lock the study of a series that is about to change, and have it planned afterwards."""
    study_id = select(series.c.study_id).where(series.c.id == series_id).scalar_subquery()
    connection.execute(update(studies).where(studies.c.id == study_id).values(plan_at=NOW, changed_at=NOW))


def replan(connection: Connection, study_id: int) -> None:
    """Lock a study and have it planned, without making it any younger for retention."""
    connection.execute(update(studies).where(studies.c.id == study_id).values(plan_at=NOW))


def replan_seeking(
    connection: Connection, patient_ids: Collection[str], after_date: str, within_s: float
) -> None:
    """Have the patients' next studies after this date planned, if they seek a prior and are so young."""
    later = (
        select(series.c.study_id)
        .where(series.c.patient_id.in_(patient_ids), series.c.study_date > after_date, series.c.has_ct)
        .group_by(series.c.study_id)
        .order_by(func.min(series.c.study_date))
        .limit(PRIOR_WITHIN_STUDIES)
    )
    seeking = update(studies).where(studies.c.id.in_(later), studies.c.seeks_prior)
    connection.execute(seeking.where(studies.c.changed_at > NOW - within_s).values(plan_at=NOW))


def replan_compared_with(connection: Connection, study_uid: str) -> None:
    compared = select(series.c.study_id).join(results).where(results.c.prior_study_uid == study_uid)
    current = studies.c.id.in_(compared.where(results.c.withdrawn_at.is_(None)))
    connection.execute(update(studies).where(current).values(plan_at=NOW))


def priority_of(series_id: int) -> ScalarSelect[int]:
    """A query for the priority of this series' study."""
    return select(studies.c.priority).join(series).where(series.c.id == series_id).scalar_subquery()


def keep_longer(connection: Connection, series_id: int) -> None:
    """Lock the study of a series, and count its age for retention from now."""
    study_id = select(series.c.study_id).where(series.c.id == series_id).scalar_subquery()
    connection.execute(update(studies).where(studies.c.id == study_id).values(changed_at=NOW))


def series_in_same_study(series_id: int) -> Select[Any]:
    """A query for the IDs of all the series in this one's study, itself included."""
    this, other = series.alias(), series.alias()
    return select(other.c.id).where(other.c.study_id == this.c.study_id, this.c.id == series_id)


def stop_delivery(connection: Connection, series_id: int) -> None:
    """Send no more results of this series' study until the planner has found that they still stand."""
    in_study = series.c.id.in_(series_in_same_study(series_id))
    connection.execute(update(series).where(in_study, series.c.deliverable).values(deliverable=False))


def list_under(connection: Connection, series_id: int, tags: StudyTags) -> None:
    """Set the patient, accession and date under which a series is listed and found."""
    values = {name: getattr(tags, name) for name in ("patient_id", "patient_name", "accession", "study_date")}
    words = fold(f"{tags.patient_id} {tags.patient_name}")
    connection.execute(update(series).where(series.c.id == series_id).values(**values, patient_words=words))


def schedule(connection: Connection, study_id: int, plan_at: float | None) -> None:
    connection.execute(update(studies).where(studies.c.id == study_id).values(plan_at=plan_at))
    progress.note(connection, progress.PLANNING)


def delay_if_due(connection: Connection, study_id: int, after_s: float) -> None:
    """If a study is due for planning, make it due only after this long."""
    due = update(studies).where(studies.c.id == study_id, studies.c.plan_at <= NOW)
    connection.execute(due.values(plan_at=NOW + after_s))


def due_for_planning(connection: Connection, limit: int = 50) -> list[int]:
    query = select(studies.c.id).where(studies.c.plan_at <= NOW)
    return list(connection.scalars(query.order_by(*studies.c["priority", "plan_at"]).limit(limit)))


def get_series(connection: Connection, series_id: int) -> Row:
    return connection.execute(select(series).filter_by(id=series_id)).one()


def existing_series(connection: Connection, series_ids: Collection[int]) -> set[int]:
    return set(connection.scalars(select(series.c.id).where(series.c.id.in_(series_ids))))


def uids_of(connection: Connection, series_id: int) -> tuple[str, str]:
    """The UID of a series' study, and its own."""
    query = select(studies.c.study_uid, series.c.series_uid).join_from(series, studies)
    study_uid, series_uid = connection.execute(query.where(series.c.id == series_id)).one()
    return study_uid, series_uid


def series_of(connection: Connection, study_id: int) -> list[Row]:
    return list(connection.execute(select(series).where(series.c.study_id == study_id).order_by(series.c.id)))


def ct_held(connection: Connection, study_uid: str) -> tuple[str | None, dict[str, tuple[int, bool]]]:
    """A study's origin and, by series UID, the count of sound images and whether all were released."""
    origin = connection.scalar(select(studies.c.origin).filter_by(study_uid=study_uid))
    sound = instances.c.current & ~instances.c.lost & ~instances.c.damaged
    query = (
        select(series.c.series_uid, func.count().filter(sound), func.count().filter(~instances.c.released))
        .select_from(instances.join(series).join(studies))
        .where(studies.c.study_uid == study_uid)
        .group_by(series.c.series_uid)
    )
    return origin, {uid: (count, not unreleased) for uid, count, unreleased in connection.execute(query)}


def record_plan(connection: Connection, row: Row, plan: SeriesPlan) -> None:
    """Store the plan for a series. `row` is the series as it was before."""
    before = SeriesPlan(row.choice, row.reason, row.settled, row.deliverable, row.result_id, row.fault)
    if plan == before:
        return
    connection.execute(update(series).where(series.c.id == row.id).values(**vars(plan)))
    if plan.settled and (not before.settled or plan.choice != before.choice):
        because = f": {plan.reason}" if plan.reason else ""
        events.record(connection, row.id, plan.choice, events.counted(row.instances, "image") + because)


def faults(connection: Connection, limit: int) -> dict[int, str]:
    """The faults of at most `limit` series, by series ID."""
    query = select(series.c.id, series.c.fault).where(series.c.fault.is_not(None))
    return dict(connection.execute(query.order_by(series.c.fault, series.c.id).limit(limit)).all())


def count_faults(connection: Connection) -> int:
    return connection.execute(select(func.count()).where(series.c.fault.is_not(None))).scalar_one()


def note_other_objects(connection: Connection, row: Row, other_objects: bool) -> None:
    """Record whether a series is known not to be axial CT. If it is, retention deletes its files early."""
    if other_objects != (row.other_objects_since is not None):
        since = NOW if other_objects else None
        connection.execute(update(series).filter_by(id=row.id).values(other_objects_since=since))


def record_planning_failure(connection: Connection, study_id: int, after_s: float, why: str) -> None:
    """Have a study planned again after `after_s`, and say why on each series that waits for it."""
    connection.execute(update(studies).where(studies.c.id == study_id).values(plan_at=NOW + after_s))
    connection.execute(
        update(series).where(series.c.study_id == study_id, ~series.c.settled).values(reason=why)
    )
    # A study whose planning is delayed is never overdue, so only a fault makes it show.
    connection.execute(update(series).where(series.c.study_id == study_id).values(fault=_NOT_PLANNED))


def count_unplannable(connection: Connection) -> int:
    """How many studies failed the last time that they were planned."""
    query = select(func.count(series.c.study_id.distinct())).where(series.c.fault == _NOT_PLANNED)
    return connection.execute(query).scalar_one()
