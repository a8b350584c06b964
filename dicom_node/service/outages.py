"""Carrying on while the database, the store or the disk is away."""

import errno
import threading
from collections.abc import Callable

import structlog

from dicom_node.service.logs import log_fault
from storage.database import UNAVAILABLE
from storage.files import StoreUnavailable

log = structlog.get_logger()

POLL_S = 0.1
_PAUSE_S = 1.0
_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EIO)


def outage(error: BaseException) -> str | None:
    """What is away, if the error says nothing against the work in hand."""
    if isinstance(error, UNAVAILABLE):
        cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
        return f"database: {cause}"
    if isinstance(error, StoreUnavailable):
        return str(error)
    if isinstance(error, OSError) and error.errno in _DISK_FAULTS:
        return f"disk: {error.strerror}"
    return None


def repeat(task: str, step: Callable[[], object], stop: threading.Event, every_s: float = POLL_S) -> None:
    """Call `step` until told to stop, at once again if it returns true. A lasting trouble is logged once."""
    trouble = None
    while not stop.is_set():
        try:
            busy = step()
        except Exception as error:
            before, trouble = trouble, outage(error) or type(error).__name__
            if trouble != before and outage(error):
                log.warning("paused", task=task, why=trouble)
            elif trouble != before:
                log_fault("fault", error, task=task)
            stop.wait(_PAUSE_S)
            continue
        if trouble:
            log.info("resumed", task=task)
            trouble = None
        if not busy:
            stop.wait(every_s)


def repeat_in_thread(
    task: str, step: Callable[[], object], stop: threading.Event, every_s: float = POLL_S
) -> threading.Thread:
    thread = threading.Thread(target=repeat, args=(task, step, stop, every_s), name=task, daemon=True)
    thread.start()
    return thread
