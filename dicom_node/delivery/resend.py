"""Sending a stored result again."""

from collections.abc import Collection

from sqlalchemy import Connection

from dicom_node.config.settings import Settings
from storage.queues import deliveries
from storage.records import studies
from storage.worklist import Entry


class CannotResend(Exception):
    pass


def resend_result(
    connection: Connection, settings: Settings, entry: Entry, to: Collection[str] = ()
) -> list[str]:
    """Queue the entry's result for `to`, or else for wherever it went or would now go. Returns the names."""
    names = set(deliveries.resend_notes(connection, entry.id, to or None))
    refused_by = {each.destination for each in entry.deliveries if each.state == "refused"}
    # If only a rejection note was refused, the result need not go again.
    if not names or refused_by.intersection(to or refused_by):
        result_to = _checked_destinations(connection, settings, entry, to)
        assert entry.result_id is not None
        deliveries.resend(connection, entry.id, entry.result_id, result_to)
        names.update(result_to)
    deliveries.note_resend(connection, names)
    return sorted(names)


def can_resend(connection: Connection, settings: Settings, entry: Entry, destination: str) -> bool:
    """Whether a resend to this destination would be taken, and then be tried."""
    if not settings.deliver or destination not in settings.destinations:
        return False
    unsent = deliveries.unsent_to(connection, entry.id)
    if any(each.withdrawal and (each.destination, each.state) == (destination, "refused") for each in unsent):
        return True
    try:
        _checked_destinations(connection, settings, entry, [destination])
    except CannotResend:
        return False
    # While its study is being looked at again, a result is kept back.
    return studies.get_series(connection, entry.id).deliverable


def _checked_destinations(
    connection: Connection, settings: Settings, entry: Entry, to: Collection[str]
) -> list[str]:
    if entry.result_id is None:
        raise CannotResend(f"job {entry.id} has no result to send: it is {entry.state}")
    if settings.review.hold and entry.signed_by is None:
        raise CannotResend(f"job {entry.id} is not signed off, and review.hold keeps such results back")
    # A peer from --send-to is in no file, so the database is asked too.
    others = set(to) - set(settings.destinations)
    if others and (unknown := others - deliveries.all_destinations(connection)):
        raise CannotResend(f"no destination is named {min(unknown)!r}")
    signed_only = {name for name, each in settings.destinations.items() if each.signed_only}
    barred = signed_only if entry.signed_by is None else set()
    if named := barred.intersection(to):
        raise CannotResend(f"job {entry.id} is not signed off, and {min(named)} takes only signed results")
    names = sorted(set(to) or _usual_destinations(settings, entry) - barred)
    if not names:
        raise CannotResend(f"job {entry.id} has no destination: name one")
    return names


def _usual_destinations(settings: Settings, entry: Entry) -> set[str]:
    """Where the result went or would now go. One from which it was withheld must be asked for by name."""
    withheld = {each.destination for each in entry.deliveries if each.state == "withheld"}
    before = {each.destination for each in entry.deliveries if each.state != "cancelled"}
    routed = {
        name for name in settings.route(entry.sender) if entry.outcome in settings.destinations[name].outcomes
    }
    return (before | routed) - withheld
