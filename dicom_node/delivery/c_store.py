"""Delivery by DIMSE C-STORE."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from pydicom import dcmread
from pynetdicom.association import Association

from dicom_node.config.peers import Peer
from dicom_node.config.settings import Settings
from dicom_node.delivery.statuses import status_reply
from dicom_node.delivery.transport import Answer, Reply, Send
from dicom_node.network.association import Unreachable, accepted_classes, associate
from dicom_node.network.presentation_contexts import VERIFICATION
from dicom_node.results.text_encoding import keep_text_bytes
from storage.records.results import StoredObject


@contextmanager
def connect(settings: Settings, peer: Peer, objects: Sequence[StoredObject]) -> Iterator[Send]:
    with ExitStack() as stack:
        try:
            classes = [stored.sop_class_uid for stored in objects]
            send: Send = partial(_send, stack.enter_context(associate(settings, peer, classes)))
        except Unreachable:
            # An archive may give up the whole association over one class that it does not know.
            with associate(settings, peer, [VERIFICATION]):
                send = partial(_send_alone, settings, peer)
        yield send


def _send(association: Association, stored: StoredObject, path: Path) -> Reply:
    if stored.sop_class_uid not in accepted_classes(association):
        return Reply(Answer.NOT_ACCEPTED, f"it does not accept {stored.kind}")
    dataset = keep_text_bytes(dcmread(path))
    # The peer's Error Comment is not kept, as it may name the patient.
    status = association.send_c_store(dataset).get("Status") if association.is_established else None
    if status is None:
        return Reply(Answer.CUT_OFF, f"the association broke off at the {stored.kind}")
    return status_reply(stored.kind, status)


def _send_alone(settings: Settings, peer: Peer, stored: StoredObject, path: Path) -> Reply:
    try:
        with associate(settings, peer, [stored.sop_class_uid]) as association:
            return _send(association, stored, path)
    except Unreachable as error:
        return Reply(Answer.TURNED_AWAY, f"for the {stored.kind}, {error}")
