"""Sending to a syslog server: RFC 5424 messages over UDP (RFC 5426), TCP (RFC 6587) or TLS (RFC 5425)."""

import socket
import ssl
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from dicom_node.config.settings import SyslogSettings

TIMEOUT_S = 10.0
_LOG_AUDIT, _NOTICE, _WARNING = 13, 5, 4


def message(at: float, text: str, *, warning: bool = False) -> bytes:
    """`text` must be one line of ASCII."""
    priority = 8 * _LOG_AUDIT + (_WARNING if warning else _NOTICE)
    time = datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds")
    return f"<{priority}>1 {time} {socket.gethostname()} spinecad - audit - {text}".encode()


def send(server: SyslogSettings, messages: Sequence[bytes]) -> None:
    """Raises OSError. With no messages, this only connects."""
    if server.protocol == "udp":
        _send_datagrams(server, messages)
        return
    with socket.create_connection((server.host, server.port), TIMEOUT_S) as plain:
        if server.protocol == "tcp":
            plain.sendall(b"".join(each + b"\n" for each in messages))
            _await_close(plain)
            return
        context = ssl.create_default_context(cafile=server.ca)
        with context.wrap_socket(plain, server_hostname=server.host) as secure:
            secure.sendall(b"".join(b"%d %b" % (len(each), each) for each in messages))
            with suppress(ssl.SSLEOFError):  # Not every server answers a closing alert.
                secure.unwrap()


def _await_close(connection: socket.socket) -> None:
    """Syslog has no acknowledgement, but a server that closes in its turn has read all that was sent."""
    connection.shutdown(socket.SHUT_WR)
    while connection.recv(4096):
        pass


def _send_datagrams(server: SyslogSettings, messages: Sequence[bytes]) -> None:
    family, kind, _, _, address = socket.getaddrinfo(server.host, server.port, type=socket.SOCK_DGRAM)[0]
    with socket.socket(family, kind) as sender:
        sender.connect(address)
        for each in messages:
            sender.send(each)
