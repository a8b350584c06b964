"""A node among a hospital's servers: a real Orthanc, a RIS and a webhook."""

import json

from pydicom.uid import CTImageStorage

from pipeline.simulation.phantom import make_phantom
from tests.console import add_user, client_of
from tests.peers.listeners import HttpListener, MllpListener
from tests.peers.network import private_network
from tests.peers.orthanc import DICOMWEB_PLUGIN, Orthanc
from tests.running_node import RunningNode, destination
from tests.tiny_ct import PATIENT, covered, write_series


def test_a_study_is_pulled_from_orthanc_and_its_result_is_stored_confirmed_and_told(tmp_path):
    series = write_series(make_phantom(vertebrae=3).volume, tmp_path / "ct")
    with (
        private_network(),
        Orthanc(tmp_path / "orthanc", Plugins=[DICOMWEB_PLUGIN]) as orthanc,
        MllpListener() as ris,
        HttpListener() as hook,
    ):
        by_web = {"deliver_by": "stow-rs", "dicomweb": {"url": f"{orthanc.url}/dicom-web"}}
        commitment = {"commit_images": True, "confirm_results": True}
        settings = {
            "peers": {"orthanc": destination(orthanc, "ORTHANC", may_send=True, **by_web, **commitment)},
            "hl7": {"ris": {"host": "127.0.0.1", "port": ris.port, "outcomes": ["findings"]}},
            "webhooks": {
                "alerts": {"url": f"{hook.url}/alerts", "secret": "s3cret"},
                "registry": {"url": f"{hook.url}/registry", "signed_only": True},
            },
        }
        with RunningNode(tmp_path / "node", **settings) as node:
            study_id = orthanc.upload(series.files)
            known = {"AET": "SPINECAD", "Host": "127.0.0.1", "Port": node.port}
            orthanc.api.put("/modalities/node", json=known).raise_for_status()
            checked = node.run("check")
            assert checked.exit_code == 0, checked.stdout
            for subject in (
                "STOW-RS to orthanc",
                "commitment by orthanc",
                "commitment for orthanc",
                "retrieval from orthanc",
                "HL7 to ris",
                "webhook alerts",
            ):
                assert f"ok      {subject}:" in checked.stdout

            pulled = node.run("pull", "orthanc", "--accession", PATIENT["AccessionNumber"], "--wait")
            assert pulled.exit_code == 0, pulled.output
            job = node.await_job(series.uid, instances=len(series.files))

            # The study now holds the result too. Sending it all again changes nothing.
            push = {"Resources": [study_id], "StorageCommitment": True}
            sent = orthanc.api.post("/modalities/node/store", json=push).raise_for_status().json()

            def report(transaction_uid):
                answer = orthanc.api.get(f"/storage-commitment/{transaction_uid}").json()
                return answer["Status"] != "Pending" and answer

            committed = node.wait_for(lambda: report(sent["StorageCommitmentTransactionUID"]))
            held = orthanc.api.get("/instances").json()
            assert (committed["Status"], len(committed["Success"])) == ("Success", len(held))
            unknown = {"DicomInstances": [[CTImageStorage, "1.2.3"]]}
            asked = orthanc.api.post("/modalities/node/storage-commitment", json=unknown).json()
            assert node.wait_for(lambda: report(asked["ID"]))["Failures"][0]["FailureReason"] == 0x0112

            node.await_job(series.uid, result_id=job.result_id)
            shown = node.run("jobs", job.id).stdout
            assert "alerts: sent, orthanc: confirmed, registry: withheld, ris: sent" in shown
            with client_of(node, add_user(node.database, "ada")) as console:
                assert all(
                    word in console.get("/").text for word in ("STOW-RS", "HL7", "webhook", "confirmed")
                )

        (seg,), (sr,) = orthanc.datasets("SEG"), orthanc.datasets("SR")
        origins = {orthanc.api.get(f"/instances/{each}/metadata/Origin").text for each in held}
        assert (len(orthanc.api.get("/studies").json()), origins) == (1, {"RestApi", "Plugins"})
    assert len(seg.SegmentSequence) == job.lesions > 0 and covered(sr)[series.uid] == series.sop_uids
    (message,) = ris.messages
    assert [message[at] for at in ("PID.3", "OBR.18", "OBR.25", "OBX2.5")] == [
        PATIENT["PatientID"],
        PATIENT["AccessionNumber"],
        "P",
        "findings",
    ]
    (posted,) = (request for request in hook.received if request.method == "POST")
    assert (posted.path, len(json.loads(posted.body)["findings"]["lesions"])) == ("/alerts", job.lesions)
    log = node.log.read_text()
    assert not any(word in log for word in ("s3cret", "association aborted", '"error"', *PATIENT.values()))
