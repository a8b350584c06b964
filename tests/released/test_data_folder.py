"""A data folder that the released commit wrote opens and works.

The tests share their nodes, so each one that changes a result has a study to itself.
"""

import base64
import io
from datetime import datetime
from operator import itemgetter

import httpx
import pytest
from PIL import Image

from tests.peers import dcmtk
from tests.peers.network import private_network
from tests.peers.postgresql import PostgreSQL
from tests.released.stored import RECORDED, current_objects, recorded_jobs
from tests.released.upgraded_node import WAITING, digests, upgraded_node
from tests.scan_copies import copy_as_study

AT_REST = ("delivered", "signed", "draft", "two-series", "revised", "not-analysed", "scout", "unsigned")
SIGNED = [job for job in RECORDED["jobs"] if job["signed_by"]]
IDENTITY = ("id", "patient_id", "patient_name", "study_uid", "series_uid", "instances", "received_at")
RESULT = ("state", "outcome", "lesions", "caveat", "signed_by", "model", "deliveries")


@pytest.fixture(scope="module")
def network():
    with private_network():
        yield


@pytest.fixture(scope="module")
def node(network, tmp_path_factory):
    with upgraded_node(tmp_path_factory.mktemp("sqlite")) as node:
        yield node


@pytest.fixture(scope="module")
def node_on_postgresql(network, tmp_path_factory):
    folder = tmp_path_factory.mktemp("postgresql")
    with PostgreSQL(folder / "server") as server, upgraded_node(folder, server.new_database()) as node:
        yield node


@pytest.fixture(params=["node", "node_on_postgresql"], ids=["sqlite", "postgresql"])
def either_node(request):
    return request.getfixturevalue(request.param)


def as_recorded(now, recorded):
    """`now` without the keys that have been added since the release, at any depth."""
    if isinstance(now, dict) and isinstance(recorded, dict):
        return {key: as_recorded(value, recorded[key]) for key, value in now.items() if key in recorded}
    if isinstance(now, list) and isinstance(recorded, list) and len(now) == len(recorded):
        return list(map(as_recorded, now, recorded))
    return now


def facts(job, keys):
    """Times are printed in the local zone, so they are compared as instants."""
    return {key: datetime.fromisoformat(job[key]) if key == "received_at" else job[key] for key in keys}


def released_result(job):
    """A recorded job's result, with a "held" delivery called "unsigned", as the changelog says."""
    deliveries = [
        each | {"state": "unsigned"} if each["state"] == "held" else each for each in job["deliveries"]
    ]
    return facts(job, RESULT) | {"deliveries": deliveries}


def events(job):
    return [(event["kind"], datetime.fromisoformat(event["at"])) for event in job["history"]]


def stored_digests(*jobs):
    return sorted((uid, each["sha256"]) for job in jobs for uid, each in current_objects(job).items())


def released_report_uid(job):
    [uid] = [uid for uid, each in current_objects(job).items() if each["kind"] == "sr"]
    return uid


def released_findings(job):
    return RECORDED["findings"][str(job["id"])]


def report_among(datasets):
    [report] = [dataset for dataset in datasets if dataset.Modality == "SR"]
    return report


def tracking_uids(report):
    """The Tracking Unique Identifiers (DCM 112040) in an SR."""
    items = (
        item for element in report.iterall() if element.keyword == "ContentSequence" for item in element.value
    )
    return {
        item.UID
        for item in items
        if item.get("ValueType") == "UIDREF" and item.ConceptNameCodeSequence[0].CodeValue == "112040"
    }


def test_every_job_keeps_its_number_and_its_patient(either_node):
    listed = either_node.jobs_at_start

    assert len(listed) == len(RECORDED["jobs"]) + 1, "the images in the inbox make one more"
    for job in RECORDED["jobs"]:
        assert facts(listed[job["id"]], IDENTITY) == facts(job, IDENTITY)


def test_jobs_at_rest_keep_their_state_result_signer_and_history(either_node):
    for job in recorded_jobs(*AT_REST):
        now = either_node.jobs_at_start[job["id"]]
        assert facts(as_recorded(now, job), RESULT) == released_result(job), job["patient_id"]
        assert events(now) == events(job), job["patient_id"]


def test_starting_sends_only_what_was_waiting(either_node):
    assert {dataset.PatientID for dataset in either_node.sent_at_start} == set(WAITING)


def test_the_waiting_delivery_goes_out_with_its_stored_uids_and_bytes(either_node):
    sent = [dataset for dataset in either_node.sent_at_start if dataset.PatientID == "undelivered"]

    assert digests(sent) == stored_digests(*recorded_jobs("undelivered"))


@pytest.mark.parametrize("patient", ["queued", "inbox"])
def test_waiting_images_are_analysed_and_reported(either_node, patient):
    [same_pixels] = recorded_jobs("delivered")
    [job] = [job for job in either_node.jobs_at_start.values() if job["patient_id"] == patient]
    report = report_among(each for each in either_node.sent_at_start if each.PatientID == patient)

    keys = ("state", "instances", "outcome", "lesions", "model")
    assert facts(job, keys) == facts(same_pixels, keys)
    assert len(tracking_uids(report)) == same_pixels["lesions"]
    assert "PredecessorDocumentsSequence" not in report


@pytest.mark.parametrize("patient", ["delivered", "signed", "two-series", "revised", "not-analysed"])
def test_the_stored_findings_are_served(node, patient):
    for job in recorded_jobs(patient):
        served = node.get(f"/api/jobs/{job['id']}/findings")
        assert as_recorded(served, released_findings(job)) == released_findings(job)


@pytest.mark.parametrize("patient", ["delivered", "signed", "two-series", "revised", "not-analysed"])
def test_resend_sends_the_objects_that_the_pacs_already_has(node, patient):
    jobs, resent = recorded_jobs(patient), set()

    for job in jobs:
        with node.sending(job["id"], until="sent") as sent:
            node.run("resend", job["id"])
        assert set(digests(sent)) >= set(stored_digests(job))
        assert facts(as_recorded(node.job(job["id"]), job), RESULT) == released_result(job)
        resent |= set(digests(sent))

    assert sorted(resent) == stored_digests(*jobs)
    assert all(each["received"] for job in jobs for each in current_objects(job).values())


@pytest.mark.parametrize("job", recorded_jobs("delivered", "revised"), ids=itemgetter("patient_id"))
def test_retry_revises_a_result_with_what_is_now_measured_and_keeps_its_lesions(node, job):
    with node.sending(job["id"], until="sent") as sent:
        node.run("retry", job["id"])

    report = report_among(sent)
    assert report.SeriesDescription.startswith("REVISED")
    assert tracking_uids(report) == {lesion["tracking_uid"] for lesion in released_findings(job)["lesions"]}
    assert all(each["craniocaudal_mm"] for each in node.get(f"/api/jobs/{job['id']}/findings")["lesions"])


@pytest.mark.parametrize("job", [*recorded_jobs("not-analysed"), *SIGNED], ids=itemgetter("patient_id"))
def test_retry_leaves_a_result_that_was_not_analysed_or_was_signed(node, job):
    with node.sending(job["id"], until="unchanged") as sent:
        node.run("retry", job["id"])

    assert sent == []
    assert facts(as_recorded(node.job(job["id"]), job), RESULT) == released_result(job)


def assert_review_opens_as_recorded(node, job):
    path, recorded = f"/api/jobs/{job['id']}/review", RECORDED["reviews"][str(job["id"])]
    # The version only guards against two readers' changes crossing, and need not outlast an upgrade.
    recorded = {key: value for key, value in recorded.items() if key != "version"}
    assert as_recorded(node.get(path), recorded) == recorded

    assert len(node.get(f"{path}/scan")["heights_mm"]) == job["instances"]
    for mark in filter(itemgetter("verdict"), recorded["marks"]):
        point = dict(zip("xyz", mark["centre_lps_mm"], strict=True))
        for plane in ("axial", "sagittal"):
            cut = node.get(f"{path}/slice", plane=plane, **point)
            picture = Image.open(io.BytesIO(base64.b64decode(cut["image"].partition(",")[2])))
            assert len(picture.convert("L").getcolors()) > 10
            assert cut["outlines"][str(mark["number"])]


@pytest.mark.parametrize("job", SIGNED, ids=itemgetter("patient_id"))
def test_a_signed_review_opens_with_its_verdicts_and_slices(node, job):
    assert_review_opens_as_recorded(node, job)


def test_the_draft_opens_and_signing_it_revises_the_released_report(node):
    [job] = recorded_jobs("draft")
    first, rejected, undecided = (lesion["tracking_uid"] for lesion in released_findings(job)["lesions"])
    assert_review_opens_as_recorded(node, job)

    with node.sending(job["id"], until="sent") as sent:
        node.change_review(job["id"], "PUT", "/marks/3", verdict="accepted")
        node.change_review(job["id"], "POST", "/sign-off")

    report = report_among(sent)
    assert report.VerificationFlag == "VERIFIED"
    assert report.SeriesDescription.startswith("REVISED")
    assert [
        instance.ReferencedSOPInstanceUID
        for study in report.PredecessorDocumentsSequence
        for series in study.ReferencedSeriesSequence
        for instance in series.ReferencedSOPSequence
    ] == [released_report_uid(job)]
    assert tracking_uids(report) & {first, rejected, undecided} == {first, undecided}
    assert len(tracking_uids(report)) == 3, "the third is the mark that was added in the draft"
    assert node.job(job["id"])["signed_by"] == SIGNED[0]["signed_by"]


def test_the_result_that_waited_for_sign_off_goes_out_once_signed(node):
    [job] = recorded_jobs("unsigned")
    lesions = released_findings(job)["lesions"]

    with node.sending(job["id"], until="sent") as sent:
        for lesion in lesions:
            node.change_review(job["id"], "PUT", f"/marks/{lesion['number']}", verdict="accepted")
        node.change_review(job["id"], "POST", "/sign-off")

    report = report_among(sent)
    assert report.VerificationFlag == "VERIFIED"
    assert "PredecessorDocumentsSequence" not in report, "no destination ever had the unsigned result"
    assert len(tracking_uids(report)) == len(lesions)


def test_a_released_result_serves_as_a_prior_and_is_not_sent_again(node, tmp_path):
    [job] = recorded_jobs("signed")
    (copy,) = copy_as_study((node.node.data.parent / "phantom/dicom").iterdir(), tmp_path / "copy").series
    later = copy.edited(tmp_path / "later", PatientID="signed", StudyDate="20270601")
    files = len(node.pacs.files())
    dcmtk.push(node.node.port, later.files)
    node.node.await_job(later.uid, instances=len(later.files))
    report = report_among(node.sent_since(files))
    assert "unchanged since 2027-01-02" in report.SeriesDescription
    assert tracking_uids(report) & {each["tracking_uid"] for each in released_findings(job)["lesions"]}


def test_the_password_logs_in(node):
    login = RECORDED["login"]
    with httpx.Client(base_url=node.api.base_url, timeout=300, trust_env=False) as browser:
        assert browser.get("/api/jobs").status_code == 401
        browser.post(
            "/login",
            data={"name": login["name"], "password": login["password"]},
            headers={"Origin": str(node.api.base_url).rstrip("/")},
        )
        assert browser.get("/api/jobs").status_code == 200


def test_the_token_reads_the_whole_audit_trail(either_node):
    oldest = either_node.get("/api/audit", limit=5000)[-len(RECORDED["audit"]) :]

    assert as_recorded(oldest, RECORDED["audit"]) == RECORDED["audit"]
    # Its entries are found by the patient of their job.
    signed = next(each for each in oldest if each["action"] == "signed off")
    job = either_node.get(f"/api/jobs/{signed['job_id']}")
    assert signed in either_node.get("/api/audit", patient=job["patient_id"], limit=5000)


def test_the_models_record_counts_the_signed_cases(node_on_postgresql):
    # On the other node, tests sign more cases.
    assert as_recorded(node_on_postgresql.get("/api/record"), RECORDED["record"]) == RECORDED["record"]
