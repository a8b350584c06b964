"""How a node's processes start: `python -m dicom_node.service.processes.child ROLE`.

The settings and the shared file descriptors come on standard input.
"""

import importlib
import os
import pickle
import select
import signal
import socket
import sys
import threading
from dataclasses import dataclass

import structlog

from dicom_node.config.location import ConfigError
from dicom_node.config.settings import Settings
from dicom_node.runtime import garbage_collection
from dicom_node.runtime.logs import log_fault, set_up_logs
from dicom_node.runtime.process_settings import die_with_parent
from dicom_node.runtime.shared_status import FIRST_WORKER, ProcessStatus, map_statuses
from pipeline.model.info import ModelError

ROLES = {
    "receiver": "dicom_node.service.processes.receiver",
    "coordinator": "dicom_node.service.processes.coordinator",
    "worker": "dicom_node.service.processes.worker",
    "web": "dicom_node.service.processes.web_server",
}
"""Each module has a function `run(process)`."""


@dataclass(frozen=True)
class Process:
    """What the supervisor hands to each process."""

    settings: Settings
    process_statuses: list[ProcessStatus]
    process_status: ProcessStatus
    stop: threading.Event
    """Set when the process is to finish what it has in hand, and return."""
    listener_fd: int | None

    def work_announced(self) -> float:
        """A counter that goes up when any process of this node queues work."""
        return sum(each.work_announced for each in self.process_statuses)

    def listener(self) -> socket.socket:
        """The port that the supervisor holds open, so that a sender waits through a restart."""
        assert self.listener_fd is not None
        return socket.socket(fileno=self.listener_fd)


def main(role: str) -> int:
    stop = threading.Event()
    # `stop` is set from another thread, as the signal may come while this one holds its lock.
    signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=stop.set).start())
    # Ctrl-C reaches every process, and it is the supervisor that decides in which order they stop.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    die_with_parent()
    settings, status_fd, index, listener_fd = pickle.load(sys.stdin.buffer)
    process_statuses = map_statuses(status_fd, FIRST_WORKER + settings.workers.count)
    threading.Thread(target=_beat, args=(process_statuses[index],), daemon=True).start()
    set_up_logs(settings.log, role)
    try:
        with garbage_collection.loading():
            module = importlib.import_module(ROLES[role])
        module.run(Process(settings, process_statuses, process_statuses[index], stop, listener_fd))
    except (ConfigError, ModelError) as error:
        structlog.get_logger().error("process failed", why=str(error))
        return 1
    except Exception as error:
        log_fault("process failed", error)
        return 1
    return 0


def _beat(process_status: ProcessStatus) -> None:
    """Raise the heartbeat until the supervisor dies, which closes our standard input, and then exit."""
    while not select.select([sys.stdin], [], [], 0.5)[0]:
        process_status.heartbeat += 1
    os._exit(1)


if __name__ == "__main__":
    # Threads that are stuck on a peer must not hold up the exit, and all that matters is already on disk.
    os._exit(main(sys.argv[1]))
