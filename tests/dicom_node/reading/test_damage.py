"""A broken file names itself, and input past a limit is refused before memory is set aside."""

import struct
import tracemalloc

import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate, generate_frames

from dicom_node.reading.errors import ReadError
from dicom_node.reading.formats import LOSSLESS_SYNTAXES
from dicom_node.reading.headers.files import read_header
from dicom_node.reading.limits import MAX_HEADER_BYTES, MAX_OBJECT_BYTES, MAX_SLICES
from dicom_node.reading.scan import NoScan, read_scan
from dicom_node.reading.series.assessment import Eligibility, assess_series
from tests.dicom_node.reading.variants import (
    as_datasets,
    as_enhanced,
    assert_same,
    part,
    save,
    small_volume,
    transcode,
)

VOLUME = small_volume(np.arange(8) * 2.5)
ALL_BUT_THE_FOURTH = [0, 1, 2, 4, 5, 6, 7]
COMPRESSED = [syntax for syntax in LOSSLESS_SYNTAXES if syntax.is_compressed]


@pytest.fixture
def paths(tmp_path):
    return save(as_datasets(VOLUME), tmp_path)


def change_stream(path, change):
    dataset = pydicom.dcmread(path)
    (stream,) = generate_frames(dataset.PixelData, number_of_frames=1)
    dataset.PixelData = encapsulate([change(stream)])
    dataset.save_as(path)


def assert_the_fourth_is_a_named_gap(paths):
    scan = read_scan(paths)
    assert_same(scan.volume, part(VOLUME, ALL_BUT_THE_FOURTH))
    assert np.flatnonzero(scan.volume.geometry.gap_after).tolist() == [2]
    assert len(scan.source.slices) == 7
    (note,) = scan.missing_images
    assert note.startswith("Left out 1 image: 003.dcm ")


@pytest.mark.parametrize("syntax", LOSSLESS_SYNTAXES, ids=lambda syntax: syntax.keyword)
def test_a_truncated_file_names_itself_and_leaves_a_gap(paths, syntax):
    whole = transcode([paths[3]], syntax)[0].read_bytes()
    for length in [0, 100, 140, *range(200, len(whole) - 10, 211)]:
        paths[3].write_bytes(whole[:length])
        assert_the_fourth_is_a_named_gap(paths)


@pytest.mark.parametrize("syntax", COMPRESSED, ids=lambda syntax: syntax.keyword)
@pytest.mark.parametrize(
    "change",
    [lambda stream: stream[: len(stream) // 2], lambda stream: bytes(len(stream))],
    ids=["cut short", "zeroed"],
)
def test_a_broken_stream_in_a_whole_file_names_itself(paths, syntax, change):
    change_stream(transcode([paths[3]], syntax)[0], change)
    assert_the_fourth_is_a_named_gap(paths)


def test_a_stream_that_decodes_to_nonsense_names_itself(paths):
    change_stream(
        transcode([paths[3]], uid.JPEGLossless)[0], lambda stream: stream[:300] + bytes(300) + stream[600:]
    )
    assert_the_fourth_is_a_named_gap(paths)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.JPEGLSLossless, uid.JPEG2000Lossless])
def test_a_matrix_that_is_not_the_pixels_own_is_refused(paths, syntax):
    for path in transcode(paths[:2], syntax):
        dataset = pydicom.dcmread(path)
        dataset.Rows, dataset.Columns = (16, 16) if syntax == uid.ExplicitVRLittleEndian else (40, 32)
        dataset.save_as(path)
    with pytest.raises(NoScan, match=r"00[01].dcm is corrupt"):
        read_scan(paths[:2])


@pytest.mark.parametrize("matrix", [(32, 39), (32, 38), (31, 39), (30, 30)])
def test_too_few_columns_are_not_taken_for_spare_bytes(paths, matrix):
    with pytest.raises(NoScan, match=r"000.dcm is corrupt"):
        read_scan([claim(paths[0], Rows=matrix[0], Columns=matrix[1])])


def test_a_broken_last_slice_is_stated_as_not_examined(paths):
    paths[-1].write_bytes(paths[-1].read_bytes()[:-500])
    assert [part.z_mm for part in read_scan(paths).left_out] == [(16.25, 18.75)]


def test_a_sound_copy_stands_in_for_a_truncated_one(paths, tmp_path):
    (tmp_path / "cut").write_bytes(paths[3].read_bytes()[:-500])
    scan = read_scan([tmp_path / "cut", *paths])
    assert_same(scan.volume, VOLUME)
    assert scan.notes == scan.missing_images == ()


def test_a_series_of_broken_files_is_unusable_not_skipped(paths):
    assessment = assess_series([read_header(path.read_bytes()[:-500], name=path.name) for path in paths])
    assert assessment.eligibility is Eligibility.UNUSABLE
    assert assessment.reason.count("is truncated") == 5 and assessment.reason.endswith("and 3 more")


def test_a_file_that_has_gone_names_itself(paths):
    paths[3].unlink()
    assert_the_fourth_is_a_named_gap(paths)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("multi_frame", [False, True])
def test_random_damage_to_a_header_never_raises_anything_but_a_reason(tmp_path, multi_frame):
    datasets = as_datasets(part(VOLUME, slice(3)))
    paths = save([as_enhanced(datasets)] if multi_frame else datasets, tmp_path)
    whole = paths[0].read_bytes()
    rng = np.random.default_rng(0)
    read = 0
    for _ in range(400):
        data = np.frombuffer(whole, np.uint8).copy()
        data[rng.integers(132, whole.index(b"\xe0\x7f\x10\x00") + 12, 2)] = rng.integers(0, 256, 2)
        paths[0].write_bytes(data.tobytes())
        try:
            read += len(read_scan(paths).volume.hu) > 0
        except NoScan as error:
            assert str(error)
    assert 50 < read < 400


def refused_within(megabytes, paths, reason):
    tracemalloc.start()
    try:
        with pytest.raises(NoScan, match=reason) as caught:
            read_scan(paths)
        assert tracemalloc.get_traced_memory()[1] < megabytes * 2**20
        assert not caught.value.skipped
    finally:
        tracemalloc.stop()


def claim(path, **attributes):
    dataset = pydicom.dcmread(path)
    dataset.update(attributes)
    dataset.save_as(path)
    return path


def test_a_matrix_past_the_limit_is_refused_at_once(paths):
    path = claim(transcode(paths[:1], uid.JPEGLSLossless)[0], Rows=60000, Columns=60000)
    refused_within(2, [path], "the matrix is 60000 x 60000; the limit is 4096 x 4096")


def test_a_frame_count_past_the_limit_is_refused_at_once(tmp_path):
    (path,) = save([as_enhanced(as_datasets(VOLUME))], tmp_path)
    refused_within(
        2, [claim(path, NumberOfFrames=2_000_000_000)], "2,000,000,000 frames; the limit is 20,000"
    )


def test_an_object_past_the_limit_is_refused_at_once(paths):
    with paths[0].open("r+b") as file:
        file.truncate(MAX_OBJECT_BYTES + 2**30)
    refused_within(2, paths[:1], "000.dcm is 9.0 GiB; the limit is 8 GiB")


def test_a_header_past_the_limit_is_refused_at_once(paths):
    data = paths[0].read_bytes()
    with paths[0].open("wb") as file:
        file.write(data[: data.index(b"\xe0\x7f\x10\x00")])
        file.write(struct.pack("<HH2sHL", 0x0029, 0x1010, b"OB", 0, MAX_HEADER_BYTES))
        file.truncate(2 * MAX_HEADER_BYTES)
    refused_within(2, paths[:1], "header over the limit of 128 MiB")


def test_a_stream_that_claims_a_huge_picture_is_not_decoded(paths):
    def enlarge(stream):
        return stream[:8] + struct.pack(">LL", 60000, 60000) + stream[16:]

    change_stream(transcode(paths[:1], uid.JPEG2000Lossless)[0], enlarge)
    refused_within(2, paths[:1], "000.dcm is corrupt")


def stack_of(path, count, matrix):
    header = read_header(path)
    pixels = header.pixels.model_copy(update={"rows": matrix, "columns": matrix})
    frames = [header.frames[0].model_copy(update={"position_lps_mm": (0, 0, z / 2)}) for z in range(count)]
    return [header.model_copy(update={"frames": tuple(frames), "pixels": pixels})]


def test_slices_and_voxels_have_limits_above_a_whole_body_scan(paths):
    assert assess_series(stack_of(paths[0], 4000, 1024)).eligibility is Eligibility.ELIGIBLE
    assert (
        "20,001 slices; the limit is 20,000" in assess_series(stack_of(paths[0], MAX_SLICES + 1, 64)).reason
    )
    assert "31.2 GiB; the limit is 16 GiB" in assess_series(stack_of(paths[0], 1000, 4096)).reason


def test_an_object_that_names_no_series_is_an_error(tmp_path):
    (path,) = save(as_datasets(VOLUME, SeriesInstanceUID=None)[:1], tmp_path)
    with pytest.raises(ReadError, match=r"000\.dcm has no Series Instance UID"):
        read_header(path)


def test_a_syntax_that_cannot_be_decoded_is_named(paths):
    dataset = pydicom.dcmread(transcode(paths[:1], uid.JPEGLSLossless)[0])
    dataset.file_meta.TransferSyntaxUID = uid.MPEG2MPML
    dataset.save_as(paths[0])
    with pytest.raises(NoScan, match="cannot be decoded: MPEG2"):
        read_scan(paths[:1])
