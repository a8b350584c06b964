"""Working through the queues of requests to archives: queries for priors, pulls and fetches."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import date, timedelta
from functools import partial
from itertools import islice

import structlog
from sqlalchemy import ColumnElement, Row

from dicom_node.config.settings import Settings
from dicom_node.intake.fetching import fetch_study
from dicom_node.network.archive import open_archive
from dicom_node.network.archive.search import FoundStudy, find_ct_studies, list_ct_series
from dicom_node.network.association import Unreachable
from dicom_node.network.query import NoAnswer
from dicom_node.runtime.heartbeat import heartbeat
from dicom_node.runtime.logs import log_fault
from dicom_node.runtime.loops import repeat_in_thread
from dicom_node.runtime.outages import outage
from dicom_node.runtime.stores import Stores
from storage import priorities, schema
from storage.clock import read_clock
from storage.files.inbox import NoRoom
from storage.queues import archive_requests, fetches, leases, prior_queries, pulls
from storage.queues.fetches import FOR_A_PRIOR, GIVE_UP_ON_PRIOR_S
from storage.queues.leases import Lease, LeaseLost
from storage.queues.priority import priorities_in_work
from storage.queues.pulls import Wanted
from storage.records.studies import PRIOR_WITHIN_STUDIES

log = structlog.get_logger()

TRIES = 8
"""How often a fetch or a pull's search may fail. An archive that cannot be reached uses up none."""
DAYS_AT_ONCE = 31
"""How much of a backfill is searched in one step, which a restart would have to repeat."""
SEARCH_AGAIN_S = 10.0
_POLL_S = 0.5
# Images in the inbox are indexed in turn, so a live study would wait behind them.
_QUIET_INBOX = 50


def start_retrieval(
    settings: Settings, stores: Stores, stop: threading.Event, announce_work: Callable[[], None]
) -> None:
    """Start the threads. A live study's prior has its own, so that no backfill holds it up."""
    if not settings.archives:
        return
    new = partial(Retriever, settings, stores, announce_work)
    steps: dict[str, Callable[[], bool]] = {"searching for pulls": new().search, "pulling": new().pull}
    for name in settings.priors.archives:
        steps[f"asking {name} for priors"] = partial(new().ask_for_priors, name)
        steps[f"fetching priors from {name}"] = partial(new().fetch_prior, name, live_only=False)
        steps[f"fetching live priors from {name}"] = partial(new().fetch_prior, name, live_only=True)
    for task, step in steps.items():
        repeat_in_thread(task, step, stop, _POLL_S)


class Retriever:
    """Serves one thread. Each public method does one request, and returns False if none is due."""

    def __init__(
        self, settings: Settings, stores: Stores, announce_work: Callable[[], None] = lambda: None
    ) -> None:
        self._settings, self._stores, self._announce_work = settings, stores, announce_work
        self._database, self._lease_s = stores.database, settings.workers.lease_s
        self._next_pull_at = 0.0
        self._absences: dict[str, tuple[int, float]] = {}
        """For each archive that is away: how often it was tried, and when to try it next."""

    def ask_for_priors(self, name: str) -> bool:
        if (query := prior_queries.claim(self._database, name, self._lease_s)) is None:
            return False
        with suppress(LeaseLost), self._holding(Lease(schema.prior_queries, query.id, query.token)):
            try:
                answer = [study.model_dump(mode="json") for study in self._earlier_studies(query)]
            except Exception as error:
                why = self._explain(error, query)
                with self._database.writing() as connection:
                    prior_queries.fail(connection, query, why, for_good=self._is_given_up(query))
            else:
                with self._database.writing() as connection:
                    prior_queries.finish(connection, query, answer)
        return True

    def fetch_prior(self, name: str, *, live_only: bool) -> bool:
        live = [schema.fetches.c.priority <= priorities.LIVE] if live_only else []
        return self._fetch(FOR_A_PRIOR, schema.fetches.c.archive == name, *live)

    def pull(self) -> bool:
        """Fetch a pull's next study, if the node has time and room for it."""
        column = schema.fetches.c
        # The prior from an archive that is no longer asked for any has no other thread.
        own = ~FOR_A_PRIOR | column.archive.not_in(self._settings.priors.archives)
        with self._database.reading() as connection:
            if time.monotonic() < self._next_pull_at or not fetches.any_due(connection, own):
                return False
            in_work = priorities_in_work(connection)
        if self._stores.inbox.count_waiting() > _QUIET_INBOX:
            return False
        # Only work that is at least as urgent holds a fetch back. One that has started is itself such work.
        ahead = self._settings.pull.ahead
        in_turn = [column.started | (column.priority < in_work[ahead - 1])] if len(in_work) >= ahead else []
        if fetched := self._fetch(own, *in_turn):
            self._next_pull_at = time.monotonic() + self._settings.pull.pause_s
        return fetched

    def search(self) -> bool:
        """Search for a pull's studies, or for the next month of them."""
        if (pull := pulls.claim(self._database, self._lease_s)) is None:
            return False
        part, searched_until = _next_part(pull)
        with suppress(LeaseLost), self._holding(pulls.lease_of(pull)):
            try:
                with open_archive(self._settings, pull.archive) as archive:
                    found = find_ct_studies(archive, part)
            except Exception as error:
                why, lease = self._explain(error, pull), pulls.lease_of(pull)
                with self._database.writing() as connection:
                    if isinstance(error, Unreachable):
                        leases.write(connection, lease, **leases.reopened(SEARCH_AGAIN_S), error=why)
                    else:
                        archive_requests.fail(connection, lease, why, for_good=pull.failures + 1 >= TRIES)
            else:
                studies = [
                    (each.study_date, each.study_uid, each.identity.patient_id) for each in found.studies
                ]
                with self._database.writing() as connection:
                    pulls.add_found(
                        connection, pull, studies, searched_until=searched_until, doubt=found.doubt
                    )
        return True

    def _earlier_studies(self, query: Row) -> list[FoundStudy]:
        """The patient's latest CT studies before the query's date."""
        day_before = date.fromisoformat(query.before_date) - timedelta(1)
        with open_archive(self._settings, query.archive) as archive:
            found = find_ct_studies(archive, Wanted(patient_id=query.patient_id, last_date=day_before))
            latest = islice(reversed(found.studies), PRIOR_WITHIN_STUDIES)
            return [each for each in latest if each.modalities or list_ct_series(archive, each.study_uid)]

    def _fetch(self, *where: ColumnElement[bool]) -> bool:
        away = [name for name, (_, until) in self._absences.items() if time.monotonic() < until]
        fetch = fetches.claim(self._database, self._lease_s, *where, schema.fetches.c.archive.not_in(away))
        if fetch is None:
            return False
        with suppress(LeaseLost), self._holding(fetches.lease_of(fetch)) as check:
            try:
                self._require_room(fetch)
                fetch_study(self._settings, self._stores, fetch, check)
            except Exception as error:
                self._record_failure(fetch, error)
            else:
                self._absences.pop(fetch.archive, None)
                with self._database.writing() as connection:
                    fetches.finish(connection, fetch)
                log.info("fetched", fetch=fetch.id, peer=fetch.archive, pull=fetch.pull_id)
        return True

    def _require_room(self, fetch: Row) -> None:
        """A pull leaves twice the reserve free, so that it is never why a live study is refused."""
        inbox = self._stores.inbox
        if fetch.pull_id and not inbox.has_room(int(inbox.reserve_bytes)):
            raise NoRoom("too little of the disk is free")

    def _record_failure(self, fetch: Row, error: Exception) -> None:
        why, is_away = self._explain(error, fetch), isinstance(error, Unreachable | NoRoom)
        if is_away:
            tried = self._absences.get(fetch.archive, (0, 0))[0] + 1
            self._absences[fetch.archive] = tried, time.monotonic() + leases.backoff_s(tried)
        is_given_up = fetch.pull_id is None and self._is_given_up(fetch)
        with self._database.writing() as connection:
            if is_away and not is_given_up:
                fetches.put_back(connection, fetch, why)
            else:
                fetches.fail(connection, fetch, why, for_good=is_away or fetch.failures + 1 >= TRIES)

    def _is_given_up(self, request: Row) -> bool:
        with self._database.reading() as connection:
            return bool(read_clock(connection) > request.created_at + GIVE_UP_ON_PRIOR_S)

    def _explain(self, error: Exception, request: Row) -> str:
        """Why a request failed, with no patient data. It is logged unless the request's last try said so."""
        if isinstance(error, LeaseLost) or outage(error):
            raise error
        if not isinstance(error, Unreachable | NoAnswer | NoRoom):
            log_fault("a request to an archive failed", error, peer=request.archive)
            return f"an internal error ({type(error).__name__})"
        if str(error) != request.error:
            log.warning("a request to an archive failed", peer=request.archive, why=str(error))
        return str(error)

    @contextmanager
    def _holding(self, lease: Lease) -> Iterator[Callable[[], None]]:
        try:
            with heartbeat(self._database, lease, self._lease_s) as check:
                yield check
        finally:
            self._announce_work()


def _next_part(pull: Row) -> tuple[Wanted, date | None]:
    """What to search for next, and the last day of that if more is left after it."""
    wanted = Wanted.of(pull)
    if not (wanted.is_backfill and wanted.first_date and wanted.last_date):
        return wanted, None
    first = pull.searched_until + timedelta(1) if pull.searched_until else wanted.first_date
    last = min(first + timedelta(DAYS_AT_ONCE - 1), wanted.last_date)
    return replace(wanted, first_date=first, last_date=last), last if last < wanted.last_date else None
