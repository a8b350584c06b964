"""The right slices, in the right order, in the right place."""

import numpy as np
import pytest
from pydicom import uid

from dicom_node.reading.scan import NoScan, read_scan
from pipeline.imaging.geometry import Geometry
from pipeline.imaging.volume import Volume
from tests.dicom_node.reading.variants import (
    as_datasets,
    as_enhanced,
    assert_same,
    judge,
    new_instance,
    part,
    same_series,
    save,
    small_volume,
)

VOLUME = small_volume(np.arange(20) * 2.5)
SPACINGS = {
    "even": (np.arange(20) * 2.5, 2.5),
    "overlapping": (np.arange(20) * 0.8, 2.5),
    "half a millimetre": (np.arange(20) * 0.5, 0.5),
    "rounded": (np.round(np.arange(20) * 0.625, 1), 0.625),
    "uneven": (np.r_[np.arange(10) * 1.25, 13 + np.arange(10) * 2.5], 2.5),
}
NUMBERINGS = {
    "reversed": lambda rng: np.arange(20, 0, -1),
    "shuffled": lambda rng: rng.permutation(20),
    "odd then even": lambda rng: np.argsort(np.r_[0:20:2, 1:20:2]),
    "all the same": lambda rng: [1] * 20,
    "none": lambda rng: [None] * 20,
}


def shuffled(items, seed=0):
    return [items[index] for index in np.random.default_rng(seed).permutation(len(items))]


def another_pass(first, volume, *, numbers_from=101, **attributes):
    datasets = as_datasets(volume, **same_series(first[0]), **attributes)
    for number, dataset in enumerate(datasets, numbers_from):
        dataset.InstanceNumber = number
    return datasets


@pytest.mark.parametrize("numbering", NUMBERINGS)
@pytest.mark.parametrize("spacing", SPACINGS)
def test_slices_are_ordered_by_position_alone(tmp_path, spacing, numbering):
    z_mm, thickness_mm = SPACINGS[spacing]
    volume = small_volume(z_mm, thickness_mm=thickness_mm)
    datasets = as_datasets(volume)
    for dataset, number in zip(datasets, NUMBERINGS[numbering](np.random.default_rng(1)), strict=True):
        dataset.InstanceNumber = number
    scan = read_scan(save(shuffled(datasets), tmp_path))
    assert_same(scan.volume, volume)
    assert (scan.notes, scan.left_out, scan.volume.geometry.gap_after.any()) == ((), (), False)
    assert [each.header.sop_instance_uid for each in scan.source.slices] == [
        d.SOPInstanceUID for d in datasets
    ]
    assert {each.frame_number for each in scan.source.slices} == {None}


@pytest.mark.parametrize(
    ("orientation", "expected_lps_mm"),
    [
        ([1, 0, 0, 0, 1, 0], (-150 + 3 * 4, -130 + 2 * 4.5, 2.5)),
        ([-1, 0, 0, 0, 1, 0], (-150 - 3 * 4, -130 + 2 * 4.5, 2.5)),
        ([-1, 0, 0, 0, -1, 0], (-150 - 3 * 4, -130 - 2 * 4.5, 2.5)),
        ([0, 1, 0, -1, 0, 0], (-150 - 2 * 4.5, -130 + 3 * 4, 2.5)),
        ([1, 0, 0, 0, 0.96, -0.28], (-150 + 3 * 4, -130 + 2 * 4.5 * 0.96, 2.5 - 2 * 4.5 * 0.28)),
    ],
    ids=["supine", "feet first, mirrored", "prone", "on its side", "tilted"],
)
def test_a_voxel_lies_where_the_standard_puts_it(tmp_path, orientation, expected_lps_mm):
    volume = read_scan(save(as_datasets(VOLUME, ImageOrientationPatient=orientation), tmp_path)).volume
    np.testing.assert_array_equal(volume.hu, VOLUME.hu)
    np.testing.assert_allclose(volume.geometry.to_lps((1, 2, 3)), expected_lps_mm)


@pytest.mark.parametrize("shape", [(768, 768), (1024, 1024), (512, 671)])
def test_other_matrices_are_read(tmp_path, shape):
    volume = small_volume([0, 2.5], shape=shape, pixel_mm=(0.4, 0.4))
    assert_same(read_scan(save(as_datasets(volume), tmp_path)).volume, volume)


def test_orientation_and_spacing_that_jitter_by_rounding_are_one_stack(tmp_path):
    datasets = as_datasets(VOLUME)
    for dataset in datasets[::3]:
        dataset.ImageOrientationPatient = [0.999999, 0.0001, 0, -0.0001, 1, 0]
        dataset.PixelSpacing = [4.5001, 3.9999]
    assert_same(read_scan(save(datasets, tmp_path)).volume, VOLUME)


@pytest.mark.parametrize("keyword", ["SOPInstanceUID", "FrameOfReferenceUID"])
def test_uids_that_a_de_identifier_spoiled_lose_no_slice(tmp_path, keyword):
    datasets = as_datasets(VOLUME)
    for dataset in datasets:
        dataset[keyword].value = "1.2.3" if keyword == "SOPInstanceUID" else uid.generate_uid()
    assert_same(read_scan(save(datasets, tmp_path)).volume, VOLUME)


def test_without_a_slice_thickness_slices_are_taken_to_touch(tmp_path):
    volume = read_scan(save(as_datasets(VOLUME, SliceThickness=None), tmp_path)).volume
    assert volume.geometry.thickness_mm == 2.5


@pytest.mark.parametrize("offset_mm", [0, 0.7, 5])
@pytest.mark.parametrize(
    "second",
    [{"AcquisitionNumber": 2}, {"TemporalPositionIdentifier": 2}, {"ConvolutionKernel": "BONE"}, {}],
    ids=["by acquisition", "by time point", "by kernel", "by instance number alone"],
)
def test_of_two_phases_the_first_is_taken_whole_and_named(tmp_path, second, offset_mm):
    first = as_datasets(VOLUME)
    other = another_pass(first, small_volume(np.arange(20) * 2.5 + offset_mm, seed=1), **second)
    scan = read_scan(save(shuffled(first + other), tmp_path))
    assert_same(scan.volume, VOLUME)
    (note,) = scan.notes
    assert "Analysed: acquisition 1" in note and "images 1 to 20. Left out: 20 images." in note
    assert [part.z_mm for part in scan.left_out] == ([(48.75, 53.75)] if offset_mm == 5 else [])


def test_a_phase_that_falls_midway_between_another_is_not_merged_with_it(tmp_path):
    first = as_datasets(VOLUME)
    other = another_pass(first, small_volume(np.arange(20) * 2.5 + 1.25, seed=1), AcquisitionNumber=2)
    assert_same(read_scan(save(first + other, tmp_path)).volume, VOLUME)


@pytest.mark.parametrize(("count", "offset_mm"), [(80, 1.25), (8, 1.25), (8, 0.7)])
def test_an_unlabelled_phase_between_the_slices_of_another_is_not_merged_with_it(tmp_path, count, offset_mm):
    volume = small_volume(np.arange(80) * 2.5)
    first = as_datasets(volume)
    other = another_pass(first, small_volume(np.arange(count) * 2.5 + offset_mm, seed=1), numbers_from=81)
    scan = read_scan(save(shuffled(first + other), tmp_path))
    assert_same(scan.volume, volume)
    assert f"Left out: {count} images" in scan.notes[0] or f"Left out {count} images" in scan.notes[0]


@pytest.mark.parametrize("step_mm", [1.25, 2.5])
def test_numbers_given_in_the_alphabetical_order_of_file_names_lose_no_slice(tmp_path, step_mm):
    volume = small_volume(np.arange(300) * step_mm, shape=(24, 24))
    datasets = as_datasets(volume)
    for number, index in enumerate(sorted(range(300), key=str)):
        datasets[index].InstanceNumber = number
    assert len(judge(datasets).stack.slices) == 300


def test_an_impossible_slice_thickness_hides_no_gap(tmp_path):
    volume = part(VOLUME, np.r_[0:9, 11:20])
    geometry = read_scan(save(as_datasets(volume, SliceThickness=999), tmp_path)).volume.geometry
    assert (geometry.thickness_mm, np.flatnonzero(geometry.gap_after).tolist()) == (2.5, [8])


def test_phases_whose_numbers_alternate_are_told_apart(tmp_path):
    first = as_datasets(VOLUME)
    other = another_pass(first, small_volume(np.arange(20) * 2.5, seed=1))
    for index, (one, two) in enumerate(zip(first, other, strict=True)):
        one.InstanceNumber, two.InstanceNumber = 2 * index + 1, 2 * index + 2
    assert_same(read_scan(save(shuffled(first + other), tmp_path)).volume, VOLUME)


def test_phases_with_the_same_numbers_are_told_apart_by_time(tmp_path):
    first = as_datasets(VOLUME, AcquisitionTime="101500")
    other = another_pass(
        first, small_volume(np.arange(20) * 2.5, seed=1), numbers_from=1, AcquisitionTime="101545"
    )
    assert_same(read_scan(save(shuffled(first + other), tmp_path)).volume, VOLUME)


def test_phases_that_nothing_tells_apart_are_stated_as_a_guess(tmp_path):
    first = as_datasets(VOLUME)
    other = another_pass(first, small_volume(np.arange(20) * 2.5, seed=1), numbers_from=1)
    scan = read_scan(save(first + other, tmp_path))
    assert len(scan.volume.hu) == 20
    assert "may mix them" in scan.notes[-1]


@pytest.mark.parametrize("acquisition", [1, 2])
def test_the_longer_phase_is_taken_though_it_came_later(tmp_path, acquisition):
    first = as_datasets(small_volume(np.arange(5, 15) * 2.5, seed=1))
    scan = read_scan(save(first + another_pass(first, VOLUME, AcquisitionNumber=acquisition), tmp_path))
    assert_same(scan.volume, VOLUME)


def test_a_whole_phase_beats_one_with_a_slice_missing(tmp_path):
    first = as_datasets(small_volume(np.arange(20) * 2.5, seed=1))
    datasets = first[:9] + first[10:] + another_pass(first, VOLUME, AcquisitionNumber=2)
    assert_same(read_scan(save(datasets, tmp_path)).volume, VOLUME)


def test_phases_within_one_enhanced_object_are_told_apart(tmp_path):
    first = as_datasets(VOLUME)
    other = another_pass(first, small_volume(np.arange(20) * 2.5, seed=1), AcquisitionNumber=2)
    scan = read_scan(save([as_enhanced(other + first)], tmp_path))
    assert_same(scan.volume, VOLUME)
    assert "frames 21 to 40" in scan.notes[0]


@pytest.mark.parametrize("per_rotation", [1, 4])
@pytest.mark.parametrize("spacing", ["even", "overlapping"])
def test_a_step_and_shoot_scan_is_one_stack(tmp_path, spacing, per_rotation):
    volume = small_volume(SPACINGS[spacing][0])
    datasets = as_datasets(volume)
    for index, dataset in enumerate(datasets):
        dataset.AcquisitionNumber = index // per_rotation
    scan = read_scan(save(datasets, tmp_path))
    assert_same(scan.volume, volume)
    assert scan.notes == scan.missing_images == ()


def test_an_abdomen_that_overlaps_a_chest_continues_it(tmp_path):
    chest = as_datasets(part(VOLUME, slice(8, 20)))
    abdomen = another_pass(chest, part(VOLUME, slice(0, 10)), AcquisitionNumber=2)
    assert_same(read_scan(save(chest + abdomen, tmp_path)).volume, VOLUME)


@pytest.mark.parametrize("number", [8, 9, 99, None])
def test_a_repeated_slice_is_taken_once(tmp_path, number):
    datasets = as_datasets(VOLUME)
    scan = read_scan(save([*datasets, new_instance(datasets[7], InstanceNumber=number)], tmp_path))
    assert_same(scan.volume, VOLUME)
    assert scan.notes == ("Left out 1 image: repeated position.",)


def test_a_second_copy_of_each_file_changes_nothing(tmp_path):
    scan = read_scan(save(as_datasets(VOLUME) * 2, tmp_path))
    assert_same(scan.volume, VOLUME)
    assert scan.notes == scan.missing_images == ()


def test_a_scout_and_an_object_with_no_pixels_are_left_out_of_the_series(tmp_path):
    datasets = as_datasets(VOLUME)
    scout = new_instance(datasets[0], ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    scout.ImageOrientationPatient = [1, 0, 0, 0, 0, -1]
    empty = new_instance(datasets[3], InstanceNumber=0)
    del empty.PixelData
    scan = read_scan(save([scout, empty, *datasets], tmp_path))
    assert_same(scan.volume, VOLUME)
    assert "scout" in scan.notes[0] and "001.dcm has no pixels" in scan.missing_images[0]
    assert scan.left_out == ()


def test_a_stretch_with_another_pixel_size_is_stated_as_not_examined(tmp_path):
    datasets = as_datasets(VOLUME)
    neck = another_pass(datasets, small_volume(50 + np.arange(8) * 2.5, pixel_mm=(3, 3)))
    scan = read_scan(save(datasets + neck, tmp_path))
    assert_same(scan.volume, VOLUME)
    assert [part.z_mm for part in scan.left_out] == [(48.75, 68.75)]
    assert "Left out 8 images: another matrix" in scan.notes[0]


@pytest.mark.parametrize("missing", [[7], [1], [18], [5, 6, 7, 8], [3, 12]])
def test_missing_slices_stay_a_gap(tmp_path, missing):
    kept = [index for index in range(20) if index not in missing]
    datasets = as_datasets(VOLUME)
    volume = read_scan(save([datasets[index] for index in kept], tmp_path)).volume
    assert_same(volume, part(VOLUME, kept))
    assert volume.geometry.gap_after.tolist() == (np.diff(kept) > 1).tolist()


def test_slices_over_five_millimetres_are_stated(tmp_path):
    assert read_scan(save(as_datasets(small_volume(thickness_mm=5)), tmp_path / "5")).notes == ()
    (note,) = read_scan(save(as_datasets(small_volume(thickness_mm=7.5)), tmp_path / "7")).notes
    assert "7.5 mm thick, over 5 mm" in note


def test_slices_that_do_not_touch_are_stated(tmp_path):
    (note,) = read_scan(save(as_datasets(VOLUME)[::2], tmp_path)).notes
    assert "2.5 mm thick but up to 5 mm apart" in note


def test_slices_that_shift_sideways_keep_their_own_positions(tmp_path):
    geometry = VOLUME.geometry
    positions = geometry.positions_lps_mm + np.outer(np.arange(20), [0, 0.8, 0])
    volume = Volume(
        VOLUME.hu, Geometry(positions, geometry.row_step_lps_mm, geometry.column_step_lps_mm, 2.5)
    )
    assert_same(read_scan(save(as_datasets(volume), tmp_path)).volume, volume)


@pytest.mark.parametrize(
    ("attributes", "reason"),
    [
        ({"PixelSpacing": None}, "Pixel Spacing"),
        ({"PixelSpacing": [0, 0]}, "Pixel Spacing"),
        ({"ImageOrientationPatient": None}, "Image Orientation"),
        ({"ImageOrientationPatient": [1, 0, 0, 1, 0, 0]}, "Image Orientation"),
    ],
    ids=str,
)
def test_geometry_is_never_guessed(tmp_path, attributes, reason):
    with pytest.raises(NoScan, match=reason) as caught:
        read_scan(save(as_datasets(VOLUME, **attributes), tmp_path))
    assert not caught.value.skipped


def test_files_of_two_series_are_refused(tmp_path):
    with pytest.raises(NoScan, match="2 series"):
        read_scan(save(as_datasets(VOLUME) + as_datasets(VOLUME), tmp_path))


def test_a_series_with_fewer_images_than_its_sender_counted_says_so():
    datasets = as_datasets(VOLUME, NumberOfSeriesRelatedInstances=20)
    assert judge(datasets).missing_images == ()
    assert judge(datasets[:12] + datasets[:8]).missing_images == (
        "INCOMPLETE SERIES: only 12 of its 20 images came. The rest were not examined.",
    )


def thin_then_thick(thin_z_mm):
    """1 mm slices up to z = 19, and then more of 5 mm than there are of those."""
    datasets = as_datasets(small_volume(np.r_[thin_z_mm, 22 + 5 * np.arange(25)], thickness_mm=5))
    for dataset in datasets[: len(thin_z_mm)]:
        dataset.SliceThickness = 1
    return datasets


def test_thick_slices_hide_no_gap_among_thin_ones(tmp_path):
    whole = read_scan(save(thin_then_thick(np.arange(20)), tmp_path / "whole"))
    assert (whole.volume.geometry.gap_after.any(), whole.notes) == (False, ())
    assert whole.volume.geometry.thickness_mm == 5
    geometry = read_scan(save(thin_then_thick(np.r_[0:9, 12:20]), tmp_path / "gap")).volume.geometry
    assert np.flatnonzero(geometry.gap_after).tolist() == [8]


def test_thick_slices_do_not_hide_that_thin_ones_lie_apart(tmp_path):
    (note,) = read_scan(save(thin_then_thick(np.arange(-17, 20, 4)), tmp_path)).notes
    assert "1 mm thick but up to 4 mm apart" in note
