"""A sender that encodes its own PDUs (PS3.8 9.3), so that it can have the flaws of old equipment."""

import socket
import struct
from contextlib import suppress
from dataclasses import dataclass

from pydicom import uid

ACCEPTED, DATA, RELEASED, ABORTED = 2, 4, 6, 7


@dataclass(frozen=True)
class RawScu:
    calling: bytes = b"SCANNER".ljust(16)
    called: bytes = b"SPINECAD".ljust(16)
    sop_class: bytes = uid.CTImageStorage.encode()
    syntaxes: tuple[bytes, ...] = (uid.ExplicitVRLittleEndian.encode(),)
    other_class: bytes = uid.MRImageStorage.encode()
    """Proposed in a second presentation context, which is not used."""
    class_uid: bytes = b"1.2.3.4"
    version_name: bytes = b"OLD_1"
    more_user_items: bytes = b""
    sop_uid: bytes = b"1.2.3.5"
    move_originator: bytes | None = None

    def request(self):
        def context(number, sop_class):
            syntaxes = b"".join(item(0x40, syntax) for syntax in self.syntaxes)
            return item(0x20, bytes([number, 0, 0, 0]) + item(0x30, sop_class) + syntaxes)

        user = item(0x51, struct.pack(">L", 16384)) + item(0x52, self.class_uid)
        user += item(0x55, self.version_name) + self.more_user_items
        items = item(0x10, b"1.2.840.10008.3.1.1.1") + context(1, self.sop_class)
        items += context(3, self.other_class) + item(0x50, user)
        return pdu(1, b"\0\1\0\0" + self.called + self.calling + bytes(32) + items)

    def command_set(self):
        values = {0x2: self.sop_class, 0x100: b"\1\0", 0x110: b"\1\0", 0x700: b"\0\0", 0x800: b"\0\0"}
        values |= {0x1000: self.sop_uid}
        if self.move_originator is not None:
            values |= {0x1030: self.move_originator, 0x1031: b"\1\0"}
        command = b"".join(command_element(*each) for each in values.items())
        return command_element(0, struct.pack("<L", len(command))) + command

    def c_store(self, data_set):
        return data_pdu(self.command_set(), is_command=True) + data_pdu(data_set, is_command=False)

    def store(self, port, data_set):
        """The C-STORE status, or None if it did not come to one."""
        with socket.create_connection(("127.0.0.1", port), 60) as link:
            link.sendall(self.request())
            if read_pdu(link)[0] != ACCEPTED:
                return None
            link.sendall(self.c_store(data_set))
            kind, response = read_pdu(link)
            if kind != DATA:
                return None
            link.sendall(pdu(5, bytes(4)))
            assert read_pdu(link)[0] == RELEASED
        at = response.index(command_element(0x900, b"\0\0")[:8]) + 8
        return int.from_bytes(response[at : at + 2], "little")


def item(kind, value):
    return struct.pack(">BxH", kind, len(value)) + value


def pdu(kind, value):
    return struct.pack(">BxL", kind, len(value)) + value


def data_pdu(value, *, is_command):
    return pdu(DATA, struct.pack(">LBB", len(value) + 2, 1, 2 + is_command) + value)


def command_element(number, value):
    value += b"\0" * (len(value) % 2)
    return struct.pack("<HHL", 0, number, len(value)) + value


def read_pdu(link):
    """The next PDU's type and content. The type is None if the connection was closed."""
    start = _read(link, 6)
    return (start[0], _read(link, int.from_bytes(start[2:]))) if len(start) == 6 else (None, b"")


def _read(link, size):
    data = b""
    with suppress(ConnectionResetError):
        while len(data) < size and (part := link.recv(size - len(data))):
            data += part
    return data
