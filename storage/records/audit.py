"""Who saw and changed what. An entry names its study and patient as they then were, and outlives them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from datetime import date, datetime, time
from typing import Any

from sqlalchemy import ColumnElement, Connection, func, insert, select, union, update

from storage.clock import NOW
from storage.database import Database
from storage.records.events import counted
from storage.records.studies import StudyTags
from storage.records.words import fold, holds
from storage.schema import audit, series, studies

FAILED_LOGIN, REFUSED = "failed to log in", "was refused"
REFUSALS = (FAILED_LOGIN, REFUSED)
"""The actions of attempts that did not succeed."""
LISTED_JOBS, EXPORTED_JOBS, PULLED = "listed jobs", "exported jobs", "pulled"
READ_TRAIL, EXPORTED_TRAIL = "read the audit trail", "exported the audit trail"
SEARCHES = (LISTED_JOBS, EXPORTED_JOBS, PULLED, READ_TRAIL, EXPORTED_TRAIL)
"""The actions whose detail holds what a user typed, which may name a patient."""
_UPLOADED = "uploaded"


@dataclass(frozen=True)
class Actor:
    name: str
    address: str


@dataclass(frozen=True)
class AuditEntry:
    id: int
    at: float
    user_name: str
    address: str
    action: str
    job_id: int | None
    study_uid: str | None
    detail: str
    patient_id: str
    patient_name: str
    accession: str


@dataclass(frozen=True)
class Search:
    """An entry must meet all that is given."""

    user: str = ""
    job: int | None = None
    """The job's entries, and those of its study as a whole, such as the upload."""
    study: str = ""
    patient: str = ""
    """Parts of a name or an ID."""
    accession: str = ""
    """Part of an accession number."""
    since: date | None = None
    until: date | None = None
    """The first and last day of the entries, in this machine's time zone."""
    refused: bool = False
    before: int | None = None
    """The ID of the last entry of the previous page."""


_SHOWN = [audit.c[field.name] for field in fields(AuditEntry)]
PATIENT_COLUMNS = ("patient_id", "patient_name", "accession")


def record(
    connection: Connection,
    actor: Actor,
    action: str,
    job_id: int | None = None,
    detail: str = "",
    *,
    study: StudyTags | None = None,
) -> None:
    """`study` is by default that of the job."""
    entry = {"user_name": actor.name, "address": actor.address, "action": action, "detail": detail}
    about = _about(study or _study_of(connection, job_id))
    connection.execute(insert(audit).values(at=NOW, job_id=job_id, forward_at=NOW, **entry, **about))


def record_upload(connection: Connection, actor: Actor, objects: Iterable[StudyTags]) -> None:
    """One entry for each study and patient among the objects."""
    for study, count in Counter(replace(each, study_date="", description="") for each in objects).items():
        record(connection, actor, _UPLOADED, detail=counted(count, "object"), study=study)


def _study_of(connection: Connection, job_id: int | None) -> StudyTags | None:
    query = select(studies.c.study_uid, *series.c[PATIENT_COLUMNS]).join_from(series, studies)
    row = connection.execute(query.where(series.c.id == job_id)).first() if job_id else None
    return StudyTags(**row._asdict()) if row else None


def _about(study: StudyTags | None) -> dict[str, Any]:
    if study is None:
        return {}
    words = fold(f"{study.patient_id} {study.patient_name}")
    patient = {name: getattr(study, name) for name in PATIENT_COLUMNS}
    return patient | {"patient_words": words, "study_uid": study.study_uid or None}


def entries(connection: Connection, search: Search, limit: int) -> list[AuditEntry]:
    """Newest first."""
    query = select(*_SHOWN).where(*_conditions(search)).order_by(audit.c.id.desc()).limit(limit)
    return [AuditEntry(*row) for row in connection.execute(query)]


def _conditions(search: Search) -> Iterator[ColumnElement[bool]]:
    if search.user:
        yield audit.c.user_name == search.user
    if search.job:
        yield (audit.c.job_id == search.job) | (audit.c.job_id.is_(None) & _in_study_of(search.job))
    if search.study:
        # Version 0.1.0 listed an upload's studies only in the detail.
        is_listed = (audit.c.detail + ",").contains(f" {search.study},", autoescape=True)
        yield (audit.c.study_uid == search.study) | ((audit.c.action == _UPLOADED) & is_listed)
    if search.patient:
        for word in fold(search.patient).split() or [search.patient]:
            yield holds(audit.c.patient_words, word)
    if search.accession:
        yield audit.c.accession.icontains(search.accession, autoescape=True)
    if search.since:
        yield audit.c.at >= datetime.combine(search.since, time.min).timestamp()
    if search.until:
        yield audit.c.at <= datetime.combine(search.until, time.max).timestamp()
    if search.refused:
        yield audit.c.action.in_(REFUSALS)
    if search.before:
        yield audit.c.id < search.before


def _in_study_of(job_id: int) -> ColumnElement[bool]:
    """After retention, only the job's own entries still say which study that was."""
    own = audit.alias()
    held = select(studies.c.study_uid).join(series).where(series.c.id == job_id)
    return audit.c.study_uid.in_(union(held, select(own.c.study_uid).where(own.c.job_id == job_id)))


def held_jobs(connection: Connection, found: Sequence[AuditEntry]) -> set[int]:
    """The jobs of these entries that the node still has."""
    return set(connection.scalars(select(series.c.id).where(series.c.id.in_({e.job_id for e in found}))))


def claim_for_forwarding(database: Database, lease_s: float) -> list[AuditEntry]:
    """A batch of entries that have not gone to syslog, oldest first. No other node takes them for so long."""
    due = select(audit.c.id).where(audit.c.forward_at <= NOW).order_by(audit.c.forward_at).limit(500)
    with database.reading() as connection:
        if connection.scalar(due) is None:
            return []
    with database.writing() as connection:
        ids = connection.scalars(due.with_for_update(skip_locked=True)).all()
        claim = update(audit).where(audit.c.id.in_(ids)).values(forward_at=NOW + lease_s).returning(*_SHOWN)
        return sorted((AuditEntry(*row) for row in connection.execute(claim)), key=lambda entry: entry.id)


def note_forwarded(connection: Connection, sent: Sequence[AuditEntry]) -> None:
    connection.execute(
        update(audit).where(audit.c.id.in_([each.id for each in sent])).values(forward_at=None)
    )


def count_unforwarded(connection: Connection) -> int:
    return connection.execute(select(func.count()).where(audit.c.forward_at.is_not(None))).scalar_one()
