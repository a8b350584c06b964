"""Encodes the command set of a C-STORE response (PS3.7 9.3.1.2).

With pynetdicom, these six elements would take a fifth of the time to receive an image.
"""

import struct

from pynetdicom.dimse_primitives import C_STORE

_C_STORE_RSP, _NO_DATA_SET = 0x8001, 0x0101
_US = struct.Struct("<H")


def store_response_bytes(response: C_STORE) -> bytes:
    """The response with its status alone: no error comment, and no offending element."""
    values = {
        0x0002: str(response.AffectedSOPClassUID).encode("latin-1"),
        0x0100: _US.pack(_C_STORE_RSP),
        0x0120: _US.pack(response.MessageIDBeingRespondedTo),
        0x0800: _US.pack(_NO_DATA_SET),
        0x0900: _US.pack(response.Status),
        0x1000: str(response.AffectedSOPInstanceUID).encode("latin-1"),
    }
    group = b"".join(_element(number, value) for number, value in values.items())
    return _element(0x0000, struct.pack("<L", len(group))) + group


def _element(number: int, value: bytes) -> bytes:
    """A command set is in Implicit VR Little Endian (PS3.7 6.3.1)."""
    value += b"\0" * (len(value) % 2)
    return struct.pack("<HHL", 0, number, len(value)) + value
