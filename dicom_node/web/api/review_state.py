"""A review as the API and the page give it."""

from dataclasses import replace
from typing import Any

from pydantic import BaseModel, Field

from dicom_node.results import wording
from dicom_node.results.document.corrected_levels import Count
from dicom_node.results.document.findings_codec import score_of
from dicom_node.results.document.marks import Origin
from dicom_node.results.document.result_document import Verdict
from dicom_node.review.state import Review
from pipeline.findings import ChangeKind, Measurements, NotExamined, Outcome, Place
from pipeline.study.lesions import StudyLesion


class SeriesInReview(BaseModel):
    job: int = Field(description="Its scan and slices are fetched, and lesions added, under this number.")
    series_number: int | None
    description: str


class OtherOutline(BaseModel):
    job: int
    centre_lps_mm: tuple[float, float, float]


class MarkState(BaseModel):
    number: int = Field(description="For a reported lesion, its number in the study's automatic result.")
    result_number: int | None = Field(
        description="Its number in the latest result, automatic or signed. Null if it is not in that."
    )
    job: int = Field(description="The job on whose series it is outlined and measured.")
    origin: Origin
    verdict: Verdict | None
    score: float | None
    centre_lps_mm: tuple[float, float, float]
    measurements: Measurements
    place: Place
    diffuse: bool = Field(description="Whether it stands for all the sclerotic bone of one vertebra.")
    ivory: bool = Field(
        description="Whether it is focal and fills its vertebra. No model scores either kind."
    )
    site: str = Field(description="Its place, as the result words it.")
    figures: list[str] = Field(
        description="Its probability, size and attenuation, as the result rounds them."
    )
    remarks: list[str]
    mended: bool = Field(description="Whether the reader has changed the outline that the analysis gave.")
    also_seen: list[OtherOutline] = Field(description="Where other series show the same lesion.")
    change: ChangeKind | None = Field(description="Since the prior. Null if there is no comparison.")
    change_text: str | None = Field(description="The change with its figures, as the result words it.")


class ResolvedState(BaseModel):
    job: int
    centre_lps_mm: tuple[float, float, float]
    site: str
    prior_number: int | None = Field(description="Null if the prior has no result of its own.")


class ComparisonState(BaseModel):
    """Its words count the accepted marks, and reported ones with no verdict yet."""

    study_uid: str
    study_date: str
    headline: str
    sentences: list[str] = Field(description="The trend in total volume, and which vertebrae were compared.")
    resolved: list[ResolvedState]


class VertebraState(BaseModel):
    name: str = Field(description='Its level, or else its region, or "?".')
    marrow_hu: float | None
    involved_percent: float = Field(
        description="By the accepted marks, and reported ones with no verdict yet."
    )
    involved_text: str = Field(description="The same, as the result rounds it.")


class ReviewState(BaseModel):
    version: str
    outcome: Outcome = Field(description="The outcome of the analysis, before review.")
    reason: str | None
    threshold: float
    not_examined: tuple[NotExamined, ...]
    notes: tuple[str, ...]
    missing_images: tuple[str, ...] = Field(description="With any, the result is incomplete.")
    examined: str | None = Field(description="The levels that the result covers.")
    scope: str = Field(description="A sentence about the bone that is never examined.")
    diffuse_in: str | None = Field(description="Where the analysis found diffuse sclerosis, if it did.")
    vertebrae: list[VertebraState] = Field(description="Those that were examined, from head to feet.")
    series: list[SeriesInReview]
    count: Count | None = Field(description="The vertebra from which a reader has counted the spine again.")
    marks: list[MarkState]
    prior: ComparisonState | None
    not_compared: str | None = Field(description="Why there is no comparison with an earlier CT.")
    signed_by: str | None
    signed: bool = Field(description="False again after any later change.")
    selected: int | None = Field(description="After a step, the mark that it was about.")
    undo: str | None = Field(description="The caller's step that an undo would take back.")
    carried_over: str | None = Field(
        description="What became of the work on a result that this one replaced."
    )


def state_of(review: Review, user_name: str, *, after_step: bool = False) -> ReviewState:
    marks, document, last = review.marks, review.marks.corrected, review.last_standing

    def located(lesion: StudyLesion) -> dict[str, Any]:
        return vars(lesion) | {"job": review.series[lesion.series_index].series_id}

    def mark(lesion: StudyLesion) -> MarkState:
        number = lesion.number
        judged = {
            "origin": marks.origin(lesion),
            "verdict": marks.verdicts.get(number),
            "mended": number in marks.mended,
        }
        # As a result would give it, which may drop a remark for the sake of the other lesions.
        lesion = replace(marks.as_reported.get(number, lesion), number=number)
        seen = {"score": score_of(lesion), "also_seen": list(map(located, lesion.also_seen))}
        words = {
            "result_number": review.result_numbers.get(number),
            "site": wording.site(lesion),
            "figures": _figures(lesion),
            "remarks": [each.label for each in wording.remarks(lesion)],
        }
        change = {
            "change": lesion.change and lesion.change.kind,
            "change_text": wording.lesion_change(document, lesion),
        }
        return MarkState.model_validate(located(lesion) | judged | seen | words | change)

    return ReviewState(
        version=review.version,
        outcome=review.result.outcome,
        reason=document.reason,
        threshold=document.threshold,
        not_examined=document.not_examined,
        notes=document.notes,
        missing_images=document.missing_images,
        examined=wording.levels_examined(document.findings),
        scope=wording.scope(document.findings),
        diffuse_in=wording.diffuse_levels(document.findings, in_prose=True),
        vertebrae=[
            VertebraState(
                name=row.name,
                marrow_hu=row.vertebra.marrow_hu,
                involved_percent=row.involved_percent,
                involved_text=wording.share(row.involved_percent),
            )
            for row in wording.vertebra_rows(marks.standing.findings)
        ],
        series=[
            SeriesInReview(
                job=each.series_id, series_number=found.series_number, description=each.description
            )
            for each, found in zip(review.series, document.series, strict=True)
        ],
        count=marks.count,
        marks=[mark(lesion) for lesion in marks.lesions],
        prior=_comparison(review),
        not_compared=wording.not_compared_notice(document),
        signed_by=review.signed_by,
        signed=review.is_signed,
        selected=review.steps[-1].mark if after_step else None,
        undo=last.what if last and last.user_name == user_name else None,
        carried_over=review.carried_over,
    )


def _figures(lesion: StudyLesion) -> list[str]:
    measured = lesion.measurements
    if lesion.diffuse:
        return [f"{wording.millilitres(measured.volume_ml)} ml", f"mean {measured.mean_hu:.0f} HU"]
    size = wording.diameters(lesion).replace("x", "\N{MULTIPLICATION SIGN}") + " mm"
    certainty = [wording.probability(lesion)] * wording.has_probability(lesion)
    return [*certainty, size, f"{measured.mean_hu:.0f} HU"]


def _comparison(review: Review) -> ComparisonState | None:
    if (prior := review.document.prior) is None:
        return None
    standing = review.marks.standing
    healing = [wording.HEALING] * any(map(wording.has_grown, standing.lesions))
    return ComparisonState(
        study_uid=prior.study_uid,
        study_date=prior.study_date,
        headline=wording.capitalised(wording.change_summary(standing) or ""),
        sentences=list(
            filter(None, [wording.trend_sentence(standing), wording.compared(standing), *healing])
        ),
        resolved=[
            ResolvedState(
                job=review.series[each.series_index].series_id,
                centre_lps_mm=each.centre_lps_mm,
                site=wording.resolved_site(each),
                prior_number=wording.earlier_number(standing, each),
            )
            for each in wording.resolved_lesions(standing.findings)
        ],
    )
