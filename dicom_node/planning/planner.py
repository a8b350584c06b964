"""Planning a study: bringing its jobs, builds and deliveries in line with its images.

It follows every change to the study and works from the whole of it, so the order of events plays no part.
Analysis may start while more images could still come. Nothing is published until the study is quiet.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlalchemy import Connection, Row

from dicom_node.config.settings import Settings
from dicom_node.intake.entry_contents import study_tags
from dicom_node.planning.completeness import Wholeness
from dicom_node.planning.cut_transfers import cut_off
from dicom_node.planning.fetched import Fetched, read_fetched
from dicom_node.planning.history import KnownResult, read_results
from dicom_node.planning.missing import missing_from_transfers, open_losses
from dicom_node.planning.patient_plan import PatientPlan, PatientPlanner, WantedResult
from dicom_node.planning.pending_results import PendingResults
from dicom_node.planning.prior_choice import PriorChooser
from dicom_node.planning.routing import route_result
from dicom_node.planning.series_state import SeriesState, read_series_state
from storage import indexing, publishing
from storage.queues import deliveries, jobs
from storage.queues.jobs import ModelConfig
from storage.records import events, studies
from storage.records.instances import portions_of
from storage.records.losses import losses_of
from storage.records.studies import Choice, Origin, SeriesPlan

COUNT_WAIT_S = 5.0
"""How much longer a result waits for its sender to answer a query. A later answer may revise it."""
ONLY_A_PRIOR = "fetched as the prior of a later study, so it gets no result of its own"


@dataclass(frozen=True)
class Planner:
    settings: Settings
    model: ModelConfig
    listening_since: float = 0.0
    """When the node started. A sender's silence counts from then, as it could not send to a stopped node."""

    def plan(self, connection: Connection, study_id: int, now: float) -> None:
        """`now` is a time on the database's clock before which every image that came has been indexed."""
        study = studies.lock(connection, study_id)
        if study is None:
            return
        rows = studies.series_of(connection, study_id)
        if any(row.has_ct for row in rows):
            indexing.release_if_gone_on(connection, study_id)
        series = [each for row in rows if (each := self._read_or_skip(connection, study, row))]
        uids = {row.series_uid for row in rows}
        skipped_uids = uids - {each.uid for each in series}
        losses = open_losses(losses_of(connection, study.study_uid), series, skipped_uids)
        cut = cut_off(portions_of(connection, study_id), {each.id for each in series}) if series else {}

        arriving = [each for each in series if not each.row.settled]
        fetched = read_fetched(connection, study, now)
        last_image_at = {row.id: row.last_image_at for row in rows}
        whole_at = [
            self._whole_at(study, each, last_image_at[cut.get(each.id, each.id)], fetched)
            for each in arriving
        ]
        quiet_at = max([now, *whole_at, *map(self._retried_by, losses)])
        quiet = quiet_at <= now
        starts_at = {each.id: max(self._start_at(each), fetched.ends_at) for each in arriving if not quiet}

        held = [each for each in series if each.held_because]
        for each in held:
            jobs.drop_current(connection, each.id)
            studies.record_plan(
                connection, each.row, SeriesPlan(Choice.HELD, each.held_because, quiet or each.row.settled)
            )

        known = read_results(connection, study_id)
        pending = PendingResults(connection, study_id, known)
        priors = PriorChooser(connection, self.settings.priors, study, now, self.listening_since)
        orphans = [result for result in known if result.is_current]  # Those that no patient below has.
        for patient_id in sorted({each.patient_id for each in series if each not in held}):
            own = [each for each in series if each.patient_id == patient_id and each not in held]
            own_results = [result for result in known if result.row.published_at and _belongs_to(result, own)]
            orphans = [result for result in orphans if result not in own_results]
            missing = missing_from_transfers(own, losses, study.image_counts or {}, uids, cut)
            plan = PatientPlanner(
                connection,
                self.settings,
                self.model,
                own,
                held,
                own_results,
                [*missing, *fetched.missing],
                may_start=lambda each: starts_at.get(each.id, now) <= now,
                priors=priors,
            ).plan()
            plans = self._build_or_publish(connection, plan, pending, quiet=quiet, deliver=fetched.deliver)
            if quiet and fetched.was_only_stored:
                self._send_stored(connection, plan)
            if study.origin == Origin.PRIOR:
                only_prior = SeriesPlan(
                    Choice.CHOSEN, ONLY_A_PRIOR, deliverable=quiet and plan.is_analysed_prior
                )
                plans |= {each.id: only_prior for each in plan.chosen}
            for each in own:
                _record(connection, each, plans[each.id], quiet=quiet)
        pending.drop_unwanted()
        for result in orphans if quiet else ():
            if _is_misfiled(result, study, rows):
                publishing.withdraw(connection, result.row, wrong_patient=True)
        planned = studies.series_of(connection, study_id)
        priors.record(is_published=all(row.deliverable for row in planned if row.choice == Choice.CHOSEN))
        if quiet and _ct_of(planned) != _ct_of(rows):
            priors.tell_later_studies(planned)
        wake_at = [at for at in (quiet_at, *starts_at.values(), *priors.wake_at) if at > now]
        studies.schedule(connection, study_id, min(wake_at, default=None))

    def _read_or_skip(self, connection: Connection, study: Row, row: Row) -> SeriesState | None:
        """The series, or None after recording that it is skipped whatever else the study holds."""
        state = read_series_state(connection, study, row, self.settings)
        if isinstance(state, SeriesState):
            studies.note_other_objects(connection, row, False)
            return state
        studies.note_other_objects(connection, row, state.other_objects)
        jobs.drop_current(connection, row.id)
        studies.record_plan(connection, row, SeriesPlan(Choice.SKIPPED, state.reason))
        return None

    def _build_or_publish(
        self,
        connection: Connection,
        plan: PatientPlan,
        pending: PendingResults,
        *,
        quiet: bool,
        deliver: bool,
    ) -> dict[int, SeriesPlan]:
        """Have the wanted results built, publish those that are ready, and return the plans by series."""
        plans = {series_id: SeriesPlan(Choice.SKIPPED, reason) for series_id, reason in plan.skipped.items()}
        waiting = plan.waits_for and f"waiting for {plan.waits_for}"
        plans |= {each.id: SeriesPlan(Choice.CHOSEN, waiting) for each in plan.chosen}
        for result in plan.standing:
            deliverable = quiet and not result.awaits_signed_version
            fault = pending.failed_repair(result.row.id)
            stands = SeriesPlan(Choice.CHOSEN, deliverable=deliverable, result_id=result.row.id, fault=fault)
            plans |= dict.fromkeys(result.input.images, stands)
            for row in (each.row for each in plan.chosen if each.id in result.input.images):
                if row.choice == Choice.PENDING or row.result_id is None:  # It was retried, or has changed.
                    events.record(connection, row.id, "unchanged", f"result {result.row.id} still stands")
        for wanted in plan.wanted:
            built = pending.built(wanted.input)
            if built is None:
                fault = pending.build(wanted.input)
                plans |= {
                    series_id: replace(plans[series_id], fault=fault) for series_id in wanted.input.images
                }
            elif quiet:
                self._publish(connection, built, wanted, plan.chosen, deliver=deliver)
                published = SeriesPlan(Choice.CHOSEN, deliverable=True, result_id=built.id)
                plans |= dict.fromkeys(wanted.input.images, published)
        return plans

    def _publish(
        self,
        connection: Connection,
        built: Row,
        wanted: WantedResult,
        chosen: Sequence[SeriesState],
        *,
        deliver: bool,
    ) -> None:
        for each in chosen:
            # The last image to come named the series, and that image may since have left for another study.
            studies.list_under(connection, each.id, study_tags(each.assessment.header))
        settings = self.settings if deliver else self.settings.model_copy(update={"deliver": False})
        route_result(connection, settings, built, chosen, [result.row for result in wanted.replaces])

    def _send_stored(self, connection: Connection, plan: PatientPlan) -> None:
        """Route a result that a pull had only stored, since whoever then sent its study awaits an answer."""
        for result in plan.standing:
            is_wanted = any(self.settings.route(each.row.sender) for each in plan.chosen)
            if is_wanted and not plan.wanted and not deliveries.was_routed(connection, result.row.id):
                route_result(connection, self.settings, result.row, plan.chosen, [])

    def _whole_at(self, study: Row, series: SeriesState, transfer_heard_at: float, fetched: Fetched) -> float:
        """When a series that may still be arriving is taken as it is.

        Its transfer, if unfinished, last brought an object of the study at `transfer_heard_at`.
        """
        row = series.row
        wait_s = series.completeness.wholeness.wait_s(self.settings.wait)
        if fetched.is_whole and all(instance.released for instance in series.instances):
            wait_s = self.settings.wait.whole_s
        if self.settings.peer_to_query(row.sender) and (study.counted_at or 0) < row.last_image_at:
            wait_s += COUNT_WAIT_S
        heard_at = 0.0 if series.completeness.confirmed else transfer_heard_at
        return float(max(max(row.last_image_at, heard_at, self.listening_since) + wait_s, fetched.ends_at))

    def _retried_by(self, loss: Row) -> float:
        """Until when a result waits for a missing image to be sent again, as senders do after a refusal."""
        wait = self.settings.wait
        return float(loss.noted_at + (wait.incomplete_s if loss.cause == "refused" else wait.whole_s))

    def _start_at(self, series: SeriesState) -> float:
        if series.completeness.wholeness is Wholeness.WHOLE:
            return 0.0
        return float(series.row.last_image_at + self.settings.wait.whole_s)


def _record(connection: Connection, series: SeriesState, plan: SeriesPlan, *, quiet: bool) -> None:
    """Store a series' plan, with what it is waiting for and any images that the store has lost."""
    row, completeness = series.row, series.completeness
    if not quiet and plan.choice is Choice.CHOSEN:
        whole = row.settled or completeness.wholeness is Wholeness.WHOLE
        plan = replace(
            plan, reason=f"waiting: {'more of the study may come' if whole else completeness.because}"
        )
    if series.lost:
        plan = replace(plan, fault=series.fault)
    studies.record_plan(connection, row, replace(plan, settled=quiet or row.settled))


def _ct_of(rows: Sequence[Row]) -> list[Row]:
    return [row for row in rows if row.has_ct]


def _belongs_to(result: KnownResult, series: Sequence[SeriesState]) -> bool:
    """Whether a result is of these series' patient, or was made from one of them before a correction."""
    return any(
        each.patient_id == result.input.patient_id or each.id in result.input.images for each in series
    )


def _is_misfiled(result: KnownResult, study: Row, rows: Sequence[Row]) -> bool:
    """Whether a result's images have moved to another study, or have been corrected to another patient ID."""
    if all(row.instances == 0 for row in rows if row.id in result.input.images):
        return True
    is_corrected = bool(set(result.input.identities) & set(study.retired_identities))
    return is_corrected and any(row.patient_id != result.input.patient_id for row in rows if row.has_ct)
