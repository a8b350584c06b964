"""What the node's commands have in common."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from dicom_node.config.location import ConfigError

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
        fail(str(error), 2)
