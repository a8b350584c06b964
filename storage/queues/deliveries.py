"""The delivery queue: a row for each result and destination, and another if the result is withdrawn there."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Select, exists, insert, select, update

from storage.database import Database
from storage.queues import leases
from storage.queues.leases import Lease
from storage.records import events, progress, studies
from storage.schema import deliveries, results, series

MAX_REFUSALS = 10
"""Archives give the same statuses for temporary and permanent faults, so a refusal is tried again."""
_TURN_S = 1.0
_UNSENT = ("open", "refused")

MAY_BE_SENT = deliveries.c.withdrawal | exists().where(
    results.c.id == deliveries.c.result_id, series.c.id == results.c.series_id, series.c.deliverable
)
_HELD_NOTE = deliveries.c.withdrawal & (deliveries.c.state == "unsigned")


@dataclass(frozen=True)
class Delivery:
    """A claimed delivery. The dispatcher changes `sent` and `offered`, which hold UIDs, as it sends."""

    lease: Lease
    result_id: int
    series_id: int
    destination: str
    withdrawal: bool
    sent: set[str]
    offered: set[str]
    confirmed: frozenset[str] = frozenset()
    awaited_report: bool = False
    """Whether storage commitment had been asked for when it was claimed."""
    commitment_report: str | None = None
    repeats: int = 0

    @property
    def unconfirmed(self) -> set[str]:
        return self.sent - self.confirmed

    @property
    def progress(self) -> dict[str, list[str]]:
        return {"sent": sorted(self.sent), "offered": sorted(self.offered)}

    def __str__(self) -> str:
        what = "the withdrawal of result" if self.withdrawal else "result"
        return f"{what} {self.result_id} to {self.destination}"


def enqueue(connection: Connection, result_id: int, destination: str) -> None:
    """Have every object of a result sent, even those that were sent before."""
    key = {"result_id": result_id, "destination": destination, "withdrawal": False}
    if not connection.execute(update(deliveries).filter_by(**key).values(_afresh())).rowcount:
        connection.execute(insert(deliveries).values(**key, **_afresh()))


def await_sign_off(connection: Connection, result_id: int, destination: str) -> None:
    """Send nothing yet, but remember the destination for the signed result."""
    values = leases.closed("unsigned")
    connection.execute(insert(deliveries).values(result_id=result_id, destination=destination, **values))


def withhold(connection: Connection, result: Row, destination: str, why: str) -> None:
    """Send nothing, but remember the destination for a replacement that it may want."""
    values = leases.closed("withheld")
    connection.execute(insert(deliveries).values(result_id=result.id, destination=destination, **values))
    events.record(connection, result.series_id, "withheld", f"result {result.id} from {destination}: {why}")


def withdraw(connection: Connection, result_id: int) -> None:
    """Stop sending a result. Each destination that may hold some of it gets a note, by `send_notes`."""
    own = deliveries.c.result_id == result_id
    _cancel(connection, own, "unsigned")
    for row in connection.execute(select(deliveries).where(own)).all():
        if row.offered:
            note = {"result_id": result_id, "destination": row.destination, "offered": row.offered}
            connection.execute(
                insert(deliveries).values(**note, withdrawal=True, **leases.closed("unsigned"))
            )


def send_notes(
    connection: Connection, result_id: int, destination: str | None = None, *, but_to: Collection[str] = ()
) -> None:
    """Queue a withdrawn result's rejection notes that are held back, for one destination or for all."""
    notes = update(deliveries).where(_HELD_NOTE).filter_by(result_id=result_id).values(_afresh())
    notes = notes.where(deliveries.c.destination.not_in(list(but_to)))
    connection.execute(notes.filter_by(destination=destination) if destination else notes)


def standing_in_for(connection: Connection, result_id: int) -> list[Row]:
    """The earlier results that destinations keep until this one is signed off."""
    is_kept = exists().where(deliveries.c.result_id == results.c.id, _HELD_NOTE)
    query = select(*results.c["id", "series_id", "input", "outcome", "reader"])
    return list(connection.execute(query.where(results.c.replaced_by_id == result_id, is_kept)))


def destinations_of(connection: Connection, result_id: int) -> set[str]:
    """The destinations that have the result, were to have it, or are told of its withdrawal."""
    query = select(deliveries.c.destination).filter_by(result_id=result_id)
    return set(connection.scalars(query.where(deliveries.c.state != "cancelled")))


def was_routed(connection: Connection, result_id: int) -> bool:
    return bool(connection.scalar(select(exists().where(deliveries.c.result_id == result_id))))


def of_earlier_results(connection: Connection, result_id: int) -> list[Row]:
    """The deliveries and notes of all that a result replaces, directly or not, oldest first."""
    earlier: list[int] = []
    step = [result_id]
    while step := list(connection.scalars(select(results.c.id).where(results.c.replaced_by_id.in_(step)))):
        earlier += step
    return _of_results(connection, earlier)


def of_later_results(connection: Connection, result_id: int) -> list[Row]:
    """The deliveries and notes of all that has replaced a result, oldest first."""
    later = [result_id]
    while next_id := connection.scalar(select(results.c.replaced_by_id).filter_by(id=later[-1])):
        later.append(next_id)
    return _of_results(connection, later[1:])


def _of_results(connection: Connection, result_ids: list[int]) -> list[Row]:
    query = select(deliveries).where(deliveries.c.result_id.in_(result_ids))
    return list(connection.execute(query.order_by(deliveries.c.result_id, deliveries.c.id)))


def current_under_order(
    connection: Connection, destination: str, patient_id: str, accession: str
) -> list[Row]:
    """The deliveries of the current results of every study that has this patient ID and accession number."""
    query = select(deliveries).filter_by(destination=destination, withdrawal=False)
    query = query.select_from(deliveries.join(results).join(series))
    order = (series.c.patient_id == patient_id, series.c.accession == accession)
    return list(connection.execute(query.where(*order, results.c.withdrawn_at.is_(None))))


def repeat(connection: Connection, delivery_id: int, why: str) -> None:
    """Have a message that was sent, or is being sent, go again under a new ID, so that it is no duplicate."""
    again = update(deliveries).filter_by(id=delivery_id).where(deliveries.c.state.in_(["open", "sent"]))
    again = again.values(repeats=deliveries.c.repeats + 1, **_afresh())
    for row in connection.execute(again.returning(deliveries)).all():
        series_id = connection.execute(select(results.c.series_id).filter_by(id=row.result_id)).scalar_one()
        events.record(
            connection, series_id, "repeated", f"result {row.result_id} to {row.destination}: {why}"
        )


def resend(connection: Connection, series_id: int, result_id: int, destinations: Iterable[str]) -> None:
    """Queue a result again, unless it has been withdrawn meanwhile."""
    studies.keep_longer(connection, series_id)
    if connection.scalar(select(results.c.withdrawn_at).where(results.c.id == result_id)) is None:
        for destination in destinations:
            enqueue(connection, result_id, destination)
            for old in standing_in_for(connection, result_id):
                send_notes(connection, old.id, destination)
            events.record(connection, series_id, "resend asked", f"result {result_id} to {destination}")


def resend_notes(connection: Connection, series_id: int, destinations: Iterable[str] | None) -> list[str]:
    """Queue a series' refused rejection notes again, for these destinations or all. Returns their names."""
    refused = update(deliveries).filter_by(withdrawal=True, state="refused")
    refused = refused.where(deliveries.c.result_id.in_(_results_of(series_id)))
    if destinations is not None:
        refused = refused.where(deliveries.c.destination.in_(list(destinations)))
    return sorted(set(connection.scalars(refused.values(_afresh()).returning(deliveries.c.destination))))


def unsent_to(connection: Connection, series_id: int) -> list[Row]:
    """The deliveries and rejection notes that `give_up` would cancel."""
    own = deliveries.c.result_id.in_(_results_of(series_id))
    return list(connection.execute(select(deliveries).where(own, deliveries.c.state.in_(_UNSENT))))


def note_resend(connection: Connection, destinations: Iterable[str]) -> None:
    """Have these destinations tried now, even if they were down a moment ago."""
    for destination in sorted(destinations):
        progress.note(connection, progress.resend_to(destination))


def last_resend_at(connection: Connection, destination: str) -> float | None:
    return progress.noted_at(connection, progress.resend_to(destination))


def give_up(connection: Connection, series_id: int, destination: str | None) -> list[str]:
    """Stop trying to send a series' result to one destination, or to all. Returns the names cancelled."""
    studies.keep_longer(connection, series_id)
    which = deliveries.c.result_id.in_(_results_of(series_id))
    names = _cancel(connection, which & (deliveries.c.destination == destination) if destination else which)
    for name in names:
        events.record(connection, series_id, "cancelled", f"the delivery to {name}")
    return names


def _results_of(series_id: int) -> Select[Any]:
    """The result that a series is part of, and the earlier ones that had it as their first series."""
    current = select(series.c.result_id).where(series.c.id == series_id).scalar_subquery()
    return select(results.c.id).where((results.c.series_id == series_id) | (results.c.id == current))


def _cancel(connection: Connection, which: ColumnElement[bool], *other_states: str) -> list[str]:
    unfinished = update(deliveries).where(which, deliveries.c.state.in_([*_UNSENT, *other_states]))
    cancelled = unfinished.values(leases.closed("cancelled")).returning(deliveries.c.destination)
    return sorted(set(connection.scalars(cancelled)))


def _afresh() -> dict[str, Any]:
    unconfirmed: dict[str, Any] = {"confirmed": [], "transaction_uid": None, "commitment_report": None}
    return {**leases.reopened(), "failures": 0, "refusals": 0, "error": None, "sent": [], **unconfirmed}


def all_destinations(connection: Connection) -> set[str]:
    return set(connection.scalars(select(deliveries.c.destination).distinct()))


def awaited_destinations(connection: Connection) -> set[str]:
    return set(connection.scalars(select(deliveries.c.destination).where(deliveries.c.due_at.is_not(None))))


def claim(database: Database, destination: str, lease_s: float) -> Delivery | None:
    row = leases.claim(database, deliveries, lease_s, deliveries.c.destination == destination, MAY_BE_SENT)
    if row is None:
        return None
    with database.reading() as connection:
        series_id = connection.execute(select(results.c.series_id).filter_by(id=row.result_id)).scalar_one()
    lease = Lease(deliveries, row.id, row.token)
    return Delivery(
        lease,
        row.result_id,
        series_id,
        destination,
        row.withdrawal,
        set(row.sent),
        set(row.offered),
        frozenset(row.confirmed),
        row.transaction_uid is not None,
        row.commitment_report,
        row.repeats,
    )


def confirm_sending(connection: Connection, delivery: Delivery, offer: str | None) -> bool:
    """Ask before each object whether it may still be sent, and record the progress so far.

    `offer` is the object's UID, or None if it was offered before. On True the result counts as exposed, and
    `offer` is recorded as an object that the destination may hold. On False the claim has been given up.
    """
    studies.lock_series(connection, delivery.series_id)
    if not connection.scalar(select(MAY_BE_SENT).where(deliveries.c.id == delivery.lease.id)):
        leases.write(connection, delivery.lease, **delivery.progress, **leases.reopened())
        return False
    if offer:
        delivery.offered.add(offer)
    leases.write(connection, delivery.lease, **delivery.progress)
    connection.execute(update(results).filter_by(id=delivery.result_id, exposed=False).values(exposed=True))
    return True


def succeed(connection: Connection, delivery: Delivery, warnings: str = "") -> None:
    count = {0: "nothing had to be sent", 1: "taken"}.get(len(delivery.sent), f"{len(delivery.sent)} objects")
    detail = filter(None, [count, "confirmed" if delivery.confirmed else "", warnings])
    _close(connection, delivery, "sent", None, "; ".join(detail))


def refuse(connection: Connection, delivery: Delivery, why: str, *, final: bool) -> None:
    """Record that the destination refused some of the objects."""
    row = leases.write(connection, delivery.lease, refusals=deliveries.c.refusals + 1)
    if final or row.refusals >= MAX_REFUSALS:
        _close(connection, delivery, "refused", why, f"{len(delivery.sent)} objects taken; {why}")
    else:
        postpone(connection, delivery, why)


def postpone(connection: Connection, delivery: Delivery, why: str) -> None:
    """Record that the destination is down or busy, and try again later, without end."""
    row = leases.write(connection, delivery.lease, failures=deliveries.c.failures + 1)
    again = leases.reopened(leases.backoff_s(row.failures))
    leases.write(connection, delivery.lease, error=why, **delivery.progress, **again)
    if why != row.error:
        events.record(connection, delivery.series_id, "not sent yet", f"to {delivery.destination}: {why}")


def let_others_go_first(connection: Connection, delivery: Delivery) -> None:
    """Give up the claim for a moment. That is no failure."""
    leases.write(connection, delivery.lease, **leases.reopened(_TURN_S))


def _close(connection: Connection, delivery: Delivery, state: str, error: str | None, detail: str) -> None:
    leases.write(connection, delivery.lease, error=error, **delivery.progress, **leases.closed(state))
    events.record(connection, delivery.series_id, state, f"{delivery}: {detail}")
