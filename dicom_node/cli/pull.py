"""`spinecad pull` and `pulls`."""

import json
import time
from typing import TYPE_CHECKING, Annotated

import typer

from dicom_node.cli.database import command_line_actor, configured_database, connect, locate_database
from dicom_node.cli.options import ConfigFile, DataFolder, checked_settings, date_range, fail

if TYPE_CHECKING:
    from dicom_node.config.settings import Settings
    from storage.database import Database
    from storage.queues.pulls import Progress, Wanted

app = typer.Typer()

SEARCH_S = 30.0
"""How long `pull` waits to tell how many studies there are."""


@app.command()
def pull(
    peer: Annotated[str, typer.Argument(metavar="PEER", help="The archive's name in the configuration.")],
    config: ConfigFile = None,
    data: DataFolder = None,
    accession: Annotated[str, typer.Option(metavar="NUMBER", help="Exactly this accession number.")] = "",
    patient: Annotated[str, typer.Option(metavar="ID", help="Exactly this patient ID.")] = "",
    dates: Annotated[
        str | None, typer.Option("--date", metavar="DATE", help="This study date: 2025-03-14, or FROM..TO.")
    ] = None,
    send: Annotated[bool, typer.Option(help="Whether the results are sent, or only stored.")] = True,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the studies, and fetch none.")] = False,
    wait: Annotated[bool, typer.Option("--wait", help="Return only when all have been fetched.")] = False,
) -> None:
    """Find CT studies in an archive, and have the node fetch and analyse them."""
    from dicom_node.intake.pulling import BadPull, checked, start_pull
    from storage.queues.pulls import Wanted
    from storage.queues.workers import live_workers

    settings = checked_settings(config, data=data)
    try:
        wanted = checked(settings, peer, Wanted(accession, patient, *date_range(dates)))
    except BadPull as error:
        fail(str(error), 2)
    if dry_run:
        _list_studies(settings, peer, wanted)
        return
    database = configured_database(settings)
    with connect(database, writing=True) as connection:
        progress = start_pull(connection, settings, command_line_actor(), peer, wanted, deliver=send)
        is_running = bool(live_workers(connection))
    if not is_running:
        typer.echo("Note: no worker is running. The pull starts with `spinecad serve`.", err=True)
    progress = _follow(database, progress, to_the_end=wait) if wait or is_running else progress
    typer.echo(_describe(progress))
    if not progress.has_ended:
        typer.echo("The node carries on with it. `spinecad pulls` shows how far it has come.")
    raise typer.Exit(int(progress.has_ended and (progress.state != "done" or not progress.found)))


@app.command()
def pulls(
    config: ConfigFile = None,
    data: DataFolder = None,
    cancel: Annotated[int | None, typer.Option(min=1, max=2**62, metavar="N", help="Stop this pull.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON array.")] = False,
) -> None:
    """Show the newest pulls, or cancel one."""
    from dicom_node.intake.pulling import cancel_pull
    from storage.queues.pulls import progress

    database = (
        configured_database(checked_settings(config, data=data)) if cancel else locate_database(config, data)
    )
    with connect(database, writing=bool(cancel)) as connection:
        if cancel:
            shown = [
                cancel_pull(connection, command_line_actor(), cancel) or fail(f"there is no pull {cancel}")
            ]
        else:
            shown = progress(connection)
    if as_json:
        typer.echo(json.dumps([each.as_json() for each in shown], indent=2))
    else:
        typer.echo("\n".join(map(_describe, shown)) or "No pulls.")


def _follow(database: "Database", progress: "Progress", *, to_the_end: bool) -> "Progress":
    """Wait for the end of the pull, or else for the first news of its search."""
    from storage.queues import pulls

    ends_at = time.monotonic() + SEARCH_S
    while not progress.has_ended:
        if not to_the_end and (
            progress.state != "searching" or progress.reason or time.monotonic() > ends_at
        ):
            break
        time.sleep(0.25)
        with database.reading() as connection:
            (progress,) = pulls.progress(connection, progress.id)
    database.close()
    return progress


def _describe(pull: "Progress") -> str:
    counts = {"found": pull.found, "fetched": pull.fetched, "waiting": pull.waiting, "failed": pull.failed}
    said = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count or name == "found")
    line = f"Pull {pull.id} from {pull.archive} ({pull.wanted}): {pull.state}; studies: {said}."
    return f"{line}\n  {pull.reason}" if pull.reason else line


def _list_studies(settings: "Settings", peer: str, wanted: "Wanted") -> None:
    from dicom_node.network.archive import open_archive
    from dicom_node.network.archive.search import find_ct_studies
    from dicom_node.network.association import Unreachable
    from dicom_node.network.query import NoAnswer

    try:
        with open_archive(settings, peer) as archive:
            found = find_ct_studies(archive, wanted)
    except (NoAnswer, Unreachable) as error:
        fail(str(error))
    for study in found.studies:
        cells = (
            study.study_date,
            study.identity.patient_id,
            study.identity.accession_number,
            study.study_uid,
        )
        typer.echo("\t".join("".join(filter(str.isprintable, cell)) for cell in cells))
    typer.echo(
        f"Studies found: {len(found.studies):,}." + (f" But {found.doubt}." if found.doubt else ""), err=True
    )
