"""The main job, with real peers on both sides."""

import json
import stat
import subprocess
import sys

import numpy as np
import pydicom
import pytest
from pydicom.uid import generate_uid

from pipeline.simulation.phantom import make_phantom
from tests.peers import dcmtk
from tests.peers.certificates import Authority
from tests.peers.network import find_program, private_network
from tests.peers.orthanc import Orthanc
from tests.running_node import RunningNode, destination
from tests.shared_ct import SHARED_CT, needs_shared_ct
from tests.tiny_ct import PATIENT, covered, current_reports, tiny_series, write_series

HCC_009_FOCUS_LPS_MM = (-21, 66, -313)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A node that was started with --send-to, and dcmtk's storescp behind it."""
    folder = tmp_path_factory.mktemp("site")
    with (
        private_network(),
        dcmtk.StoreScp(folder / "pacs") as pacs,
        RunningNode(folder, "--send-to", pacs.address) as node,
    ):
        yield node, pacs


def about(pacs, file, modality=None):
    """What the PACS holds of a file's study."""
    study_uid = pydicom.dcmread(file).StudyInstanceUID
    return [dataset for dataset in pacs.datasets(modality) if dataset.StudyInstanceUID == study_uid]


def items(item, value_type):
    for child in item.get("ContentSequence", ()):
        if child.ValueType == value_type:
            yield child
        yield from items(child, value_type)


def tracking_uid(group):
    return next(item.UID for item in group.ContentSequence if item.ValueType == "UIDREF")


def is_box(group):
    """Its purpose is "Bounded by". A report's only lesion has a second planar group, with its outline."""
    return any(item.ConceptCodeSequence[0].CodeMeaning == "Bounded by" for item in items(group, "CODE"))


def to_lps(position, orientation, spacing, rows_and_columns):
    steps = np.reshape(orientation, (2, 3))[::-1] * np.array(spacing, float)[:, None]
    return np.array(position, float) + rows_and_columns @ steps


def segment_points_lps_mm(seg, number):
    shared = seg.SharedFunctionalGroupsSequence[0]
    plane = (
        shared.PlaneOrientationSequence[0].ImageOrientationPatient,
        shared.PixelMeasuresSequence[0].PixelSpacing,
    )
    frames = zip(
        seg.PerFrameFunctionalGroupsSequence, seg.pixel_array.reshape(-1, seg.Rows, seg.Columns), strict=True
    )
    return np.concatenate(
        [
            to_lps(group.PlanePositionSequence[0].ImagePositionPatient, *plane, np.argwhere(mask))
            for group, mask in frames
            if group.SegmentIdentificationSequence[0].ReferencedSegmentNumber == number
        ]
    )


@needs_shared_ct
def test_a_real_ct_comes_back_as_a_valid_seg_that_lies_on_the_lesions_of_the_sr(site):
    node, pacs = site
    files = sorted((SHARED_CT / "scans/hcc-009").iterdir())
    slices = {each.SOPInstanceUID: each for each in map(pydicom.dcmread, files)}
    dcmtk.push(node.port, files, "-xt")
    job = node.await_job(next(iter(slices.values())).SeriesInstanceUID, instances=len(files))
    (seg,), (report,) = about(pacs, files[0], "SEG"), about(pacs, files[0], "SR")
    for dataset in about(pacs, files[0]):
        checked = subprocess.run(
            [find_program("dciodvfy", "/usr/bin"), dataset.filename], capture_output=True
        )
        assert [line for line in checked.stderr.splitlines() if line.startswith(b"Error")] == []

    groups = [
        group
        for group in items(report, "CONTAINER")
        if group.ConceptNameCodeSequence[0].CodeValue == "125007"
    ]
    boxes = {tracking_uid(group): box for group in filter(is_box, groups) for box in items(group, "SCOORD")}
    assert len(boxes) == len(seg.SegmentSequence) == job.lesions
    nearest_mm = np.inf
    for segment in seg.SegmentSequence:
        points, box = segment_points_lps_mm(seg, segment.SegmentNumber), boxes[segment.TrackingUID]
        image = slices[box.ContentSequence[0].ReferencedSOPSequence[0].ReferencedSOPInstanceUID]
        plane = image.ImagePositionPatient, image.ImageOrientationPatient, image.PixelSpacing
        corners = to_lps(*plane, np.reshape(box.GraphicData, (-1, 2))[:, ::-1] - 0.5)
        on_slice = points[np.abs(points[:, 2] - corners[0, 2]) < 0.01]
        # The box stands two and a half pixels clear of the outermost centres.
        margin_mm = 2.5 * image.PixelSpacing[0]
        assert on_slice.min(axis=0)[:2] == pytest.approx(corners.min(axis=0)[:2] + margin_mm, abs=0.1)
        assert on_slice.max(axis=0)[:2] == pytest.approx(corners.max(axis=0)[:2] - margin_mm, abs=0.1)
        nearest_mm = min(nearest_mm, np.linalg.norm(points - HCC_009_FOCUS_LPS_MM, axis=1).min())
    assert nearest_mm < 3


def test_late_slices_and_a_corrected_patient_each_bring_a_revision(site, tmp_path):
    node, pacs = site
    series = tiny_series(tmp_path / "ct")
    dcmtk.push(node.port, series.files[:4])
    node.await_job(series.uid)
    dcmtk.push(node.port, series.files[4:])
    node.await_job(series.uid, instances=6)
    dcmtk.push(node.port, series.edited(tmp_path / "corrected", PatientID="RIGHT").files)
    node.await_job(series.uid, patient_id="RIGHT")
    reports = about(pacs, series.files[0], "SR")
    assert ["REVISED" in report.SeriesDescription.upper() for report in reports] == [False, True, True]
    assert any("more images arrived" in item.TextValue for item in items(reports[1], "TEXT"))
    (current,) = current_reports(reports)
    assert (current.PatientID, covered(current)) == ("RIGHT", {series.uid: series.sop_uids})


def test_a_resend_in_another_syntax_and_our_own_results_coming_back_cause_nothing(site, tmp_path):
    node, pacs = site
    series = tiny_series(tmp_path / "ct")
    dcmtk.push(node.port, series.files)
    job = node.await_job(series.uid)
    received, results = len(pacs.files()), about(pacs, series.files[0])
    dcmtk.push(node.port, series.files + [result.filename for result in results], "-xi")
    node.wait_for(lambda: "unchanged" in [event.kind for event in node.history(job)])
    node.await_job(series.uid, result_id=job.result_id)
    for result in results:
        assert "spinecad's own" in node.await_job(result.SeriesInstanceUID, "skipped").reason
    assert len(pacs.files()) == received


def test_the_queue_commands(site, tmp_path):
    node, pacs = site
    series = tiny_series(
        tmp_path / "ct", AccessionNumber="A-77", PatientName="Bell\a^Ann", StudyDate="20190304"
    )
    dcmtk.push(node.port, series.files)
    job = node.await_job(series.uid)
    for search in (["--accession", "a-77"], ["--patient", "ann"], ["--date", "2019/3/4", "--state", "DONE"]):
        (item,) = json.loads(node.run("jobs", "--json", *search).stdout)
        expected = {"series_uid": series.uid, "state": "done", "instances": 6, "outcome": "not_analysed"}
        assert expected.items() <= item.items() and item["reason"]
    assert "NOT ANALYSED" in node.run("jobs", "--date", "20190101..2019-12-31").stdout
    history = node.run("jobs", job.id).stdout
    assert "Bell?^Ann" in history and "to PACS: 2 objects" in history
    assert "year first" in node.run("jobs", "--date", "03/04/2019").output
    assert node.run("retry").exit_code == 2
    assert "no destination is named 'nobody'" in node.run("resend", job.id, "--to", "nobody").output

    first = pacs.files()[-2:]
    assert node.run("resend", series.uid).exit_code == 0
    node.wait_for(lambda: pacs.files()[-4:] == first * 2)
    assert node.run("retry", "--accession", "A-77").exit_code == 0
    node.wait_for(lambda: "unchanged" in [event.kind for event in node.history(job)])
    checked = node.run("check", "--send-to", pacs.address)
    assert checked.exit_code == 0 and "accepts pictures, sr, seg, gsps, kos" in checked.stdout
    assert node.run("check", "--send-to", "NOBODY@127.0.0.1:1").exit_code == 1


def test_files_are_private_and_logs_and_metrics_name_no_patient(site, tmp_path):
    node, _ = site
    series = tiny_series(tmp_path / "ct")
    dcmtk.push(node.port, series.files)
    node.await_job(series.uid)
    metrics = node.wait_for(lambda: "spinecad_workers 1.0" in (text := node.get("/metrics").text) and text)
    assert f'spinecad_jobs{{state="done"}} {len(node.jobs(state="done"))}.0' in metrics
    assert node.get("/healthz").status_code == 200
    for secret in (*PATIENT.values(), series.uid):
        assert secret not in metrics + node.log.read_text()
    assert all(json.loads(line)["event"] for line in node.log.read_text().splitlines())
    assert {stat.S_IMODE(path.stat().st_mode) for path in (node.data, *node.data.rglob("*"))} == {
        0o600,
        0o700,
    }


def test_orthanc_pushes_a_study_over_tls_and_holds_the_results(tmp_path):
    study = {"StudyInstanceUID": generate_uid()}
    series = write_series(make_phantom(vertebrae=3).volume, tmp_path / "ct", **study)
    scout = tiny_series(tmp_path / "scout", 1, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"], **study)
    authority = Authority(tmp_path / "tls")
    ours, files = {"tls": authority.issue("node")}, authority.issue("orthanc")
    names = {"Certificate": "certificate", "PrivateKey": "key", "TrustedCertificates": "ca"}
    theirs = {f"DicomTls{name}": str(files[key]) for name, key in names.items()}
    theirs |= {"DicomTlsEnabled": True, "DicomTlsRemoteCertificateRequired": True}
    with private_network(), Orthanc(tmp_path / "orthanc", **theirs) as orthanc:
        peers = {"orthanc": destination(orthanc, "ORTHANC", may_send=True)}
        with RunningNode(tmp_path, peers=peers, **ours) as node:
            orthanc.push(orthanc.upload(series.files + scout.files), node.port, tls=True)
            job = node.await_job(series.uid, instances=len(series.files))
        (seg,), (report,) = orthanc.datasets("SEG"), orthanc.datasets("SR")
        assert len(orthanc.api.get("/studies").json()) == 1
    assert len(seg.SegmentSequence) == job.lesions > 0
    assert covered(report)[series.uid] == series.sop_uids


def test_the_demo_shows_what_came_back(tmp_path):
    command = [sys.executable, "-m", "dicom_node", "demo", "--out", tmp_path / "kept"]
    shown = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=600)
    assert (shown.returncode, shown.stderr) == (0, "")
    assert "Segmentation" in shown.stdout and "Lesion 1:" in shown.stdout
    assert {"SEG", "SR"} <= {pydicom.dcmread(path).Modality for path in (tmp_path / "kept/pacs").iterdir()}
    assert [path.name for path in tmp_path.iterdir()] == ["kept"]
