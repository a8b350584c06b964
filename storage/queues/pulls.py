"""Pulls. A pull's own row is open while its archive is searched, and each study found becomes a fetch."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from datetime import date
from typing import Any

from sqlalchemy import Connection, Row, func, insert, select, update

from storage import priorities
from storage.clock import iso
from storage.database import Database
from storage.queues import archive_requests, leases
from storage.queues.leases import Lease
from storage.schema import fetches, pulls
from storage.upsert import upsert


@dataclass(frozen=True)
class Wanted:
    """The studies that a pull asks for. Text is matched exactly, and an empty field matches all."""

    accession: str = ""
    patient_id: str = ""
    first_date: date | None = None
    last_date: date | None = None

    @classmethod
    def of(cls, pull: Row) -> "Wanted":
        return cls(pull.accession, pull.patient_id, pull.first_date, pull.last_date)

    @property
    def is_backfill(self) -> bool:
        return not (self.accession or self.patient_id)

    def __str__(self) -> str:
        first, last = self.first_date or "", self.last_date or ""
        dates = first if first == last else f"{first}..{last}"
        parts = {"accession": self.accession, "patient": self.patient_id, "date": dates}
        return ", ".join(f"{name} {value}" for name, value in parts.items() if value)


@dataclass(frozen=True)
class Progress:
    id: int
    state: str
    """searching, fetching, done, failed or cancelled."""
    archive: str
    wanted: str
    deliver: bool
    asked_by: str
    asked_at: float
    found: int
    fetched: int
    waiting: int
    failed: int
    reason: str | None
    """Why it waits or has failed, and any doubt that all its studies were found."""

    @property
    def has_ended(self) -> bool:
        return self.state not in ("searching", "fetching")

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"asked_at": iso(self.asked_at)}


def add(connection: Connection, archive: str, wanted: Wanted, *, deliver: bool, user_name: str) -> int:
    priority = priorities.BACKFILL if wanted.is_backfill else priorities.BULK
    values = {"archive": archive, "deliver": deliver, "user_name": user_name, "priority": priority}
    new = insert(pulls).values(**asdict(wanted), **values, **archive_requests.fresh())
    return connection.execute(new.returning(pulls.c.id)).scalar_one()


def claim(database: Database, lease_s: float) -> Row | None:
    return leases.claim(database, pulls, lease_s, order=pulls.c["priority", "due_at"])


def lease_of(pull: Row) -> Lease:
    return Lease(pulls, pull.id, pull.token)


def add_found(
    connection: Connection,
    pull: Row,
    found: Iterable[tuple[str, str, str]],
    *,
    searched_until: date | None,
    doubt: str | None,
) -> None:
    """Queue studies, each as its date, UID and patient ID. With no `searched_until` the search is over."""
    going_on = {**leases.reopened(), "error": None} if searched_until else archive_requests.ended("done")
    doubts = "; ".join(filter(None, [pull.doubt, doubt])) or None
    leases.write(
        connection, lease_of(pull), **going_on, searched_until=searched_until, failures=0, doubt=doubts
    )
    # Oldest first, so that each study finds its prior already here.
    rows = [dict(zip(("study_date", "study_uid", "patient_id"), each, strict=True)) for each in sorted(found)]
    if rows:
        common = {"pull_id": pull.id, "archive": pull.archive, "priority": pull.priority}
        new = upsert(connection, fetches).values(**common, **archive_requests.fresh())
        connection.execute(new.on_conflict_do_nothing(), rows)


def cancel(connection: Connection, pull_id: int) -> None:
    """Stop a pull. A study of which images have come is still fetched to its end, unless that is failing."""
    cancelled = archive_requests.ended("cancelled")
    connection.execute(update(pulls).filter_by(id=pull_id, state="open").values(cancelled))
    is_failing = fetches.c.error.is_not(None) & ~fetches.c.claimed
    waiting = update(fetches).filter_by(pull_id=pull_id, state="open")
    connection.execute(waiting.where(~fetches.c.started | is_failing).values(cancelled))


def progress(connection: Connection, pull_id: int | None = None, limit: int = 50) -> list[Progress]:
    """The newest pulls first, or only this one."""
    query = select(pulls).order_by(pulls.c.id.desc()).limit(limit)
    rows = connection.execute(query.filter_by(id=pull_id) if pull_id else query).all()
    counts: dict[int, Counter[str]] = defaultdict(Counter)
    errors: dict[int, list[str]] = defaultdict(list)
    key = fetches.c.pull_id, fetches.c.state
    grouped = select(*key, func.count(), func.max(fetches.c.error)).group_by(*key)
    for owner, state, count, error in connection.execute(
        grouped.where(fetches.c.pull_id.in_([row.id for row in rows]))
    ):
        counts[owner][state] = count
        errors[owner].append(error)
    return [_progress(row, counts[row.id], errors[row.id]) for row in rows]


def _progress(pull: Row, counts: Counter[str], errors: list[str]) -> Progress:
    if pull.state == "cancelled" or counts["cancelled"]:
        state = "cancelled"
    elif pull.state == "open" or counts["open"]:
        state = "searching" if pull.state == "open" else "fetching"
    else:
        state = "failed" if pull.state == "failed" or counts["failed"] else "done"
    return Progress(
        pull.id,
        state,
        pull.archive,
        str(Wanted.of(pull)),
        pull.deliver,
        pull.user_name,
        pull.created_at,
        counts.total(),
        fetched=counts["done"],
        waiting=counts["open"],
        failed=counts["failed"],
        reason="; ".join(dict.fromkeys(filter(None, [pull.error, *errors, pull.doubt]))) or None,
    )
