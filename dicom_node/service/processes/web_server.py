"""The web port's process."""

import os
import shlex
import threading
import time
from contextlib import closing, suppress

import structlog
import uvicorn
from sqlalchemy.exc import SQLAlchemyError

from dicom_node.network.tls import web_tls_context
from dicom_node.runtime.shared_status import RECEIVER
from dicom_node.runtime.stores import open_stores
from dicom_node.service.processes.child import Process
from dicom_node.web.app import build_app
from dicom_node.web.console import Console
from storage.records import accounts

log = structlog.get_logger()

_START_S = 5.0


def server_config(console: Console) -> uvicorn.Config:
    # An access log would hold the patients that were searched for.
    return uvicorn.Config(
        build_app(console),
        log_config=None,
        access_log=False,
        # By default uvicorn would let any local program choose the address that is throttled and audited.
        proxy_headers="FORWARDED_ALLOW_IPS" in os.environ,
        server_header=False,
        timeout_graceful_shutdown=2,
    )


def run(process: Process) -> None:
    settings, listener = process.settings, process.listener()
    console = Console(settings, open_stores(settings), process.process_statuses)
    config = server_config(console)
    config.load()
    config.ssl = web_tls_context(settings.web)
    # A request that comes while the node starts waits in the port's backlog, as an association does.
    deadline = time.monotonic() + _START_S
    while not process.process_statuses[RECEIVER].serving and time.monotonic() < deadline:
        time.sleep(0.05)
    # When the processor is short, reception comes first.
    os.nice(settings.workers.nice)
    host, port = listener.getsockname()[:2]
    server = uvicorn.Server(config)
    # Off the main thread, uvicorn leaves the signals to us.
    serving = threading.Thread(target=server.run, args=([listener],), daemon=True)
    with closing(console.reviews):
        serving.start()
        _log_how_to_log_in(
            console, f"{'https' if config.ssl else 'http'}://{f'[{host}]' if ':' in host else host}:{port}/"
        )
        while serving.is_alive() and not process.stop.wait(1):
            pass
        server.should_exit = True
        serving.join()


def _log_how_to_log_in(console: Console, url: str) -> None:
    log.info("console", url=url)
    settings = console.settings
    where = "--config FILE" if settings.database else f"--data {shlex.quote(str(settings.data.resolve()))}"
    with suppress(SQLAlchemyError), console.database.reading() as connection:
        if not settings.openid and not accounts.all_users(connection):
            log.info("nobody can log in yet", run=f"spinecad users add NAME --role administrator {where}")
