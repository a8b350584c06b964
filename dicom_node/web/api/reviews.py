"""API routes for reviewing a result, and for each model's record in signed reviews."""

from dataclasses import asdict, astuple
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Query, Response
from fastapi.responses import FileResponse
from pydantic import BaseModel, Field

from dicom_node.results import wording
from dicom_node.results.document.findings_codec import score_of
from dicom_node.results.document.marks import Origin
from dicom_node.results.document.result_document import Verdict
from dicom_node.review.scan_cache import OVERVIEW_FILE, read_decoded
from dicom_node.review.state import Review
from dicom_node.web.api.csv_export import csv_response
from dicom_node.web.api.jobs import SeriesId, find_job
from dicom_node.web.caller import Caller, LoggedIn
from dicom_node.web.console import Console, TheConsole
from pipeline.findings import ChangeKind, Measurements, NotExamined, Outcome, Place
from pipeline.study.lesions import StudyLesion
from storage.records import reviews
from storage.records.reviews import RecordLine

router = APIRouter(prefix="/api", tags=["reviews"])

Millimetres = Annotated[float, Field(ge=-1e6, le=1e6)]
Version = Annotated[str, Body(embed=True, description="The version in the latest response for this review.")]
Grouping = Literal["month", "scanner"]
GROUPINGS: tuple[Grouping, ...] = ("month", "scanner")


class SeriesInReview(BaseModel):
    job: int = Field(description="Its scan and slices are fetched, and lesions added, under this number.")
    series_number: int | None
    description: str


class OtherOutline(BaseModel):
    job: int
    centre_lps_mm: tuple[float, float, float]


class MarkState(BaseModel):
    number: int = Field(description="For a reported lesion, its number in the study's automatic result.")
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
    remarks: list[str]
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
    marks: list[MarkState]
    prior: ComparisonState | None
    not_compared: str | None = Field(description="Why there is no comparison with an earlier CT.")
    signed_by: str | None
    signed: bool = Field(description="False again after any later change.")
    selected: int | None = Field(default=None, description="The mark that a click added or selected.")


class SliceQuery(BaseModel):
    plane: Literal["axial", "sagittal"]
    x: Millimetres
    y: Millimetres
    z: Millimetres
    size_mm: float = Field(default=160, ge=20, le=1000)
    level: float = Field(default=450, ge=-2000, le=4000)
    width: float = Field(default=1300, ge=1, le=10000)
    prior: bool = Field(default=False, description="Whether to add the prior and the difference.")


def _state(review: Review, selected: int | None = None) -> ReviewState:
    marks, document = review.marks, review.document

    def located(lesion: StudyLesion) -> dict[str, Any]:
        return vars(lesion) | {"job": review.series[lesion.series_index].series_id}

    def mark(lesion: StudyLesion) -> MarkState:
        judged = {"origin": marks.origin(lesion), "verdict": marks.verdicts.get(lesion.number)}
        seen = {"score": score_of(lesion), "also_seen": list(map(located, lesion.also_seen))}
        words = {"site": wording.site(lesion), "remarks": [each.label for each in wording.remarks(lesion)]}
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
                name=row.name, marrow_hu=row.vertebra.marrow_hu, involved_percent=row.involved_percent
            )
            for row in wording.vertebra_rows(marks.standing.findings)
        ],
        series=[
            SeriesInReview(
                job=each.series_id, series_number=found.series_number, description=each.description
            )
            for each, found in zip(review.series, document.series, strict=True)
        ],
        marks=[mark(lesion) for lesion in marks.lesions],
        prior=_comparison(review),
        not_compared=wording.not_compared_notice(document),
        signed_by=review.signed_by,
        signed=review.is_signed,
        selected=selected,
    )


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


def _open_and_log(console: Console, caller: Caller, series_id: int) -> Review:
    review = console.reviews.open(series_id)
    console.access_log.record(caller.actor, "opened a review", series_id)
    return review


@router.get("/jobs/{job_id}/review")
def get_review(caller: LoggedIn, console: TheConsole, series_id: SeriesId) -> ReviewState:
    """Every mark of the study's result, with its verdict so far. All jobs of a result share one review."""
    find_job(console, series_id)
    return _state(_open_and_log(console, caller, series_id))


@router.put("/jobs/{job_id}/review/marks/{number}")
def judge_mark(
    caller: LoggedIn,
    console: TheConsole,
    series_id: SeriesId,
    number: int,
    version: Version,
    verdict: Annotated[Verdict | None, Body()] = None,
) -> ReviewState:
    """Accept or reject a mark, or with null take the verdict back."""
    return _state(console.reviews.judge(caller.actor, series_id, version, number, verdict))


@router.post("/jobs/{job_id}/review/marks")
def add_mark(
    caller: LoggedIn,
    console: TheConsole,
    series_id: SeriesId,
    version: Version,
    point_lps_mm: Annotated[tuple[Millimetres, Millimetres, Millimetres], Body()],
) -> ReviewState:
    """Outline and accept the lesion at a point of this job's series."""
    return _state(*console.reviews.add(caller.actor, series_id, version, point_lps_mm))


@router.post("/jobs/{job_id}/review/sign-off")
def sign_off(caller: LoggedIn, console: TheConsole, series_id: SeriesId, version: Version) -> ReviewState:
    """Have a verified result made of the accepted marks. Each reported lesion needs a verdict first."""
    return _state(console.reviews.sign_off(caller.actor, caller.user.full_name, series_id, version))


@router.get("/jobs/{job_id}/review/scan")
def get_scan(caller: LoggedIn, console: TheConsole, series_id: SeriesId) -> dict[str, Any]:
    """The positions of the slices, the spinal canal and the overview. The first call decodes the series."""
    review = _open_and_log(console, caller, series_id)
    scan = read_decoded(console.reviews.decoded_folder(review, series_id))
    console.reviews.prepare_for_clicks(review, series_id)
    geometry = scan.volume.geometry
    return {
        "normal": geometry.normal.tolist(),
        "heights_mm": geometry.heights_mm.tolist(),
        "pixel_mm": min(geometry.spacing_zyx_mm[1:]),
        "canal_lps_mm": review.document.series[review.index_of(series_id)].findings.canal_lps_mm,
        "overview": scan.overview,
    }


@router.get("/jobs/{job_id}/review/overview.png", response_class=FileResponse)
def get_overview(caller: LoggedIn, console: TheConsole, series_id: SeriesId) -> Response:
    """The spine in sagittal view, with its levels."""
    review = _open_and_log(console, caller, series_id)
    return FileResponse(console.reviews.decoded_folder(review, series_id) / OVERVIEW_FILE)


@router.get("/jobs/{job_id}/review/slice")
def get_slice(
    caller: LoggedIn, console: TheConsole, series_id: SeriesId, at: Annotated[SliceQuery, Query()]
) -> dict[str, Any]:
    """A square around a point in LPS millimetres: a PNG, and the marks' outlines as SVG paths."""
    # Imported here, so that the port answers before SciPy has loaded.
    from dicom_node.results.pictures.aligned_prior import AlignedPrior
    from dicom_node.review.slices import cut_slice

    review = _open_and_log(console, caller, series_id)
    scan = read_decoded(console.reviews.decoded_folder(review, series_id))
    document, series_index = review.document, review.index_of(series_id)
    lesions = review.marks.on_series(series_index)
    prior = AlignedPrior.of(document, series_index) if at.prior and document.prior else None
    window_hu = (at.level - at.width / 2, at.level + at.width / 2)
    return asdict(cut_slice(scan, lesions, at.plane, (at.x, at.y, at.z), at.size_mm, window_hu, prior))


@router.get("/record")
def get_record(_: LoggedIn, console: TheConsole, by: Grouping = "month") -> list[RecordLine]:
    """For each model, how many lesions readers accepted and added in the cases that they signed off."""
    with console.database.reading() as connection:
        return reviews.model_record(connection, by)


@router.get("/record.csv")
def export_record(caller: LoggedIn, console: TheConsole, by: Grouping = "month") -> Response:
    columns = [by if name == "group" else name for name in RecordLine.__dataclass_fields__]
    return csv_response(f"record-by-{by}", columns, map(astuple, get_record(caller, console, by)))
