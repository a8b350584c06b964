import highdicom as hd
import numpy as np
import pytest
import SimpleITK as sitk

from dicom_node.config.object_kinds import ObjectKind
from tests.dicom_node.results.examples import ball, findings_of, noise, received, scanned, written
from tests.dicom_node.results.validators import dcmqi_segments


def test_highdicom_finds_each_segment_on_the_source_images(example, tmp_path):
    scan, findings = example
    seg = hd.seg.segread(written(tmp_path, scan, findings, [ObjectKind.SEG])["seg"])
    uids = [each.header.sop_instance_uid for each in scan.source.slices]
    pixels = seg.get_pixels_by_source_instance(
        uids, combine_segments=True, assert_missing_frames_are_empty=True
    )
    assert np.array_equal(pixels, np.select([scan.volume.hu == hu for hu in (600, 1200, 400)], [1, 2, 3]))
    assert seg.NumberOfFrames == sum(len(lesion.outline.mask) for lesion in findings.lesions)
    assert seg.SegmentsOverlap == "NO"


def test_dcmqi_reads_back_the_same_voxels(tmp_path):
    volume = noise((20, 48, 56), pixel_mm=(0.7, 0.9))
    outlines = [ball(volume, (16, 14, 30), 6), ball(volume, (3, 35, 12), 5)]
    scan = scanned(volume, tmp_path / "ct")
    path = written(tmp_path, scan, findings_of(volume, outlines), [ObjectKind.SEG])["seg"]
    segments = dcmqi_segments(path, tmp_path / "dcmqi")
    assert segments.keys() == {1, 2}
    for number, outline in enumerate(outlines, 1):
        image = segments[number]
        indices = np.argwhere(sitk.GetArrayViewFromImage(image))[:, ::-1].tolist()
        points = [image.TransformIndexToPhysicalPoint(index) for index in indices]
        np.testing.assert_allclose(points, outline.points_lps_mm(volume.geometry), atol=1e-3)


def test_segments_are_named_for_their_place(example):
    segments = received(*example, [ObjectKind.SEG])["seg"].SegmentSequence
    assert [(each.SegmentLabel, each.AnatomicRegionSequence[0].CodeValue) for each in segments] == [
        ("Lesion 1: T12 left body", "23215003"),
        ("Lesion 2: lumbar right posterior element, bone island?", "122496007"),
        ("Lesion 3: midline body", "421060004"),
    ]


def test_lesions_that_overlap_both_keep_all_their_voxels(example):
    scan, _ = example
    outlines = [ball(scan.volume, (6, 20, 20), 5), ball(scan.volume, (5, 22, 22), 5)]
    seg = received(scan, findings_of(scan.volume, outlines), [ObjectKind.SEG])["seg"]
    numbers = [
        frame.SegmentIdentificationSequence[0].ReferencedSegmentNumber
        for frame in seg.PerFrameFunctionalGroupsSequence
    ]
    voxels = np.bincount(numbers, seg.pixel_array.sum(axis=(1, 2)))[1:]
    assert voxels.tolist() == [outline.mask.sum() for outline in outlines]
    assert seg.SegmentsOverlap == "YES"


@pytest.mark.parametrize(
    ("heights_mm", "spacing_mm"),
    [
        (np.round(0.625 * np.arange(41), 2), 0.625),
        (2.5 * np.r_[0:6, 9:15], 2.5),
        (np.r_[0:6, 6:18:2.5], None),
    ],
    ids=["rounded", "gap", "uneven"],
)
def test_spacing_is_stated_only_where_the_slices_lie_on_a_grid(heights_mm, spacing_mm, tmp_path):
    scan = scanned(noise((len(heights_mm), 32, 32), heights_mm), tmp_path)
    seg = received(scan, findings_of(scan.volume, [ball(scan.volume, (3, 16, 16), 4)]), [ObjectKind.SEG])[
        "seg"
    ]
    assert (
        seg.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].get("SpacingBetweenSlices")
        == spacing_mm
    )


def test_the_seg_of_lossy_images_says_so(example, tmp_path):
    scan, findings = example
    lossy = scanned(scan.volume, tmp_path, LossyImageCompression="01")
    flags = [
        received(each, findings, [ObjectKind.SEG])["seg"].LossyImageCompression for each in (scan, lossy)
    ]
    assert flags == ["00", "01"]
