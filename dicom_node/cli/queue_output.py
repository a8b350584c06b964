"""Prints jobs as a table, as histories or as JSON."""

import json
import shutil
import textwrap
from datetime import datetime

import typer

from storage.records.events import Event
from storage.worklist import Entry, as_json

_COLOURS = {"failed": "red", "refused": "red", "held": "yellow", "done": "green"}
_HEADINGS = ("Job", "State", "Received", "Patient", "Accession", "Series", "Images", "Outcome")
_WIDEST_CELL = 24


def print_json(entries: list[Entry], histories: dict[int, list[Event]]) -> None:
    items = (json.dumps(as_json(entry, histories.get(entry.id))) for entry in entries)
    typer.echo("[" + ",\n ".join(items) + "]")


def print_table(entries: list[Entry], total: int) -> None:
    if not entries:
        typer.echo("No jobs.")
        return
    rows = [[*(_shorten(_printable(cell)) for cell in _cells(entry)), _outcome(entry)] for entry in entries]
    widths = [max(map(len, column)) for column in zip(_HEADINGS, *rows, strict=True)]
    typer.secho("  ".join(map(str.ljust, _HEADINGS, widths)).rstrip(), bold=True)
    indent = " " * (widths[0] + 2)
    for entry, row in zip(entries, rows, strict=True):
        cells = list(map(str.ljust, row, widths))
        cells[1] = typer.style(cells[1], fg=_COLOURS.get(entry.state))
        if entry.missing_images:
            cells[-1] = typer.style(row[-1], fg="red")
        typer.echo("  ".join(cells).rstrip())
        if entry.reason:
            lines = textwrap.wrap(
                _printable(entry.reason), shutil.get_terminal_size((120, 0)).columns - len(indent)
            )
            typer.secho(textwrap.indent("\n".join(lines), indent), dim=True)
    if total > len(entries):
        typer.echo(f"The newest {len(entries)} of {total:,}. Search, or raise --limit, for the others.")


def print_histories(entries: list[Entry], histories: dict[int, list[Event]]) -> None:
    for entry in entries:
        typer.secho(f"Job {entry.id}: {entry.state}", bold=True, fg=_COLOURS.get(entry.state))
        facts = {
            "Reason": entry.reason,
            "Outcome": _outcome(entry),
            "Examined": entry.examined,
            "Signed by": entry.signed_by,
            "Patient": f"{entry.patient_id} {entry.patient_name}".strip(),
            "Accession": entry.accession,
            "Study": f"{entry.study_uid} {entry.study_date}",
            "Series": f"{entry.series_uid} {entry.description}",
            "Images": f"{entry.instances} {entry.modality} from {entry.sender}",
            "Model": entry.model,
            "Delivery": ", ".join(f"{to.destination}: {to.state}" for to in entry.deliveries),
        }
        for name, value in facts.items():
            if value:
                typer.echo(f"  {name:<10} {_printable(value)}")
        typer.echo()
        for event in histories[entry.id]:
            typer.echo(f"  {_local(event.at)}  {event.kind:<12}  {_printable(event.detail)}".rstrip())


def _cells(entry: Entry) -> tuple[str, ...]:
    return (
        str(entry.id),
        entry.state,
        _local(entry.received_at)[:-3],
        entry.patient_id or entry.patient_name,
        entry.accession,
        entry.description or entry.modality,
        str(entry.instances),
    )


def _outcome(entry: Entry) -> str:
    if entry.outcome is None:
        return ""
    if entry.lesions is None:
        found = "NOT ANALYSED"
    elif entry.diffuse_in:
        found = f"diffuse sclerosis in {entry.diffuse_in}"
    elif entry.lesions:
        found = f"{entry.lesions} lesion{'s' * (entry.lesions != 1)}"
    else:
        found = f"none found in {entry.examined}" if entry.examined else "none found"
    said = f"{found}, {entry.caveat}" if entry.caveat else found
    said += f"; {entry.change}" if entry.change else ""
    if entry.shares_result_with:
        jobs = ", ".join(map(str, sorted([entry.id, *entry.shares_result_with])))
        return f"{said} (the study's result: jobs {jobs})"
    return said


def _printable(text: str) -> str:
    """Replace control characters, so that text from a header cannot send commands to the terminal."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def _shorten(text: str) -> str:
    return text if len(text) <= _WIDEST_CELL else text[: _WIDEST_CELL - 3] + "..."


def _local(at: float) -> str:
    return f"{datetime.fromtimestamp(at):%Y-%m-%d %H:%M:%S}"
