"""Starting and stopping a node."""

import os
import secrets
import signal
import socket
import tempfile
import threading
import time
from contextlib import ExitStack
from typing import Self

import structlog

from dicom_node.config.location import ConfigError
from dicom_node.config.settings import Settings
from dicom_node.network.tls import tls_context, web_tls_context
from dicom_node.runtime import shared_status
from dicom_node.runtime.loops import repeat_in_thread
from dicom_node.runtime.model_config import configured_model
from dicom_node.runtime.outages import outage
from dicom_node.runtime.stores import open_stores
from dicom_node.service.agreement.in_database import HEARTBEAT_S, Registration
from dicom_node.service.agreement.in_folder import registered_in_folder
from dicom_node.service.agreement.shared_settings import SharedSettings, shared_settings
from dicom_node.service.supervision.ports import check_reachable, listen, listen_for_web
from dicom_node.service.supervision.watchdog import Watchdog
from dicom_node.service.supervision.worker_watchdog import WorkerWatchdog
from storage.database import UNAVAILABLE, Database

log = structlog.get_logger()

_LAST_DELIVERY_S = 5.0
_NEED_NO_DATABASE = ("receiver", "web")
"""The roles that start at once. The others wait until the node is registered in a sound database."""


class Node:
    """The processes of one machine, which run inside a `with` block. Raises `ConfigError` on entering."""

    def __init__(self, settings: Settings, *, workers_only: bool = False) -> None:
        self.settings, self._workers_only = settings, workers_only
        self._watchdogs: list[Watchdog] = []
        self._resources = ExitStack()
        self._ended = threading.Event()
        self._starting = threading.Lock()
        self.port = self.web_port = 0
        self.refusal: ConfigError | None = None
        """Why the node must stop, when that was learnt only after it had started."""

    def __enter__(self) -> Self:
        with ExitStack() as self._resources:
            self._prepare()
            self._resources = self._resources.pop_all()
        self._start(everything=False)
        self._heartbeat = repeat_in_thread("registration", self._renew, self._ended, HEARTBEAT_S)
        return self

    def __exit__(self, *_: object) -> None:
        """Drain: finish the associations and jobs in hand, then index and send what they left."""
        with self._starting:
            started = self._watchdogs = [watchdog for watchdog in self._watchdogs if watchdog.ident]
        first = [watchdog for watchdog in started if watchdog.role in ("receiver", "worker")]
        for watchdogs, within_s in ((first, self.settings.limits.drain_s), (started, _LAST_DELIVERY_S)):
            for watchdog in watchdogs:
                watchdog.stop(within_s)
            for watchdog in watchdogs:
                watchdog.join()
        self._ended.set()
        self._heartbeat.join(_LAST_DELIVERY_S)
        self._resources.close()

    def hurry(self) -> None:
        """Stop at once instead of draining. Unfinished work is taken up after the next start."""
        for watchdog in self._watchdogs:
            watchdog.stop(0)

    def _start(self, *, everything: bool) -> None:
        with self._starting:
            for watchdog in self._watchdogs:
                if not watchdog.ident and (everything or watchdog.role in _NEED_NO_DATABASE):
                    watchdog.start()

    def _renew(self) -> None:
        try:
            if not self.refusal and self._registration.renew():
                self._start(everything=True)
        except ConfigError as refusal:
            log.error("refused", why=str(refusal))
            self.refusal = refusal
            for watchdog in self._watchdogs:
                if watchdog.role not in _NEED_NO_DATABASE:
                    watchdog.stop(0)

    def _register(self, database: Database, ours: SharedSettings) -> None:
        """Raises `ConfigError` if a node with the same data disagrees, or if the database cannot serve."""
        # In containers every start may have the same host name and process ID.
        name = f"{socket.gethostname()}:{os.getpid()}:{secrets.token_hex(3)}"
        ended = self._resources.enter_context(registered_in_folder(self.settings.data, name, ours))
        self._registration = Registration(database, name, ours, ended)
        self._resources.callback(self._registration.end)
        try:
            if not self._registration.renew():
                log.info("waiting to learn whether a node with other settings is still running")
                while not self._registration.renew():
                    time.sleep(HEARTBEAT_S / 4)
        except UNAVAILABLE as error:
            log.warning("starting without the database", why=outage(error))

    def _prepare(self) -> None:
        settings = self.settings
        if not self._workers_only:
            check_reachable(settings)
        model_config = configured_model(settings)
        if settings.tls:
            tls_context(settings.tls, server=True)
        web_tls_context(settings.web)
        stores = open_stores(settings)
        self._resources.callback(stores.database.close)
        self._register(
            stores.database, shared_settings(settings, model_config, workers_only=self._workers_only)
        )
        status_file = tempfile.TemporaryFile(dir=stores.scratch)  # noqa: SIM115
        status_fd = self._resources.enter_context(status_file).fileno()
        process_statuses = shared_status.map_statuses(
            status_fd, shared_status.FIRST_WORKER + settings.workers.count
        )
        ports = {}
        if not self._workers_only:
            dicom = self._resources.enter_context(listen("port", settings.host, settings.port))
            web = self._resources.enter_context(listen_for_web(settings.web))
            self.port, self.web_port = dicom.getsockname()[1], web.getsockname()[1]
            ports = {"ae_title": settings.ae_title, "host": str(settings.host), "port": self.port}
            ports["web_port"] = self.web_port
            for role, index, listener in (
                ("receiver", shared_status.RECEIVER, dicom),
                ("coordinator", shared_status.COORDINATOR, None),
                ("web", shared_status.WEB, web),
            ):
                self._watchdogs.append(
                    Watchdog(role, settings, status_fd, index, process_statuses[index], listener)
                )
        for index in range(shared_status.FIRST_WORKER, len(process_statuses)):
            self._watchdogs.append(
                WorkerWatchdog(settings, status_fd, index, process_statuses[index], stores.database)
            )
        log.info(
            "started",
            **ports,
            workers=settings.workers.count,
            model=model_config.model,
            data=str(settings.data),
        )


def run_until_signalled(node: Node) -> None:
    """SIGTERM or Ctrl-C drains the node, and a second one cuts that short. Raises `ConfigError`."""
    os.umask(0o077)
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: node.hurry() if stop.is_set() else stop.set())
    with node:
        # Not `stop.wait`: the signal could come while that holds the event's lock.
        while not stop.is_set() and not node.refusal:
            time.sleep(0.1)
        log.info("draining")
    log.info("stopped")
    if node.refusal:
        raise node.refusal
