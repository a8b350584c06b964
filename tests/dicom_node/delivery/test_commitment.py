"""Asking an archive to confirm results. Each try is made by a new dispatcher, as after a restart."""

import threading
from contextlib import contextmanager

import pytest
from pydicom import Dataset
from pynetdicom import AE, build_context, build_role, evt
from pynetdicom.sop_class import CTImageStorage

from dicom_node.config.object_kinds import SOP_CLASS_UIDS
from dicom_node.delivery import commitment
from dicom_node.network.commitment import PUSH_MODEL, PUSH_MODEL_INSTANCE
from dicom_node.service.check.commitment import check_commitment
from tests.dicom_node.delivery.bench import Bench, archive
from tests.dicom_node.intake.inbox_traffic import receiving
from tests.storage import rows


@pytest.fixture
def node(tmp_path, monkeypatch):
    monkeypatch.setattr(commitment, "SAME_ASSOCIATION_S", 0)
    return Bench(tmp_path, {"confirm_results": True, "may_send": False})


def report_on(request, lost=()):
    report = Dataset()
    report.TransactionUID, report.ReferencedSOPSequence, report.FailedSOPSequence = (
        request.TransactionUID,
        [],
        [],
    )
    for item in request.ReferencedSOPSequence:
        if is_lost := item.ReferencedSOPClassUID in [SOP_CLASS_UIDS[kind] for kind in lost]:
            item.FailureReason = 0x0112
        (report.FailedSOPSequence if is_lost else report.ReferencedSOPSequence).append(item)
    return report, 2 if lost else 1, PUSH_MODEL, PUSH_MODEL_INSTANCE


@contextmanager
def committing(node, status=0, more_handlers=(), **options):
    """An archive. Yields what it is offered, and its requests for commitment."""
    requests = []

    def on_action(event):
        requests.append(event.action_information)
        return status, None

    with archive(node.port, handlers=[(evt.EVT_N_ACTION, on_action), *more_handlers], **options) as offered:
        yield offered, requests


def call_back(receiver, report, calling="PACS"):
    contexts, roles = (
        [build_context(PUSH_MODEL), build_context(CTImageStorage)],
        [build_role(PUSH_MODEL, scp_role=True)],
    )
    association = AE(calling).associate("127.0.0.1", receiver.port, contexts, "SPINECAD", ext_neg=roles)
    accepted = [context.abstract_syntax for context in association.accepted_contexts]
    if PUSH_MODEL in accepted:
        assert association.send_n_event_report(*report)[0].Status == 0
    association.release()
    return accepted


def shown(node):
    return rows.entries(node.stores.database)[0].deliveries[0].state


def test_what_the_archive_has_lost_is_shown_sent_again_and_asked_about_again(node, tmp_path):
    peers = node.settings.peers | {"scanner": {"ae_title": "SCANNER", "host": "127.0.0.1"}}
    with committing(node) as (offered, requests), receiving(tmp_path, peers=peers) as receiver:
        assert (node.deliver(), node.deliver(), shown(node)) == (*[("delivering", None)] * 2, "unconfirmed")
        assert call_back(receiver, report_on(requests[0]), "SCANNER") == [CTImageStorage]
        assert call_back(receiver, report_on(requests[0], lost=["sr"])) == [PUSH_MODEL]
        failed = "delivering", "pacs: it did not confirm 1 of the objects: failure reason 0112"
        assert node.deliver(0) == node.deliver() == failed
        call_back(receiver, report_on(requests[0]))
        assert node.deliver(0) == failed
        call_back(receiver, report_on(requests[1]))
        assert (node.deliver(0), shown(node)) == (("done", None), "confirmed")
    assert offered == ["seg", "sr", "pictures", "sr"]
    assert [len(request.ReferencedSOPSequence) for request in requests] == [3, 1]


def test_a_report_may_come_on_the_same_association_and_leave_out_what_was_not_accepted(node, monkeypatch):
    def on_sent(event):
        if len(requests) > len(reporters):
            reporters.append(threading.Timer(0.05, event.assoc.send_n_event_report, report_on(requests[-1])))
            reporters[-1].start()

    monkeypatch.setattr(commitment, "SAME_ASSOCIATION_S", 60)
    reporters = []
    with committing(node, more_handlers=[(evt.EVT_PDU_SENT, on_sent)], rejects=["seg"]) as (
        offered,
        requests,
    ):
        node.deliver()
        assert node.deliver(0) == ("refused", "pacs: it does not accept seg")
    assert (offered, len(rows.table(node.stores.database, "deliveries")[0].confirmed)) == (
        ["sr", "pictures"],
        2,
    )


def test_without_a_report_all_is_sent_again_and_in_the_end_it_is_refused(node):
    wait_s, why = (
        node.settings.limits.commitment_s,
        "pacs: it did not confirm 3 of the objects: no report came",
    )
    with committing(node) as (offered, _):
        node.deliver()
        assert node.deliver(wait_s) == node.deliver() == ("delivering", why)
        rows.pass_time(node.stores.database, wait_s)
        assert node.last_try() == ("refused", why)
    assert len(offered) == 6


def test_a_request_that_is_not_taken_is_made_again_without_the_objects(node):
    with committing(node, status=0x0213) as (offered, requests):
        assert "request for storage commitment with status 0213" in node.deliver()[1]
        assert node.last_try()[0] == "delivering"
    assert (len(offered), len(requests)) == (3, 2)


def test_an_archive_without_storage_commitment_gets_the_result_and_fails_the_check(node):
    with archive(node.port) as offered:
        assert node.deliver() == ("refused", "pacs: it does not accept storage commitment")
        assert [each.grade for each in check_commitment(node.settings)] == ["FAILED"]
    assert len(offered) == 3
