"""API routes that pull studies from an archive, and move a waiting study up."""

from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Path
from pydantic import BaseModel, Field

from dicom_node.intake.pulling import BadPull, cancel_pull, start_pull
from dicom_node.web.api.fields import MAX_ID, Day
from dicom_node.web.api.jobs import SeriesId, find_job
from dicom_node.web.caller import Administrator, Caller
from dicom_node.web.console import Console, TheConsole
from storage.queues import priority, pulls
from storage.queues.pulls import Progress, Wanted
from storage.records import audit

router = APIRouter(prefix="/api", tags=["pulls"])


class NewPull(BaseModel, extra="forbid"):
    peer: str
    accession: str = ""
    patient_id: str = ""
    since: Annotated[Day, Field(description="The first study date.")] = None
    until: Day = None
    send: bool = Field(default=True, description="Whether the results are sent, or only stored.")


def find_pulls(console: Console, caller: Caller) -> list[Progress]:
    console.access_log.record(caller.actor, "listed pulls")
    with console.database.reading() as connection:
        return pulls.progress(connection)


@router.get("/pulls")
def list_pulls(caller: Administrator, console: TheConsole) -> list[dict[str, Any]]:
    """The newest pulls, as `spinecad pulls --json` gives them."""
    return [each.as_json() for each in find_pulls(console, caller)]


@router.post("/pulls", status_code=201)
def add_pull(caller: Administrator, console: TheConsole, new: NewPull) -> dict[str, Any]:
    """Find CT studies in an archive, and fetch and analyse them. Text is matched exactly."""
    wanted = Wanted(new.accession, new.patient_id, new.since, new.until)
    try:
        with console.database.writing() as connection:
            started = start_pull(
                connection, console.settings, caller.actor, new.peer, wanted, deliver=new.send
            )
    except BadPull as error:
        raise HTTPException(422, str(error)) from None
    return started.as_json()


@router.post("/pulls/{pull_id}/cancel", name="cancel_pull")
def cancel(
    caller: Administrator, console: TheConsole, pull_id: Annotated[int, Path(ge=1, le=MAX_ID)]
) -> dict[str, Any]:
    """Fetch no more of a pull's studies. Those that have come are still analysed."""
    with console.database.writing() as connection:
        cancelled = cancel_pull(connection, caller.actor, pull_id)
    if cancelled is None:
        raise HTTPException(404, f"there is no pull {pull_id}")
    return cancelled.as_json()


@router.post("/jobs/{job_id}/move-up", status_code=204, tags=["jobs"])
def move_up(caller: Administrator, console: TheConsole, series_id: SeriesId) -> None:
    """Put the job's study, and its prior, ahead of all others that wait."""
    find_job(console, series_id)
    with console.database.writing() as connection:
        if not priority.move_up(connection, series_id):
            raise HTTPException(409, "the study is not waiting to be analysed")
        audit.record(connection, caller.actor, "moved up", series_id)
