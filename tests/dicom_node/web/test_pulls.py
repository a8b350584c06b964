import pytest

from dicom_node.config.peers import Peer
from storage.queues import jobs
from tests.storage.rows import MODEL_CONFIG, publish_next, queue_series, table

FORM = {"peer": "pacs", "accession": "", "patient_id": "", "since": "", "until": "", "send": "true"}


@pytest.fixture(autouse=True)
def _with_an_archive(console):
    peers = {"pacs": Peer(ae_title="PACS", host="127.0.0.1", port=104)}
    console.settings = console.settings.model_copy(update={"peers": peers})


def test_an_administrator_starts_sees_and_cancels_a_pull_and_each_is_audited(console, reader, administrator):
    form = FORM | {"patient_id": " <b>7 "}
    assert reader.post("/api/pulls", json=form).status_code == reader.get("/pulls").status_code == 403
    assert "give an accession number" in administrator.post("/api/pulls", json=FORM).json()["detail"]
    assert administrator.post("/api/pulls", json=form).json()["state"] == "searching"
    assert "pacs: patient &lt;b&gt;7" in administrator.get("/pulls").text
    assert reader.post("/api/pulls/1/cancel").status_code == 403
    assert administrator.post("/api/pulls/1/cancel").json()["state"] == "cancelled"
    assert administrator.post("/api/pulls/2/cancel").status_code == 404
    trail = [(row.action, row.detail) for row in table(console.database, "audit")][-5:]
    assert trail == [
        ("was refused", "add pull: give an accession number, a patient ID, or a first date"),
        ("pulled", "pull 1 from pacs: patient <b>7"),
        ("listed pulls", ""),
        ("was refused", "cancel pull 1: only an administrator may do this"),
        ("cancelled a pull", "pull 1"),
    ]
    (found,) = administrator.get("/api/audit", params={"patient": "<b>7"}).json()
    assert (found["action"], found["study_uid"]) == ("pulled", None)


def test_an_administrator_moves_a_waiting_study_up(console, reader, administrator):
    _, last = (queue_series(console.database, uid) for uid in ("1.1", "1.2"))
    assert "Move up" in administrator.get(f"/jobs/{last}").text
    assert reader.post(f"/api/jobs/{last}/move-up").status_code == 403
    assert administrator.post(f"/api/jobs/{last}/move-up").status_code == 204
    assert jobs.claim(console.database, MODEL_CONFIG, 60).series_id == last


def test_a_finished_study_is_not_moved_up(console, administrator):
    finished = queue_series(console.database)
    publish_next(console.database)
    refused = administrator.post(f"/api/jobs/{finished}/move-up")
    assert (refused.status_code, refused.json()["detail"]) == (409, "the study is not waiting to be analysed")
