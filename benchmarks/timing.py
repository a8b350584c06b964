"""Taking times and peak memory."""

import multiprocessing
import os
import re
import shlex
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from dicom_node.runtime.process_settings import stop_threads_spinning


def seconds(task: Callable[[], object]) -> float:
    started = time.perf_counter()
    task()
    return time.perf_counter() - started


def medians(*tasks: Callable[[], object], rounds: int) -> list[float]:
    """Each task's median seconds. They take turns, so that a busy moment falls on all alike."""
    times = [[seconds(task) for task in tasks] for _ in range(rounds)]
    return [statistics.median(each) for each in zip(*times, strict=True)]


def median_seconds(task: Callable[[], object], *, rounds: int) -> float:
    return medians(task, rounds=rounds)[0]


def new_process() -> ProcessPoolExecutor:
    """One that nothing measured earlier has warmed or grown. Use it in a `with` block."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), stop_threads_spinning)


def peak_gb() -> float:
    """This process's highest resident memory. `getrusage` would give its parent's, if that was higher."""
    return int(re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]) * 1024 / 1e9


def spinecad(*arguments: object) -> None:
    python("-m", "dicom_node", *arguments)


def python(*arguments: object) -> None:
    """Run a new interpreter, with compiled modules kept as an installation keeps them."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    command = [sys.executable, *map(str, arguments)]
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    if run.returncode:
        raise RuntimeError(f"{shlex.join(command)} failed:\n{run.stderr}")


@contextmanager
def on_cores(count: int) -> Iterator[None]:
    """Confine this thread, and the programs that it starts."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)
