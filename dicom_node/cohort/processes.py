"""Processes that analyse scans, of which any may die or hang without harm to the others.

They are forked from one server process, which imports torch once, while the command looks for its inputs.
"""

import multiprocessing
import multiprocessing.forkserver
import os
import pickle
import signal
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

from dicom_node.runtime import garbage_collection
from dicom_node.runtime.process_settings import (
    die_first_when_memory_runs_out,
    reuse_freed_memory,
    stop_threads_spinning,
)

Task = TypeVar("Task")
OnStage = Callable[[str], None]
Call = Callable[[OnStage], Any]

# The node's default limit for a whole analysis, and a hundred times the slowest stage of a usual scan.
LONGEST_STAGE_S = 900
_LONGEST_SOCKET_FOLDER = 70


@dataclass(frozen=True)
class Lost:
    """What a call gives when its process died or hung."""

    reason: str


def start_fork_server() -> None:
    """Have the analysis imported in the background. It returns at once."""
    stop_threads_spinning()
    multiprocessing.set_forkserver_preload(["dicom_node.cohort.preload"])
    # The server would look in the working folder first, where a user may have a pipeline.py of their own.
    usual = dict(os.environ)
    os.environ.update(PYTHONSAFEPATH="1", PYTHONPATH=os.pathsep.join(sys.path))
    # The server's socket lies in the temporary folder, and a socket's whole path is limited to 107 bytes.
    temporary = tempfile.gettempdir()
    tempfile.tempdir = temporary if len(os.fsencode(temporary)) <= _LONGEST_SOCKET_FOLDER else "/tmp"
    try:
        multiprocessing.forkserver.ensure_running()
    finally:
        tempfile.tempdir = temporary
        os.environ.clear()
        os.environ.update(usual)


def in_processes(
    tasks: Sequence[Task], call_for: Callable[[Task], Call], count: int, on_stage: Callable[[Task, str], None]
) -> Generator[tuple[Task, Any], None, None]:
    """Yield each task as it ends, with what its call returned or with `Lost`. What it raised is raised."""
    waiting = deque(tasks)
    idle: list[_Worker] = []
    busy: dict[_Worker, Task] = {}
    try:
        while waiting or busy:
            while waiting and len(busy) < count:
                task = waiting.popleft()
                call = pickle.dumps(call_for(task))  # Before waiting for the server's imports.
                worker = idle.pop() if idle else _Worker()
                busy[worker] = task
                worker.begin(call)
            soonest = min(worker.deadline for worker in busy)
            wait([worker.pipe for worker in busy], soonest - time.monotonic())
            for worker, task in list(busy.items()):
                match worker.news():
                    case "stage", stage:
                        on_stage(task, stage)
                    case "raised", error:
                        raise error
                    case "ended", value:
                        del busy[worker]
                        idle += [] if isinstance(value, Lost) else [worker]
                        yield task, value
    finally:
        for worker in (*idle, *busy):
            worker.kill()


class _Worker:
    def __init__(self) -> None:
        start_fork_server()
        context = multiprocessing.get_context("forkserver")
        self.pipe, its_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(its_end,), daemon=True)
        self._process.start()
        its_end.close()
        self.deadline = 0.0

    def begin(self, pickled_call: bytes) -> None:
        self.deadline = time.monotonic() + LONGEST_STAGE_S
        with suppress(OSError):  # It has died, as `news` will tell.
            self.pipe.send_bytes(pickled_call)

    def news(self) -> tuple[str, Any] | None:
        if self.pipe.poll():
            self.deadline = time.monotonic() + LONGEST_STAGE_S
            try:
                return self.pipe.recv()
            except (EOFError, OSError):
                self._process.join(timeout=10)
                return "ended", Lost(_why_ended(self._process.exitcode or 0))
        if time.monotonic() < self.deadline:
            return None
        self.kill()
        return "ended", Lost(f"its analysis made no progress for {LONGEST_STAGE_S:g} seconds")

    def kill(self) -> None:
        self._process.kill()
        self._process.join()


def _why_ended(exit_code: int) -> str:
    if exit_code == -signal.SIGKILL:
        return "its analysis was killed, perhaps for lack of memory"
    how = signal.strsignal(-exit_code) if exit_code < 0 else f"exit status {exit_code}"
    return f"its analysis crashed ({how})"


def _serve(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The command ends its processes itself.
    die_first_when_memory_runs_out()
    reuse_freed_memory()
    threading.Thread(target=_die_with_command, daemon=True).start()
    with suppress(EOFError, ConnectionError):
        while True:
            with garbage_collection.paused():
                call = pipe.recv()
            try:
                ending = "ended", call(lambda stage: pipe.send(("stage", stage)))
            except Exception as error:
                ending = "raised", error
            pipe.send(ending)


def _die_with_command() -> None:
    """A killed run must not go on writing while the next one starts."""
    command = multiprocessing.parent_process()
    assert command is not None
    command.join()
    os._exit(1)
