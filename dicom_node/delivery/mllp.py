"""Delivery of an HL7 v2 message over MLLP, with its acknowledgement."""

import asyncio
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import hl7
from hl7.mllp import HL7StreamReader, HL7StreamWriter, InvalidBlockError, open_hl7_connection

from dicom_node.config.message_destinations import Hl7Listener
from dicom_node.config.settings import Settings
from dicom_node.delivery.transport import Answer, Reply, Send
from dicom_node.network.association import Unreachable
from dicom_node.network.tls import tls_context
from storage.records.results import StoredObject

# HL7 v2.5 2.9.2 and 2.9.3. AE and CR find fault with the message; AR and CE may have any passing cause.
ACKNOWLEDGEMENTS = {
    "AA": Answer.STORED,
    "CA": Answer.STORED,
    "AE": Answer.REFUSED,
    "CR": Answer.REFUSED,
    "AR": Answer.BUSY,
    "CE": Answer.BUSY,
}


@contextmanager
def connect(settings: Settings, listener: Hl7Listener, objects: Sequence[StoredObject]) -> Iterator[Send]:
    def send(stored: StoredObject, path: Path) -> Reply:
        try:
            answer = runner.run(
                asyncio.wait_for(_exchange(*streams, path.read_bytes()), settings.limits.reply_s)
            )
        except (OSError, EOFError):
            return Reply(Answer.CUT_OFF, f"it did not acknowledge the {stored.kind}")
        except (InvalidBlockError, ValueError):
            return Reply(Answer.CUT_OFF, "its answer is not MLLP")
        return read_acknowledgement(stored, answer)

    # The library's blocking client has neither timeouts nor TLS, and takes one packet for the whole answer.
    with asyncio.Runner() as runner:
        streams = runner.run(_open(settings, listener))
        try:
            yield send
        finally:
            runner.run(_close(streams[1]))


def read_acknowledgement(stored: StoredObject, answer: bytes) -> Reply:
    try:
        segment = hl7.parse(answer.decode("latin-1").replace("\r\n", "\r").replace("\n", "\r")).segment("MSA")
        code, message_id = str(segment(1)).strip(), str(segment(2)).strip()
    except (hl7.HL7Exception, LookupError, AssertionError):
        code = message_id = ""
    if code not in ACKNOWLEDGEMENTS:
        return Reply(Answer.CUT_OFF, "its answer is not an HL7 acknowledgement")
    # One that could not parse the message cannot name it, but only one that names it has taken it.
    is_taken = ACKNOWLEDGEMENTS[code] is Answer.STORED
    if is_taken and message_id != stored.sop_uid:
        return Reply(Answer.CUT_OFF, "it acknowledged another message")
    # Its error text is not kept, as it may name the patient.
    return Reply(ACKNOWLEDGEMENTS[code], "" if is_taken else f"it answered the {stored.kind} with {code}")


async def _open(settings: Settings, listener: Hl7Listener) -> tuple[HL7StreamReader, HL7StreamWriter]:
    tls: dict[str, Any] = {}
    if settings.tls and settings.needs_tls(listener):
        tls = {
            "ssl": tls_context(settings.tls, server=False),
            "server_hostname": listener.tls_name or listener.host,
        }
    try:
        async with asyncio.timeout(settings.limits.handshake_s):
            return await open_hl7_connection(listener.host, listener.port, **tls)
    except OSError as error:
        # asyncio words a refused connection as "Connect call failed".
        why = os.strerror(error.errno) if isinstance(error, ConnectionError) and error.errno else str(error)
        raise Unreachable(f"cannot connect to {listener}: {why or 'no answer'}") from error


async def _exchange(reader: HL7StreamReader, writer: HL7StreamWriter, message: bytes) -> bytes:
    writer.writeblock(message)
    await writer.drain()
    return await reader.readblock()


async def _close(writer: HL7StreamWriter) -> None:
    writer.transport.abort()
    await asyncio.sleep(0)  # The socket is closed in the loop's next round.
