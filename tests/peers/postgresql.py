"""A real PostgreSQL, on loopback."""

import os
import signal
import subprocess
from itertools import count
from pathlib import Path

import psycopg

from tests.peers.network import Server, find_program, free_port

NOT_AS_ROOT = ["unshare", "--map-user=1000", "--map-group=1000"] if os.geteuid() == 0 else []
"""Goes before a command. In a user namespace it has another ID, and can still reach our folders."""


def _command(name):
    program = find_program(name, *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True), "/usr/bin")
    return [*NOT_AS_ROOT, program]  # PostgreSQL will not run as root.


class PostgreSQL(Server):
    def __init__(self, folder):
        create = [
            *_command("initdb"),
            "-D",
            folder,
            "-U",
            "spinecad",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--no-sync",
        ]
        subprocess.run([*create, "--no-locale"], check=True, capture_output=True)
        port = free_port()
        command = [*_command("postgres"), "-D", folder, "-h", "127.0.0.1", "-p", port, "-k", ""]
        # Tests kill the server and never the machine, so nothing need reach the disk.
        super().__init__([*command, "-F"], port, folder.with_suffix(".log"))
        self._numbers = count()

    def url(self, database):
        return f"postgresql://spinecad@127.0.0.1:{self.port}/{database}"

    def is_ready(self):
        try:
            psycopg.connect(self.url("postgres")).close()
        except psycopg.OperationalError:
            return False
        return True

    def new_database(self, options=""):
        """The URL of an empty database. `options` are those of CREATE DATABASE."""
        name = f"test{next(self._numbers)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def stop(self):
        """Stop at once, as in a crash, taking the backends along."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()
