"""The build queue. A build makes a study's result from its finished jobs, or repairs the result's files."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row, delete, func, insert, select, update

from storage import priorities
from storage.database import Database
from storage.queues import leases
from storage.queues.jobs import ModelConfig, are_analysed, first_priority
from storage.queues.leases import Lease
from storage.records import events, priors, studies
from storage.schema import builds, jobs, results, series


@dataclass(frozen=True)
class Build:
    lease: Lease
    series_id: int
    input: dict[str, Any]
    failures: int
    result_id: int | None
    """The result whose damaged files are to be made again, or None for a new result."""


def builds_of(connection: Connection, study_id: int) -> list[Row]:
    return list(connection.execute(select(builds).join(series).where(series.c.study_id == study_id)))


def enqueue(
    connection: Connection, series_id: int, result_input: dict[str, Any], job_ids: Sequence[int]
) -> None:
    """Queue a build, which waits until its jobs are done."""
    values = leases.reopened() if are_analysed(connection, job_ids) else leases.closed("waiting")
    # A reader is waiting for a signed result.
    values["priority"] = priorities.LIVE if result_input.get("review_id") else studies.priority_of(series_id)
    connection.execute(
        insert(builds).values(series_id=series_id, input=result_input, job_ids=list(job_ids), **values)
    )


def enqueue_repair(connection: Connection, result_id: int) -> None:
    """Have the damaged files of a result made again, unless that is queued or its series has a fault."""
    result = connection.execute(select(results.c.series_id, results.c.input).filter_by(id=result_id)).one()
    studies.lock_series(connection, result.series_id)
    queued = select(builds.c.id).filter_by(result_id=result_id)
    faulty = select(series.c.id).where(series.c.result_id == result_id, series.c.fault.is_not(None))
    if not connection.scalar(select(queued.exists() | faulty.exists())):
        connection.execute(
            insert(builds).values(result_id=result_id, **result._asdict(), **leases.reopened())
        )
        events.record(connection, result.series_id, "damaged", f"files of result {result_id} in the store")


def cancel(connection: Connection, build_id: int) -> None:
    connection.execute(delete(builds).filter_by(id=build_id))


def claim(database: Database, lease_s: float, before_jobs_of: ModelConfig | None = None) -> Build | None:
    """Claim the next build, unless a more urgent job is due. A job of a prior is not more urgent."""
    own = builds.c.priority
    in_turn = [own <= func.coalesce(first_priority(before_jobs_of) + 1, own)] if before_jobs_of else []
    row = leases.claim(database, builds, lease_s, *in_turn, order=builds.c["priority", "due_at"])
    return _build(row) if row else None


def claim_after(connection: Connection, job: Lease, series_id: int, lease_s: float) -> Build | None:
    """Claim the build that waited only for this job. Call it in the transaction that finishes the job.

    The worker still has that series in memory, so it need not be read again.
    """
    waiting = select(builds.c.id, builds.c.job_ids).filter_by(state="waiting")
    for row in connection.execute(
        waiting.where(builds.c.series_id.in_(studies.series_in_same_study(series_id)))
    ).all():
        if job.id in row.job_ids and are_analysed(connection, row.job_ids):
            claimed = leases.claim_row(connection, builds, row.id, lease_s)
            return _build(claimed) if claimed else None
    return None


def finish(connection: Connection, build: Build) -> None:
    """End a build. Its result is to be recorded in the same transaction."""
    studies.touch(connection, build.series_id)
    if not connection.execute(delete(builds).where(build.lease.row)).rowcount:
        raise leases.LeaseLost


def refuse_prior(connection: Connection, build: Build, reason: str, *, other_person: bool = False) -> None:
    """End a build whose prior is of no use. The planner goes on to the next."""
    finish(connection, build)
    prior = build.input["prior"]
    refusal = priors.Refusal(prior["images_of_both"], reason, other_person)
    priors.add_refusal(connection, build.series_id, prior["study_uid"], refusal)


def give_up_comparing(connection: Connection, row: Row) -> bool:
    """End a claimed build that keeps failing, if it compares. A prior must never cost a study its result."""
    if compares := bool(row.input.get("prior") and not (row.result_id or row.input["review_id"])):
        refuse_prior(connection, _build(row), "the comparison with an earlier CT failed")
    return compares


def set_jobs_aside(connection: Connection, build: Row, why: str) -> None:
    """Fail the jobs of a build that keeps crashing, so that the study gets another result."""
    connection.execute(
        update(jobs).where(jobs.c.id.in_(build.job_ids)).values(error=why, **leases.closed("failed"))
    )


def _build(row: Row) -> Build:
    return Build(Lease(builds, row.id, row.token), row.series_id, row.input, row.failures, row.result_id)
