"""STOW-RS to a server that answers as it is told. tests/acceptance/test_hospital.py has a real archive."""

import json
import ssl
from email import message_from_bytes
from io import BytesIO

import pydicom
import pytest

from dicom_node.config.object_kinds import SOP_CLASS_UIDS
from dicom_node.service.check.peers import check_peers
from tests.dicom_node.delivery.bench import Bench
from tests.peers.certificates import Authority
from tests.peers.listeners import HttpListener
from tests.storage import rows

FAILED, REFERENCED = ("00081198", "00081197"), ("00081199", "00081196")


def bench(folder, server, **more):
    web_only = {"dicomweb": {"url": f"{server.url}/dicom-web/", **more}}
    return Bench(folder, peers={"pacs": web_only})


def object_in(request):
    head = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
    (part,) = message_from_bytes(head + request.body).get_payload()
    return pydicom.dcmread(BytesIO(part.get_payload(decode=True)))


def kinds(server):
    by_class = {uid: kind for kind, uid in SOP_CLASS_UIDS.items()}
    return [by_class[object_in(request).SOPClassUID] for request in server.received]


def answering_the_seg(status, tags=None, reason=None, body=b""):
    def answer(request):
        dataset = object_in(request)
        if dataset.SOPClassUID != SOP_CLASS_UIDS["seg"]:
            return 200, b"", {}
        if tags is None:
            return status and (status, body, {})
        item = {"00081155": {"vr": "UI", "Value": [dataset.SOPInstanceUID]}, tags[1]: {"Value": [reason]}}
        return status, json.dumps({tags[0]: {"vr": "SQ", "Value": [item]}}).encode(), {}

    return answer


@pytest.mark.parametrize(
    ("answer", "state", "said", "may_hold"),
    [
        ((202, REFERENCED, 0xB007), "done", "status B007", True),
        ((409, FAILED, 0x0111), "done", "status 0111", True),
        ((409, FAILED, 45070), "done", "status B00E", True),
        ((409, FAILED, 45071), "refused", "status B00F", False),
        ((409, FAILED, 0x0122), "refused", "status 0122", False),
        ((409, FAILED, "42872"), "refused", "A778 (in dcm4chee", False),
        ((200, FAILED, None), "refused", "status 0110", False),
        ((409, FAILED, 0xA700), "delivering", "status A700", False),
        ((202,), "refused", "does not say that the seg was stored", True),
        ((200, None, None, b"<html>Log in</html>"), "refused", "does not say", True),
        ((415, None, None, b"[1]"), "refused", "HTTP status 415", False),
        ((503,), "delivering", "HTTP status 503", False),
        ((504,), "refused", "HTTP status 504", True),
        ((None,), "refused", "connection was lost", True),
    ],
)
def test_the_answer_counts_for_its_own_object(tmp_path, answer, state, said, may_hold):
    with HttpListener() as server:
        node, server.answer = bench(tmp_path, server), answering_the_seg(*answer)
        assert node.last_try()[0] == state
    assert kinds(server) == ["seg", "sr", "pictures"]
    assert said in rows.table(node.stores.database, "events")[-1].detail
    assert len(rows.table(node.stores.database, "deliveries")[0].offered) == 2 + may_hold


def test_a_server_that_is_down_or_wants_another_login_is_waited_for_and_holds_nothing(tmp_path):
    server = HttpListener()
    node = bench(tmp_path, server, user="node", password="hunter2")
    assert node.last_try() == (
        "delivering",
        f"pacs: cannot connect to {server.url}/dicom-web/: Connection refused",
    )
    assert not rows.table(node.stores.database, "results")[0].exposed
    with server:
        server.answer = lambda request: (401, b"", {})
        assert "is the login right?" in node.last_try()[1]
        assert [(each.grade, each.subject) for each in check_peers(node.settings)] == [
            ("FAILED", "STOW-RS to pacs")
        ]
    assert rows.table(node.stores.database, "deliveries")[0].offered == []
    assert (server.received[0].path, server.received[0].headers["Authorization"]) == (
        "/dicom-web/studies",
        "Basic bm9kZTpodW50ZXIy",
    )


def test_over_tls_the_server_must_prove_who_it_is(tmp_path):
    authority, context = Authority(tmp_path / "tls"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    issued = authority.issue("pacs")
    context.load_cert_chain(issued["certificate"], issued["key"])
    with HttpListener(context) as server:
        assert "no TLS with" in bench(tmp_path / "a", server).deliver()[1]
        assert bench(tmp_path / "b", server, ca=authority.file).deliver() == ("done", None)
    assert len(server.received) == 3
