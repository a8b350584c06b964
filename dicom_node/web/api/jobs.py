"""API routes that list, export, retry and resend jobs, and give the node's status."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, HTTPException, Path, Query, Response
from pydantic import BaseModel, Field

import storage.queues.jobs
from dicom_node.delivery.resend import resend_result
from dicom_node.web.api import findings_file
from dicom_node.web.api.csv_export import csv_response
from dicom_node.web.api.fields import MAX_ID, Day, EmptyAsNone
from dicom_node.web.caller import Administrator, Caller, LoggedIn
from dicom_node.web.console import Console, TheConsole
from dicom_node.web.monitoring.status import NodeStatus, node_status
from storage import worklist
from storage.clock import iso
from storage.queues import deliveries
from storage.records import audit, events
from storage.records.events import Event
from storage.states import State
from storage.worklist import Entry, Search, as_json

router = APIRouter(prefix="/api", tags=["jobs"])

SeriesId = Annotated[int, Path(alias="job_id", ge=1, le=MAX_ID)]
"""The ID of a series, which the API calls a job's number."""

_CSV_PAGE = 5000
_CSV_COLUMNS = [name for name in Entry.__annotations__ if name != "deliveries"]


class JobFilter(BaseModel):
    q: str = Field(default="", max_length=200, description="Parts of a name, ID or accession, or a UID.")
    state: Annotated[State | None, EmptyAsNone] = None
    review: Annotated[Literal["open", "signed"] | None, EmptyAsNone] = None
    since: Annotated[Day, Field(description="The first study date.")] = None
    until: Day = None
    refused_by: str = Field(default="", max_length=200, description="A destination that refused the result.")

    @property
    def search(self) -> Search:
        signed = self.review and self.review == "signed"
        return Search(
            text=self.q.replace("\0", "").strip() or None,
            state=self.state,
            signed=signed,
            first_date=self.since,
            last_date=self.until,
            refused_by=self.refused_by or None,
        )

    def __str__(self) -> str:
        given = self.model_dump(mode="json", exclude_defaults=True)
        return ", ".join(f'"{value}"' if name == "q" else f"{name} {value}" for name, value in given.items())


class JobPage(JobFilter):
    limit: int = Field(default=50, ge=1, le=1000)
    offset: int = Field(default=0, ge=0, le=MAX_ID)

    def total(self, on_page: int, count: Callable[[Search], int]) -> int:
        """How many match. On the last page that is known without searching again."""
        is_last = on_page < self.limit and (on_page > 0 or self.offset == 0)
        return self.offset + on_page if is_last else count(self.search)


def find_job(console: Console, series_id: int) -> Entry:
    with console.database.reading() as connection:
        for entry in worklist.find(connection, Search(id=series_id)):
            return entry
    raise HTTPException(404, f"there is no job {series_id}")


def job_with_history(console: Console, caller: Caller, series_id: int) -> tuple[Entry, list[Event]]:
    entry = find_job(console, series_id)
    console.access_log.record(caller.actor, "looked at a job", series_id)
    with console.database.reading() as connection:
        return entry, events.history(connection, series_id)


@router.get("/jobs")
def list_jobs(
    caller: LoggedIn, console: TheConsole, page: Annotated[JobPage, Query()], response: Response
) -> list[dict[str, Any]]:
    """List jobs, newest first, as `spinecad jobs --json` does. `X-Total-Count` says how many match."""
    console.access_log.record(caller.actor, audit.LISTED_JOBS, detail=str(page))
    with console.database.reading() as connection:
        found = worklist.find(connection, page.search, limit=page.limit, offset=page.offset)
        response.headers["X-Total-Count"] = str(page.total(len(found), partial(worklist.count, connection)))
    return [as_json(entry) for entry in found]


@router.get("/jobs.csv")
def export_jobs(caller: LoggedIn, console: TheConsole, wanted: Annotated[JobFilter, Query()]) -> Response:
    """Export every job that matches, as CSV."""
    with console.database.writing() as connection:
        audit.record(connection, caller.actor, audit.EXPORTED_JOBS, detail=str(wanted))

    def rows() -> Iterator[list[object]]:
        search = wanted.search
        while True:
            with console.database.reading() as connection:
                found = worklist.find(connection, search, limit=_CSV_PAGE)
            if not found:
                return
            for entry in found:
                values = vars(entry) | {
                    "received_at": iso(entry.received_at),
                    "shares_result_with": " ".join(map(str, entry.shares_result_with)),
                }
                yield [values[name] for name in _CSV_COLUMNS]
            search = replace(search, before_id=found[-1].id)

    return csv_response("jobs", _CSV_COLUMNS, rows())


@router.get("/jobs/{job_id}")
def get_job(caller: LoggedIn, console: TheConsole, series_id: SeriesId) -> dict[str, Any]:
    """One job, with its history."""
    return as_json(*job_with_history(console, caller, series_id))


@router.get("/jobs/{job_id}/findings")
def get_findings(caller: LoggedIn, console: TheConsole, series_id: SeriesId) -> Response:
    """`findings.json` of the study's current result."""
    entry = find_job(console, series_id)
    if entry.result_id is None:
        raise HTTPException(409, f"job {series_id} has no result: it is {entry.state}")
    console.access_log.record(caller.actor, "fetched findings", series_id)
    return Response(findings_file.read(console.stores, series_id), media_type="application/json")


@router.post("/jobs/{job_id}/retry", status_code=204)
def retry(caller: Administrator, console: TheConsole, series_id: SeriesId) -> None:
    """Analyse again with the node's present model. A signed result is kept unless its images changed."""
    find_job(console, series_id)
    with console.database.writing() as connection:
        storage.queues.jobs.retry(connection, series_id)
        audit.record(connection, caller.actor, "retried", series_id)


@router.post("/jobs/{job_id}/resend")
def resend(
    caller: Administrator,
    console: TheConsole,
    series_id: SeriesId,
    to: Annotated[
        str | None, EmptyAsNone, Body(embed=True, description="By default, the earlier ones.")
    ] = None,
) -> list[str]:
    """Send the stored result again. Returns the names of the destinations."""
    entry = find_job(console, series_id)
    with console.database.writing() as connection:
        names = resend_result(connection, console.settings, entry, [to] if to else ())
        audit.record(connection, caller.actor, "resent", series_id, ", ".join(names))
    return names


@router.post("/jobs/{job_id}/cancel")
def cancel(
    caller: Administrator,
    console: TheConsole,
    series_id: SeriesId,
    to: Annotated[str | None, EmptyAsNone, Body(embed=True, description="By default, all.")] = None,
) -> list[str]:
    """Give up sending a result that waits or was refused. Returns the names of the destinations."""
    find_job(console, series_id)
    with console.database.writing() as connection:
        names = deliveries.give_up(connection, series_id, to)
        if not names:
            raise HTTPException(409, f"job {series_id} has nothing waiting to be sent")
        audit.record(connection, caller.actor, "cancelled", series_id, ", ".join(names))
    return names


@router.get("/status")
def status(_: LoggedIn, console: TheConsole) -> NodeStatus:
    """The state of the node's peers, disk and workers."""
    return node_status(console)
