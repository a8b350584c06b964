"""The cores and memory that the node may use, within the limits of its container or service unit."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pipeline.imaging.cores import cores

_WORKER_BYTES = 1.5e9
"""The memory to analyse a typical scan, plus one worker's share of the node's other processes."""
_MAX_WORKERS = 4
"""The most workers by default: idle ones use memory too, and four keep up with any one scanner."""
_CGROUPS, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def memory_bytes() -> int:
    import psutil

    return min([psutil.virtual_memory().total, *_memory_limits()])


def default_workers(at_most: int = _MAX_WORKERS) -> int:
    """One worker for each core, as far as memory allows. One analysis cannot keep several cores busy."""
    return max(1, min(cores(), int(memory_bytes() / _WORKER_BYTES), at_most))


def _memory_limits() -> Iterator[int]:
    """The memory limits of this process's control group and its ancestors, in cgroups v1 or v2."""
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else ():
        _, controllers, name = line.split(":", 2)
        group, file = Path(name.lstrip("/")), "memory.limit_in_bytes" if controllers else "memory.max"
        for folder in (group, *group.parents):
            with suppress(OSError, ValueError):  # There is no limit here, or it is "max".
                yield int((_CGROUPS / controllers / folder / file).read_text())
