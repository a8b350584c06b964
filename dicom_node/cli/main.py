"""The `spinecad` command."""

import atexit
import os
import sys
from typing import Any

import typer

from dicom_node.cli import analyze, maintenance, node, pull, queue, research, users
from dicom_node.runtime.process_settings import stop_threads_spinning


class _Program(typer.Typer):
    """Skips the interpreter's clean-up at exit if torch is loaded, as it then takes 0.4 s."""

    _status: int | None = None

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        stop_threads_spinning()
        # Exit handlers run in reverse order, after threads have ended, so this one runs last of all.
        atexit.register(self._exit_quickly)
        try:
            return super().__call__(*arguments, **options)
        except SystemExit as ending:
            self._status = ending.code if isinstance(ending.code, int) else None
            raise

    def _exit_quickly(self) -> None:
        if self._status is not None and "torch" in sys.modules:
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(self._status)


app = _Program(
    help="Find sclerotic spine metastases in CT. Research use only.",
    no_args_is_help=True,
    add_completion=False,
    # A traceback's local variables would put patient data in logs.
    pretty_exceptions_enable=False,
)
for group in (node, analyze, queue, pull, maintenance, users, research):
    app.add_typer(group.app)
