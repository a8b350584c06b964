"""The web port's process."""

import threading
import time

import uvicorn

from dicom_node.service.child import Process
from dicom_node.service.stores import open_stores
from dicom_node.service.vitals import RECEIVER
from dicom_node.web.app import build_app

_START_S = 5.0


def run(process: Process) -> None:
    app = build_app(open_stores(process.settings), process.board)
    # A request that comes while the node starts waits in the port's backlog, as an association does.
    deadline = time.monotonic() + _START_S
    while not process.board[RECEIVER].serving and time.monotonic() < deadline:
        time.sleep(0.05)
    # An access log would hold the patients that were searched for.
    config = uvicorn.Config(
        app, log_config=None, access_log=False, server_header=False, timeout_graceful_shutdown=2
    )
    server = uvicorn.Server(config)
    # Off the main thread, uvicorn leaves the signals to us.
    serving = threading.Thread(target=server.run, args=([process.listener()],), daemon=True)
    serving.start()
    while serving.is_alive() and not process.stop.wait(1):
        pass
    server.should_exit = True
    serving.join()
