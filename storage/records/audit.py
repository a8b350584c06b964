"""Who saw and changed what. Entries name a study by its UID, and outlive it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

from sqlalchemy import Connection, func, insert, select, update

from storage.clock import NOW
from storage.database import Database
from storage.schema import audit, series, studies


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


_SHOWN = [audit.c[field.name] for field in fields(AuditEntry)]


def record(
    connection: Connection,
    actor: Actor,
    action: str,
    job_id: int | None = None,
    detail: str = "",
    *,
    study_uid: str | None = None,
) -> None:
    """`study_uid` is by default that of the job."""
    of_job = select(studies.c.study_uid).join(series).where(series.c.id == job_id).scalar_subquery()
    connection.execute(
        insert(audit).values(
            at=NOW,
            user_name=actor.name,
            address=actor.address,
            action=action,
            job_id=job_id,
            study_uid=study_uid or of_job,
            detail=detail,
            forward_at=NOW,
        )
    )


def entries(
    connection: Connection,
    *,
    user: str | None = None,
    job_id: int | None = None,
    before: int | None = None,
    limit: int,
) -> list[AuditEntry]:
    """Newest first. `before` is the ID of the last entry of the previous page."""
    query = select(*_SHOWN).order_by(audit.c.id.desc()).limit(limit)
    if user:
        query = query.where(audit.c.user_name == user)
    if job_id:
        query = query.where(audit.c.job_id == job_id)
    if before:
        query = query.where(audit.c.id < before)
    return [AuditEntry(**row._asdict()) for row in connection.execute(query)]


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
