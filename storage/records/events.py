"""The history of a series, in words for the administrator."""

from dataclasses import dataclass

from sqlalchemy import Connection, insert, select

from storage.clock import NOW
from storage.schema import events


@dataclass(frozen=True)
class Event:
    at: float
    kind: str
    detail: str


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def record(connection: Connection, series_id: int, kind: str, detail: str = "") -> None:
    connection.execute(insert(events).values(series_id=series_id, at=NOW, kind=kind, detail=detail))


def history(connection: Connection, series_id: int) -> list[Event]:
    query = select(events.c.at, events.c.kind, events.c.detail).where(events.c.series_id == series_id)
    return [Event(*row) for row in connection.execute(query.order_by(events.c.id))]
