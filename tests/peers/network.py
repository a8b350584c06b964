"""Ports, waiting, and a network of the test's own."""

import ctypes
import fcntl
import os
import shutil
import socket
import struct
import subprocess
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pytest

_CLONE_NEWNET = 0x40000000
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 0x1
# Below the ports that the kernel gives to clients, one of which could take a server's while it restarts.
_ports = (20000 + (os.getpid() * 97 + step) % 10000 for step in count())


def free_port():
    for port in _ports:
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
            return port


def wait_for(condition, what="", timeout_s=180):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout_s} s for {what() if callable(what) else what or condition}")
        time.sleep(0.1)
    return value


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def is_private():
    return [name for _, name in socket.if_nameindex()] == ["lo"]


@contextmanager
def private_network():
    """Move this thread, and the threads and programs that it starts, to a network that has only loopback.

    dcmtk's storescp and Orthanc listen on every address, so they are started nowhere else. Servers that were
    started outside the block cannot be reached from inside it.
    """
    if is_private():
        yield
        return
    libc = ctypes.CDLL(None, use_errno=True)
    with Path("/proc/thread-self/ns/net").open() as outside:
        if libc.unshare(_CLONE_NEWNET):
            pytest.skip("needs root, or: unshare -rn sh -c 'ip link set lo up && pytest'")
        try:
            with socket.socket() as control:
                fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
            yield
        finally:
            assert libc.setns(outside.fileno(), _CLONE_NEWNET) == 0


def find_program(name, *folders):
    path = shutil.which(name, path=os.pathsep.join(map(str, folders)))
    if path is None:
        pytest.skip(f"{name} is not installed")
    return path


class Server:
    """A program that listens on `port`. It runs inside a `with` block, and can be restarted there."""

    def __init__(self, command, port, log, environment=()):
        self.command, self.port, self.log = [str(word) for word in command], port, log
        self.environment = {**os.environ, **dict(environment)}
        self.process = None

    def is_ready(self):
        return is_listening(self.port)

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=self.environment
            )
        try:
            wait_for(
                lambda: self.process.poll() is not None or self.is_ready(), f"{self.command[0]} to start"
            )
            assert self.process.poll() is None, self.log.read_text()
        except BaseException:
            self.stop()
            raise

    def stop(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
