"""The console's API on a running node: from reviews to a new model, held results, STOW-RS and TLS."""

import json
import ssl
from itertools import count

import httpx
import psutil
import pytest

from dicom_node.datasets.signed import split_of
from pipeline.model.info import patient_digest, read_model_info
from pipeline.simulation.phantom import make_phantom
from storage import retention
from storage.states import Role
from tests.console import (
    PASSWORD,
    add_user,
    client_of,
    review_by_truth,
    zipped,
)
from tests.peers import dcmtk
from tests.peers.certificates import Authority
from tests.peers.dcmtk import StoreScp
from tests.peers.network import private_network
from tests.peers.orthanc import DICOMWEB_PLUGIN, Orthanc
from tests.running_node import RunningNode, destination
from tests.tiny_ct import tiny_series, write_series


@pytest.fixture
def pacs(tmp_path):
    with private_network(), StoreScp(tmp_path / "pacs") as server:
        yield server


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_reviews_train_a_model_that_the_node_then_runs(tmp_path):
    def patients(split, number):
        found = (name for name in map("P{}".format, count()) if split_of(name) == split)
        return [next(found) for _ in range(number)]

    def analysed(patient, seed):
        scan = make_phantom(vertebrae=3, slice_mm=4, seed=seed)
        series = write_series(scan.volume, tmp_path / f"ct-{seed}", PatientID=patient, Manufacturer="Acme")
        client.post("/api/uploads", content=zipped(series.files)).raise_for_status()
        return node.await_job(series.uid), scan

    learnt, unseen, model = patients(None, 2), patients("test", 1), tmp_path / "model"
    with (
        RunningNode(tmp_path / "node") as node,
        client_of(node, add_user(node.database, "reader1")) as client,
    ):
        for seed, patient in enumerate(learnt + unseen):
            assert review_by_truth(client, *analysed(patient, seed))["signed"]
        node.wait_for(lambda: len(node.jobs(state="done", signed=True)) == 3)
        assert [job.lesions for job in node.jobs()] == [3, 3, 3]
        (line,) = client.get("/api/record?by=scanner").json()
        assert line["group"].startswith("Acme")
        assert (line["cases"], line["accepted"] + line["raised"] + line["added"]) == (3, 9)
        assert retention.delete_finished(node.database, -1) == 0

        trained = node.run(
            "train", "--out", model, "--from", "shipped", "--rounds", 1, "--steps", 4, "--real-only"
        )
        assert trained.exit_code == 0, trained.output
        info, shipped = read_model_info(model), read_model_info()
        assert set(info.patients) - set(shipped.patients) == set(map(patient_digest, learnt))
        scored = node.run("evaluate", "--model", model, "--out", tmp_path / "report", "--view-scans", 0)
        assert scored.exit_code == 0, scored.output
        report = json.loads((tmp_path / "report" / "evaluation.json").read_text())
        real = report["real"]
        assert (real["scans"], real["lesions"] + real["lesions_too_small_to_count"]) == (1, 3)

        node.kill()
        node.settings["model"] = model
        node.start()
        job, _ = analysed("another", 3)
        assert job.outcome != "not_analysed"
        assert (
            client.get(f"/api/jobs/{job.id}/findings").json()["model_version"]
            == info.version
            != shipped.version
        )
        # The new model's opinion does not undo a reader's.
        signed = node.jobs(id=1)[0]
        node.run("retry", 1)
        node.wait_for(lambda: "unchanged" in [event.kind for event in node.history(signed)])
        assert node.await_job(signed.series_uid).result_id == signed.result_id


def test_a_site_that_holds_results_sends_only_what_a_reader_signed(tmp_path, pacs):
    scan = make_phantom(vertebrae=3, slice_mm=4)
    series, blank = write_series(scan.volume, tmp_path / "ct"), tiny_series(tmp_path / "blank")
    with RunningNode(tmp_path / "node", peers={"pacs": destination(pacs)}, review={"hold": True}) as node:
        client = client_of(node, add_user(node.database, "admin1", Role.ADMINISTRATOR))
        dcmtk.push(node.port, series.files[:-1] + blank.files)
        job, other = node.await_job(series.uid, "unsigned"), node.await_job(blank.uid, "unsigned")
        path = f"/api/jobs/{job.id}/review"
        assert client.post(f"/api/jobs/{job.id}/resend", json={}).status_code == 409
        opened = client.get(path).json()
        assert "no verdict" in client.post(f"{path}/sign-off", json=opened).text
        outside = client.post(
            f"{path}/marks", json={"version": opened["version"], "point_lps_mm": [900, 0, 0]}
        )
        assert "not in the spine" in outside.text
        assert not pacs.files()

        signed = review_by_truth(client, job, scan)
        assert "changed elsewhere" in client.put(f"{path}/marks/1", json={"version": opened["version"]}).text
        assert "already signed" in client.post(f"{path}/sign-off", json=signed).text
        client.post(
            f"/api/jobs/{other.id}/review/sign-off", json=client.get(f"/api/jobs/{other.id}/review").json()
        )
        node.wait_for(lambda: len(node.jobs(state="done", signed=True)) == 2)
        assert [report.VerificationFlag for report in pacs.datasets("SR")] == ["VERIFIED"] * 2
        assert not any("REVISED" in each.SeriesDescription for each in pacs.datasets())

        # An image that the reader never saw makes a new result, which waits for a reader in its turn.
        sent = len(pacs.files())
        dcmtk.push(node.port, series.files[-1:])
        assert node.await_job(series.uid, "unsigned").signed_by is None
        assert not client.get(path).json()["signed"]
        assert "keeps the result that was signed earlier" in node.jobs(id=job.id)[0].reason
        assert len(pacs.files()) == sent

        # The process that takes uploads left torch to its assistants, which do not outlive it.
        (web,) = node.children("web")
        assistants = web.children()
        assert assistants
        assert not any("torch" in mapped.path for mapped in web.memory_maps())
        web.kill()
        node.wait_for(lambda: all(map(has_ended, assistants)))


def test_orthanc_stores_a_study_by_stow_rs(tmp_path):
    series = tiny_series(tmp_path / "ct")
    with private_network(), RunningNode(tmp_path / "node", workers={"count": 0}) as node:
        server = {
            "Url": f"http://127.0.0.1:{node.web_port}/dicomweb/",
            "HttpHeaders": add_user(node.database, "pacs"),
        }
        with Orthanc(
            tmp_path / "orthanc", Plugins=[DICOMWEB_PLUGIN], DicomWeb={"Servers": {"node": server}}
        ) as orthanc:
            study = orthanc.upload(series.files)
            orthanc.api.post("/dicom-web/servers/node/stow", json={"Resources": [study]}).raise_for_status()
        node.await_job(series.uid, "queued", instances=len(series.files), sender="upload:pacs")


def test_with_a_certificate_the_console_speaks_only_tls(tmp_path):
    tls = Authority(tmp_path / "tls").issue("node")
    web = {"port": 0, "certificate": tls["certificate"], "key": tls["key"]}
    with RunningNode(tmp_path / "node", web=web, workers={"count": 0}) as node:
        url = node.wait_for(lambda: node.logged("console"))[0]["url"]
        add_user(node.database, "reader1")
        trust = ssl.create_default_context(cafile=tls["ca"])
        with httpx.Client(verify=trust, timeout=120, trust_env=False) as client:
            answer = client.post(f"{url}login", data={"name": "reader1", "password": PASSWORD})
            assert "; Secure" in answer.headers["set-cookie"]
            with pytest.raises(httpx.TransportError):
                client.get(url.replace("https", "http"))
