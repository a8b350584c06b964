"""Delivery. dcmtk and Orthanc cannot be told which status to answer, so the archive here is pynetdicom."""

import socket
import threading

import pytest
from pydicom import uid

from dicom_node.config.object_kinds import ObjectKind
from dicom_node.delivery.dispatcher import Dispatcher
from dicom_node.delivery.resend import resend_result
from dicom_node.service.check.peers import check_peer
from tests.dicom_node.delivery.bench import Bench, archive
from tests.peers.certificates import Authority
from tests.storage import rows


@pytest.fixture
def node(tmp_path):
    return Bench(tmp_path)


@pytest.mark.parametrize("status", [0x0000, 0xB000, 0xB006, 0xB007, 0x0111])
def test_success_and_warnings_count_as_sent(node, status):
    with archive(node.port, lambda kind: status, syntaxes=[uid.ImplicitVRLittleEndian]) as offered:
        assert node.deliver() == node.deliver() == ("done", None)
    assert offered == ["seg", "sr", "pictures"]


def test_a_destination_chooses_its_objects(tmp_path):
    node = Bench(tmp_path, {"objects": ["SR", "gsps"]})
    with archive(node.port) as offered:
        assert node.deliver() == ("done", None)
    assert offered == ["sr", "gsps"]


@pytest.mark.parametrize("status", [0xA700, 0xA900, 0xC000, 0x0110])
def test_a_refusal_is_not_sent_and_only_that_object_goes_again(node, status):
    with archive(node.port, lambda kind: status if kind == "seg" else 0) as offered:
        assert node.deliver() == ("delivering", f"pacs: it answered the seg with status {status:04X}")
    assert offered == ["seg", "sr", "pictures"]
    with archive(node.port) as offered:
        assert node.deliver() == ("done", None)
    assert offered == ["seg"]


def test_only_what_the_archive_may_hold_counts_as_offered(node):
    answers = {"seg": 0xC000, "sr": 0, "pictures": None}
    with archive(node.port, answers.get):
        node.deliver()
    (result,), (delivery,) = (rows.table(node.stores.database, name) for name in ("results", "deliveries"))
    offered = [stored["kind"] for stored in result.objects if stored["sop_uid"] in delivery.offered]
    assert offered == ["sr", "pictures"]


def test_nothing_of_a_result_with_a_damaged_file_is_sent_and_its_repair_is_queued_once(node, tmp_path):
    report = tmp_path / "data/store/results/1/sr"
    report.write_bytes(report.read_bytes()[:-10])
    with archive(node.port) as offered:
        assert "damaged" in node.deliver()[1]
        node.deliver()
    assert (offered, [row.result_id for row in rows.table(node.stores.database, "builds")]) == ([], [1])


def test_an_archive_that_rejects_seg_still_gets_the_report(node):
    with archive(node.port, rejects=[ObjectKind.SEG]) as offered:
        assert node.deliver() == ("refused", "pacs: it does not accept seg")
        finding = check_peer(node.settings, "pacs", node.settings.peers["pacs"])
    assert offered == ["sr", "pictures"]
    assert finding.grade == "FAILED"
    assert "answers C-ECHO; accepts pictures, sr, gsps, kos; rejects seg" in finding.detail


def test_an_archive_that_accepts_nothing_is_not_taken_for_down(node):
    with archive(node.port, rejects=ObjectKind):
        assert node.deliver()[0] == "refused"


def test_delivery_resumes_where_an_association_broke_off(node):
    assert node.deliver() == (
        "delivering",
        f"pacs: cannot connect to PACS@127.0.0.1:{node.port}: Connection refused",
    )
    with archive(node.port, lambda kind: None if kind == "sr" else 0):
        assert node.deliver() == ("delivering", "pacs: the association broke off at the sr")
    with archive(node.port) as offered:
        assert node.deliver() == ("done", None)
    assert offered == ["sr"]


def test_a_resend_does_not_wait_for_the_back_off_of_an_archive_that_was_down(node, monkeypatch):
    monkeypatch.setattr("dicom_node.delivery.dispatcher.backoff_s", lambda _: 3600)
    database, may_send = node.stores.database, threading.Event()
    may_send.set()
    dispatcher = Dispatcher("pacs", node.settings, node.stores, may_send)
    assert dispatcher.step()
    rows.pass_time(database, 60)
    with archive(node.port):
        assert not dispatcher.step()
        (entry,) = rows.entries(database)
        with database.writing() as connection:
            resend_result(connection, node.settings, entry)
        assert dispatcher.step()
    assert rows.entries(database, state="done")


def test_an_archive_that_aborts_on_the_seg_gets_everything_else(node):
    with archive(node.port, lambda kind: None if kind == "seg" else 0) as offered:
        node.deliver()
        assert offered == ["seg", "sr", "pictures"]
        assert node.last_try() == ("refused", "pacs: the association broke off at the seg")


def test_so_does_one_that_aborts_when_seg_is_proposed(node):
    with archive(node.port, aborts_at=ObjectKind.SEG) as offered:
        state, reason = node.last_try()
    assert (state, offered) == ("refused", ["sr", "pictures"]) and reason.startswith("pacs: for the seg, ")
    assert len(rows.table(node.stores.database, "deliveries")[0].offered) == 2


def test_an_archive_that_aborts_on_everything_is_waited_for(node):
    with archive(node.port, lambda kind: None):
        assert node.last_try()[0] == "delivering"


@pytest.mark.parametrize(
    ("status", "state"), [(0xA770, "refused"), (0xA779, "refused"), (0xA77A, "delivering")]
)
def test_the_lasting_refusals_of_dcm4chee_are_not_taken_for_a_full_disk(node, status, state):
    with archive(node.port, lambda kind: status):
        assert node.last_try()[0] == state


def test_a_peer_that_never_answers_is_given_up_on_for_now(tmp_path):
    node = Bench(tmp_path, limits={"reply_s": 0.5})
    with socket.create_server(("127.0.0.1", node.port)):
        assert "gave no association" in node.deliver()[1]


def test_a_silent_trial_sends_nothing_that_was_waiting(tmp_path):
    node = Bench(tmp_path, deliver=False)
    with archive(node.port) as offered:
        assert "switched off" in node.deliver()[1]
    assert offered == []


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_over_tls_the_archive_must_prove_who_it_is(tmp_path):
    ours, theirs = Authority(tmp_path / "ours"), Authority(tmp_path / "theirs")
    node = Bench(tmp_path, tls=ours.issue("node"))
    for impostor in (theirs.issue("pacs") | {"ca": ours.file}, ours.issue("other", "other.invalid")):
        with archive(node.port, tls=impostor) as offered:
            assert "certificate verify failed" in node.deliver()[1]
        assert offered == []
    with archive(node.port, tls=ours.issue("pacs")):
        assert node.deliver() == ("done", None)
