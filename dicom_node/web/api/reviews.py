"""API routes for reviewing a result, and for each model's record in signed reviews."""

from collections.abc import Callable
from dataclasses import asdict, astuple
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Depends, HTTPException, Query, Response
from fastapi.responses import FileResponse
from pydantic import BaseModel, Field

from dicom_node.results.document.result_document import Verdict
from dicom_node.review import changes
from dicom_node.review.actions import StepRequest
from dicom_node.review.changes import Drawing, MarksChange
from dicom_node.review.scan_cache import read_decoded
from dicom_node.review.state import Review
from dicom_node.web.api.csv_export import csv_response
from dicom_node.web.api.jobs import SeriesId, find_job
from dicom_node.web.api.review_state import ReviewState, state_of
from dicom_node.web.caller import Caller, LoggedIn
from dicom_node.web.console import Console, TheConsole
from pipeline.study.alignment import LEVELS
from storage.records import reviews
from storage.records.reviews import RecordLine

router = APIRouter(prefix="/api", tags=["reviews"])

Millimetres = Annotated[float, Field(ge=-1e6, le=1e6)]
PointLps = tuple[Millimetres, Millimetres, Millimetres]
Plane = Literal["axial", "sagittal", "coronal"]
Grouping = Literal["month", "scanner"]
GROUPINGS: tuple[Grouping, ...] = ("month", "scanner")


class SliceQuery(BaseModel):
    plane: Plane
    x: Millimetres
    y: Millimetres
    z: Millimetres
    size_mm: float = Field(default=160, ge=20, le=1000)
    level: float = Field(default=450, ge=-2000, le=4000)
    width: float = Field(default=1300, ge=1, le=10000)
    prior: bool = Field(default=False, description="Whether to add the prior and the difference.")


class DrawingBody(BaseModel):
    plane: Plane
    point_lps_mm: PointLps = Field(description="Any point of the slice that is drawn on.")
    polygon_lps_mm: list[PointLps] = Field(description="With none, the outline is erased on that slice.")
    scroll_step_mm: float = Field(
        default=0, ge=0, le=10, description="How much of the patient a sagittal or coronal slice stands for."
    )


def _step_request(
    caller: LoggedIn,
    series_id: SeriesId,
    version: Annotated[str, Body(description="The version in the latest response for this review.")],
    step_id: Annotated[
        str,
        Body(max_length=64, description="Any unique text. A step that is sent again with it is taken once."),
    ] = "",
) -> StepRequest:
    return StepRequest(caller.actor, caller.user.full_name, series_id, version, step_id)


Step = Annotated[StepRequest, Depends(_step_request)]


def _open_and_log(console: Console, caller: Caller, series_id: int) -> Review:
    review = console.reviews.open(series_id)
    console.access_log.record(caller.actor, "opened a review", series_id)
    return review


def _change(console: Console, step: StepRequest, make: Callable[[Review], MarksChange]) -> ReviewState:
    return state_of(console.reviews.change(step, make), step.actor.name, after_step=True)


@router.get("/jobs/{job_id}/review")
def get_review(caller: LoggedIn, console: TheConsole, series_id: SeriesId) -> ReviewState:
    """Every mark of the study's result, with its verdict so far. All jobs of a result share one review."""
    find_job(console, series_id)
    return state_of(_open_and_log(console, caller, series_id), caller.actor.name)


@router.put("/jobs/{job_id}/review/marks/{number}")
def judge_mark(
    step: Step, console: TheConsole, number: int, verdict: Annotated[Verdict | None, Body()] = None
) -> ReviewState:
    """Accept or reject a mark, or with null take the verdict back."""
    return _change(console, step, lambda review: changes.judged(review, number, verdict))


@router.put("/jobs/{job_id}/review/diffuse")
def judge_diffuse(step: Step, console: TheConsole, verdict: Annotated[Verdict, Body()]) -> ReviewState:
    """Accept or reject diffuse sclerosis in every vertebra, as one step."""
    return _change(console, step, lambda review: changes.diffuse_judged(review, verdict))


@router.post("/jobs/{job_id}/review/marks")
def add_mark(
    step: Step,
    console: TheConsole,
    point_lps_mm: Annotated[PointLps | None, Body()] = None,
    drawing: DrawingBody | None = None,
) -> ReviewState:
    """Outline and accept the lesion at a point of this job's series, or the one inside a drawing."""
    where = Drawing(**vars(drawing)) if drawing else point_lps_mm
    if where is None:
        raise HTTPException(422, "give point_lps_mm or drawing")
    scans = console.reviews.scans
    return _change(console, step, lambda review: changes.added(review, scans, step.series_id, where))


@router.post("/jobs/{job_id}/review/marks/{number}/remove")
def remove_mark(step: Step, console: TheConsole, number: int) -> ReviewState:
    """Remove a lesion that a reader added."""
    return _change(console, step, lambda review: changes.removed(review, number))


@router.post("/jobs/{job_id}/review/marks/{number}/outline")
def mend_outline(
    step: Step,
    console: TheConsole,
    number: int,
    how: Annotated[Literal["grow", "shrink"] | DrawingBody, Body()],
) -> ReviewState:
    """Grow or shrink a mark's outline by about a millimetre, or redraw it on one slice of its own series."""
    asked = how if isinstance(how, str) else Drawing(**vars(how))
    return _change(console, step, lambda review: changes.mended(review, console.reviews.scans, number, asked))


@router.put("/jobs/{job_id}/review/marks/{number}/level")
def correct_level(
    step: Step,
    console: TheConsole,
    number: int,
    level: Annotated[str, Body(pattern=f"^({'|'.join(LEVELS)})$")],
    recount: Annotated[bool, Body(description="Whether to count all the vertebrae from this one.")] = False,
) -> ReviewState:
    """Give a mark another level."""
    return _change(console, step, lambda review: changes.relevelled(review, number, level, recount=recount))


@router.post("/jobs/{job_id}/review/undo")
def undo(step: Step, console: TheConsole) -> ReviewState:
    """Take back the latest step that still stands, if it is the caller's. A sign-off is never taken back."""
    return state_of(console.reviews.undo(step), step.actor.name, after_step=True)


@router.post("/jobs/{job_id}/review/sign-off")
def sign_off(step: Step, console: TheConsole) -> ReviewState:
    """Have a verified result made of the accepted marks. Each reported lesion needs a verdict first."""
    return state_of(console.reviews.sign_off(step), step.actor.name, after_step=True)


@router.get("/jobs/{job_id}/review/scan")
def get_scan(caller: LoggedIn, console: TheConsole, series_id: SeriesId) -> dict[str, Any]:
    """The positions of the slices, the spinal canal and the overview. The first call decodes the series."""
    review = _open_and_log(console, caller, series_id)
    scans, series_index = console.reviews.scans, review.index_of(series_id)
    scan = read_decoded(scans.decoded_folder(review, series_index))
    scans.prepare_for_clicks(review, series_index)
    geometry = scan.volume.geometry
    return {
        "normal": geometry.normal.tolist(),
        "heights_mm": geometry.heights_mm.tolist(),
        "pixel_mm": min(geometry.spacing_zyx_mm[1:]),
        "canal_lps_mm": review.document.series[series_index].findings.canal_lps_mm,
        "overview": scan.overview,
    }


@router.get("/jobs/{job_id}/review/overview.png", response_class=FileResponse)
def get_overview(caller: LoggedIn, console: TheConsole, series_id: SeriesId) -> Response:
    """The spine in sagittal view, with its levels."""
    review = _open_and_log(console, caller, series_id)
    return FileResponse(console.reviews.scans.overview(review, review.index_of(series_id)))


@router.get("/jobs/{job_id}/review/slice")
def get_slice(
    caller: LoggedIn, console: TheConsole, series_id: SeriesId, at: Annotated[SliceQuery, Query()]
) -> dict[str, Any]:
    """A square around a point in LPS millimetres: a PNG, and the marks' outlines as SVG paths."""
    # Imported here, so that the port answers before SciPy has loaded.
    from dicom_node.results.pictures.aligned_prior import AlignedPrior
    from dicom_node.review.slices import cut_slice

    review = _open_and_log(console, caller, series_id)
    document, series_index = review.marks.corrected, review.index_of(series_id)
    scan = read_decoded(console.reviews.scans.decoded_folder(review, series_index))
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
