"""Who saw and changed what. Entries name a study by its UID, and outlive it."""

from dataclasses import dataclass, fields

from sqlalchemy import Connection, insert, select

from storage.clock import NOW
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
