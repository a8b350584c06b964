"""The results that a study already has, and how a new one relates to them."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, Row

from dicom_node.planning.missing import is_covered
from dicom_node.planning.series_state import SeriesState
from dicom_node.results.inputs import MissingImages, ResultInput
from pipeline.findings import Outcome
from storage.records import results, reviews


@dataclass(frozen=True, eq=False)
class KnownResult:
    row: Row
    input: ResultInput
    review: Row | None
    """Looked up only for a current result."""

    @property
    def is_current(self) -> bool:
        return results.is_current(self.row)

    @property
    def is_analysed(self) -> bool:
        return bool(self.row.outcome != Outcome.NOT_ANALYSED)

    @property
    def awaits_signed_version(self) -> bool:
        """Whether a reader has signed off since this result was made."""
        return self.review is not None and self.review.sign_offs > self.input.sign_offs

    @property
    def is_signed(self) -> bool:
        return self.row.reader is not None or self.awaits_signed_version


def read_results(connection: Connection, study_id: int) -> list[KnownResult]:
    """All of a study's results, oldest first."""
    return [
        KnownResult(
            row,
            ResultInput.model_validate(row.input),
            reviews.review_of(connection, row) if results.is_current(row) else None,
        )
        for row in results.results_of(connection, study_id)
    ]


def images_of(current: Sequence[KnownResult]) -> dict[int, tuple[int, ...]]:
    """The instances that these results were made from, by series ID.

    A patient has one current result in a study, but results of format 1 are one for each series.
    """
    return {series_id: images for result in current for series_id, images in result.input.images.items()}


def are_made_from(current: Sequence[KnownResult], wanted: ResultInput) -> bool:
    """Whether the current results have the same images, job runs and missing images as `wanted`."""

    def basis(inputs: Sequence[ResultInput]) -> set[object]:
        return {
            *(missing for each in inputs for missing in each.missing),
            *(
                (series.series_id, series.job_input.instance_ids, series.job_id, series.run, series.reason)
                for each in inputs
                for series in each.series
            ),
        }

    return basis([result.input for result in current]) == basis([wanted])


def signature_stands(
    current: Sequence[KnownResult],
    series: Sequence[SeriesState],
    chosen: Sequence[SeriesState],
    missing: Sequence[MissingImages],
) -> bool:
    """Whether a reader has signed for all that there is to analyse. No model or `retry` overrules that."""
    # A signed "not analysed" result does not stop a later analysis.
    if not any(result.is_signed and result.is_analysed for result in current):
        return False
    images = images_of(current)
    own = [each for each in series if images.get(each.id) == each.instance_ids]
    stated = {each for result in current for each in result.input.missing}
    # A series that has come since, and shows another stretch, would have joined the result if it were sound.
    newest_id = max((max(each.instance_ids) for each in own), default=0)
    beyond = [each for each in series if max(each.instance_ids) > newest_id and not is_covered(each, own)]
    concerned = {"", *(each.uid for each in (*own, *beyond))}
    is_news = any(each not in stated and each.series_uid in concerned for each in missing)
    return len(own) == len(images) and all(each.id in images for each in chosen) and not is_news


def as_revision(
    wanted: ResultInput, known: Sequence[KnownResult], replaced: Sequence[KnownResult]
) -> ResultInput:
    """A copy of `wanted` that says which of the patient's results it revises, and why.

    Sending an object takes the study's lock too, so no result can become exposed while this is decided.
    """
    earlier = [
        result for result in known if result.row.exposed and (result in replaced or not result.is_current)
    ]
    return wanted.model_copy(
        update={
            "earlier_ids": tuple(result.row.id for result in earlier),
            "revision_reason": _reason(earlier[-1].input, wanted) if earlier else "",
        }
    )


def _reason(old: ResultInput, new: ResultInput) -> str:
    if old.patient_id != new.patient_id or not set(old.identities) & set(new.identities):
        return "the patient or study details were corrected"
    if new.review_id:
        return "a reader reviewed it"
    if old.images.keys() != new.images.keys():
        return "it was made again from other series of the study"
    if sum(map(len, new.images.values())) > sum(map(len, old.images.values())):
        return "more images arrived"
    if old.images != new.images:
        return "its images changed"
    if old.missing != new.missing:
        return "more is known of whether images are missing"
    old_prior, new_prior = (each.prior and each.prior.study_uid for each in (old, new))
    if old_prior != new_prior:
        if old_prior and new_prior:
            return "it is now compared with another earlier CT"
        return "it is now compared with an earlier CT" if new_prior else "its prior can no longer be used"
    if old.series == new.series and new_prior:
        return "the images of its prior changed"
    return "it was analysed with another model" if old.model != new.model else "it was analysed again"
