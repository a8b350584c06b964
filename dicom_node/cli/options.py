"""The options and error reporting that the node's commands share."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from dicom_node.config.location import ConfigError

if TYPE_CHECKING:
    from dicom_node.config.settings import Settings

ConfigFile = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", envvar="SPINECAD_CONFIG", help="The TOML configuration."),
]
DataFolder = Annotated[
    Path | None,
    typer.Option(
        "--data", metavar="DIR", help="Where the node keeps its data.", show_default="spinecad-data"
    ),
]
SendTo = Annotated[
    list[str] | None,
    typer.Option(
        "--send-to", metavar="AE@HOST:PORT", help="Send every result here. May be given several times."
    ),
]


def fail(message: str, code: int = 1) -> NoReturn:
    typer.echo(f"Error: {message}", err=True)
    raise typer.Exit(code)


@contextmanager
def config_errors() -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        fail(str(error), error.exit_status)


def checked_settings(config: Path | None, send_to: list[str] | None = None, **options: Any) -> "Settings":
    """The validated settings. Commands that change a node use these, so a typo cannot select another node."""
    from dicom_node.config.loading import load_settings

    with config_errors():
        return load_settings(config, send_to=send_to or (), **options)


def date_range(dates: str | None) -> tuple[date | None, date | None]:
    """The ends of a `--date`, which is one day or FROM..TO. None is an open end."""
    first, dots, last = (dates or "").partition("..")
    return _date(first), _date(last if dots else first)


def _date(text: str) -> date | None:
    text = text.strip().lower()
    if text in ("", "today"):
        return date.today() if text else None
    for pattern in (r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)", r"(\d{4})(\d\d)(\d\d)"):
        if parts := re.fullmatch(pattern, text):
            with suppress(ValueError):
                return date(*map(int, parts.groups()))
    fail(f"--date: write the year first, as in 2025-03-14, not {text!r}", 2)
