"""The `spinecad` command."""

import typer

from dicom_node.cli import analyze, node, queue, research, users

app = typer.Typer(
    help="Find sclerotic spine metastases in CT. Research use only.",
    no_args_is_help=True,
    add_completion=False,
    # A traceback's local variables would put patient data in logs.
    pretty_exceptions_enable=False,
)
for group in (node, analyze, queue, users, research):
    app.add_typer(group.app)
