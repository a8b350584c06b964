"""The Storage and Verification SCP. Each object goes into the inbox as it came, without being parsed."""

import io
import socket
import ssl
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from enum import IntEnum
from itertools import chain
from typing import Any

import structlog
from pynetdicom import evt
from pynetdicom.pdu_primitives import A_RELEASE
from pynetdicom.transport import ThreadedAssociationServer

from dicom_node.config.settings import Settings
from dicom_node.intake.admission import Admission, Rejection, plain_title
from dicom_node.intake.commitment_scp import CommitmentScp
from dicom_node.intake.connections import EVICT_AFTER_S, ClientConnection, OpenConnections
from dicom_node.intake.file_meta import file_meta_bytes
from dicom_node.intake.flood_control import FloodControl
from dicom_node.intake.loss_notes import LossNotes, lost_image_in
from dicom_node.intake.spool import Spool
from dicom_node.network.application_entity import application_entity
from dicom_node.network.presentation_contexts import acceptable
from dicom_node.network.pynetdicom_tuning import (
    answer_stores_quickly,
    receive_into,
    tune_acceptor,
    when_ended,
)
from dicom_node.network.tls import tls_context
from dicom_node.reading.formats import CT_SOP_CLASSES
from dicom_node.reading.limits import MAX_OBJECT_BYTES
from storage.files.inbox import Inbox, new_transfer

log = structlog.get_logger()

_TLS_HANDSHAKE = b"\x16"


class StoreStatus(IntEnum):
    """The C-STORE statuses that the node returns (PS3.4 B.2.3)."""

    SUCCESS = 0x0000
    OUT_OF_RESOURCES = 0xA700


class Receiver(ThreadedAssociationServer):
    """Serves associations on a socket that is already listening.

    `count` is called with the name of a counter in `ProcessStatus` to raise it by one. `is_analysing` says
    whether a worker on this machine is busy.
    """

    daemon_threads = True

    def __init__(
        self,
        settings: Settings,
        listener: socket.socket,
        inbox: Inbox,
        count: Callable[[str], None],
        is_analysing: Callable[[], bool] = lambda: False,
    ) -> None:
        self.admission = Admission(settings)
        self.commitment = CommitmentScp(settings)
        self.connections = OpenConnections(settings.limits)
        self._idle_s, self._draining = settings.limits.idle_s, False
        self._listener, self._inbox, self._count = listener, inbox, count
        self.loss_notes, self._flood_control = LossNotes(inbox), FloodControl(is_analysing)
        self._tls = settings.tls and tls_context(settings.tls, server=True)
        self._opening = threading.local()
        entity = application_entity(settings)
        # `OpenConnections` enforces the limit, as pynetdicom would also count silent connections.
        entity.maximum_associations = sys.maxsize
        entity.acse_timeout = settings.limits.handshake_s
        handlers: Any = [(evt.EVT_CONN_OPEN, self._on_open)]
        super().__init__(entity, listener.getsockname()[:2], settings.ae_title, [], evt_handlers=handlers)

    def drain(self) -> None:
        """Reject new associations, and return once the open ones have ended."""
        self._draining = True
        while self.connections.associations():
            time.sleep(0.1)
        self.loss_notes.try_writing_all()

    def server_bind(self) -> None:
        assert self.socket is not None
        self.socket.close()
        self.socket = self._listener
        # A connection that is reset between select() and accept() must not block the loop.
        self.socket.settimeout(1)

    def server_activate(self) -> None:
        """The socket is listening already."""

    def verify_request(self, request: Any, client_address: Any) -> bool:
        if not (known := self.admission.knows(client_address[0])):
            self._log_rejection(client_address[0], "no peer has this address")
        return known

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        connection = ClientConnection(request, client_address[0])
        self.connections.add(connection)
        try:
            request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            # Block until the first byte arrives. pynetdicom would poll a silent connection every millisecond.
            first_byte = request.recv(1, socket.MSG_PEEK)
            if first_byte == _TLS_HANDSHAKE and self._tls:
                secured = self._tls.wrap_socket(request, server_side=True, do_handshake_on_connect=False)
                connection.socket = secured
                secured.do_handshake()
        except OSError as error:
            first_byte = b""
            if isinstance(error, ssl.SSLError):
                self._log_rejection(connection.address, f"TLS failed: {error}")
        if first_byte:
            self._opening.connection = connection
            super().process_request_thread(connection.socket, client_address)
        else:
            self.connections.remove(connection)
            connection.socket.close()

    def service_actions(self) -> None:
        super().service_actions()
        self.connections.disconnect_idle(EVICT_AFTER_S if self._draining else self._idle_s)
        self.loss_notes.try_writing_all()

    def _on_open(self, event: evt.Event) -> None:
        connection, transfer = self._opening.connection, new_transfer()
        tune_acceptor(event.assoc)
        answer_stores_quickly(event.assoc)
        receive_into(event.assoc, lambda: self._new_spool(connection))
        event.assoc.bind(evt.EVT_REQUESTED, self._on_request, [connection])
        event.assoc.bind(evt.EVT_PDU_RECV, self._on_pdu, [connection])
        event.assoc.bind(evt.EVT_C_STORE, self._on_store, [connection, transfer])
        event.assoc.bind(evt.EVT_ACSE_RECV, self._on_acse, [connection, transfer])
        when_ended(event.assoc, lambda why_aborted: self._on_end(connection, why_aborted))

    def _new_spool(self, connection: ClientConnection) -> Spool:
        connection.spool = Spool(self._inbox)
        return connection.spool

    def _on_end(self, connection: ClientConnection, why_aborted: str | None) -> None:
        if why_aborted:
            why = connection.cut_because or why_aborted
            log.warning("association aborted", address=connection.address, sender=connection.sender, why=why)
            self._count("associations_aborted")
            # After an error in the reading thread, the sender would be left waiting.
            self.connections.disconnect(connection, why)
        self.connections.remove(connection)
        if connection.spool:
            connection.spool.delete_file()

    def _on_request(self, event: evt.Event, connection: ClientConnection) -> None:
        association = event.assoc
        request: Any = association.requestor.primitive
        calling, called = plain_title(request.calling_ae_title), plain_title(request.called_ae_title)
        try:
            tls = isinstance(connection.socket, ssl.SSLSocket)
            sender = self.admission.admit(connection.address, calling, called, tls=tls)
            if self._draining:
                raise Rejection("the node is stopping", (2, 3, 1))
            if not self.connections.associate(connection, sender):
                raise Rejection("too many associations", (2, 3, 2))
        except Rejection as rejection:
            self._log_rejection(connection.address, rejection.reason, calling=calling, called=called)
            association.acse.send_reject(*rejection.answer)
            association.kill()
            return
        # No presentation context is supported before this line, so an error above admits nobody.
        contexts = acceptable(request.presentation_context_definition_list)
        association.acceptor.supported_contexts = self.commitment.serve(
            association, sender, calling, contexts
        )
        self._count("associations")

    def _on_pdu(self, event: evt.Event, connection: ClientConnection) -> None:
        connection.active_at = time.monotonic()
        connection.object_bytes += len(event.pdu)
        if connection.object_bytes > MAX_OBJECT_BYTES:
            log.error("object too large", sender=connection.sender, limit_bytes=MAX_OBJECT_BYTES)
            self.connections.reset(connection, "it sent an object over the size limit")

    def _on_store(self, event: evt.Event, connection: ClientConnection, transfer: str) -> int:
        connection.storing, status = True, StoreStatus.SUCCESS
        request: Any = event.request
        spool, sop_class = request.DataSet, request.AffectedSOPClassUID
        meta = file_meta_bytes(sop_class, request.AffectedSOPInstanceUID, event.context.transfer_syntax)
        ct = sop_class in CT_SOP_CLASSES
        try:
            # The note of a refused image must be indexed before the later images of its transfer.
            self.loss_notes.write(transfer)
            chunks = chain([meta], spool.chunks())
            moved = plain_title(request.MoveOriginatorApplicationEntityTitle or "") == self.ae_title
            self._inbox.put(chunks, sender=str(connection.sender), transfer=transfer, ct=ct, fetched=moved)
            connection.stored_as_ct.add(ct)
        except OSError as error:
            log.error("image refused", sender=connection.sender, why=error.strerror or str(error))
            status = StoreStatus.OUT_OF_RESOURCES
            if ct:
                self._note_refusal(meta + spool.getvalue(), transfer)
        finally:
            spool.delete_file()
            connection.active_at, connection.storing, connection.object_bytes = time.monotonic(), False, 0
        self._count("images_received" if status is StoreStatus.SUCCESS else "images_refused")
        if pause_s := self._flood_control.pause_s(connection, ct=ct):
            time.sleep(pause_s)
        return status

    def _note_refusal(self, start_of_file: bytes, transfer: str) -> None:
        if image := lost_image_in(io.BytesIO(start_of_file)):
            self.loss_notes.add(transfer, image.model_copy(update={"refused": True}))
            with suppress(OSError):
                self.loss_notes.write(transfer)

    def _on_acse(self, event: evt.Event, connection: ClientConnection, transfer: str) -> None:
        """Record a release before it is answered, so that it is not lost if the node then stops."""
        if not isinstance(event.primitive, A_RELEASE):  # type: ignore[attr-defined]
            return
        # Without the notes of its refusals, a released transfer would be taken as complete.
        with suppress(OSError):
            self.loss_notes.write(transfer)
            for ct in connection.stored_as_ct:
                self._inbox.release(transfer, ct=ct)
                self._count("work_announced")

    def _log_rejection(self, address: str, why: str, **titles: str) -> None:
        log.warning("association rejected", address=address, why=why, **titles)
        self._count("associations_rejected")
