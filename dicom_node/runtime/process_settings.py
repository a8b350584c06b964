"""Operating-system settings that keep an analysis from slowing or killing other processes."""

import ctypes
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

_PR_SET_PDEATHSIG = 1


def stop_threads_spinning() -> None:
    """Keep OpenMP's and OpenBLAS's threads from busy-waiting, which on a shared core slows a stage manyfold.

    Both read the environment as they load, in this process and in those that it starts.
    """
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def die_with_parent() -> None:
    """Have Linux kill this process when the thread that started it ends, even if it is frozen."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def die_first_when_memory_runs_out() -> None:
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
