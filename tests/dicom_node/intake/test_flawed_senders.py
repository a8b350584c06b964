"""Senders whose negotiation is not quite valid, and associations that end badly."""

import socket
import threading
from dataclasses import replace

import pytest
from pydicom import uid
from pynetdicom.dsutils import split_dataset
from pynetdicom.pdu import A_ASSOCIATE_AC
from structlog.testing import capture_logs

from dicom_node.network.application_entity import MAX_UID_LENGTH
from tests.dicom_node.intake.inbox_traffic import receiving
from tests.peers import dcmtk
from tests.peers.network import private_network, wait_for
from tests.peers.raw_scu import ABORTED, ACCEPTED, RawScu, data_pdu, item, pdu, read_pdu
from tests.tiny_ct import tiny_series

pytestmark = pytest.mark.filterwarnings("ignore:.*VR (UI|AE)", "ignore:The value length")

SOUND = RawScu()
LONG_UID = b"1.2." + b"3" * 72
TAKEN_BY_DCMTK = {
    "NUL padding": RawScu(calling=b"SCANNER".ljust(16, b"\0"), called=b"SPINECAD".ljust(16, b"\0")),
    "junk after a NUL": RawScu(calling=b"SCANNER\0\xcd\xcdjunk\1\2"),
    "a line end in a title": RawScu(calling=b"SCANNER\r\n".ljust(16)),
    "a long version name": RawScu(version_name=b"SCANNER_TOOLKIT_12.0.4_BUILD_77"),
    "an odd version name": RawScu(version_name=b"V\xe9\\1\0\0"),
    "a class UID that is none": RawScu(class_uid=b"\xe9abc"),
    "padded UIDs": RawScu(syntaxes=(uid.ExplicitVRLittleEndian.encode() + b"\0",)),
    "an unknown sub-item": RawScu(more_user_items=item(0x5F, b"ours")),
    "a long move originator": RawScu(move_originator=b"WORKSTATION_IN_ROOM_12"),
}
REFUSED_BY_DCMTK = {
    "a long class UID": RawScu(class_uid=LONG_UID),
    "a long UID in a context that is not used": RawScu(other_class=LONG_UID),
    "a long SOP Instance UID": RawScu(sop_uid=LONG_UID),
}
INVALID = "it sent something that is not valid DICOM"


@pytest.fixture
def data_set(tmp_path):
    (file,) = (
        tiny_series(tmp_path / "ct", 1).edited(tmp_path / "sent", SOPInstanceUID=SOUND.sop_uid.decode()).files
    )
    return file.read_bytes()[split_dataset(file)[1] :]


def test_what_dcmtk_takes_the_node_takes_from_a_listed_peer_and_long_uids_too(tmp_path, data_set):
    senders = TAKEN_BY_DCMTK | REFUSED_BY_DCMTK
    peers = {"ct": {"ae_title": "SCANNER", "host": "127.0.0.1"}}
    with (
        private_network(),
        dcmtk.StoreScp(tmp_path / "pacs") as pacs,
        receiving(tmp_path, peers=peers) as node,
    ):
        assert [flaw for flaw, scu in TAKEN_BY_DCMTK.items() if scu.store(pacs.port, data_set) != 0] == []
        assert [flaw for flaw, scu in senders.items() if scu.store(node.port, data_set) != 0] == []
        assert [arrival.sender for arrival in node.inbox.waiting()[0]] == ["ct"] * len(senders)
        wait_for(lambda: not node.connections.associations())
        assert node.counts["associations_aborted"] == 0


def test_a_padded_title_of_a_stranger_is_still_rejected(tmp_path, data_set):
    with receiving(tmp_path, peers={"ct": {"ae_title": "SCANNER", "host": "127.0.0.1"}}) as node:
        for calling in (b"SCANNER2".ljust(16, b"\0"), b"\0SCANNER".ljust(16)):
            assert RawScu(calling=calling).store(node.port, data_set) is None
        wait_for(lambda: not node.ae.active_associations)
        assert (node.counts["associations_rejected"], node.counts["associations_aborted"]) == (2, 0)


def test_a_destinations_answer_may_have_the_same_flaws():
    user = item(0x51, bytes(4)) + item(0x55, b"ARCHIVE_VERSION_12.0.4\0") + item(0x5F, b"ours")
    answer = A_ASSOCIATE_AC()
    answer.decode(pdu(ACCEPTED, b"\0\1\0\0" + b"PACS".ljust(16, b"\0") * 2 + bytes(32) + item(0x50, user)))
    assert len(answer.to_primitive().user_information) == 2


@pytest.mark.parametrize(
    ("associated", "sent", "why"),
    [
        (False, b"GET / HTTP/1.1\r\n\r\n", INVALID),
        (False, RawScu(calling=b" " * 16).request(), INVALID),
        (False, SOUND.request().replace(b"\1\0\0\0\x30", b"\2\0\0\0\x30"), INVALID),
        (False, SOUND.request()[:40], "it was silent for too long"),
        (True, pdu(ABORTED, bytes(4)), "the sender aborted it"),
        (True, None, "the connection was closed without a release"),
        (True, b"", "it was silent for too long"),
        (True, data_pdu(b"no command set", is_command=True), INVALID),
        (True, replace(SOUND, sop_uid=b"1" * (MAX_UID_LENGTH + 2)).c_store(b""), INVALID),
        (True, replace(SOUND, sop_uid=b"").c_store(b""), "it sent a request that cannot be served"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_abort_is_logged_and_counted_once(tmp_path, monkeypatch, associated, sent, why):
    # Two of these end pynetdicom's reading thread with an error, which a node logs too.
    monkeypatch.setattr(threading, "excepthook", lambda failure: None)
    limits = {"idle_s" if associated else "handshake_s": 0.5} if "silent" in why else {}
    with capture_logs() as logs, receiving(tmp_path, limits) as node:
        with socket.create_connection(("127.0.0.1", node.port), 60) as link:
            if associated:
                link.sendall(SOUND.request())
                assert read_pdu(link)[0] == ACCEPTED
            if sent is not None:
                link.sendall(sent)
                assert read_pdu(link)[0] in (ABORTED, None)
        wait_for(lambda: node.counts["associations_aborted"] and not node.connections.associations())
    aborts = [(log["sender"], log["why"]) for log in logs if log["event"] == "association aborted"]
    assert aborts == [("SCANNER" if associated else None, why)]
    assert node.counts["associations_aborted"] == 1
