from dataclasses import replace

import highdicom as hd
import numpy as np
import pytest

from dicom_node.config.object_kinds import ObjectKind
from dicom_node.results.document.composing import issue
from pipeline.findings import Findings, NotExamined, Vertebra
from tests.dicom_node.results.comparisons import compared_document, signed
from tests.dicom_node.results.examples import (
    document_of,
    files_of,
    items_named,
    received,
    saved,
    sent,
    text_of,
    written,
)
from tests.dicom_node.results.validators import dcmqi_groups, pixelmed_errors

NECK = (NotExamined((-76.0, -71.0), "cervical spine"),)
BOTH = [ObjectKind.SEG, ObjectKind.SR]


def outcomes(findings):
    return {
        "three": findings,
        "one, in part": replace(findings, lesions=findings.lesions[:1], not_examined=NECK),
        "none": replace(findings, lesions=()),
        "none, in part": replace(findings, lesions=(), not_examined=NECK),
        "not analysed": Findings(0.5, "test-1", reason="no spine was found"),
    }


@pytest.mark.parametrize(
    ("outcome", "opening", "code", "description"),
    [
        ("three", "3 possible sclerotic lesions. Examined: 30 mm of spine. Ribs", "111242", "3 lesions ("),
        (
            "one, in part",
            "1 possible sclerotic lesion. NOT EXAMINED: cerv",
            "111244",
            "1 lesion, part unexamined",
        ),
        ("none", "No sclerotic lesion found in 30 mm of spine. Ribs", "111241", "none found in 30 mm"),
        (
            "none, in part",
            "No sclerotic lesion found in the part examined (30 mm of spine). NOT",
            "111243",
            "part unexamined",
        ),
        ("not analysed", "NOT ANALYSED. Reason: no spine was found.", "111245", "NOT ANALYSED"),
    ],
)
def test_outcomes_differ_in_words_in_code_and_in_the_study_list(example, outcome, opening, code, description):
    scan, findings = example
    report = received(scan, outcomes(findings)[outcome], [ObjectKind.SR])["sr"]
    assert text_of(report, "Summary").startswith(opening)
    assert text_of(report, "Summary").endswith(
        "Research use only, not for diagnosis. Lytic lesions are not assessed."
    )
    (summary,) = items_named(report, "CAD Processing and Findings Summary")
    assert summary.ConceptCodeSequence[0].CodeValue == code
    assert description in report.SeriesDescription
    assert report.VerificationFlag == "UNVERIFIED"


@pytest.mark.parametrize("outcome", ["three", "one, in part", "none", "not analysed"])
def test_pixelmed_finds_no_error_in_any_outcome(example, outcome, tmp_path):
    scan, findings = example
    document = document_of(scan, outcomes(findings)[outcome])
    if outcome == "three":  # Also compared with a prior, signed and revised.
        findings = replace(findings, vertebrae=(Vertebra((0, 0, -90), "T12", "thoracic"),))
        compared = compared_document(scan, findings, "new larger not_compared", resolved=[0])
        document = issue(signed(compared), [sent(*example, BOTH)], "signed")
    assert pixelmed_errors(saved(tmp_path, files_of(document, [scan], BOTH))["sr"]) == []


def test_pixelmed_finds_no_error_in_the_key_objects(example, tmp_path):
    assert pixelmed_errors(written(tmp_path, *example, [ObjectKind.KOS])["kos"]) == []


def test_dcmqi_reads_back_the_same_numbers(example, tmp_path):
    scan, findings = example
    paths = written(tmp_path, scan, findings, BOTH)
    seg = hd.seg.segread(paths["seg"])
    groups = dcmqi_groups(paths["sr"], tmp_path)
    for group, lesion, segment in zip(groups, findings.lesions, seg.SegmentSequence, strict=True):
        measured = lesion.measurements
        values = {
            (item["quantity"]["CodeValue"], item["units"]["CodeValue"]): float(item["value"])
            for item in group["measurementItems"]
        }
        assert values == pytest.approx(
            {
                ("103339001", "mm"): measured.long_axis_mm,
                ("103340004", "mm"): measured.short_axis_mm,
                ("121207", "mm"): measured.craniocaudal_mm,
                ("118565006", "cm3"): measured.volume_ml,
                ("112181", "[hnsf'U]"): measured.mean_hu,
                ("112180", "[hnsf'U]"): measured.max_hu,
                ("111012", "%"): 100 * lesion.score,
            },
            rel=0.007,
        )
        assert group["ReferencedSegment"] == segment.SegmentNumber == lesion.number
        assert group["segmentationSOPInstanceUID"] == seg.SOPInstanceUID
        assert group["TrackingUniqueIdentifier"] == segment.TrackingUID
    sites = [
        (group["FindingSite"]["CodeMeaning"], group.get("Laterality", {}).get("CodeMeaning"))
        for group in groups
    ]
    assert sites == [("T12 vertebra", "Left"), ("Lumbar spine", "Right"), ("Spine", None)]


def test_each_box_frames_its_lesion_on_the_image_that_it_names(example, tmp_path):
    scan, findings = example
    report = hd.sr.srread(written(tmp_path, scan, findings, BOTH)["sr"])
    uids = [each.header.sop_instance_uid for each in scan.source.slices]
    for group, hu in zip(report.content.get_planar_roi_measurement_groups(), (600, 1200, 400), strict=True):
        image = scan.volume.hu[uids.index(group.roi.ContentSequence[0].referenced_sop_instance_uid)]
        pixels = np.argwhere(image == hu)[:, ::-1]
        assert group.roi.value.min(axis=0).tolist() == (pixels.min(axis=0) - 2).tolist()
        assert group.roi.value.max(axis=0).tolist() == (pixels.max(axis=0) + 3).tolist()


def test_without_a_seg_the_report_cites_none_and_carries_the_outlines(example):
    scan, findings = example
    report = received(scan, findings, [ObjectKind.SR])["sr"]
    assert list(items_named(report, "Referenced Segment")) == []
    slices = sum(len(lesion.outline.mask) for lesion in findings.lesions)
    assert len(list(items_named(report, "Image Region"))) == 3 + slices


def test_a_possible_bone_island_is_measured_like_any_other_and_flagged(example):
    groups = list(items_named(received(*example, BOTH)["sr"], "Measurement Group"))[1::2]
    comments = [text_of(group, "Comment") for group in groups]
    assert comments == ["", "Small and dense throughout, like a bone island", ""]
