"""The routes of the console's pages. Each renders data from the API's own functions."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from dicom_node.web.api import jobs, pulls, reviews
from dicom_node.web.api.jobs import SeriesId
from dicom_node.web.caller import Administrator, LoggedIn
from dicom_node.web.console import TheConsole
from dicom_node.web.monitoring.status import node_status
from dicom_node.web.pages.destination_rows import destination_rows
from dicom_node.web.pages.rendering import render
from dicom_node.web.pages.worklist_rows import study_rows
from pipeline.study.alignment import LEVELS
from storage.records import audit
from storage.states import State
from storage.worklist import Search, count_studies, find, find_studies

router = APIRouter(include_in_schema=False)


@router.get("/")
def worklist(
    request: Request, caller: LoggedIn, console: TheConsole, page: Annotated[jobs.JobPage, Query()]
) -> Response:
    console.access_log.record(caller.actor, audit.LISTED_JOBS, detail=str(page))
    with console.database.reading() as connection:
        studies = find_studies(connection, page.search, limit=page.limit, offset=page.offset)
        total = page.total(len(studies), partial(count_studies, connection))
    rows = [row for study in studies for row in study_rows(study)]
    shown = {"rows": rows, "total": total, "wanted": page, "states": list(State)}
    return render(request, "worklist", 200, **shown, node=node_status(console), web=console.settings.web)


@router.get("/jobs")
def job_of_series(request: Request, _: LoggedIn, console: TheConsole, series: str) -> Response:
    """Where an upload's outcome links to, as a series gets its job's number only when it is indexed."""
    with console.database.reading() as connection:
        for entry in find(connection, Search(series_uid=series), limit=1):
            return RedirectResponse(f"/jobs/{entry.id}", 303)
    return render(request, "no_job_yet")


@router.get("/jobs/{job_id}")
def job(request: Request, caller: LoggedIn, console: TheConsole, series_id: SeriesId) -> Response:
    entry, history = jobs.job_with_history(console, caller, series_id)
    with console.database.reading() as connection:
        destinations = destination_rows(connection, console.settings, entry)
    return render(request, "job", entry=entry, history=history, destinations=destinations)


@router.get("/jobs/{job_id}/review")
def review(request: Request, caller: LoggedIn, console: TheConsole, series_id: SeriesId) -> Response:
    state = reviews.get_review(caller, console, series_id).model_dump(mode="json")
    return render(request, "review", entry=jobs.find_job(console, series_id), review=state, levels=LEVELS)


@router.get("/pulls")
def pull_list(request: Request, caller: Administrator, console: TheConsole) -> Response:
    return render(
        request, "pulls", pulls=pulls.find_pulls(console, caller), archives=console.settings.archives
    )
