"""Choosing a result's prior: the latest earlier CT of the patient that the comparison does not refuse.

Only a worker can tell whether two scans show the same spine. When it refuses one, the next is chosen.
"""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date

from sqlalchemy import Connection, Row

from dicom_node.config.retrieval import PriorSettings
from dicom_node.intake.entry_contents import study_tags
from dicom_node.network.archive.search import EARLIEST
from dicom_node.planning.earlier_studies import (
    Coming,
    EarlierStudy,
    Ready,
    Unusable,
    earlier_studies,
    state_in_node,
)
from dicom_node.planning.history import KnownResult
from dicom_node.reading.headers.header import Header, Identity
from dicom_node.results.document.prior import why_not_used
from dicom_node.results.document.same_patient import why_not_same_patient
from dicom_node.results.inputs import NotCompared, PriorInput, ResultInput, SeriesInput
from storage import priorities
from storage.queues import fetches, jobs, prior_queries
from storage.queues.priority import set_priority
from storage.records import priors, studies
from storage.records.studies import Choice

ANALYSIS_WAIT_S = 600.0
"""The longest wait for a prior that was sent to the node. Its analysis goes first, but a patient's studies
often come together, and each then waits for the result of the one before."""
FETCHED_ANALYSIS_WAIT_S = 60.0
"""How much longer than for the archive a result waits for the analysis of what the archive has sent."""
BACKFILL_WAIT_S = 3600.0
"""Nobody waits for a study that is not live, so it had better wait than be revised."""
_DAY_S = 24 * 3600.0


@dataclass(frozen=True)
class PriorChoice:
    prior: PriorInput | None = None
    not_compared: NotCompared | None = None
    waits_for: str | None = None
    """What the result waits for before its prior can be chosen."""

    def applied_to(self, wanted: ResultInput) -> ResultInput:
        return wanted.model_copy(update={"prior": self.prior, "not_compared": self.not_compared})


@dataclass(frozen=True)
class _Search:
    wanted: ResultInput
    identity: Identity
    date: str
    queries: Sequence[Row]
    earlier: Sequence[EarlierStudy]
    is_analysed: bool


@dataclass(eq=False)
class PriorChooser:
    """Serves one planning of a study, and queues the queries and fetches that its choices need."""

    connection: Connection
    settings: PriorSettings
    study: Row
    now: float
    listening_since: float
    """When the node started. No archive could answer while it was stopped."""
    wake_at: list[float] = field(default_factory=list)
    _seeks: bool = False
    _awaits_since: float | None = None

    def for_new_result(self, wanted: ResultInput, header: Header) -> PriorChoice:
        """The prior of a result that is to be made in any case. `header` is that of its best series."""
        search = self._search(wanted, header, ask=True)
        if search is None:
            return PriorChoice()
        self._seeks = True
        if search.is_analysed:
            self._awaits_since = max(self.study.awaits_prior_since or self.now, self.listening_since)
        late: list[NotCompared] = []
        refused: list[NotCompared] = []
        for state in self._states(search, search.earlier):
            if isinstance(state, PriorInput):
                # A reader should know of a later scan under this ID that may be someone else's.
                return PriorChoice(state, next((each for each in refused if each.may_be_misfiled), None))
            if isinstance(state, NotCompared):
                refused.append(state)
            elif self._waits_for(state):
                return PriorChoice(
                    waits_for=f"a prior from {state.archive}" if state.archive else "its prior"
                )
            else:
                late.append(_too_late(state))
        reasons = sorted([*late, *refused], key=lambda each: not each.may_be_misfiled)
        return PriorChoice(not_compared=next(iter(reasons), None))

    def in_place_of(self, standing: KnownResult, wanted: ResultInput, header: Header) -> PriorChoice | None:
        """Another prior for a result whose own images are unchanged, or None if the result stands.

        It stands when its prior is signed off, revised, analysed again or deleted.
        """
        search = self._search(wanted, header, ask=False) if self.study.seeks_prior else None
        if search is None:
            return None
        kept = standing.input.prior
        is_recent = self.now - standing.row.published_at < self.settings.revise_days * _DAY_S
        if kept and self._is_outdated(kept, search, is_recent=is_recent):
            return self.for_new_result(wanted, header)
        later = [
            each for each in search.earlier if is_recent and each.date > (kept.study_date if kept else "")
        ]
        # A pull brings a patient's studies one by one, and only the last of them is worth a revision.
        awaited = fetches.latest_date_to_be_pulled(self.connection, wanted.patient_id, search.date)
        for state in self._states(
            search, [each for each in later if each.date >= awaited], await_answers=False
        ):
            if isinstance(state, PriorInput):
                return PriorChoice(state)
            if isinstance(state, Coming):
                break
        return None

    def record(self, *, is_published: bool) -> None:
        seeks, since = self.study.seeks_prior or self._seeks, None if is_published else self._awaits_since
        priors.note_search(self.connection, self.study, seeks=seeks, awaits_since=since)

    def tell_later_studies(self, series: Sequence[Row]) -> None:
        """Have the studies planned whose prior this one is, or may become."""
        patient_ids = {row.patient_id for row in series if row.has_ct} - {""}
        latest = max((row.study_date for row in series if row.has_ct), default="")
        if self.settings.compare and patient_ids and latest:
            within_s = max(self.settings.revise_days * _DAY_S, BACKFILL_WAIT_S)
            studies.replan_seeking(self.connection, patient_ids, latest, within_s)
        studies.replan_compared_with(self.connection, self.study.study_uid)

    def _search(self, wanted: ResultInput, header: Header, *, ask: bool) -> _Search | None:
        """None if the result can have no prior."""
        tags = study_tags(header)
        if not (self.settings.compare and tags.patient_id and _is_date(tags.study_date)):
            return None
        if any(each.reason for each in wanted.series):
            return None
        key = tags.patient_id, tags.study_date
        for archive in self.settings.archives if ask else ():
            prior_queries.ask(self.connection, self.study, *key, archive)
        queries = prior_queries.queries_of(self.connection, self.study.id, *key)
        queries = [query for query in queries if query.archive in self.settings.archives]
        return _Search(
            wanted,
            header.identity,
            tags.study_date,
            queries,
            earlier_studies(self.connection, self.study, *key, queries),
            jobs.are_analysed(self.connection, [each.job_id for each in wanted.series if each.job_id]),
        )

    def _states(
        self, search: _Search, earlier: Sequence[EarlierStudy], *, await_answers: bool = True
    ) -> Iterator[PriorInput | Coming | NotCompared]:
        """What can be said of each study in turn. It is asked for only when the caller gets that far."""
        for query in search.queries if await_answers else ():
            if query.state != "done":
                yield Coming(query.archive, is_failing=query.failures >= prior_queries.PATIENCE)
        tries, refusals, may_fetch = 0, priors.refusals_of(self.study), True
        for each in earlier:
            if why := why_not_same_patient(search.identity, each.identity):
                yield NotCompared(reason=why_not_used(each.date, why), other_details=True)
                continue
            if tries == self.settings.tries:
                yield NotCompared(reason=f"no more than {tries} earlier CTs are tried")
                return
            if not (may_fetch or each.series):
                continue
            state = self._state(search, each)
            # Learning that a study shows no spine costs nothing, unless it had to be fetched.
            tries += state != Unusable() or not any(row.result_id for row in each.series)
            if isinstance(state, Ready):
                images, refusal = _digest(search.wanted.series, state.series), refusals.get(each.uid)
                if refusal and refusal.images == images:
                    yield NotCompared(reason=refusal.reason, other_person=refusal.other_person)
                else:
                    named = {"study_uid": each.uid, "study_date": each.date, "images_of_both": images}
                    yield PriorInput(**named, series=state.series, result_id=state.result_id)
            elif isinstance(state, Coming):
                # An archive that is late with one study is not asked for older ones as well.
                may_fetch = False
                yield state
            elif state.why:
                yield NotCompared(reason=why_not_used(each.date, state.why))

    def _state(self, search: _Search, earlier: EarlierStudy) -> Ready | Coming | Unusable:
        """Whether a study can be compared with. If it has yet to come, it is asked for and hastened."""
        priority, query = priorities.of_prior(self.study.priority), earlier.query
        asked = fetches.fetches_of(self.connection, earlier.uid)
        fetch = next((each for each in reversed(asked) if each.pull_id is None), None)
        if fetch and fetch.state == "open":
            fetches.hasten(self.connection, fetch, priority)
            is_failing = bool(fetch.error) and fetch.failures not in range(1, prior_queries.PATIENCE)
            return Coming(fetch.archive, is_failing)
        is_lacking = not earlier.series or (fetch and fetch.state == "failed")
        if query and is_lacking and (fetch is None or fetch.ended_at < query.ended_at):
            # Nothing is fetched for a scan that turns out to show no spine.
            if search.is_analysed:
                patient_id = search.wanted.patient_id
                fetches.enqueue_prior(
                    self.connection, query.archive, earlier.uid, patient_id, priority, earlier.date
                )
            return Coming(query.archive)
        if earlier.series:
            state = state_in_node(self.connection, earlier.series)
            if not isinstance(state, Coming):
                return state
            if priority < earlier.series[0].priority:
                set_priority(self.connection, earlier.series[0].study_id, priority)
            started = [each for each in asked if each.started]
            # It may be in the middle of a pull.
            pulled_from = next((each.archive for each in started if each.state == "open"), None)
            return Coming(pulled_from, was_fetched=bool(started))
        assert fetch is not None
        if fetch.started and fetch.state == "done" and self.now < fetch.ended_at + self._indexed_within_s:
            self.wake_at.append(fetch.ended_at + self._indexed_within_s)
            return Coming(fetch.archive)
        return Unusable("it could not be fetched" if fetch.started or fetch.error else None)

    @property
    def _indexed_within_s(self) -> float:
        """How long after its fetch a study may turn up: by C-MOVE it can go late, or to another machine."""
        return max(self.settings.wait_s, 10)

    def _waits_for(self, coming: Coming) -> bool:
        if coming.is_failing:
            return False
        if self._awaits_since is None:
            return True
        wait_s = self.settings.wait_s
        if coming.archive is None:
            wait_s = wait_s + FETCHED_ANALYSIS_WAIT_S if coming.was_fetched else max(wait_s, ANALYSIS_WAIT_S)
        if self.study.priority > priorities.LIVE:
            wait_s = max(wait_s, BACKFILL_WAIT_S)
        self.wake_at.append(self._awaits_since + wait_s)
        return self.now < self._awaits_since + wait_s

    def _is_outdated(self, kept: PriorInput, search: _Search, *, is_recent: bool) -> bool:
        """Whether a prior has been corrected to another patient, study or date, or has other images now."""
        used = studies.existing_series(self.connection, [each.series_id for each in kept.series])
        if not used:
            return False
        earlier = next((each for each in search.earlier if each.uid == kept.study_uid and each.series), None)
        if earlier is None or why_not_same_patient(search.identity, earlier.identity):
            return True
        # A correction may reach only some of a study's series. It has then moved these, or put them in doubt.
        if used - {row.id for row in earlier.series if not (row.settled and row.choice == Choice.HELD)}:
            return True
        state = state_in_node(self.connection, earlier.series)
        # The same images often come again in other bytes, as when a fetched study is sent as well.
        has_others = isinstance(state, Ready) and _slice_counts(state.series) != _slice_counts(kept.series)
        return earlier.date != kept.study_date or (is_recent and has_others)


def _too_late(coming: Coming) -> NotCompared:
    if coming.archive is None:
        return NotCompared(reason="the earlier CT was not analysed in time")
    return NotCompared(reason="the archive did not answer in time")


def _slice_counts(series: Sequence[SeriesInput]) -> dict[int, int]:
    return {each.series_id: len(each.job_input.slices or each.job_input.instance_ids) for each in series}


def _digest(*studies_series: Sequence[SeriesInput]) -> str:
    images = [sorted(each.job_input.instance_ids for each in series) for series in studies_series]
    return hashlib.sha256(repr(images).encode()).hexdigest()[:16]


def _is_date(text: str) -> bool:
    try:
        return len(text) == 8 and date.fromisoformat(text) > EARLIEST
    except ValueError:
        return False
