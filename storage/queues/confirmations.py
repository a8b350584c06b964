"""A delivery's storage commitment: it stays open until the archive has confirmed what it was sent.

The report may come to any process, even while a dispatcher holds the delivery. So it is only recorded, and
the next dispatcher to claim the delivery acts on it. The end of the wait makes the delivery due as well.
"""

from collections.abc import Collection

from sqlalchemy import Connection, case, select, update

from storage.clock import NOW
from storage.queues import leases
from storage.queues.deliveries import Delivery
from storage.records import events
from storage.schema import deliveries


def set_transaction(connection: Connection, delivery: Delivery, transaction_uid: str | None) -> None:
    """Record a request before it is made, since the report can overtake its response. None forgets it."""
    transaction = {"transaction_uid": transaction_uid, "commitment_report": None}
    leases.write(connection, delivery.lease, **delivery.progress, **transaction)


def is_reported(connection: Connection, delivery: Delivery) -> bool:
    return connection.scalar(select(deliveries.c.commitment_report).where(delivery.lease.row)) is not None


def await_report(connection: Connection, delivery: Delivery, wait_s: float, remarks: str) -> None:
    """Give up the claim until the report has come, or `wait_s` has passed."""
    due_at = case((deliveries.c.commitment_report.is_(None), NOW + wait_s), else_=NOW)
    # Why it had to be sent again stays in view, and an outage that has passed does not.
    error = case((deliveries.c.refusals > 0, deliveries.c.error))
    leases.write(connection, delivery.lease, error=error, **leases.reopened() | {"due_at": due_at})
    detail = f"{delivery}: {len(delivery.unconfirmed)} objects wait for storage commitment"
    events.record(connection, delivery.series_id, "unconfirmed", "; ".join(filter(None, [detail, remarks])))


def record_report(
    connection: Connection,
    transaction_uid: str,
    destinations: Collection[str],
    committed: Collection[str],
    failures: str,
) -> None:
    """Record the report of one of these destinations, if a delivery waits for it."""
    waiting = select(deliveries).filter_by(state="open", transaction_uid=transaction_uid)
    row = connection.execute(
        waiting.where(deliveries.c.destination.in_(list(destinations))).with_for_update()
    ).first()
    if row is not None:
        connection.execute(
            update(deliveries)
            .filter_by(id=row.id)
            .values(
                confirmed=sorted({*row.confirmed, *set(row.sent).intersection(committed)}),
                commitment_report=failures,
                due_at=row.due_at if row.claimed else NOW,
            )
        )
