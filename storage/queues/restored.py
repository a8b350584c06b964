"""Keeping back the results of work that was unfinished when a restored backup was made.

The node ran on after the backup. It may since have sent such a result, and then replaced or withdrawn it.
Rejection notes are not kept back, as what is withdrawn stays so.
A RIS keeps only the latest message, so `dicom_node.delivery.messages` keeps back its withdrawals too.
"""

from sqlalchemy import ColumnElement, Connection, Row, exists, select, update

from storage.queues import leases
from storage.records import events
from storage.schema import deliveries, results, reviews, series, studies

WHY = (
    "not sent: it comes from a backup, and a later result may have replaced it. "
    "Look in the archive, then `resend` or `cancel`"
)


def keep_back_waiting(connection: Connection) -> None:
    """Keep back every result that waits to be sent."""
    _keep_back(connection, deliveries.c.state == "open")


def keep_back_if_stale(connection: Connection, result: Row) -> None:
    """Keep back a new result of a restored study, unless an image or a sign-off has come since."""
    study = select(*studies.c["id", "restored_at"]).join(series).where(series.c.id == result.series_id)
    study_id, restored_at = connection.execute(study).one()
    if restored_at is None:
        return
    signed = exists().where(reviews.c.series_id == series.c.id, reviews.c.signed_at > restored_at)
    news = exists().where(series.c.study_id == study_id, (series.c.last_image_at > restored_at) | signed)
    if not connection.scalar(select(news)):
        _keep_back(connection, (deliveries.c.state == "open") & (deliveries.c.result_id == result.id))


def is_kept_back(delivery: Row) -> bool:
    return bool(delivery.state == "refused" and delivery.error == WHY)


def _keep_back(connection: Connection, which: ColumnElement[bool]) -> None:
    refuse = update(deliveries).where(which, ~deliveries.c.withdrawal).returning(deliveries.c.result_id)
    for result_id in set(connection.scalars(refuse.values(error=WHY, **leases.closed("refused")))):
        series_id = connection.execute(select(results.c.series_id).filter_by(id=result_id)).scalar_one()
        events.record(connection, series_id, "kept back", f"result {result_id}, {WHY}")
