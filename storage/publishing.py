"""Making a result the current one of its study, and withdrawing it. Call these with the study locked."""

from collections.abc import Callable, Collection, Sequence

from sqlalchemy import Connection, Row, update

from storage.clock import NOW
from storage.queues import deliveries, restored
from storage.records import events, reviews
from storage.schema import results


def publish(
    connection: Connection,
    result: Row,
    destinations: Collection[str],
    replaces: Sequence[Row] = (),
    *,
    await_sign_off: bool = False,
    why_unwanted: Callable[[str], str | None] = lambda destination: None,
    wanting_signature: Collection[str] = (),
) -> None:
    """Queue a result for delivery, and withdraw those that it replaces.

    It is withheld from a destination that `why_unwanted` gives a reason for, and from `wanting_signature`.
    """
    # Whoever was sent an old result must get the new one, however the images came this time.
    everyone = sorted(
        set(destinations).union(*(deliveries.destinations_of(connection, old.id) for old in replaces))
    )
    replaced = _with_stand_ins(connection, replaces)
    for old in replaced:
        connection.execute(update(results).filter_by(id=old.id).values(replaced_by_id=result.id))
    # One that was told of findings must also learn that there are none after all.
    told = {row.destination for row in deliveries.of_earlier_results(connection, result.id) if row.offered}
    takers = []
    # Queued before the rejection notes, so that an archive is never left without a result.
    for destination in everyone:
        why = None if destination in told else why_unwanted(destination)
        if why or destination in wanting_signature:
            deliveries.withhold(connection, result, destination, why or "it takes only signed results")
        else:
            queue = deliveries.await_sign_off if await_sign_off else deliveries.enqueue
            queue(connection, result.id, destination)
            takers.append(destination)
    for old in replaced:
        # A result that was withdrawn with no replacement has had its notes.
        awaits_notes = _retire(connection, old) or old not in replaces
        stands_in = result.reader is None and _may_stand_in(connection, old, result)
        if awaits_notes and not (await_sign_off and stands_in):
            wrong_patient = old.input["patient_id"] != result.input["patient_id"]
            _reject(
                connection, old, wrong_patient=wrong_patient, kept_by=wanting_signature if stands_in else ()
            )
        events.record(connection, old.series_id, "replaced", f"result {old.id} by result {result.id}")
    connection.execute(update(results).filter_by(id=result.id).values(published_at=NOW))
    restored.keep_back_if_stale(connection, result)
    to = ", ".join(takers) or "no destination"
    once = ", once it is signed off" if await_sign_off and takers else ""
    for each in result.input["series"]:
        events.record(connection, each["series_id"], "published", f"result {result.id} for {to}{once}")


def withdraw(connection: Connection, result: Row, *, wrong_patient: bool) -> None:
    """Cancel what is left to send of a current result, and have rejection notes sent for the rest."""
    for each in _with_stand_ins(connection, [result]):
        _retire(connection, each)
        _reject(connection, each, wrong_patient=wrong_patient)


def _with_stand_ins(connection: Connection, rows: Sequence[Row]) -> list[Row]:
    return [each for row in rows for each in (*deliveries.standing_in_for(connection, row.id), row)]


def _may_stand_in(connection: Connection, old: Row, unsigned: Row) -> bool:
    """Whether an archive keeps a result until its replacement is signed off.

    A signed result is better than none, unless it names the wrong patient or may be a false all-clear.
    """
    review = reviews.review_of(connection, old) if old.reader else None
    if review is None or old.input["identities"] != unsigned.input["identities"]:
        return False
    return bool(old.outcome != "no_findings" or unsigned.lesions <= review.reported)


def _retire(connection: Connection, result: Row) -> bool:
    """Make a result no longer current. Returns False if it already was not."""
    not_yet = update(results).filter_by(id=result.id, withdrawn_at=None)
    if was_current := bool(connection.execute(not_yet.values(withdrawn_at=NOW)).rowcount):
        deliveries.withdraw(connection, result.id)
    return was_current


def _reject(
    connection: Connection, result: Row, *, wrong_patient: bool, kept_by: Collection[str] = ()
) -> None:
    connection.execute(
        update(results).filter_by(id=result.id).values(withdrawn_at=NOW, wrong_patient=wrong_patient)
    )
    deliveries.send_notes(connection, result.id, but_to=kept_by)
    why = ", which was filed under the wrong patient or study" if wrong_patient else ""
    events.record(connection, result.series_id, "withdrawn", f"result {result.id}{why}")
