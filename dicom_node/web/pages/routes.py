"""The routes of the console's pages. Each renders data from the API's own functions."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from dicom_node.web.api import jobs, pulls, reviews
from dicom_node.web.api.jobs import SeriesId
from dicom_node.web.caller import Administrator, LoggedIn
from dicom_node.web.console import TheConsole
from dicom_node.web.monitoring.status import node_status
from dicom_node.web.pages.rendering import render
from storage.states import State

router = APIRouter(include_in_schema=False)


@router.get("/")
def worklist(
    request: Request, caller: LoggedIn, console: TheConsole, page: Annotated[jobs.JobPage, Query()]
) -> Response:
    entries, total = jobs.find_jobs(console, caller, page)
    shown = {"entries": entries, "total": total, "wanted": page, "states": list(State)}
    return render(request, "worklist", 200, **shown, node=node_status(console), web=console.settings.web)


@router.get("/jobs/{job_id}")
def job(request: Request, caller: LoggedIn, console: TheConsole, series_id: SeriesId) -> Response:
    entry, history = jobs.job_with_history(console, caller, series_id)
    return render(request, "job", entry=entry, history=history, destinations=console.settings.destinations)


@router.get("/jobs/{job_id}/review")
def review(request: Request, caller: LoggedIn, console: TheConsole, series_id: SeriesId) -> Response:
    state = reviews.get_review(caller, console, series_id).model_dump(mode="json")
    return render(request, "review", entry=jobs.find_job(console, series_id), review=state)


@router.get("/pulls")
def pull_list(request: Request, caller: Administrator, console: TheConsole) -> Response:
    return render(
        request, "pulls", pulls=pulls.find_pulls(console, caller), archives=console.settings.archives
    )
