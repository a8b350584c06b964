"""The queue as its users see it: one entry for each series, with one state and the reason for it."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Select, and_, case, exists, func, or_, select, true

from storage.clock import NOW, iso
from storage.queues.workers import live_workers
from storage.records.events import Event
from storage.records.reviews import HAS_UNSENT_CHANGES
from storage.records.words import fold, holds
from storage.schema import builds, deliveries, jobs, results, series, studies
from storage.states import State

FINISHED = (State.DONE, State.SKIPPED, State.PRIOR)

_SOURCES = (
    series.join(studies)
    .outerjoin(jobs, (jobs.c.series_id == series.c.id) & jobs.c.current)
    .outerjoin(results, results.c.id == series.c.result_id)
)


def _has_job(*conditions: ColumnElement[bool]) -> ColumnElement[bool]:
    return series.c.id.in_(select(jobs.c.series_id).where(jobs.c.current, *conditions).correlate(None))


def _has_build(*conditions: ColumnElement[bool]) -> ColumnElement[bool]:
    return series.c.id.in_(select(builds.c.series_id).where(*conditions).correlate(None))


def _has_delivery(state: str, *conditions: ColumnElement[bool]) -> ColumnElement[bool]:
    """Whether the series' result, or an earlier one that had it as its first, has such a delivery."""
    of_results = select(deliveries.c.result_id).where(deliveries.c.state == state, *conditions)
    owners = of_results.with_only_columns(results.c.series_id).join_from(deliveries, results)
    return series.c.result_id.in_(of_results.correlate(None)) | series.c.id.in_(owners.correlate(None))


# Each set is small and is found once, by an index, so the state of every series takes one pass over them.
STATE = case(
    (series.c.choice == "held", "held"),
    (
        _has_job(jobs.c.claimed, jobs.c.due_at > NOW) | _has_build(builds.c.claimed, builds.c.due_at > NOW),
        "running",
    ),
    (~series.c.settled, "receiving"),
    (series.c.fault.is_not(None) | _has_job(jobs.c.state == "failed"), "failed"),
    (~series.c.deliverable & (series.c.choice != "skipped"), "queued"),
    (_has_delivery("unsigned"), "unsigned"),
    (_has_delivery("open"), "delivering"),
    (_has_delivery("refused"), "refused"),
    (series.c.choice == "skipped", "skipped"),
    (series.c.result_id.is_(None), "prior"),
    else_="done",
)

_MODEL = func.coalesce(jobs.c.model, results.c.model)


@dataclass(frozen=True)
class Search:
    """What entries must match. A field left as None matches all."""

    id: int | None = None
    series_uid: str | None = None
    accession: str | None = None
    patient: str | None = None
    """Words, each of which is part of the patient's ID or name."""
    first_date: date | None = None
    last_date: date | None = None
    state: State | None = None
    model: str | None = None
    text: str | None = None
    """Parts of the patient's ID or name or of the accession number, or a study's or series' UID."""
    signed: bool | None = None
    """Whether a reader has signed off its result and not changed it since. One with no result is neither."""
    refused_by: str | None = None
    """A destination that has refused its result, or the withdrawal of an earlier one."""
    before_id: int | None = None


@dataclass(frozen=True)
class DeliveryStatus:
    destination: str
    state: str
    objects_sent: int
    error: str | None


@dataclass(frozen=True)
class Entry:
    """Its fields are the CSV's columns, which scripts find by their places, so a new one goes at the end."""

    id: int
    state: State
    reason: str | None
    outcome: str | None
    lesions: int | None
    caveat: str | None
    instances: int
    series_uid: str
    study_uid: str
    patient_id: str
    patient_name: str
    accession: str
    study_date: str
    modality: str
    description: str
    sender: str
    received_at: float
    model: str | None
    result_id: int | None
    signed_by: str | None
    deliveries: tuple[DeliveryStatus, ...]
    examined: str | None
    """The levels that its result covers."""
    missing_images: str | None
    """What is known to be missing from its result, which is then incomplete."""
    shares_result_with: tuple[int, ...]
    """The other series that its result was made from. `lesions` counts those of all of them."""
    diffuse_in: str | None
    """Where sclerosis is diffuse, if it is. `lesions` then counts each such vertebra as one."""
    change: str | None
    """What has changed since the prior, in words, or that there is one with which it was not compared."""
    unsent_changes: bool
    """Whether its review has been changed since `signed_by` signed it off."""


@dataclass(frozen=True)
class Study:
    description: str
    entries: list[Entry]
    """Oldest first."""


def as_json(entry: Entry, history: list[Event] | None = None) -> dict[str, Any]:
    item = vars(entry) | {
        "received_at": iso(entry.received_at),
        "deliveries": list(map(vars, entry.deliveries)),
    }
    if history is not None:
        item["history"] = [vars(event) | {"at": iso(event.at)} for event in history]
    return item


def find(connection: Connection, search: Search, *, limit: int | None = None, offset: int = 0) -> list[Entry]:
    """Matching entries, newest first."""
    page = _matching(search, series.c.id).order_by(series.c.id.desc()).limit(limit).offset(offset)
    # A search reads every row, so a page's IDs are found only once. Without a limit they may be too many.
    return _entries(
        connection, series.c.id.in_(connection.scalars(page).all() if limit else page.correlate(None))
    )


def find_studies(connection: Connection, search: Search, *, limit: int, offset: int = 0) -> list[Study]:
    """The studies in which an entry matches, newest first, each with all its entries."""
    page = _matching(search, series.c.study_id).distinct().order_by(series.c.study_id.desc())
    ids = connection.scalars(page.limit(limit).offset(offset)).all()
    entries = defaultdict(list)
    for entry in reversed(_entries(connection, series.c.study_id.in_(ids))):
        entries[entry.study_uid].append(entry)
    named = select(*studies.c["study_uid", "description"]).where(studies.c.id.in_(ids))
    rows = connection.execute(named.order_by(studies.c.id.desc()))
    return [Study(row.description, entries[row.study_uid]) for row in rows]


def _entries(connection: Connection, on_page: ColumnElement[bool]) -> list[Entry]:
    errors = delivery_errors(connection)
    sent_to, series_in = defaultdict(list), defaultdict(list)
    result_ids = select(series.c.result_id).where(on_page).correlate(None)
    for row in connection.execute(
        select(*series.c["id", "result_id"]).where(series.c.result_id.in_(result_ids))
    ):
        series_in[row.result_id].append(row.id)
    of_results = select(deliveries).where(deliveries.c.result_id.in_(result_ids), ~deliveries.c.withdrawal)
    for row in connection.execute(of_results.order_by(deliveries.c.id)):
        # While a destination is down only the first in line is tried, and its error is that of them all.
        error = row.error or (errors.get(row.destination) if row.state == "open" else None)
        status = DeliveryStatus(row.destination, _delivery_state(row), len(row.sent), error)
        sent_to[row.result_id].append(status)
    query = select(
        *series.c,
        studies.c.study_uid,
        *jobs.c["settings", "error"],
        *results.c["outcome", "lesions", "caveat", "examined", "diffuse_in", "change", "missing_images"],
        _MODEL.label("model"),
        jobs.c.state.label("job_state"),
        results.c.reader.label("signed_by"),
        HAS_UNSENT_CHANGES.label("unsent_changes"),
        results.c.reason.label("result_reason"),
        STATE.label("state"),
    )
    running_models = {(worker.model, worker.settings) for worker in live_workers(connection)}
    rows = connection.execute(query.select_from(_SOURCES).where(on_page).order_by(series.c.id.desc()))
    notes = _unsent_rejection_notes(connection, errors)
    return [
        _entry(row, tuple(sent_to[row.result_id]), series_in[row.result_id], notes[row.id], running_models)
        for row in rows
    ]


def count(connection: Connection, search: Search) -> int:
    return connection.execute(_matching(search, func.count())).scalar_one()


def count_studies(connection: Connection, search: Search) -> int:
    return connection.execute(_matching(search, func.count(series.c.study_id.distinct()))).scalar_one()


def count_by_state(connection: Connection) -> dict[State, int]:
    states = select(STATE.label("state")).select_from(series).subquery()
    counts = dict(connection.execute(select(states.c.state, func.count()).group_by(states.c.state)).all())
    return {state: counts.get(state, 0) for state in State}


def waiting_deliveries(connection: Connection) -> dict[str, tuple[int, float]]:
    """For each destination: how many results wait for it, and the age of the oldest in seconds."""
    since = func.coalesce(results.c.withdrawn_at, results.c.published_at)
    query = (
        select(deliveries.c.destination, func.count(), NOW - func.min(since))
        .join_from(deliveries, results)
        .where(deliveries.c.due_at.is_not(None))
        .group_by(deliveries.c.destination)
    )
    return {name: (waiting, age_s) for name, waiting, age_s in connection.execute(query)}


def refused_deliveries(connection: Connection) -> dict[str, int]:
    """For each destination: how many results and withdrawals it has refused, and are not cancelled."""
    query = select(deliveries.c.destination, func.count()).filter_by(state="refused")
    return dict(connection.execute(query.group_by(deliveries.c.destination)).all())


def delivery_errors(connection: Connection) -> dict[str, str | None]:
    """For each destination that results wait for: why the last try failed, if it did."""
    query = select(deliveries.c.destination, func.max(deliveries.c.error)).where(
        deliveries.c.due_at.is_not(None)
    )
    return dict(connection.execute(query.group_by(deliveries.c.destination)).all())


def _delivery_state(row: Row) -> str:
    if row.state == "open" and row.transaction_uid:
        return "unconfirmed"
    return "confirmed" if row.state == "sent" and row.confirmed else str(row.state)


def _unsent_rejection_notes(connection: Connection, errors: dict[str, str | None]) -> dict[int, list[str]]:
    """A sentence for each note that waits or was refused, by series ID. `errors` is by destination."""
    query = (
        select(results.c.series_id, *deliveries.c["destination", "state", "error"])
        .join_from(deliveries, results)
        .where(deliveries.c.withdrawal, deliveries.c.state.in_(["open", "refused", "unsigned"]))
    )
    sentences = defaultdict(list)
    for row in connection.execute(query):
        if row.state == "unsigned":
            what = "keeps the result that was signed earlier, until the new one is signed off"
        else:
            why = row.error or errors.get(row.destination) or "its withdrawal waits to be sent"
            what = f"still holds a withdrawn result: {why}"
        sentences[row.series_id].append(f"{row.destination} {what}")
    return sentences


def _of_patient(words: str) -> list[ColumnElement[bool]]:
    return [holds(series.c.patient_words, word) for word in fold(words).split()]


def _named_by(text: str) -> ColumnElement[bool]:
    words = (
        and_(true(), *_of_patient(word)) | series.c.accession.icontains(word, autoescape=True)
        for word in text.split()
    )
    return or_(
        and_(true(), *words),
        series.c.study_id.in_(select(studies.c.id).where(studies.c.study_uid == text).correlate(None)),
        series.c.series_uid == text,
    )


def _has_result(condition: ColumnElement[bool]) -> ColumnElement[bool]:
    return exists().where(results.c.id == series.c.result_id, condition).correlate(series)


def _matching(search: Search, column: ColumnElement[Any]) -> Select[Any]:
    exact = (
        (series.c.id, search.id),
        (series.c.series_uid, search.series_uid),
        (func.lower(series.c.accession), search.accession and func.lower(search.accession.strip())),
        (STATE, search.state),
    )
    conditions = [field == value for field, value in exact if value is not None]
    conditions += _of_patient(search.patient or "")
    if search.text:
        conditions.append(_named_by(search.text))
    if search.signed is not None:
        is_signed = results.c.reader.is_not(None) & ~HAS_UNSENT_CHANGES
        conditions += [series.c.deliverable, _has_result(is_signed if search.signed else ~is_signed)]
    if search.refused_by:
        conditions.append(_has_delivery("refused", deliveries.c.destination == search.refused_by))
    if search.before_id:
        conditions.append(series.c.id < search.before_id)
    if search.first_date or search.last_date:
        first, last = search.first_date or date(1000, 1, 1), search.last_date or date.max
        conditions.append(series.c.study_date.between(f"{first:%Y%m%d}", f"{last:%Y%m%d}"))
    if search.model:
        conditions.append(
            _has_job(jobs.c.model == search.model) | _has_result(results.c.model == search.model)
        )
    return select(column).select_from(series).where(*conditions)


def _entry(
    row: Row,
    sent_to: tuple[DeliveryStatus, ...],
    series_of_result: list[int],
    unsent_notes: list[str],
    running_models: set[tuple[str, str]],
) -> Entry:
    reasons = _reasons(row, running_models)
    reasons += [f"{to.destination}: {to.error}" for to in sent_to if to.error and to.state != "cancelled"]
    values: dict[str, Any] = row._asdict() | {
        "state": State(row.state),
        "reason": "; ".join(dict.fromkeys(filter(None, [*reasons, *unsent_notes]))).replace(".; ", "; ")
        or None,
        "lesions": None if row.outcome == "not_analysed" else row.lesions,
        "received_at": row.first_image_at,
        "deliveries": sent_to,
        "shares_result_with": tuple(sorted(set(series_of_result) - {row.id})),
    }
    return Entry(**{name: values[name] for name in Entry.__annotations__})


def _reasons(row: Row, running_models: set[tuple[str, str]]) -> list[str | None]:
    """Why the series was not analysed, or not in full, and what it is waiting for."""
    reasons = [row.fault, row.error if row.job_state == "failed" else row.reason]
    if row.job_state == "open":
        reasons.append(row.error and f"the last try failed: {row.error}")
        if (row.model, row.settings) not in running_models and row.state == State.QUEUED:
            reasons.append(f"no worker with model {row.model} and these settings is running")
    elif row.state == State.QUEUED and not running_models:
        reasons.append("no worker is running")
    return [*reasons, row.result_reason, row.missing_images]
