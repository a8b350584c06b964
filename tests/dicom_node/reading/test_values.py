"""However the pixels are stored, the same Hounsfield units come out."""

import locale

import highdicom
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import uid
from pynetdicom.dsutils import split_dataset

from dicom_node.reading.formats import LOSSLESS_SYNTAXES, LOSSY_SYNTAXES
from dicom_node.reading.scan import NoScan, read_scan
from pipeline.imaging.volume import AIR_HU
from tests.dicom_node.reading.variants import (
    as_datasets,
    as_enhanced,
    assert_same,
    item,
    save,
    set_raw,
    small_volume,
    store,
    transcode,
    words,
)
from tests.peers.raw_scu import RawScu

VOLUME = small_volume([0, 2.5, 5])
STORAGE = {
    "signed 16": {"signed": True, "intercept": 0},
    "unsigned 16": {"signed": False, "intercept": -32768},
    "signed 12": {"signed": True, "bits": 12, "intercept": 1000},
    "unsigned 12": {"signed": False, "bits": 12},
}


def stored_as(**storage):
    datasets = as_datasets(VOLUME)
    for dataset, hu in zip(datasets, VOLUME.hu, strict=True):
        store(dataset, hu, **storage)
    return datasets


@pytest.mark.parametrize("storage", STORAGE)
@pytest.mark.parametrize("syntax", LOSSLESS_SYNTAXES, ids=lambda syntax: syntax.keyword)
def test_every_lossless_syntax_gives_the_same_volume(tmp_path, syntax, storage):
    paths = transcode(save(stored_as(**STORAGE[storage]), tmp_path), syntax)
    assert pydicom.dcmread(paths[0]).file_meta.TransferSyntaxUID == syntax
    scan = read_scan(paths)
    assert_same(scan.volume, VOLUME)
    assert scan.notes == ()


@pytest.mark.parametrize("syntax", LOSSY_SYNTAXES, ids=lambda syntax: syntax.keyword)
def test_a_lossy_syntax_gives_nearly_the_same_values_and_is_stated(tmp_path, syntax):
    scan = read_scan(transcode(save(stored_as(signed=False, bits=12), tmp_path), syntax))
    assert np.abs(scan.volume.hu - VOLUME.hu).max() <= 10
    assert "lossy compression" in scan.notes[0]


def test_lossy_compression_in_the_past_is_stated(tmp_path):
    assert "lossy" in read_scan(save(as_datasets(VOLUME, LossyImageCompression="01"), tmp_path)).notes[0]


def test_bits_above_those_stored_are_ignored(tmp_path):
    datasets = stored_as(signed=False, bits=12)
    for dataset in datasets:
        dataset.PixelData = (words(dataset) | 0x9000).tobytes()
    assert_same(read_scan(save(datasets, tmp_path)).volume, VOLUME)


def test_twelve_signed_bits_need_no_sign_extension_in_the_file(tmp_path):
    datasets = stored_as(**STORAGE["signed 12"])
    for dataset in datasets:
        dataset.PixelData = (words(dataset) & 0x0FFF).tobytes()
    assert_same(read_scan(save(datasets, tmp_path)).volume, VOLUME)


def test_stored_bits_may_lie_at_the_top_of_the_word(tmp_path):
    datasets = stored_as(signed=False, bits=12)
    for dataset in datasets:
        dataset.PixelData, dataset.HighBit = (words(dataset) << 4).tobytes(), 15
    assert_same(read_scan(save(datasets, tmp_path)).volume, VOLUME)


@pytest.mark.parametrize("storage", STORAGE)
@pytest.mark.parametrize("high_bit", [0, 7, 11, 15, 16])
def test_a_wrong_high_bit_changes_nothing(tmp_path, storage, high_bit):
    datasets = stored_as(**STORAGE[storage])
    for dataset in datasets:
        dataset.HighBit = high_bit
    assert_same(read_scan(save(datasets, tmp_path)).volume, VOLUME)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.JPEGLSLossless, uid.RLELossless])
def test_bits_stored_may_follow_each_slices_highest_value(tmp_path, syntax):
    volume = small_volume(np.arange(4) * 2.5)
    datasets = as_datasets(volume)
    for dataset, hu, highest in zip(datasets, volume.hu, [-990, -20, 1000, 1600], strict=True):
        np.minimum(hu, highest, out=hu)
        store(dataset, hu, signed=False, bits=int(hu.max() + 1024).bit_length())
    assert [dataset.BitsStored for dataset in datasets] == [6, 10, 11, 12]
    scan = read_scan(transcode(save(datasets, tmp_path), syntax))
    assert_same(scan.volume, volume)
    assert scan.missing_images == ()


@pytest.mark.parametrize("multi_frame", [False, True])
@pytest.mark.parametrize("spare", [bytes(2048), np.random.default_rng(0).bytes(128)], ids=["zeros", "junk"])
def test_spare_bytes_in_pixel_data_and_after_it_are_ignored(tmp_path, spare, multi_frame):
    datasets = [as_enhanced(as_datasets(VOLUME))] if multi_frame else as_datasets(VOLUME)
    for dataset in datasets:
        dataset.PixelData += spare
    paths = save(datasets, tmp_path)
    for path in paths:
        path.write_bytes(path.read_bytes() + spare)
    assert_same(read_scan(paths).volume, VOLUME)


@pytest.mark.parametrize("bare", [False, True])
@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.JPEGLossless])
def test_a_command_set_that_was_left_in_the_file_is_skipped(tmp_path, syntax, bare):
    paths = transcode(save(as_datasets(VOLUME), tmp_path), syntax)
    for path in paths:
        content, at = path.read_bytes(), split_dataset(path)[1]
        # Without the file's meta information, a compressed syntax cannot be known.
        start = b"" if bare and not syntax.is_compressed else content[:at]
        path.write_bytes(start + RawScu().command_set() + content[at:])
    assert_same(read_scan(paths).volume, VOLUME)


def test_each_slice_has_its_own_rescale(tmp_path):
    datasets = as_datasets(VOLUME)
    for dataset, hu, slope, intercept in zip(
        datasets, VOLUME.hu, [1, 0.5, 0.25], [-1024, 30, -3], strict=True
    ):
        store(dataset, hu, signed=True, slope=slope, intercept=intercept)
    assert_same(read_scan(save(datasets, tmp_path)).volume, VOLUME)


def test_values_beyond_sixteen_bits_saturate_and_do_not_wrap(tmp_path):
    datasets = as_datasets(VOLUME, RescaleSlope=40)
    hu = read_scan(save(datasets, tmp_path)).volume.hu
    np.testing.assert_array_equal(hu, np.clip(VOLUME.hu.astype(int) * 40, AIR_HU, 32767))


@pytest.mark.parametrize("syntax", [uid.ExplicitVRBigEndian, uid.ImplicitVRLittleEndian])
@pytest.mark.parametrize(
    ("storage", "vr", "padding"),
    [
        ({"signed": True}, "SS", -2000),
        ({"signed": True}, "US", 63536),
        ({"signed": True, "intercept": 0}, "SS", 32767),
        ({"signed": False}, "US", 65535),
        ({"signed": False, "bits": 12}, "US", 4095),
        ({"signed": False, "bits": 12}, "US", 63536),
    ],
)
def test_padding_becomes_air(tmp_path, storage, vr, padding, syntax):
    datasets = stored_as(**storage)
    for dataset in datasets:
        values = words(dataset).view("<u2").copy()
        values[:, :3, :3] = values[:, -3:, -3:] = padding & 0xFFFF
        dataset.PixelData = values.tobytes()
        dataset.add_new("PixelPaddingValue", vr, padding)
    expected = VOLUME.hu.copy()
    expected[:, :3, :3] = expected[:, -3:, -3:] = AIR_HU
    np.testing.assert_array_equal(read_scan(transcode(save(datasets, tmp_path), syntax)).volume.hu, expected)


def test_undeclared_negative_padding_in_unsigned_pixels_is_air_and_saturated_metal_is_not(tmp_path):
    datasets = stored_as(signed=False)
    expected = VOLUME.hu.copy()
    expected[:, :3, :3], expected[:, 10, 10] = AIR_HU, 32767
    for dataset in datasets:
        values = words(dataset).copy()
        values[:, :3, :3], values[:, 10, 10] = -2000 & 0xFFFF, 65535
        dataset.PixelData = values.tobytes()
    np.testing.assert_array_equal(read_scan(save(datasets, tmp_path)).volume.hu, expected)


@pytest.mark.parametrize("bits", [12, 16])
def test_signed_values_that_claim_to_be_unsigned_are_not_taken_for_metal(tmp_path, bits):
    datasets = as_datasets(VOLUME)
    for dataset, hu in zip(datasets, VOLUME.hu.copy(), strict=True):
        hu[6:16, 6:-6] = -800
        store(dataset, hu, signed=False, bits=bits, intercept=0)
    with pytest.raises(NoScan, match="Pixel Representation"):
        read_scan(save(datasets, tmp_path))


def test_a_padding_range_becomes_air(tmp_path):
    datasets = stored_as(signed=False)
    for dataset in datasets:
        values = words(dataset).copy()
        values[:, 10, 10:13] = [60000, 61000, 62000]
        dataset.PixelData = values.tobytes()
        dataset.add_new("PixelPaddingValue", "US", 61000)
        dataset.add_new("PixelPaddingRangeLimit", "US", 60000)
    assert read_scan(save(datasets, tmp_path)).volume.hu[1, 10, 10:13].tolist() == [AIR_HU, AIR_HU, 32767]


def test_tissue_that_happens_to_have_the_padding_value_stays_tissue(tmp_path):
    datasets = as_datasets(VOLUME)
    for dataset in datasets:
        dataset.add_new("PixelPaddingValue", "SS", 40)
    assert (VOLUME.hu == 40).any()
    assert_same(read_scan(save(datasets, tmp_path)).volume, VOLUME)


@pytest.mark.parametrize("syntax", LOSSLESS_SYNTAXES, ids=lambda syntax: syntax.keyword)
def test_enhanced_ct_gives_the_same_volume_and_names_each_frame(tmp_path, syntax):
    datasets = as_datasets(VOLUME)
    store(datasets[1], VOLUME.hu[1], signed=True, intercept=-500)
    scan = read_scan(transcode(save([as_enhanced([datasets[i] for i in (2, 0, 1)])], tmp_path), syntax))
    assert_same(scan.volume, VOLUME)
    assert [each.frame_number for each in scan.source.slices] == [2, 3, 1]


def test_enhanced_ct_may_come_as_several_objects(tmp_path):
    volume = small_volume()
    datasets = as_datasets(volume)
    scan = read_scan(save([as_enhanced(datasets[7:]), as_enhanced(datasets[:7])], tmp_path))
    assert_same(scan.volume, volume)
    assert [each.frame_number for each in scan.source.slices] == [*range(1, 8), *range(1, 6)]


@pytest.mark.filterwarnings("ignore")
def test_legacy_converted_ct_gives_the_same_volume(tmp_path):
    datasets = as_datasets(VOLUME, ContentDate="20240101", ContentTime="120000")
    store(datasets[1], VOLUME.hu[1], signed=True, intercept=-500)
    converted = highdicom.legacy.LegacyConvertedEnhancedCTImage(
        datasets, uid.generate_uid(), 2, uid.generate_uid(), 1
    )
    scan = read_scan(save([converted], tmp_path))
    assert_same(scan.volume, VOLUME)
    assert sorted(each.frame_number for each in scan.source.slices) == [1, 2, 3]


@pytest.mark.parametrize("units", [None, "HU", "Houndsfield Unit", "hu"])
def test_the_usual_spellings_of_hu_are_taken(tmp_path, units):
    assert_same(read_scan(save(as_datasets(VOLUME, RescaleType=units), tmp_path)).volume, VOLUME)


@pytest.mark.parametrize("units", ["US", "us", "Unspecified", "NONE"])
def test_an_original_with_unspecified_units_is_taken_and_says_so(tmp_path, units):
    scan = read_scan(save(as_datasets(VOLUME, RescaleType=units), tmp_path))
    assert scan.notes == ("Rescale Type is unspecified; the values were taken as Hounsfield units.",)


@pytest.mark.parametrize(
    "attributes",
    [
        {"RescaleIntercept": None},
        {"RescaleSlope": None},
        {"RescaleSlope": 0},
        {"RescaleIntercept": ""},
        {"BitsStored": 8, "HighBit": 7},
        {"RescaleIntercept": 1024},
    ],
    ids=str,
)
def test_a_scan_whose_hu_cannot_be_known_is_not_read(tmp_path, attributes):
    with pytest.raises(NoScan, match="Hounsfield units cannot be known") as caught:
        read_scan(save(as_datasets(VOLUME, **attributes), tmp_path))
    assert not caught.value.skipped


def written_by_simpleitk(values, folder):
    writer, image = sitk.ImageFileWriter(), sitk.GetImageFromArray(values.astype(np.int16))
    writer.KeepOriginalImageUIDOn()
    our_locale = locale.setlocale(locale.LC_ALL)
    for z in range(len(values)):
        section = image[:, :, z]
        tags = {"0008|0060": "CT", "0008|0008": r"DERIVED\SECONDARY", "0020|0032": rf"0\0\{z}"}
        for tag, value in (tags | {"0020|000d": "1.2.3", "0020|000e": "1.2.4"}).items():
            section.SetMetaData(tag, value)
        writer.SetFileName(folder / f"{z}.dcm")
        writer.Execute(section)
    locale.setlocale(locale.LC_ALL, our_locale)  # The writer leaves it at "C", in which text is ASCII.
    assert pydicom.dcmread(folder / "0.dcm").RescaleType == "US"
    return sorted(folder.iterdir())


def test_a_derived_series_with_unspecified_units_is_taken_if_it_looks_like_ct(tmp_path):
    scan = read_scan(written_by_simpleitk(VOLUME.hu, tmp_path))
    np.testing.assert_array_equal(scan.volume.hu, VOLUME.hu)
    assert scan.notes == ("Rescale Type is unspecified; the values were taken as Hounsfield units.",)


@pytest.mark.parametrize(
    "values",
    [VOLUME.hu.clip(-160, 240) * 0.6 + 96, VOLUME.hu.clip(0), (VOLUME.hu + 400) * 2, VOLUME.hu / 1000],
    ids=["windowed", "a material map", "standardised", "normalised"],
)
def test_a_derived_series_with_unspecified_units_is_not_taken_otherwise(tmp_path, values):
    with pytest.raises(NoScan, match="its values are not those of CT"):
        read_scan(written_by_simpleitk(values, tmp_path))


def test_a_map_is_known_by_its_real_world_units(tmp_path):
    mapping = item(MeasurementUnitsCodeSequence=[item(CodeValue="mg/mL")])
    datasets = as_datasets(VOLUME, RescaleType="US", RealWorldValueMappingSequence=[mapping])
    with pytest.raises(NoScan, match=r"not Hounsfield units \(mg/mL\)"):
        read_scan(save(datasets, tmp_path))


def test_decimal_commas_are_read_as_points(tmp_path):
    datasets = as_datasets(VOLUME)
    for dataset in datasets:
        set_raw(
            dataset,
            "ImagePositionPatient",
            "\\".join(map(str, dataset.ImagePositionPatient)).replace(".", ",").encode(),
        )
        set_raw(dataset, "RescaleSlope", b"1,0")
    assert_same(read_scan(save(datasets, tmp_path)).volume, VOLUME)
