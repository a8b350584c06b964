"""A radiologist's view: OHIF, on an Orthanc to which the node sent its results.

The screenshots are left in pytest's temporary folder; choose it with --basetemp to look at them.
"""

import re
from io import BytesIO

import numpy as np
import pydicom
import pytest
from PIL import Image

from dicom_node.results.pictures.canvas import AMBER, BLUE
from tests.dicom_node.results.examples import items_named
from tests.dicom_node.results.validators import dciodvfy_errors, pixelmed_errors
from tests.peers.network import private_network, wait_for
from tests.peers.ohif import ohif
from tests.peers.orthanc import DICOMWEB_PLUGIN, Orthanc
from tests.running_node import RunningNode, destination
from tests.shared_ct import SHARED_CT, needs_shared_ct
from tests.tiny_ct import Series

pytestmark = needs_shared_ct

HCC_009_FOCUS_LPS_MM = (-21, 66, -313)
VIEWPORT = np.s_[100:740, 300:1330, :3]  # Clear of OHIF's thumbnails and buttons.
SEGMENTS = """() => Object.values(services.segmentationService.getSegmentations()[0].segments)
    .map(segment => [segment.label, Array.from(segment.cachedStats.center.world)])"""
REPORTED = """() => services.displaySetService.getActiveDisplaySets().find(set => set.Modality == "SR")
    .measurements.map(each => [each.TrackingIdentifier, each.labels])"""
BOXES = "() => services.measurementService.getMeasurements().map(each => each.points)"


def files_of(name):
    return sorted((SHARED_CT / name).iterdir())


@pytest.fixture(scope="module")
def pacs(tmp_path_factory):
    """The viewer and the Orthanc, which holds a real spine and a head phantom, and the results of both.

    It also holds the spine's real prior, and a stranger's later scan that is filed under the same ID.
    """
    folder = tmp_path_factory.mktemp("pacs")
    misfiled = {"PatientID": "HCC_009", "StudyDate": "19980301", "PatientBirthDate": "", "PatientSex": ""}
    stranger = Series("", files_of("scans/cptac-pda-00189")).edited(folder / "stranger", **misfiled)
    with private_network(), Orthanc(folder / "orthanc", Plugins=[DICOMWEB_PLUGIN]) as orthanc:
        orthanc.upload([*files_of("second-scans/hcc-009"), *stranger.files])
        peers = {"pacs": destination(orthanc, "ORTHANC", may_send=True, outcomes=["findings", "no_spine"])}
        with RunningNode(folder / "node", peers=peers, priors={"archives": ["pacs"], "wait_s": 600}) as node:
            for files in map(files_of, ("odd/tilted-phantom", "scans/hcc-009")):
                orthanc.push(orthanc.upload(files), node.port)
                node.await_job(pydicom.dcmread(files[0]).SeriesInstanceUID, instances=len(files))
            assert sorted(job.study_date for job in node.jobs(state="prior")) == ["19980215", "19980301"]
            assert not any(word in node.log.read_text() for word in ("HCC_009", "1998-0", '"error"'))
        with ohif(orthanc) as show:
            yield show, orthanc


def report_of(orthanc, *, analysed):
    (report,) = (
        each for each in orthanc.datasets("SR") if ("NOT ANALYSED" not in each.SeriesDescription) == analysed
    )
    return report


def await_colours(page, colours, least, screenshot):
    """Until the viewport has that many pixels of these colours. The CT is grey, so they are ours."""

    def shown():
        pixels = np.asarray(Image.open(BytesIO(page.screenshot(path=screenshot))), int)[VIEWPORT]
        return sum((np.abs(pixels - each).max(axis=2) < 40).sum() for each in colours) >= least

    wait_for(shown, f"{colours} in the viewport")


def test_the_one_result_is_compared_with_the_fetched_prior_and_is_valid(pacs, tmp_path):
    _, orthanc = pacs
    report = report_of(orthanc, analysed=True)
    assert "unchanged since 1998-02-15" in report.SeriesDescription
    said = " ".join(element.value for element in report.iterall() if element.keyword == "TextValue")
    assert re.search(r"The CT of 1998-03-01 was not used, as [^.]*(bones|person)", said)
    assert "was lesion" not in said, "the prior has no result that shows its numbers"
    ours = [each for modality in ("SEG", "SR", "OT") for each in orthanc.datasets(modality)]
    assert not {each.StudyDate for each in ours} & {"19980215", "19980301"}
    for dataset in (each for each in ours if each.StudyInstanceUID == report.StudyInstanceUID):
        dataset.save_as(path := tmp_path / f"{dataset.Modality}.dcm")
        assert dciodvfy_errors(path) == []
    assert pixelmed_errors(tmp_path / "SR.dcm") == []


def test_the_seg_is_shown_on_the_lesions(pacs, tmp_path):
    show, orthanc = pacs
    (seg,) = orthanc.datasets("SEG")
    page = show(seg)
    page.click("[data-cy=yes-hydrate-btn]")
    page.wait_for_selector("[data-cy=yes-hydrate-btn]", state="detached")
    await_colours(page, [AMBER, BLUE], 10, tmp_path / "seg.png")
    labels, centres = zip(*page.evaluate(SEGMENTS), strict=True)
    assert any("unchanged" in label for label in labels)
    assert list(labels) == [segment.SegmentLabel for segment in seg.SegmentSequence]
    assert np.linalg.norm(np.subtract(centres, HCC_009_FOCUS_LPS_MM), axis=1).min() < 5


def test_the_reports_measurements_are_listed_and_its_boxes_lie_on_the_lesions(pacs, tmp_path):
    show, orthanc = pacs
    report = report_of(orthanc, analysed=True)
    page = show(report)
    page.get_by_text("Long axis:").first.wait_for()
    page.screenshot(path=tmp_path / "sr.png")
    listed = {
        name: {each["label"]: each["value"] for each in labels} for name, labels in page.evaluate(REPORTED)
    }
    measured = (
        item for group in items_named(report, "Measurement Group") for item in items_named(group, "Volume")
    )
    volumes = [float(item.MeasuredValueSequence[0].NumericValue) for item in measured]
    assert list(listed) == [f"Lesion {number + 1}" for number in range(len(volumes))]
    for values, volume_ml in zip(listed.values(), volumes, strict=True):
        assert float(values["Volume"].removesuffix(" cm3")) == pytest.approx(volume_ml, abs=0.006)
        assert {
            "Long axis",
            "Short axis",
            "Mean Attenuation Coefficient",
            "Certainty of Finding",
        } < values.keys()

    page.click("[data-cy=yes-hydrate-btn]")
    boxes = np.array(wait_for(lambda: page.evaluate(BOXES), "the boxes"))
    assert len(boxes) == len(volumes)
    assert np.linalg.norm(boxes.mean(axis=1) - HCC_009_FOCUS_LPS_MM, axis=1).min() < 8


def test_the_summary_page_is_shown(pacs, tmp_path):
    show, orthanc = pacs
    study_uid = report_of(orthanc, analysed=True).StudyInstanceUID
    page = show(next(each for each in orthanc.datasets("OT") if each.StudyInstanceUID == study_uid))
    await_colours(page, [AMBER], 15_000, tmp_path / "summary.png")  # No other picture has the banner.


def test_a_report_without_lesions_is_shown_as_text(pacs, tmp_path):
    show, orthanc = pacs
    page = show(report_of(orthanc, analysed=False))
    summary = page.get_by_text("NOT ANALYSED. Reason:").first
    summary.wait_for()
    page.screenshot(path=tmp_path / "not-analysed.png")
    assert "This scan has not been checked for lesions." in summary.inner_text()
