"""Keeping a lease while a thread waits on a peer."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from dicom_node.runtime.loops import repeat_in_thread
from storage.database import Database
from storage.queues import leases
from storage.queues.leases import Lease, LeaseLost


@contextmanager
def heartbeat(database: Database, lease: Lease, lease_s: float) -> Iterator[Callable[[], None]]:
    """Renew a lease while the block runs. Yields a function that raises `LeaseLost` once it is."""
    ended, lost = threading.Event(), threading.Event()

    def renew() -> None:
        try:
            leases.renew(database, lease, lease_s)
        except LeaseLost:
            lost.set()

    def check() -> None:
        if lost.is_set():
            raise LeaseLost

    repeat_in_thread("heartbeat", renew, ended, lease_s / 4)
    try:
        yield check
    finally:
        ended.set()
