"""The job page's row for each destination: how the result fares there, and what can be done about it."""

from dataclasses import dataclass

from sqlalchemy import Connection

from dicom_node.config.settings import Settings
from dicom_node.delivery.resend import can_resend
from storage.queues import deliveries
from storage.worklist import Entry


@dataclass(frozen=True)
class DestinationRow:
    name: str
    state: str | None
    """None if the result has not been routed there."""
    error: str | None
    awaits_withdrawal: bool
    """Whether it still holds an earlier result, whose withdrawal waits or was refused."""
    can_resend: bool
    can_cancel: bool


def destination_rows(connection: Connection, settings: Settings, entry: Entry) -> list[DestinationRow]:
    routed = {each.destination: each for each in entry.deliveries}
    unsent = deliveries.unsent_to(connection, entry.id)
    unfinished = {each.destination for each in unsent}
    notes = {each.destination for each in unsent if each.withdrawal}
    others = set(settings.destinations) if entry.result_id else set()
    return [
        DestinationRow(
            name,
            routed[name].state if name in routed else None,
            routed[name].error if name in routed and name in unfinished else None,
            name in notes,
            can_resend(connection, settings, entry, name),
            name in unfinished,
        )
        for name in dict.fromkeys([*routed, *sorted(unfinished), *sorted(others)])
    ]
