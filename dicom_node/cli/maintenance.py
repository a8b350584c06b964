"""`spinecad backup`, `restore` and `erase`."""

import os
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dicom_node.cli.database import command_line_actor, configured_database, why_missing
from dicom_node.cli.options import ConfigFile, DataFolder, checked_settings, config_errors, fail

if TYPE_CHECKING:
    from dicom_node.runtime.stores import Stores
    from dicom_node.service.maintenance.backup import Copied
    from dicom_node.service.maintenance.holdings import Holdings

app = typer.Typer()

_MOST_NAMES = 10


@app.command()
def backup(
    folder: Annotated[
        Path, typer.Argument(help="An empty folder, or an earlier backup to bring up to date.")
    ],
    config: ConfigFile = None,
    data: DataFolder = None,
) -> None:
    """Copy the database, the images and the results as they are at one moment. The node can keep running."""
    from dicom_node.service.maintenance.backup import back_up
    from storage.records.events import counted

    with _stores(config, data) as stores:
        copied = back_up(stores, folder, command_line_actor())
    typer.echo(f"Backed up to {folder}: the database, and {counted(copied.files, 'new file')}.")
    _fail_if_unsound(copied, "`spinecad check --verify` says what to do")


@app.command()
def restore(
    folder: Annotated[Path, typer.Argument(help="What `spinecad backup` wrote.")],
    config: ConfigFile = None,
    data: DataFolder = None,
) -> None:
    """Put a backup into a new data folder, and any empty database and bucket. Start the node afterwards."""
    from dicom_node.service.maintenance import backup
    from storage.records.events import counted

    with _stores(config, data, may_be_new=True) as stores:
        copied = backup.restore(stores, folder, command_line_actor())
    typer.echo(f"Restored the database, and {counted(copied.files, 'file')}.")
    if copied.unfinished_studies:
        typer.echo(
            f"The results of {counted(copied.unfinished_studies, 'unfinished study', 'unfinished studies')} "
            "are kept back, as later ones may have been sent: "
            "once the node has run, see `spinecad jobs --state refused`."
        )
    _fail_if_unsound(copied, "Run `spinecad check --verify`")


@app.command()
def erase(
    patient: Annotated[str, typer.Option(metavar="ID", help="The Patient ID, whole and exact.")],
    issuer: Annotated[
        str | None, typer.Option(metavar="NAME", help="The Issuer of Patient ID, if the ID has several.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would be deleted.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first, even on a terminal.")] = False,
    config: ConfigFile = None,
    data: DataFolder = None,
) -> None:
    """Delete all that the node holds of a patient. The node can keep running."""
    from dicom_node.service.maintenance import erase, holdings

    with _stores(config, data) as stores:
        stores.database.migrate()
        held = holdings.survey(stores, patient, issuer)
        _show(held)
        if dry_run:
            return
        if not yes and sys.stdin.isatty():
            typer.confirm("Erase this patient, for good?", abort=True)
            held = holdings.survey(stores, patient, held.patient.issuer if held.found else issuer)
        report = erase.erase(stores, held, command_line_actor())
    if report.found_any:
        typer.echo(f"Erased {report.counts}.")
    if report.destinations:
        typer.echo(f"Results have gone to {', '.join(sorted(report.destinations))}. Delete them there.")
    for note in report.notes:
        typer.echo(note)
    for left in report.left:
        typer.echo(f"Not deleted: {left}.", err=True)
    if report.left:
        fail("not everything is deleted. Mend the cause, and run this command again")


def _show(held: "Holdings") -> None:
    if not held.found:
        typer.echo(f"The node holds no images of patient {held.patient.id!r}.")
    counts = Counter(
        f"of {each.who.patient_name!r}, born {each.who.patient_birth_date or '?'}, in study {each.study_uid}"
        if each.is_readable
        else "whose headers are damaged"
        for each in held.found
    )
    for whose, count in sorted(counts.items()):
        typer.echo(f"{count:>6,} objects {whose}")
    if held.audit_entries:
        entries = "entry names" if held.audit_entries == 1 else "entries name"
        typer.echo(f"{held.audit_entries:>6,} audit {entries} this ID")
    for issuer in held.other_issuers:
        typer.echo(f"Kept: the images that have this ID under the issuer {issuer!r}.")


@contextmanager
def _stores(config: Path | None, data: Path | None, *, may_be_new: bool = False) -> Iterator["Stores"]:
    from sqlalchemy.exc import DBAPIError

    from dicom_node.runtime.stores import open_stores
    from dicom_node.service.maintenance import Refused
    from storage.database import DatabaseError

    settings = checked_settings(config, data=data)
    if (why := why_missing(configured_database(settings))) and not may_be_new:
        fail(why, 2)
    if settings.data.exists() and settings.data.stat().st_uid != os.geteuid() == 0:
        fail(
            f"run this as the owner of {settings.data}, or the node could not use the files that it makes", 2
        )
    with config_errors():
        stores = open_stores(settings)
    try:
        with closing(stores.database):
            yield stores
    except Refused as error:
        fail(str(error), 2)
    except (DBAPIError, DatabaseError) as error:
        fail(f"the database cannot be used: {getattr(error, 'orig', error)}")
    except OSError as error:
        fail(str(error))


def _fail_if_unsound(copied: "Copied", remedy: str) -> None:
    if keys := sorted(copied.unsound):
        more = f" and {len(keys) - _MOST_NAMES:,} more" if len(keys) > _MOST_NAMES else ""
        fail(f"left out, as they are missing or damaged: {', '.join(keys[:_MOST_NAMES])}{more}. {remedy}")
