"""The job queue. A job analyses one set of a series' images with one model and its settings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, ScalarSelect, delete, insert, select, update

from storage import priorities, schema
from storage.clock import NOW
from storage.database import Database
from storage.queues import leases
from storage.queues.leases import Lease
from storage.records import events, priors, studies
from storage.schema import builds, jobs, series

_TAKEN_WITHIN_S = 0.5
_FRESH = {
    "current": True,
    "failures": 0,
    "error": None,
    "reason": None,
    "unreadable": False,
    "findings": None,
}


@dataclass(frozen=True)
class ModelConfig:
    """What decides a job's findings, apart from its images."""

    model: str
    """The model's version, which is a digest of its content."""
    settings: str = ""


@dataclass(frozen=True)
class Job:
    lease: Lease
    series_id: int
    input: dict[str, Any]
    failures: int
    priority: int


def current_job(connection: Connection, series_id: int) -> Row | None:
    """The row, with `has_findings` in place of the findings."""
    columns = (column for column in jobs.c if column is not jobs.c.findings)
    query = select(*columns, jobs.c.findings.is_not(None).label("has_findings"))
    return connection.execute(query.where(jobs.c.series_id == series_id, jobs.c.current)).first()


def findings_of(connection: Connection, job_id: int, run: int) -> str:
    """The findings of one run of a job. Raises `LeaseLost` if the job has been queued again since."""
    findings = connection.scalar(select(jobs.c.findings).filter_by(id=job_id, run=run))
    if findings is None:
        raise leases.LeaseLost
    return findings


def enqueue(
    connection: Connection, series_id: int, images: str, job_input: dict[str, Any], config: ModelConfig
) -> None:
    """Make this the series' current job. `images` is a digest of its instances."""
    drop_current(connection, series_id)
    key = {"series_id": series_id, "images": images, **vars(config)}
    values = {**_FRESH, **leases.reopened(), "input": job_input, "priority": studies.priority_of(series_id)}
    if not connection.execute(update(jobs).filter_by(**key).values(**values, run=jobs.c.run + 1)).rowcount:
        connection.execute(insert(jobs).values(**key, **values))
    events.record(connection, series_id, "queued", f"for model {config.model}")


def drop_current(connection: Connection, series_id: int) -> None:
    """Leave the series without a current job. A worker that is running it loses its lease."""
    current = update(jobs).where(jobs.c.series_id == series_id, jobs.c.current)
    connection.execute(current.where(jobs.c.state == "open").values(leases.closed("cancelled")))
    connection.execute(current.values(current=False, findings=None))


def retry(connection: Connection, series_id: int) -> None:
    """Have a series chosen and analysed afresh, with the model that the node now runs."""
    studies.touch(connection, series_id)
    drop_current(connection, series_id)
    in_study = builds.c.series_id.in_(studies.series_in_same_study(series_id))
    connection.execute(delete(builds).where(in_study, builds.c.state == "failed"))
    studies.stop_delivery(connection, series_id)
    priors.forget_search(connection, series_id)
    pending = {"choice": "pending", "reason": None, "fault": None}
    connection.execute(update(series).where(series.c.id == series_id).values(pending))
    events.record(connection, series_id, "retry asked")


def replan_waiting(connection: Connection) -> None:
    """Have every study with an open job planned again, as the model may have changed since it was queued."""
    waiting = select(series.c.study_id).join_from(jobs, series).where(jobs.c.due_at.is_not(None))
    connection.execute(update(schema.studies).where(schema.studies.c.id.in_(waiting)).values(plan_at=NOW))


def claim(database: Database, config: ModelConfig, lease_s: float) -> Job | None:
    row = leases.claim(database, jobs, lease_s, _asks_for(config), order=jobs.c["priority", "due_at"])
    if row is None:
        return None
    return Job(Lease(jobs, row.id, row.token), row.series_id, row.input, row.failures, row.priority)


def first_priority(config: ModelConfig, due_for_s: float = 0.0) -> ScalarSelect[int]:
    """A query for the priority of the next job, of those that have been due for so long. Null if none has."""
    due = select(jobs.c.priority).where(_asks_for(config), jobs.c.due_at <= NOW - due_for_s)
    return due.order_by(jobs.c.priority).limit(1).scalar_subquery()


def is_live_job_waiting(database: Database, config: ModelConfig) -> bool:
    """Whether a live study's job has been due for so long that a free worker would have taken it."""
    with database.reading() as connection:
        return bool(connection.scalar(select(first_priority(config, _TAKEN_WITHIN_S) <= priorities.LIVE)))


def are_analysed(connection: Connection, job_ids: Sequence[int]) -> bool:
    """Whether all these jobs are done, and found a spine."""
    analysed = (jobs.c.state == "done") & jobs.c.reason.is_(None)
    return connection.scalar(select(jobs.c.id).where(jobs.c.id.in_(job_ids), ~analysed).limit(1)) is None


def finish(
    connection: Connection, job: Job, findings: str, reason: str | None = None, *, unreadable: bool = False
) -> None:
    """Store a job's findings. `reason` says why the series was not analysed, if it was not."""
    studies.touch(connection, job.series_id)
    leases.write(
        connection,
        job.lease,
        findings=findings,
        reason=reason,
        unreadable=unreadable,
        **leases.closed("done"),
    )


def _asks_for(config: ModelConfig) -> ColumnElement[bool]:
    return (jobs.c.model == config.model) & (jobs.c.settings == config.settings)
