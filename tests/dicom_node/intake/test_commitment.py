"""Answering a sender's request for storage commitment. tests/acceptance/test_hospital.py has Orthanc ask."""

import pydicom
import pytest
from pynetdicom import AE, build_context, evt

from dicom_node.config.settings import Settings
from dicom_node.intake import commitment_reports
from dicom_node.intake.commitment_scp import CommitmentScp
from dicom_node.intake.indexer import index_inbox
from dicom_node.network.commitment import PUSH_MODEL, PUSH_MODEL_INSTANCE, Reference, build_request
from storage.retention import delete_other_objects
from tests.dicom_node.intake.inbox_traffic import MR, receiving
from tests.dicom_node.planning.bench import INCOMPLETE_S, Bench
from tests.peers.network import free_port
from tests.storage.rows import table
from tests.tiny_ct import tiny_series

SCANNER = {"ae_title": "SCANNER", "host": "127.0.0.1", "commit_images": True}
CT = pydicom.uid.CTImageStorage


@pytest.fixture(autouse=True)
def no_pause(monkeypatch):
    monkeypatch.setattr(commitment_reports, "RELEASED_WITHIN_S", 0)


class Scanner:
    def __init__(self):
        self.reports, self.entity = [], AE("SCANNER")
        self.handlers = [(evt.EVT_N_EVENT_REPORT, self.on_report)]

    def on_report(self, event):
        report = event.event_information
        items = [*report.get("ReferencedSOPSequence", ()), *report.get("FailedSOPSequence", ())]
        answers = {item.ReferencedSOPInstanceUID: item.get("FailureReason") for item in items}
        self.reports.append((report.TransactionUID, event.event_type, answers))
        return 0, None

    def associate(self, node):
        contexts = [build_context(PUSH_MODEL)]
        return self.entity.associate("127.0.0.1", node.port, contexts, "SPINECAD", evt_handlers=self.handlers)


def ask(association, references, action=1):
    request = build_request("1.2.3", references)
    return association.send_n_action(request, action, PUSH_MODEL, PUSH_MODEL_INSTANCE)[0].Status


def put(stores, file, cut=0):
    content = file.read_bytes()
    stores.inbox.put([content[: len(content) - cut]], sender="scanner", transfer="t1")
    return pydicom.dcmread(file).SOPInstanceUID


def test_only_what_is_indexed_whole_and_still_sound_is_committed(tmp_path, stores):
    files, scanner = tiny_series(tmp_path / "ct", 4).files, Scanner()
    sound, other_class, rotten, truncated = (
        put(stores, file, cut) for file, cut in zip(files, (0, 0, 0, 9), strict=True)
    )
    references = [
        *(Reference(CT, uid) for uid in (sound, rotten, truncated, "1.9")),
        Reference("1.2", other_class),
    ]
    with receiving(tmp_path, peers={"scanner": SCANNER}) as node:
        association = scanner.associate(node)
        assert (ask(association, []), ask(association, references, action=2)) == (0x0115, 0x0123)
        assert ask(association, references) == 0
        node.commitment.reports.step()
        assert scanner.reports == []
        index_inbox(stores.inbox, stores.database, stores.files)
        (key,) = (row.file for row in table(stores.database, "instances") if row.sop_uid == rotten)
        (stores.files.root / key).write_bytes(b"rotten")
        node.commitment.reports.step()
        association.release()
    answers = {sound: None, rotten: 0x0110, truncated: 0x0110, "1.9": 0x0112, other_class: 0x0119}
    assert scanner.reports == [("1.2.3", 2, answers)]
    assert list((tmp_path / "data/commitment").iterdir()) == []


def test_a_request_outlasts_a_restart_and_a_sender_that_is_down(tmp_path, stores):
    scanner, port = Scanner(), free_port()
    peers, uid = {"scanner": SCANNER | {"port": port}}, put(stores, tiny_series(tmp_path / "ct", 2).files[0])
    index_inbox(stores.inbox, stores.database, stores.files)
    with receiving(tmp_path, peers=peers) as node:
        association = scanner.associate(node)
        assert ask(association, [Reference(CT, uid)]) == 0
        association.release()
        node.commitment.reports.step()
    scanner.entity.add_supported_context(PUSH_MODEL, scu_role=False, scp_role=True)
    server = scanner.entity.start_server(("127.0.0.1", port), block=False, evt_handlers=scanner.handlers)
    restarted = CommitmentScp(Settings(data=tmp_path / "data", peers=peers))
    restarted.reports.step()
    restarted.reports.step()
    server.shutdown()
    assert scanner.reports == [("1.2.3", 1, {uid: None})]


def test_a_committed_object_is_not_deleted_early_though_it_is_not_ct(tmp_path):
    site = Bench(tmp_path / "data")
    for name in ("committed", "other"):
        site.send(tiny_series(tmp_path / name, 1, **MR).files)
    committed, _ = table(site.database, "instances")
    reference = Reference(MR["SOPClassUID"], committed.sop_uid)
    assert commitment_reports.commit(site.stores, [reference]) == {reference: None}
    site.wait(INCOMPLETE_S)
    assert delete_other_objects(site.database, -1) == 1
    assert [row.file for row in table(site.database, "instances")] == [committed.file, ""]


def test_a_request_that_can_never_be_answered_is_dropped(tmp_path, stores):
    with receiving(tmp_path, peers={"scanner": SCANNER}) as node:
        association = Scanner().associate(node)
        assert ask(association, [Reference(CT, "1.9")]) == 0
        association.release()
        node.commitment.reports.step()
    assert list((tmp_path / "data/commitment").iterdir()) == []


@pytest.mark.parametrize("peers", [{}, {"scanner": SCANNER | {"commit_images": False}}])
def test_it_is_off_until_configured(tmp_path, peers):
    with receiving(tmp_path, peers=peers) as node:
        assert Scanner().associate(node).accepted_contexts == []
