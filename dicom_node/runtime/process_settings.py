"""Operating-system settings that keep an analysis from slowing or killing other processes."""

import ctypes
import os
import platform
import signal
import sys
from contextlib import suppress
from pathlib import Path

_PR_SET_PDEATHSIG = 1
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_LARGEST_REUSED_BYTES, _MOST_KEPT_BYTES = 256 * 2**20, 512 * 2**20


def stop_threads_spinning() -> None:
    """Keep OpenMP's and OpenBLAS's threads from busy-waiting, which on a shared core slows a stage manyfold.

    Both read the environment as they load, in this process and in those that it starts.
    """
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def reuse_freed_memory() -> None:
    """Have glibc keep freed memory for the next array. Fresh pages cost a tenth of an analysis, or more."""
    if platform.libc_ver()[0] == "glibc":
        set_option = ctypes.CDLL(None).mallopt
        if set_option(_M_MMAP_THRESHOLD, _LARGEST_REUSED_BYTES):
            set_option(_M_TRIM_THRESHOLD, _MOST_KEPT_BYTES)
            set_option(_M_ARENA_MAX, 1)  # Else each thread would keep memory of its own.


def die_with_parent() -> None:
    """Have Linux kill this process when the thread that started it ends, even if it is frozen."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def die_first_when_memory_runs_out() -> None:
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
