"""Makes pynetdicom block on its socket instead of polling. All use of its private attributes is here.

It polls each association from two threads, a thousand times a second, and reads 4 KB at a time. That takes
half of the time to receive an image, and a few dozen idle associations keep the process fully busy.
"""

import queue
import select
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from io import BytesIO
from typing import Any

from pynetdicom import evt
from pynetdicom.dimse_messages import DIMSEMessage
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.pdu import A_ASSOCIATE_AC, A_ASSOCIATE_RQ
from pynetdicom.pdu_items import PDU_ITEM_TYPES, PDUItem, UserInformationItem
from pynetdicom.pdu_primitives import P_DATA

from dicom_node.network.store_response import store_response_bytes

_MAX_WAIT_S = 0.25
_READ_BYTES = 2**20
_LONGEST_RESPONSE_BYTES = 1024
_WHOLE_COMMAND = b"\x03"  # PS3.8 E.2
_TRANSFERRING, _ACCEPTING = "Sta6", "AE-7"  # PS3.8 9.2
_ENDED_STATES = ("Sta1", "Sta13")
_RELEASE_AND_REJECTION = ("AR-4", "AR-9", "AE-8")
_INVALID = "it sent something that is not valid DICOM"
_ABORT_REASONS = {
    "Evt15": "it sent a request that cannot be served",
    "Evt16": "the sender aborted it",
    "Evt17": "the connection was closed without a release",
    "Evt18": "its request did not come in time",
}


def tune_acceptor(association: Any) -> None:
    """Let the socket's reading thread answer requests, while the association's own thread sleeps."""
    dul, link = association.dul, association.dul.socket.socket
    read_if_ready, abort, awake = dul._is_transport_event, association._abort_blocking, _EventWithTimeout()

    def await_and_read() -> bool:
        buffered = isinstance(link, ssl.SSLSocket) and link.pending()
        if not awake.is_set() and dul.event_queue.empty() and not buffered:
            with suppress(OSError, ValueError):  # The socket was closed meanwhile.
                select.select([link], [], [], _MAX_WAIT_S)
        return read_if_ready()

    def serve(item: tuple[int | None, Any]) -> None:
        context_id, request = item
        if request is None:  # It signals an abort.
            return
        if request.MessageIDBeingRespondedTo is None and not request.is_valid_request:
            association.abort()  # pynetdicom would leave the sender waiting for an answer.
        else:
            association._serve_request(request, context_id)

    def on_transition(step: Any) -> None:
        if step.action == _ACCEPTING:
            # The association's thread may set this late, and until then a request would get no response.
            association.is_established = True
        awake.clear() if step.next_state == _TRANSFERRING else awake.set()

    _tune_socket(dul.socket)
    dul._is_transport_event = await_and_read
    association.dimse.msg_queue.put = serve
    # A blocking abort waits for the reading thread to end, but here that thread may be the caller.
    association.abort = association._abort_blocking = lambda block=False: abort(block=False)
    association._reactor_checkpoint = awake
    association.bind(evt.EVT_FSM_TRANSITION, on_transition)
    awake.set()


def answer_stores_quickly(association: Any) -> None:
    """Send each C-STORE response without building a dataset for it, if it fits one PDU."""
    dimse, send = association.dimse, association.dimse.send_msg

    def send_msg(message: Any, context_id: int) -> None:
        if isinstance(message, C_STORE) and not 0 < dimse.maximum_pdu_size < _LONGEST_RESPONSE_BYTES:
            data = P_DATA()
            data.presentation_data_value_list.append(
                (context_id, _WHOLE_COMMAND + store_response_bytes(message))
            )
            association.dul.send_pdu(data)
        else:
            send(message, context_id)

    dimse.send_msg = send_msg


def receive_into(association: Any, new_buffer: Callable[[], BytesIO]) -> None:
    """Have the data set of each message written to a buffer of the caller's, which the request then holds.

    pynetdicom's own chunked reception writes every object to the system's temporary folder.
    """
    dimse, receive = association.dimse, association.dimse.receive_primitive

    def receive_primitive(primitive: Any) -> None:
        if dimse.message is None:
            dimse.message = DIMSEMessage()
            dimse.message.data_set = new_buffer()
        receive(primitive)

    dimse.receive_primitive = receive_primitive


def when_ended(association: Any, then: Callable[[str | None], None]) -> None:
    """Call `then` once, with why an accepted connection was aborted, or None if it was released or rejected.

    pynetdicom's own events miss an abort before the association, and an error in its reading thread.
    """
    read, reasons = association.dul.run, []

    def on_transition(step: Any) -> None:
        if step.next_state in _ENDED_STATES:
            in_order = step.action in _RELEASE_AND_REJECTION
            reasons.append(None if in_order else _ABORT_REASONS.get(step.fsm_event, _INVALID))

    def read_to_the_end() -> None:
        try:
            read()
        finally:
            then(reasons[0] if reasons else _INVALID)

    association.bind(evt.EVT_FSM_TRANSITION, on_transition)
    association.dul.run = read_to_the_end


def skip_unknown_items() -> None:
    """Skip the items of a negotiation whose type is unknown, as PS3.8 9.3.1 asks. pynetdicom would abort."""

    def known_items(encoded: bytes) -> Iterator[tuple[int, bytes]]:
        return (item for item in PDUItem._generate_items(encoded) if item[0] in PDU_ITEM_TYPES)

    holder: Any
    for holder in (A_ASSOCIATE_RQ, A_ASSOCIATE_AC, UserInformationItem):
        holder._generate_items = staticmethod(known_items)


def requests_from(acceptor: Any) -> Callable[[Any, int], int | None]:
    """A function with which another thread sends a request in a context of an accepted association.

    It returns the response's status, or None if the association ends or the time is up first. pynetdicom's
    own methods wait on the queue that `tune_acceptor` has taken over.
    """
    send, sending, statuses = acceptor.dimse.send_msg, threading.Lock(), queue.SimpleQueue[int]()

    def send_whole(message: Any, context_id: int) -> None:
        with sending:  # The fragments of two messages must not mix.
            send(message, context_id)

    def on_message(event: Any) -> None:
        if (status := event.message.command_set.get("Status")) is not None:
            statuses.put(status)

    def request(message: Any, context_id: int) -> int | None:
        deadline = time.monotonic() + acceptor.dimse_timeout
        if acceptor.is_established:
            send_whole(message, context_id)
        while time.monotonic() < deadline and (acceptor.is_established or not statuses.empty()):
            with suppress(queue.Empty):
                return statuses.get(timeout=_MAX_WAIT_S)
        return None

    acceptor.dimse.send_msg = send_whole
    acceptor.bind(evt.EVT_DIMSE_RECV, on_message)
    return request


def tune_requestor(association: Any) -> None:
    """Tune the socket, and stop the polling thread from taking a response, as it can on a busy machine.

    The sender would then time out and send a stored object again. An SCU has no requests to poll for.
    """
    _tune_socket(association.dul.socket)
    get_msg = association.dimse.get_msg
    association.dimse.get_msg = lambda block=False: get_msg(block=True) if block else (None, None)


class _EventWithTimeout(threading.Event):
    """An event whose `wait` always times out, so that the waiter can check that the reading thread lives."""

    def wait(self, timeout: float | None = None) -> bool:
        return super().wait(_MAX_WAIT_S)


def _tune_socket(transport: Any) -> None:
    link = transport.socket
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)

    def read(size: int) -> bytes:
        parts = []
        while size:
            # A peer that uses Nagle's algorithm, as dcmtk does, holds back the end of each message until the
            # rest is acknowledged, which Linux delays by 40 ms. Linux keeps resetting this option.
            if hasattr(socket, "TCP_QUICKACK"):
                link.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, True)
            if not (part := link.recv(min(size, _READ_BYTES))):
                break
            parts.append(part)
            size -= len(part)
        return b"".join(parts)

    transport.recv = read
