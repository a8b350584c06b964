"""The queue of queries that ask an archive for the earlier studies of a study's patient."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Row, select

from storage.database import Database
from storage.queues import archive_requests, leases
from storage.queues.leases import Lease
from storage.records import studies
from storage.schema import prior_queries
from storage.upsert import upsert

PATIENCE = 3
"""After so many failures no result waits for the query any longer."""


def ask(connection: Connection, study: Row, patient_id: str, before_date: str, archive: str) -> None:
    """Queue a query, unless the archive has been asked this already."""
    key = {"study_id": study.id, "patient_id": patient_id, "before_date": before_date, "archive": archive}
    new = upsert(connection, prior_queries).values(**key, **archive_requests.fresh(), priority=study.priority)
    connection.execute(new.on_conflict_do_nothing())


def queries_of(connection: Connection, study_id: int, patient_id: str, before_date: str) -> list[Row]:
    query = select(prior_queries).filter_by(study_id=study_id, patient_id=patient_id, before_date=before_date)
    return list(connection.execute(query.order_by(prior_queries.c.id)))


def claim(database: Database, archive: str, lease_s: float) -> Row | None:
    # One that keeps failing must not use up the time that a new study waits for its answer.
    order = prior_queries.c["failures", "priority", "due_at"]
    return leases.claim(database, prior_queries, lease_s, prior_queries.c.archive == archive, order=order)


def finish(connection: Connection, query: Row, answer: Sequence[dict[str, Any]]) -> None:
    studies.replan(connection, query.study_id)
    lease = Lease(prior_queries, query.id, query.token)
    leases.write(connection, lease, answer=list(answer), **archive_requests.ended("done"))


def fail(connection: Connection, query: Row, error: str, *, for_good: bool) -> None:
    if query.failures < PATIENCE:
        studies.replan(connection, query.study_id)
    archive_requests.fail(connection, Lease(prior_queries, query.id, query.token), error, for_good=for_good)
