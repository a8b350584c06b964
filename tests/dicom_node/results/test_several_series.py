"""One result for two series, from the analysis of real CT and of the phantom, whose lesions are simulated."""

import json
from functools import cache

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from dicom_node.config.object_kinds import ObjectKind
from dicom_node.reading.scan import read_scan
from dicom_node.results import wording
from dicom_node.results.document.composing import issue, sign
from dicom_node.results.document.marks import Marks, Verdict
from dicom_node.results.document.result_document import EarlierResult, ResultDocument, SignOff
from pipeline.imaging.volume import Outline
from pipeline.lesions.from_click import ClickableScan
from pipeline.model import load_model
from pipeline.simulation.phantom import make_phantom
from tests.dicom_node.results.examples import files_of, items_named, parsed, saved
from tests.dicom_node.results.split_scans import analysed, composed, part_of
from tests.dicom_node.results.validators import (
    dciodvfy_errors,
    dcmpschk,
    dcmqi_groups,
    dcmqi_segments,
    pixelmed_errors,
)
from tests.shared_ct import SHARED_CT, needs_shared_ct

# The phantom's lesions lie at z = 3, -64 and -140 mm, and are 14, 18 and 9 mm across.
SITES = ["T12, left body", "L2, right body", "L4, left body"]
model = cache(load_model)
phantom = cache(lambda: make_phantom().volume)


def sites(document):
    return [wording.site(lesion) for lesion in document.lesions]


def levels(document):
    return [vertebra.level for vertebra in document.findings.vertebrae if vertebra.level]


@pytest.fixture(scope="module")
def chest(tmp_path_factory):
    return analysed(part_of(phantom(), -100), tmp_path_factory.mktemp("chest"), model(), 2)


@pytest.fixture(scope="module")
def abdomen(tmp_path_factory):
    """Thicker, 3 mm higher, and ending in the middle of the first lesion."""
    volume = part_of(phantom(), high_mm=4, shift_mm=(0, 0, 3), thicker=2)
    return analysed(volume, tmp_path_factory.mktemp("abdomen"), model(), 3)


@pytest.fixture(scope="module")
def paths(chest, abdomen, tmp_path_factory):
    return saved(tmp_path_factory.mktemp("result"), files_of(composed(chest, abdomen), [chest, abdomen]))


def test_each_lesion_and_each_level_is_listed_once(chest, abdomen):
    document = ResultDocument.decode(composed(chest, abdomen).encode())
    assert sites(document) == SITES
    assert [lesion.series_index for lesion in document.lesions] == [0, 0, 1]
    assert levels(document) == ["T10", "T11", "T12", "L1", "L2", "L3", "L4", "L5", "S1", "S2", "S3"]
    assert (len(document.findings.examined_z_mm), document.not_examined, document.notes) == (1, (), ())


def test_a_whole_outline_beats_one_that_the_better_series_cuts(chest, abdomen):
    document = composed(abdomen, chest)
    assert sites(document) == SITES
    assert [lesion.series_index for lesion in document.lesions] == [1, 0, 0]
    assert document.says_the_same_as(composed(chest, abdomen))


def test_series_in_different_frames_of_reference_are_aligned_by_their_levels(chest, tmp_path):
    volume = part_of(phantom(), high_mm=45, shift_mm=(20, -90, 700))
    other = analysed(volume, tmp_path, model(), 3, FrameOfReferenceUID="1.2.3.5")
    document = composed(chest, other)
    assert (sites(document), document.notes) == (SITES, ())
    assert document.alignments[1].offset_lps_mm == pytest.approx((-20, 90, -700), abs=2)
    assert document.lesions[2].centre_lps_mm[2] == pytest.approx(560, abs=3)


def test_there_is_one_report_and_a_seg_and_a_state_for_each_series(paths, chest, abdomen):
    pictures = ["summary", "lesion-01", "lesion-02", "lesion-03"]
    assert list(paths) == ["seg", "seg-2", "sr", *pictures, "gsps", "gsps-2", "kos"]
    objects = {name: pydicom.dcmread(path) for name, path in paths.items()}
    sources = [each.source.dataset.SeriesInstanceUID for each in (chest, abdomen)]
    for kind in ("seg", "gsps"):
        pair = objects[kind], objects[f"{kind}-2"]
        assert [each.ReferencedSeriesSequence[0].SeriesInstanceUID for each in pair] == sources
        assert pair[0].SeriesInstanceUID != pair[1].SeriesInstanceUID
    (segment,) = objects["seg-2"].SegmentSequence
    assert (segment.SegmentNumber, segment.SegmentLabel) == (1, "Lesion 3: L4 left body")
    for name in ("sr", "kos"):
        (evidence,) = objects[name].CurrentRequestedProcedureEvidenceSequence
        assert [each.SeriesInstanceUID for each in evidence.ReferencedSeriesSequence][:2] == sources
    assert "(series 3, image" in list(items_named(objects["sr"], "Finding"))[2].TextValue


def test_the_json_names_each_series_and_each_lesions_own(paths):
    said = json.loads(paths["sr"].with_name("findings.json").read_text())
    assert (said["series_number"], [each["series_number"] for each in said["series"]]) == (2, [2, 3])
    assert [lesion["series_number"] for lesion in said["lesions"]] == [2, 2, 3]
    assert said["lesions"][2]["series_uid"] == said["series"][1]["series_uid"] != said["series_uid"]
    ((low, high),) = said["examined_z_mm"]
    assert (low, high) == (said["series"][1]["examined_z_mm"][0][0], said["series"][0]["examined_z_mm"][0][1])


def test_other_peoples_readers_accept_the_objects(paths, chest, abdomen, tmp_path):
    assert {name: errors for name, path in paths.items() if (errors := dciodvfy_errors(path))} == {}
    assert pixelmed_errors(paths["sr"]) == pixelmed_errors(paths["kos"]) == []
    assert "Test passed" in dcmpschk(paths["gsps-2"])
    first, second = (pydicom.dcmread(paths[name]).SOPInstanceUID for name in ("seg", "seg-2"))
    groups = dcmqi_groups(paths["sr"], tmp_path)
    cited = [(group["segmentationSOPInstanceUID"], group["ReferencedSegment"]) for group in groups]
    assert cited == [(first, 1), (first, 2), (second, 1)]
    (image,) = dcmqi_segments(paths["seg-2"], tmp_path / "dcmqi").values()
    indices = np.argwhere(sitk.GetArrayViewFromImage(image))[:, ::-1].tolist()
    points = [image.TransformIndexToPhysicalPoint(index) for index in indices]
    outline = composed(chest, abdomen).lesions[2].outline
    np.testing.assert_allclose(points, outline.points_lps_mm(abdomen.volume.geometry), atol=1e-3)


def test_the_summary_shows_the_spine_of_both_series(paths):
    midline = pydicom.dcmread(paths["summary"]).pixel_array[120:840, 24:464].min(axis=2)
    assert all((band > 90).mean() > 0.02 for band in np.split(midline, 8))


def test_a_lesion_keeps_its_tracking_uid_when_another_series_outlines_it_better(chest, abdomen):
    first = issue(composed(abdomen))
    both = issue(composed(chest, abdomen), [EarlierResult(first, [])], "another series arrived")
    assert [both.tracking_uids[number] for number in (2, 3)] == list(first.tracking_uids.values())[-2:]
    segments = parsed(files_of(both, [chest, abdomen], [ObjectKind.SEG]))
    assert [len(each.SegmentSequence) for each in segments.values()] == [2, 1]


def test_a_click_on_a_lesion_of_the_other_series_adds_none_and_training_has_both_outlines(chest, abdomen):
    document, clickable = composed(chest, abdomen), ClickableScan.on(abdomen.volume)
    marks, number = Marks.decode(document, None).with_added(clickable.lesion_at((-7, -33, -61)), 1)
    assert (number, marks.added) == (2, ())
    for series_index, each in enumerate((chest, abdomen)):
        (accepted,) = marks.judged(Verdict.ACCEPTED)
        (seen,) = accepted.on_series(series_index)
        assert each.volume.hu[seen.outline.box][seen.outline.mask].mean() > 400

    l5 = next(each for each in document.series[1].findings.vertebrae if each.level == "L5")
    z, y, x = np.rint(abdomen.volume.geometry.to_index(l5.centre_lps_mm)).astype(int).tolist()
    marks, _ = marks.with_added(clickable.measured(Outline((z, y, x), np.ones((2, 5, 5), bool))), 1)
    signed = sign(document, json.loads(json.dumps(marks.encode())), SignOff("Reader", "Site"))
    assert [(each.number, each.place.level, each.series_index) for each in signed.lesions] == [
        (1, "L2", 0),
        (2, "L5", 1),
    ]
    assert signed.tracking_uids[1] == document.tracking_uids[2]


@needs_shared_ct
@pytest.mark.parametrize(("shift_mm", "thicker"), [(0, 1), (3, 2)])
def test_real_ct_in_two_series_has_its_focus_once_and_the_levels_of_the_whole(shift_mm, thicker, tmp_path):
    volume = read_scan(sorted((SHARED_CT / "scans/hcc-009").iterdir())).volume
    upper = analysed(part_of(volume, -345), tmp_path, model(), 2)
    lower = analysed(
        part_of(volume, high_mm=-265, shift_mm=(0, 0, shift_mm), thicker=thicker), tmp_path, model(), 3
    )
    whole, document = composed(analysed(volume, tmp_path, model(), 4)), composed(upper, lower)
    assert sites(whole) == ["T12, midline body"]
    # Both series mark the focus. A mark that only one has, such as on wear in thicker slices, stays.
    assert len(composed(upper).lesions) + len(composed(lower).lesions) - 1 == len(document.lesions)
    assert sites(document).count("T12, midline body") == 1
    if thicker == 1:
        assert sites(document) == sites(whole)
    assert levels(document) == levels(whole)
    paths = saved(tmp_path / "result", files_of(document, [upper, lower]))
    assert {name: errors for name, path in paths.items() if (errors := dciodvfy_errors(path))} == {}
