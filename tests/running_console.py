"""A node of which only the console runs, in a thread, so that a test's `Bench` has the queues to itself."""

import threading

import uvicorn

from dicom_node.config.loading import load_settings
from dicom_node.runtime.shared_status import ProcessStatus
from dicom_node.runtime.stores import open_stores
from dicom_node.service.processes.web_server import server_config
from dicom_node.web.console import Console
from tests.peers.network import wait_for
from tests.running_node import RunningNode, toml
from tests.storage.empty_database import create_tables


class RunningConsole(RunningNode):
    def start(self):
        self.config.write_text(toml(self.settings))
        settings = load_settings(self.config)
        self.console = Console(settings, open_stores(settings), [ProcessStatus(serving=True)])
        create_tables(self.console.database)
        config = server_config(self.console)
        config.port, config.lifespan = self.web_port, "off"
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, daemon=True)
        self._thread.start()
        self.wait_for(lambda: self._server.started)

    def kill(self):
        self._server.should_exit = self._server.force_exit = True
        self._thread.join()
        self.console.reviews.close()
        self.console.database.close()

    def wait_for(self, condition, timeout_s=180):
        return wait_for(condition, lambda: f"{condition}:\n{self.jobs()}", timeout_s)
