"""The status of each process, in memory that all of a node's processes share. Each writes only its own."""

import ctypes
import mmap
import os
import threading
import time

from storage.queues.leases import Lease
from storage.schema import builds, jobs

RECEIVER, COORDINATOR, WEB, FIRST_WORKER = range(4)
"""Where each process's status lies in the shared list."""

COUNTERS = {
    "associations": "Associations accepted.",
    "associations_rejected": "Connections and associations turned away.",
    "associations_aborted": "Associations that ended without a release, whichever side ended them.",
    "images_received": "Objects stored and acknowledged.",
    "images_refused": "Objects refused for want of disk.",
    "jobs_finished": "Jobs that this machine's workers finished.",
    "job_seconds": "Time that those jobs took, with building their results.",
    "restarts": "Processes that died or froze and were started again.",
}
_counting = threading.Lock()


class ProcessStatus(ctypes.Structure):
    _fields_ = (
        ("heartbeat", ctypes.c_uint64),  # rises while the process runs
        ("serving", ctypes.c_bool),
        ("work_announced", ctypes.c_double),  # rises when the process has queued work for another
        ("is_build", ctypes.c_bool),
        ("lease_id", ctypes.c_int64),
        ("lease_token", ctypes.c_int64),
        ("lease_since", ctypes.c_double),
        *((name, ctypes.c_double) for name in COUNTERS),
    )

    def count(self, name: str, amount: float = 1) -> None:
        with _counting:
            setattr(self, name, getattr(self, name) + amount)

    def announce_work(self) -> None:
        """Have the other processes look for work now, and not at their next poll."""
        self.count("work_announced")

    @property
    def lease(self) -> Lease | None:
        """The lease of the job or build that this worker is running."""
        return (
            Lease(builds if self.is_build else jobs, self.lease_id, self.lease_token)
            if self.lease_id
            else None
        )

    def set_lease(self, lease: Lease | None) -> None:
        self.lease_id = 0
        if lease:
            self.lease_token, self.lease_since = lease.token, time.monotonic()
            self.is_build, self.lease_id = lease.table is builds, lease.id


def map_statuses(descriptor: int, processes: int) -> list[ProcessStatus]:
    """Map one status for each process onto an open file, growing the file if it is empty."""
    layout = ProcessStatus * processes
    if os.fstat(descriptor).st_size == 0:
        # Written, not left as a hole: touching a hole on a full disk kills the process.
        os.write(descriptor, bytes(ctypes.sizeof(layout)))
    return list(layout.from_buffer(mmap.mmap(descriptor, 0)))
