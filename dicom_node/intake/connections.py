"""The open connections, and the limits that keep idle ones from shutting out a scanner."""

import socket
import struct
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field

from dicom_node.config.settings import LimitSettings
from dicom_node.intake.spool import Spool

MAX_UNASSOCIATED = 256
"""The limit on connections that have not asked for an association. Beyond it, the oldest is dropped."""
EVICT_AFTER_S = 3.0
"""At the limit of associations, one that has been idle this long is closed to admit a new one."""


@dataclass(eq=False)
class ClientConnection:
    socket: socket.socket
    address: str
    active_at: float = field(default_factory=time.monotonic)
    sender: str | None = None
    """The sender's name, or None until an association is accepted."""
    storing: bool = False
    """True while an instance is being written. The sender is then waiting, and does not count as idle."""
    object_bytes: int = 0
    others_in_a_row: int = 0
    """How many objects have come since the last CT image."""
    spool: Spool | None = None
    """The data set of the latest request."""
    stored_as_ct: set[bool] = field(default_factory=set)
    """Holds True once a CT object has been stored, and False once any other has."""
    cut_because: str | None = None
    """Why the node disconnected it, if it did."""

    @property
    def idle_s(self) -> float:
        return 0.0 if self.storing else time.monotonic() - self.active_at


class OpenConnections:
    def __init__(self, limits: LimitSettings) -> None:
        self._limits = limits
        self._open: set[ClientConnection] = set()
        self._lock = threading.RLock()

    def associations(self) -> list[ClientConnection]:
        with self._lock:
            return [connection for connection in self._open if connection.sender is not None]

    def add(self, connection: ClientConnection) -> None:
        with self._lock:
            unassociated = [other for other in self._open if other.sender is None]
            if len(unassociated) >= MAX_UNASSOCIATED:
                idlest = max(unassociated, key=lambda other: other.idle_s)
                self.disconnect(idlest, "too many connections had not asked for an association")
            self._open.add(connection)

    def associate(self, connection: ClientConnection, sender: str) -> bool:
        """Count a connection as an association. Returns False if the limit is reached and none is idle."""
        with self._lock:
            if len(taken := self.associations()) >= self._limits.associations:
                idlest = max(taken, key=lambda other: other.idle_s)
                if idlest.idle_s < EVICT_AFTER_S:
                    return False
                self.disconnect(idlest, "it was idle, and another association needed its place")
            connection.sender, connection.active_at = sender, time.monotonic()
            return True

    def disconnect_idle(self, limit_s: float) -> None:
        with self._lock:
            for connection in list(self._open):
                if connection.idle_s > (self._limits.handshake_s if connection.sender is None else limit_s):
                    self.disconnect(connection, "it was silent for too long")

    def disconnect(self, connection: ClientConnection, why: str) -> None:
        """Shut the socket down. Unlike pynetdicom's timeouts, this wakes a thread that is blocked mid-PDU."""
        connection.cut_because = connection.cut_because or why
        self.remove(connection)
        with suppress(OSError):
            # Bypass the TLS layer, whose state belongs to the thread that is reading.
            socket.socket.shutdown(connection.socket, socket.SHUT_RDWR)

    def reset(self, connection: ClientConnection, why: str) -> None:
        """Disconnect a peer that is still writing. Without a TCP reset it can stay blocked for minutes."""
        with suppress(OSError):
            connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.disconnect(connection, why)

    def remove(self, connection: ClientConnection) -> None:
        with self._lock:
            self._open.discard(connection)
