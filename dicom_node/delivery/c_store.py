"""Delivery by DIMSE C-STORE."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pydicom import dcmread
from pynetdicom.status import STATUS_SUCCESS, STATUS_WARNING, code_to_category

from dicom_node.config.peers import Peer
from dicom_node.config.settings import Settings
from dicom_node.delivery.transport import Answer, Reply, Send
from dicom_node.network.association import accepted_classes, associate
from dicom_node.results.text_encoding import keep_text_bytes
from storage.records.results import StoredObject

_DUPLICATE, _RESOURCE_LIMITATION = 0x0111, 0x0213


def read_status(status: int) -> Answer:
    """What a C-STORE status means (PS3.4 B.2.3, PS3.7 C). A warning or "duplicate" counts as stored."""
    if code_to_category(status) in (STATUS_SUCCESS, STATUS_WARNING) or status == _DUPLICATE:
        return Answer.STORED
    return Answer.BUSY if status >> 8 == 0xA7 or status == _RESOURCE_LIMITATION else Answer.REFUSED


@contextmanager
def connect(settings: Settings, peer: Peer, objects: Sequence[StoredObject]) -> Iterator[Send]:
    def send(stored: StoredObject, path: Path) -> Reply:
        if stored.sop_class_uid not in accepted_classes(association):
            return Reply(Answer.NOT_ACCEPTED, f"it does not accept {stored.kind}")
        # The peer's Error Comment is not kept, as it may name the patient.
        status = (
            association.send_c_store(keep_text_bytes(dcmread(path))).get("Status")
            if association.is_established
            else None
        )
        if status is None:
            return Reply(Answer.CUT_OFF, f"the association broke off at the {stored.kind}")
        remark = f"it answered the {stored.kind} with status {status:04X}" if status else ""
        return Reply(read_status(status), remark)

    with associate(settings, peer, [stored.sop_class_uid for stored in objects]) as association:
        yield send
