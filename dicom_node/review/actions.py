"""Opening a review, and storing its steps. A step is refused unless it names the review's current version.

A review belongs to a study's result, and is reached through any of that result's series.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial

from sqlalchemy import Connection, Row

from dicom_node.config.settings import Settings
from dicom_node.results.document.findings_codec import Json
from dicom_node.results.document.marks import Marks
from dicom_node.results.document.result_document import ResultDocument
from dicom_node.results.inputs import ResultInput
from dicom_node.results.stored import LostFindings, document_of
from dicom_node.review.carry_over import carried_over
from dicom_node.review.changes import MarksChange
from dicom_node.review.errors import ReviewError
from dicom_node.review.scans import ReviewScans
from dicom_node.review.sign_off import check_and_sign, refuse_repeats
from dicom_node.review.state import Review, ReviewedSeries, told, version_of
from dicom_node.runtime.stores import Stores
from pipeline.findings import Outcome
from storage.records import audit, events, results, review_steps, reviews, studies
from storage.records.audit import Actor
from storage.records.review_steps import Step


@dataclass(frozen=True)
class StepRequest:
    """Who takes a step, and on which version of which review."""

    actor: Actor
    reader: str
    """The actor's full name."""
    series_id: int
    version: str
    step_id: str = ""


class _Overtaken(Exception):
    """Another step was stored while this one was being made."""


class ReviewActions:
    def __init__(self, settings: Settings, stores: Stores) -> None:
        self._settings, self._stores = settings, stores
        self.scans = ReviewScans(settings, stores)

    def close(self) -> None:
        self.scans.close()

    def open(self, series_id: int) -> Review:
        """A review that nobody has begun starts from the work on the result that its own replaced."""
        with self._stores.database.reading() as connection:
            current, automatic, row = _rows(connection, series_id)
            # A signed result is made from the images of the result that was reviewed.
            inputs = ResultInput.model_validate(current.input).series
            listed = [(studies.get_series(connection, each.series_id), each.job_input) for each in inputs]
            steps = review_steps.steps_of(connection, row.id) if row else ((), None)
            earlier = None if row else _earlier_review(connection, automatic)
        document = _document(self._stores, automatic.id, automatic.folder)
        # By UID, since a result that a later analysis confirms may list its series in another order.
        places = {each.series_uid: at for at, each in enumerate(document.series)}
        listed.sort(key=lambda pair: places.get(pair[0].series_uid, 0))
        series = tuple(ReviewedSeries(each.id, each.description, used) for each, used in listed)
        review = Review(automatic, series, Marks.decode(document, row.draft if row else None), row, *steps)
        if earlier is None:
            return review
        self._carry_over(earlier, review, series_id)
        return self.open(series_id)

    def change(self, request: StepRequest, make: Callable[[Review], MarksChange]) -> Review:
        """Take a step that one of `changes` makes. Slow work is done before the study is locked."""
        return self._once(request, partial(self._change, make))

    def undo(self, request: StepRequest) -> Review:
        """Take back the latest step that still stands, unless it is another reader's."""
        return self._once(request, self._undo)

    def sign_off(self, request: StepRequest) -> Review:
        return self._once(request, self._sign_off)

    def _once(self, request: StepRequest, take: Callable[[Review, StepRequest], Review]) -> Review:
        review = self.open(request.series_id)
        if request.version == review.version:
            with suppress(_Overtaken):
                return take(review, request)
            review = self.open(request.series_id)
        # If this very step was the last, only its answer was lost.
        if request.step_id and review.steps and review.steps[-1].step_id == request.step_id:
            return review
        raise ReviewError(review.changes_since(request.version))

    def _change(self, make: Callable[[Review], MarksChange], review: Review, request: StepRequest) -> Review:
        change = make(review)
        judged = [number for number, _ in change.marks.verdicts.items() - review.marks.verdicts.items()]
        refuse_repeats(review, change.marks, [*judged, *filter(None, [change.number])])
        before = review.marks.encode()
        with self._locked(review, request) as connection:
            audit.record(connection, request.actor, change.action, request.series_id, change.what)
            step = _step(review, request, change.what, change.number)
            # An undo passes over a step that changed nothing.
            return _save(
                connection, review, change.marks, step, None if change.marks.encode() == before else before
            )

    def _undo(self, review: Review, request: StepRequest) -> Review:
        last = review.last_standing
        if last is None or review.row is None:
            raise ReviewError("there is nothing to undo")
        if last.user_name != request.actor.name:
            raise ReviewError(f"the last step is not yours to undo: {told(last)}")
        with self._locked(review, request) as connection:
            marks = Marks.decode(review.document, review_steps.undo(connection, review.row.id, last))
            audit.record(connection, request.actor, "undid a step", request.series_id, last.what)
            return _save(connection, review, marks, _step(review, request, f"undid: {last.what}", last.mark))

    def _sign_off(self, review: Review, request: StepRequest) -> Review:
        organisation = self._settings.review.organisation or self._settings.ae_title
        with self._locked(review, request) as connection:
            saved = _save(connection, review, review.marks, _step(review, request, "signed off"))
            summary = check_and_sign(connection, review, request.reader, organisation)
            for each in review.series:
                events.record(connection, each.series_id, "signed off", f"by {request.actor.name}: {summary}")
            detail = f"result {review.result.id}: {summary}"
            audit.record(connection, request.actor, "signed off", request.series_id, detail)
            return replace(saved, row=reviews.review_of(connection, review.result))

    def _carry_over(self, earlier: Row, review: Review, series_id: int) -> None:
        try:
            document = _document(self._stores, earlier.result_id, earlier.folder)
        except LostFindings:
            marks, notice = review.marks, "The review of the result that this one replaced cannot be read."
        else:
            marks, notice = carried_over(Marks.decode(document, earlier.draft), review, self.scans)
        with self._stores.database.writing() as connection:
            if _locked_version(connection, series_id) == review.version:
                _save(connection, review, marks, Step(1, "", "", notice))

    @contextmanager
    def _locked(self, review: Review, request: StepRequest) -> Iterator[Connection]:
        """A transaction with the study locked, in which `review` is still the stored one."""
        with self._stores.database.writing() as connection:
            if _locked_version(connection, request.series_id) != review.version:
                raise _Overtaken
            yield connection


def _rows(connection: Connection, series_id: int) -> tuple[Row, Row, Row | None]:
    """A series' current result, the automatic result that is reviewed, and the review if there is one."""
    current = results.result_of_series(connection, series_id)
    if current is None:
        raise ReviewError(f"job {series_id} has no result to review at present")
    row = reviews.review_of(connection, current)
    return current, results.get_result(connection, row.result_id) if row else current, row


def _locked_version(connection: Connection, series_id: int) -> str:
    studies.lock_series(connection, series_id)
    return version_of(*_rows(connection, series_id)[1:])


def _earlier_review(connection: Connection, result: Row) -> Row | None:
    """The latest review of the same patient's earlier results. A corrected patient keeps the series."""
    if result.outcome == Outcome.NOT_ANALYSED:
        return None
    now = ResultInput.model_validate(result.input)
    for review in reviews.earlier_reviews(connection, result):
        then = ResultInput.model_validate(review.input)
        if then.patient_id == now.patient_id or then.images.keys() & now.images.keys():
            return review
    return None


@lru_cache(maxsize=8)
def _document(stores: Stores, result_id: int, folder: str) -> ResultDocument:
    """The document, cached as every slice needs it. `folder` is in the key because IDs can be reused."""
    return document_of(stores, result_id)


def _step(review: Review, request: StepRequest, what: str, mark: int | None = None) -> Step:
    edit = review.row.edits + 1 if review.row else 1
    return Step(edit, request.actor.name, request.reader, what, request.step_id, mark)


def _save(
    connection: Connection, review: Review, marks: Marks, step: Step, earlier_draft: Json | None = None
) -> Review:
    changed = replace(review, marks=marks)
    unsent_changes = changed.signed_by is not None and not changed.is_signed
    reviews.save_draft(connection, review.result, marks.encode(), unsent_changes=unsent_changes)
    row = reviews.review_of(connection, review.result)
    assert row is not None
    review_steps.add(connection, row.id, step, earlier_draft)
    steps, last_standing = review_steps.steps_of(connection, row.id)
    return replace(changed, row=row, steps=steps, last_standing=last_standing)
