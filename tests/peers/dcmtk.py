"""dcmtk's programs. pynetdicom installs some of the same names, so the search path is not used."""

import os
import subprocess

import pydicom

from tests.peers.network import Server, find_program, free_port, is_private

NO_DELAY = {"TCP_NODELAY": "1"}
"""Without this, dcmtk and Orthanc take about 20 images a second."""


def program(name):
    return find_program(name, "/usr/bin")


def run(name, *arguments, environment=NO_DELAY):
    return subprocess.run(
        [program(name), *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        env={**os.environ, **environment},
        timeout=600,
    )


def storescu(port, paths, *options, calling="SCANNER", called="SPINECAD", environment=NO_DELAY):
    """Send files and folders in one association. The output holds each response."""
    address = ("-aet", calling, "-aec", called, "127.0.0.1", port)
    return run("storescu", "-v", "+sd", "-R", *options, *address, *paths, environment=environment)


def push(port, paths, *options, **titles):
    """Like `storescu`, for when every file must be taken."""
    sent = storescu(port, paths, *options, **titles)
    assert sent.returncode == 0, sent.stdout


class StoreScp(Server):
    """A stand-in PACS that writes what it gets into `folder`. Use it inside `private_network()`."""

    def __init__(self, folder, *options, port=None, environment=NO_DELAY):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, port = folder, port or free_port()
        # It reports each file on its output once that is whole.
        command = [program("storescp"), "-od", folder, "-xcr", "echo stored #f", "-xs", *options, port]
        super().__init__(command, port, folder.with_suffix(".log"), environment)

    def start(self):
        assert is_private(), "storescp listens on every address: start it inside private_network()"
        super().start()

    @property
    def address(self):
        return f"PACS@127.0.0.1:{self.port}"

    def files(self):
        """What has come, in order. A file that came twice is listed twice."""
        lines = self.log.read_text(errors="replace").splitlines()
        return [self.folder / line.split()[1] for line in lines if line.startswith("stored ")]

    def datasets(self, modality=None):
        held = (pydicom.dcmread(path) for path in dict.fromkeys(self.files()))
        return [dataset for dataset in held if modality in (None, dataset.Modality)]


class QueryRetrieveScp(Server):
    """dcmqrscp, as PACS. It can move to SPINECAD on `node_port`. Use it inside `private_network()`.

    It gives neither a study's modalities nor a series' count of images.
    """

    def __init__(self, folder, node_port):
        folder.mkdir(parents=True)
        port, config = free_port(), folder.with_suffix(".cfg")
        config.write_text(
            f"NetworkTCPPort = {port}\nMaxPDUSize = 16384\nMaxAssociations = 16\n"
            f"HostTable BEGIN\nnode = (SPINECAD, 127.0.0.1, {node_port})\nHostTable END\n"
            "VendorTable BEGIN\nVendorTable END\n"
            f"AETable BEGIN\nPACS {folder} RW (100, 1024mb) ANY\nAETable END\n"
        )
        command = [program("dcmqrscp"), "-c", config]
        super().__init__(command, port, folder.with_suffix(".log"), NO_DELAY)

    def start(self):
        assert is_private(), "dcmqrscp listens on every address: start it inside private_network()"
        super().start()
