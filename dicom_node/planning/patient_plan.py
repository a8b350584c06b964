"""Planning the result of one patient in a study: which series, which jobs, and whether a new one is needed.

A study nearly always has one patient. But an archive may correct a patient by sending copies under new series
UIDs, and those need a result of their own.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from dicom_node.config.settings import Settings
from dicom_node.planning import history
from dicom_node.planning.body_part import is_labelled_head_or_limb, plainly_has_no_spine
from dicom_node.planning.choice import choose_series
from dicom_node.planning.history import KnownResult
from dicom_node.planning.missing import missing_from_series
from dicom_node.planning.prior_choice import PriorChooser
from dicom_node.planning.series_state import SeriesState
from dicom_node.reading.job_input import JobInput
from dicom_node.results.inputs import MissingImages, ResultInput, SeriesInput
from storage.queues import jobs
from storage.queues.jobs import ModelConfig
from storage.records.studies import Origin


@dataclass(frozen=True, eq=False)
class WantedResult:
    input: ResultInput
    replaces: Sequence[KnownResult]


@dataclass(frozen=True, eq=False)
class PatientPlan:
    chosen: Sequence[SeriesState]
    skipped: dict[int, str]
    """The reason for each of the other series, by ID."""
    standing: Sequence[KnownResult] = ()
    """The current results, if they still describe the study."""
    wanted: Sequence[WantedResult] = ()
    """What is to be built and published."""
    waits_for: str | None = None
    """What has to come before a result can be built."""
    is_analysed_prior: bool = False


@dataclass(frozen=True, eq=False)
class PatientPlanner:
    connection: Connection
    settings: Settings
    model: ModelConfig
    series: Sequence[SeriesState]
    """The patient's series that are not held."""
    held: Sequence[SeriesState]
    known: Sequence[KnownResult]
    """The patient's published results, oldest first."""
    missing_in_transfer: Sequence[MissingImages]
    may_start: Callable[[SeriesState], bool]
    priors: PriorChooser

    @property
    def _current(self) -> list[KnownResult]:
        return [result for result in self.known if result.is_current]

    def plan(self) -> PatientPlan:
        """Queue and drop the patient's jobs, and return what follows for the result."""
        current, images = self._current, history.images_of(self._current)
        # Choose first as if the node had had no crash or lost file: those must never replace a good result.
        chosen, skipped = self._choose(self.series, despite_crashes=True)
        same_images = {each.id: each.instance_ids for each in chosen} == images
        is_good = same_images and all(result.is_analysed for result in current)
        if is_good and any(each.fault for each in chosen):
            return self._keep(skipped)
        if history.signature_stands(current, self.series, chosen, self._missing(self.series, chosen)):
            return self._keep(skipped)

        series = [each.without_lost() for each in self.series]
        chosen, skipped = self._choose(series, despite_crashes=False)
        self._drop_open_jobs([each for each in series if each not in chosen or each.assessment.reason])
        inputs = [self._series_input(each, renew=False) for each in chosen if self.may_start(each)]
        if not chosen or len(inputs) < len(chosen):
            return PatientPlan(chosen, skipped)
        if self.priors.study.origin == Origin.PRIOR:
            is_done = jobs.are_analysed(self.connection, [each.job_id for each in inputs if each.job_id])
            return PatientPlan(chosen, skipped, is_analysed_prior=is_done)
        wanted = ResultInput(
            series=tuple(inputs),
            patient_id=chosen[0].patient_id,
            identities=tuple(sorted({row.identity for each in chosen for row in each.instances})),
            model=self.model.model,
            missing=self._missing(series, chosen),
            standing_id=current[0].row.id if len(current) == 1 else None,
        )
        header = chosen[0].assessment.header
        if history.are_made_from(current, wanted):
            wanted = wanted.model_copy(update={"model": current[0].input.model})
            if (choice := self.priors.in_place_of(current[0], wanted, header)) is None:
                return self._keep(skipped)
        else:
            # A finished job stands when the model changes, but a new result is made with one model.
            renewed = tuple(self._series_input(each, renew=True) for each in chosen)
            wanted = wanted.model_copy(update={"series": renewed})
            choice = self.priors.for_new_result(wanted, header)
        if choice.waits_for:
            return PatientPlan(chosen, skipped, waits_for=choice.waits_for)
        wanted = choice.applied_to(wanted)
        # This includes a result withdrawn with no replacement, so that its destinations get the new one.
        replaces = [result for result in self.known if result.row.replaced_by_id is None]
        return PatientPlan(
            chosen,
            skipped,
            wanted=[WantedResult(history.as_revision(wanted, self.known, replaces), replaces)],
        )

    def _keep(self, skipped: dict[int, str]) -> PatientPlan:
        """The plan in which the current results stand, or give way only to their signed versions."""
        images = history.images_of(self._current)
        self._drop_open_jobs(self.series)
        chosen = [each for each in self.series if each.id in images]
        needs_lost = any(row.lost and row.id in images[each.id] for each in chosen for row in each.instances)
        signed = [
            WantedResult(history.as_revision(_signed_input(result), self.known, [result]), [result])
            for result in self._current
            if result.awaits_signed_version and not needs_lost
        ]
        return PatientPlan(
            chosen, {key: why for key, why in skipped.items() if key not in images}, self._current, signed
        )

    def _choose(
        self, series: Sequence[SeriesState], *, despite_crashes: bool
    ) -> tuple[list[SeriesState], dict[int, str]]:
        """The series of the result, best first, and the reason for leaving out each of the others."""
        by_uid = {each.uid: each for each in series}
        signed = history.images_of(
            [result for result in self._current if result.is_signed and result.is_analysed]
        )
        reported = history.images_of(self._current)
        choice = choose_series(
            [each.assessment for each in series],
            self.settings.choice,
            failed={
                each.uid: each.reason_not_analysed
                for each in series
                if each.reason_not_analysed and not (despite_crashes and each.crash and each.id in reported)
            },
            signed={each.uid for each in series if each.id in signed},
        )
        chosen = [by_uid[uid] for uid in choice.chosen]
        if not chosen and choice.unusable:
            # The study gets one "not analysed" result, which is made from one of these series. That of a
            # head is not sent, so it is made from a head only if the study holds nothing else.
            chosen = [
                min(
                    (by_uid[uid] for uid in choice.unusable),
                    key=lambda each: (_as_head_or_limb(each), each.id not in reported, each.id),
                )
            ]
        reasons = choice.skipped | choice.unusable
        return chosen, {each.id: reasons[each.uid] for each in series if each not in chosen}

    def _missing(
        self, series: Sequence[SeriesState], chosen: Sequence[SeriesState]
    ) -> tuple[MissingImages, ...]:
        from_series = missing_from_series([*series, *self.held], chosen) if chosen else ()
        return (*self.missing_in_transfer, *from_series)

    def _series_input(self, series: SeriesState, *, renew: bool) -> SeriesInput:
        """A series' part of a result's input. Queues a job if the series has none for its images and model.

        A finished job that has another model, or no stored findings, is queued again only with `renew`.
        """
        if reason := series.reason_not_analysed:
            return SeriesInput(series_id=series.id, job_input=series.job_input, reason=reason)
        job = jobs.current_job(self.connection, series.id)
        is_usable = (
            job
            and ModelConfig(job.model, job.settings) == self.model
            and (job.state == "open" or job.has_findings)
        )
        if job is None or job.images != series.digest or (not is_usable and (renew or job.state == "open")):
            jobs.enqueue(
                self.connection,
                series.id,
                series.digest,
                series.job_input.model_dump(mode="json"),
                self.model,
            )
            job = jobs.current_job(self.connection, series.id)
            assert job is not None
        return SeriesInput(
            series_id=series.id, job_input=JobInput.model_validate(job.input), job_id=job.id, run=job.run
        )

    def _drop_open_jobs(self, series: Sequence[SeriesState]) -> None:
        for each in series:
            if each.current_job and each.current_job.state == "open":
                jobs.drop_current(self.connection, each.id)


def _as_head_or_limb(series: SeriesState) -> tuple[bool, bool]:
    """Sorts all other series first, and then a head or limb that the analysis has looked at."""
    return is_labelled_head_or_limb(series), not plainly_has_no_spine(series)


def _signed_input(result: KnownResult) -> ResultInput:
    assert result.review is not None
    sign_off = {"review_id": result.review.id, "sign_offs": result.review.sign_offs, "standing_id": None}
    return result.input.model_copy(update=sign_off)
