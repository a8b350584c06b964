"""Opening an association with a peer, as an SCU."""

import socket
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from pynetdicom import build_context, build_role, evt
from pynetdicom.association import Association
from pynetdicom.pdu_primitives import SCP_SCU_RoleSelectionNegotiation as RoleSelection

from dicom_node.config.peers import Peer
from dicom_node.config.settings import Settings
from dicom_node.network.application_entity import MAX_PDU_BYTES, application_entity
from dicom_node.network.presentation_contexts import RESULT_SYNTAXES
from dicom_node.network.pynetdicom_tuning import tune_requestor
from dicom_node.network.tls import tls_context
from dicom_node.reading.formats import TRANSFER_SYNTAXES


class Unreachable(Exception):
    """No association could be established."""


@contextmanager
def associate(
    settings: Settings,
    peer: Peer,
    sop_classes: Iterable[str],
    roles: Iterable[RoleSelection] = (),
    *,
    to_receive: Collection[str] = (),
) -> Iterator[Association]:
    """Open an association. If the peer accepts none of the classes, it is yielded unestablished.

    For the storage classes `to_receive`, the node offers to be the SCP, as C-GET needs.
    """

    def tune(event: evt.Event) -> None:
        link: Any = event.assoc.dul.socket
        # pynetdicom would wait for ever on a peer that has stopped reading.
        link.socket.settimeout(settings.limits.reply_s)
        tune_requestor(event.assoc)

    contexts = [build_context(sop_class, list(RESULT_SYNTAXES)) for sop_class in sorted(set(sop_classes))]
    # One context for each syntax, so that the peer can send every image as it has stored it.
    contexts += [build_context(sop_class, syntax) for sop_class in to_receive for syntax in TRANSFER_SYNTAXES]
    assert peer.port is not None
    try:
        association = application_entity(settings).associate(
            peer.host,
            peer.port,
            contexts,
            peer.ae_title,
            max_pdu=MAX_PDU_BYTES,
            ext_neg=[*roles, *(build_role(sop_class, scp_role=True) for sop_class in to_receive)],
            tls_args=_tls_args(settings, peer),
            evt_handlers=[(evt.EVT_CONN_OPEN, tune)],
        )
    except OSError as error:
        raise Unreachable(f"cannot connect to {peer}: {error}") from error
    if association.is_rejected:
        answer: Any = association.acceptor.primitive
        raise Unreachable(f"{peer} rejected the association: {answer.reason_str}")
    if not association.is_established and (
        association.accepted_contexts or not association.rejected_contexts
    ):
        raise Unreachable(_diagnose(settings, peer))
    try:
        yield association
    finally:
        association.release()


def accepted_classes(association: Association) -> set[str]:
    return {str(context.abstract_syntax) for context in association.accepted_contexts}


def _tls_args(settings: Settings, peer: Peer) -> Any:
    if settings.tls and settings.needs_tls(peer):
        return tls_context(settings.tls, server=False), peer.tls_name or peer.host
    return None


def _diagnose(settings: Settings, peer: Peer) -> str:
    """Connect once more to learn why an association failed, as pynetdicom does not report the cause."""
    try:
        with socket.create_connection((peer.host, peer.port), settings.limits.handshake_s) as link:
            if tls := _tls_args(settings, peer):
                tls[0].wrap_socket(link, server_hostname=tls[1]).close()
    except OSError as error:
        return f"cannot connect to {peer}: {error.strerror or error}"
    hint = "does it trust our certificate?" if tls else "does it expect TLS?"
    return f"{peer} takes connections but gave no association: {hint}"
