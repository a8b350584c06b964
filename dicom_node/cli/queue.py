"""`spinecad jobs`, `retry`, `move-up`, `resend` and `cancel`."""

import re
from typing import TYPE_CHECKING, Annotated

import typer

from dicom_node.cli.database import (
    command_line_actor,
    configured_database,
    connect,
    locate_database,
    why_missing,
)
from dicom_node.cli.options import ConfigFile, DataFolder, checked_settings, date_range, fail
from dicom_node.runtime import garbage_collection
from storage.states import State

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from storage.worklist import Entry, Search

app = typer.Typer()

TABLE_ROWS = 50
BULK_RETRY = 20
"""With more jobs than this, `retry` gives way to live studies."""

JobName = Annotated[str | None, typer.Argument(metavar="[JOB]", help="A job's number, or its series' UID.")]
Accession = Annotated[str | None, typer.Option(metavar="NUMBER", help="Only this accession number.")]
Patient = Annotated[
    str | None, typer.Option(metavar="WORDS", help="Only patients whose ID or name holds these.")
]
Dates = Annotated[
    str | None, typer.Option("--date", metavar="DATE", help="Only this study date: 2025-03-14, or FROM..TO.")
]
InState = Annotated[State | None, typer.Option(case_sensitive=False, help="Only jobs in this state.")]
ByModel = Annotated[
    str | None, typer.Option(metavar="VERSION", help="Only jobs for this version of the model.")
]


@app.command()
def jobs(
    job: JobName = None,
    config: ConfigFile = None,
    data: DataFolder = None,
    accession: Accession = None,
    patient: Patient = None,
    dates: Dates = None,
    state: InState = None,
    model_version: ByModel = None,
    limit: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Only the newest N.", show_default="50, or all as JSON"),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON array.")] = False,
) -> None:
    """Show the queue, newest first, or the history of one job."""
    with garbage_collection.loading():
        from dicom_node.cli import queue_output
        from storage import worklist
        from storage.records import events

        search = _search(job, accession, patient, dates, state, model_version)
        database = locate_database(config, data)
    if not job and (data is None or data.is_dir()) and (why := why_missing(database)):
        typer.echo(f"Note: {why}", err=True)
        typer.echo("[]" if as_json else "No jobs.")
        return
    with connect(database, writing=False) as connection:
        entries = worklist.find(connection, search, limit=limit or (None if as_json else TABLE_ROWS))
        if job and not entries:
            fail(f"there is no job {job}")
        histories = {entry.id: events.history(connection, entry.id) for entry in entries if job}
        if as_json:
            queue_output.print_json(entries, histories)
        elif job:
            queue_output.print_histories(entries, histories)
        else:
            queue_output.print_table(entries, worklist.count(connection, search))


@app.command()
def retry(
    job: JobName = None,
    config: ConfigFile = None,
    data: DataFolder = None,
    accession: Accession = None,
    patient: Patient = None,
    dates: Dates = None,
    state: InState = None,
    model_version: ByModel = None,
) -> None:
    """Analyse again, with the node's present model and rules. A result that differs replaces the old one."""
    import storage.queues.jobs
    from storage.priorities import BACKFILL, LIVE
    from storage.queues import priority
    from storage.records import audit
    from storage.worklist import FINISHED

    settings = checked_settings(config, data=data)
    search = _search(job, accession, patient, dates, state, model_version)
    with connect(configured_database(settings), writing=True) as connection:
        entries = _selected(connection, search)
        for entry in entries:
            if entry.state in FINISHED:  # A live study must not wait behind a whole archive.
                is_bulk = len(entries) > BULK_RETRY
                priority.set_for_series(connection, entry.id, BACKFILL if is_bulk else LIVE)
            storage.queues.jobs.retry(connection, entry.id)
            audit.record(connection, command_line_actor(), "retried", entry.id)
            typer.echo(f"Job {entry.id} will be looked at again.")


@app.command()
def move_up(
    job: JobName = None,
    config: ConfigFile = None,
    data: DataFolder = None,
    accession: Accession = None,
    patient: Patient = None,
) -> None:
    """Put a waiting study, and its prior, ahead of all others."""
    from storage.queues import priority
    from storage.records import audit

    settings = checked_settings(config, data=data)
    search = _search(job, accession, patient, None, None, None)
    with connect(configured_database(settings), writing=True) as connection:
        for entry in _selected(connection, search):
            if priority.move_up(connection, entry.id):
                audit.record(connection, command_line_actor(), "moved up", entry.id)
                typer.echo(f"Job {entry.id} goes first.")
            else:
                typer.echo(f"Job {entry.id} is not waiting to be analysed.")


@app.command()
def resend(
    job: JobName = None,
    config: ConfigFile = None,
    data: DataFolder = None,
    to: Annotated[list[str] | None, typer.Option(metavar="PEER", help="Send to this peer only.")] = None,
    accession: Accession = None,
    patient: Patient = None,
    dates: Dates = None,
    state: InState = None,
) -> None:
    """Send stored results again, with the same UIDs."""
    from dicom_node.delivery.resend import CannotResend, resend_result
    from storage.records import audit

    settings = checked_settings(config, data=data)
    search = _search(job, accession, patient, dates, state, None)
    with connect(configured_database(settings), writing=True) as connection:
        failed = False
        for entry in _selected(connection, search):
            try:
                names = resend_result(connection, settings, entry, to or ())
                audit.record(connection, command_line_actor(), "resent", entry.id, ", ".join(names))
                typer.echo(f"Job {entry.id} will be sent to {', '.join(names)}.")
            except CannotResend as error:
                typer.echo(f"Error: {error}", err=True)
                failed = True
    raise typer.Exit(int(failed))


@app.command()
def cancel(
    job: JobName = None,
    config: ConfigFile = None,
    data: DataFolder = None,
    to: Annotated[str | None, typer.Option(metavar="PEER", help="Give up on this destination only.")] = None,
    accession: Accession = None,
    patient: Patient = None,
    dates: Dates = None,
    state: InState = None,
) -> None:
    """Give up sending results that are still waiting, or were refused. They stay stored."""
    from storage.queues import deliveries
    from storage.records import audit

    settings = checked_settings(config, data=data)
    search = _search(job, accession, patient, dates, state, None)
    with connect(configured_database(settings), writing=True) as connection:
        for entry in _selected(connection, search):
            names = deliveries.give_up(connection, entry.id, to)
            audit.record(connection, command_line_actor(), "cancelled", entry.id, ", ".join(names))
            done = f"will not be sent to {', '.join(names)}" if names else "has nothing waiting to be sent"
            typer.echo(f"Job {entry.id} {done}.")


def _selected(connection: "Connection", search: "Search") -> list["Entry"]:
    from storage import worklist
    from storage.records.words import fold

    if not any(fold(str(value)).strip() for value in vars(search).values() if value is not None):
        fail("name a job, or choose jobs with --state, --date, --accession or --patient", 2)
    return worklist.find(connection, search) or fail("no job matches")


def _search(
    job: str | None,
    accession: str | None,
    patient: str | None,
    dates: str | None,
    state: State | None,
    model: str | None,
) -> "Search":
    from storage.worklist import Search

    number = re.fullmatch(r"#?([0-9]{1,18})", (job or "").strip())
    first_date, last_date = date_range(dates)
    return Search(
        id=int(number[1]) if number else None,
        series_uid=job.strip() if job and not number else None,
        accession=accession,
        patient=patient,
        first_date=first_date,
        last_date=last_date,
        state=state,
        model=model,
    )
