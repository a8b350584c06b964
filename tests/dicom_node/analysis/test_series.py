"""The whole cascade on a stretch of a real scan, which gives the same lesion however it comes."""

import numpy as np
import pytest
from pydicom import uid
from scipy import ndimage as ndi

from dicom_node.analysis.series import analyse_series
from dicom_node.reading.scan import read_scan
from pipeline.findings import Outcome
from pipeline.imaging.geometry import Geometry
from pipeline.imaging.volume import AIR_HU, Volume
from pipeline.model import load_model
from tests.dicom_node.reading.variants import as_datasets, as_enhanced, part, save, store, transcode
from tests.shared_ct import SHARED_CT, needs_shared_ct

pytestmark = needs_shared_ct

FOCUS_LPS_MM = np.array([-21, 66, -313])
# The first slice of the 110 mm around the focus, and the one after the last.
LOW_MM, HIGH_MM = -366.47, -256.5


@pytest.fixture(scope="module")
def model():
    return load_model()


@pytest.fixture(scope="module")
def whole():
    return read_scan((SHARED_CT / "scans" / "hcc-009").iterdir()).volume


@pytest.fixture(scope="module")
def stretch(whole):
    return part(whole, abs(whole.geometry.heights_mm - FOCUS_LPS_MM[2]) < 55)


@pytest.fixture(scope="module")
def expected(stretch, model, tmp_path_factory):
    findings = analyse_series(save(as_datasets(stretch), tmp_path_factory.mktemp("plain")), model).findings
    assert distances_mm(findings, FOCUS_LPS_MM).min() < 5
    return findings


def distances_mm(findings, point):
    assert findings.lesions, findings.reason or "no lesion was found"
    return np.linalg.norm([np.subtract(each.centre_lps_mm, point) for each in findings.lesions], axis=1)


def assert_same_lesions(findings, expected, *, within_mm, volume_within):
    assert len(findings.lesions) == len(expected.lesions)
    for lesion in expected.lesions:
        distances = distances_mm(findings, lesion.centre_lps_mm)
        assert distances.min() <= within_mm
        volume_ml = findings.lesions[distances.argmin()].measurements.volume_ml
        assert volume_ml == pytest.approx(lesion.measurements.volume_ml, rel=volume_within)


def turned(volume, *, transpose=False, flip_rows=False, flip_columns=False):
    hu, geometry = volume.hu, volume.geometry
    positions, row, column = geometry.positions_lps_mm, geometry.row_step_lps_mm, geometry.column_step_lps_mm
    if flip_rows:
        hu, positions, row = hu[:, ::-1], positions + row * (hu.shape[1] - 1), -row
    if flip_columns:
        hu, positions, column = hu[:, :, ::-1], positions + column * (hu.shape[2] - 1), -column
    if transpose:
        hu, row, column = hu.transpose(0, 2, 1), column, row
    return Volume(hu, Geometry(positions, row, column, geometry.thickness_mm))


def rescanned(
    volume, *, z_mm=np.r_[LOW_MM:HIGH_MM:2.5], thickness_mm=2.5, pixel_mm=(0.742, 0.742), tilt_degrees=0
):
    """The 150 mm around the focus, sampled as another protocol would have."""
    tilt = np.radians(tilt_degrees)
    row, column = np.array([0, np.cos(tilt), np.sin(tilt)]) * pixel_mm[0], np.array([pixel_mm[1], 0, 0])
    shape = (len(z_mm), round(150 / pixel_mm[0]), round(150 / pixel_mm[1]))
    corner = np.array([-10, 75, 0]) - row * shape[1] / 2 - column * shape[2] / 2
    geometry = Geometry(corner + np.outer(z_mm, [0, 0, 1]), row, column, thickness_mm)
    # Both grids are affine, but for the steps between the new slices.
    source = volume.geometry
    matrix = (source.to_index([row, column]) - source.to_index((0, 0, 0))).T
    hu = [
        ndi.affine_transform(
            volume.hu, np.c_[np.zeros(3), matrix], offset, (1, *shape[1:]), order=1, mode="nearest"
        )
        for offset in source.to_index(geometry.positions_lps_mm)
    ]
    return Volume(np.concatenate(hu), geometry)


def test_storage_order_and_headers_change_nothing(stretch, model, expected, tmp_path):
    datasets = as_datasets(stretch, PatientID=None)
    for index, (dataset, hu) in enumerate(zip(datasets, stretch.hu, strict=True)):
        store(dataset, hu, signed=False, intercept=AIR_HU - index)
    paths = transcode(save([as_enhanced(datasets[::-1])], tmp_path), uid.HTJ2KLossless)
    findings = analyse_series(paths, model).findings
    assert findings.candidates == expected.candidates
    assert_same_lesions(findings, expected, within_mm=0, volume_within=0)


@pytest.mark.parametrize(
    "turn",
    [
        {"flip_columns": True},
        {"flip_rows": True, "flip_columns": True},
        {"transpose": True, "flip_rows": True},
    ],
    ids=["feet first", "prone", "on its side"],
)
def test_the_same_voxels_turned_give_the_same_lesions(stretch, model, expected, tmp_path, turn):
    findings = analyse_series(save(as_datasets(turned(stretch, **turn)), tmp_path), model).findings
    assert_same_lesions(findings, expected, within_mm=1.1, volume_within=0.05)


def test_positions_that_jitter_by_rounding_give_the_same_lesions(stretch, model, expected, tmp_path):
    datasets = as_datasets(stretch)
    for dataset, error in zip(datasets, np.random.default_rng(0).uniform(-0.05, 0.05, (99, 3)), strict=False):
        dataset.ImagePositionPatient = np.round(dataset.ImagePositionPatient + error, 2).tolist()
    findings = analyse_series(save(datasets, tmp_path), model).findings
    assert_same_lesions(findings, expected, within_mm=2.6, volume_within=0.1)
    assert len(findings.not_examined) == len(expected.not_examined)


@pytest.mark.parametrize(
    "protocol",
    [
        {},
        {"pixel_mm": (0.6, 0.9)},
        {"pixel_mm": (0.371, 0.371)},
        {"tilt_degrees": 20},
        {"z_mm": np.r_[LOW_MM:HIGH_MM:1.25]},
        {"z_mm": np.r_[LOW_MM:-311.5:1.25, -311.47:HIGH_MM:2.5]},
        {"z_mm": np.r_[LOW_MM:HIGH_MM:0.5], "thickness_mm": 0.5},
    ],
    ids=["small field", "oblong pixels", "1024 matrix", "tilt", "overlap", "uneven", "0.5 mm"],
)
def test_another_protocol_gives_the_same_lesions(whole, model, expected, tmp_path, protocol):
    analysis = analyse_series(save(as_datasets(rescanned(whole, **protocol)), tmp_path), model)
    # One lesion is a plaque under two slices thick, so half a slice more or less is 30% of it.
    assert_same_lesions(analysis.findings, expected, within_mm=3, volume_within=0.3)
    for lesion in analysis.findings.lesions:
        hu = analysis.volume.hu[lesion.outline.box][lesion.outline.mask]
        voxel_ml = analysis.volume.geometry.voxel_ml[lesion.outline.indices_zyx[:, 0]]
        assert np.average(hu, weights=voxel_ml) == pytest.approx(lesion.measurements.mean_hu, abs=1)


def test_a_series_at_40_kev_gives_the_lesions_of_a_conventional_one(stretch, model, expected, tmp_path):
    # Not the conversion's own curve: it rises from water, and ends where a 12-bit scale does.
    at_40_kev = Volume(
        np.minimum(stretch.hu + 1.3 * stretch.hu.clip(0), 3071).astype(np.int16), stretch.geometry
    )
    datasets = as_datasets(at_40_kev, SeriesDescription="MonoE 40keV[HU]")
    findings = analyse_series(save(datasets, tmp_path), model).findings
    focus, usual = (each.lesions[distances_mm(each, FOCUS_LPS_MM).argmin()] for each in (findings, expected))
    assert distances_mm(findings, FOCUS_LPS_MM).min() < 5
    assert focus.measurements.mean_hu == pytest.approx(usual.measurements.mean_hu, rel=0.15)
    assert not focus.measurements.possible_bone_island
    assert (findings.pattern, findings.not_examined) == ("focal", expected.not_examined)
    assert "40 keV" in findings.notes[0]


def test_a_short_stretch_is_analysed_and_shows_the_focus(whole, model, tmp_path):
    short = part(whole, abs(whole.geometry.heights_mm - FOCUS_LPS_MM[2]) < 25)
    findings = analyse_series(save(as_datasets(short), tmp_path), model).findings
    assert findings.examined_mm == pytest.approx(50, abs=3)
    assert distances_mm(findings, FOCUS_LPS_MM).min() < 5


def test_missing_slices_are_stated_and_the_rest_is_analysed(stretch, model, tmp_path):
    z_mm = stretch.geometry.heights_mm
    missing = (z_mm > -350) & (z_mm < -338)
    findings = analyse_series(save(as_datasets(part(stretch, ~missing)), tmp_path), model).findings
    assert distances_mm(findings, FOCUS_LPS_MM).min() < 5
    gap = (z_mm[missing][0] - 1.25, z_mm[missing][-1] + 1.25)
    assert any(each.z_mm == pytest.approx(gap, abs=1.5) for each in findings.not_examined)
    assert not any(low < z < high for z in z_mm[missing] for low, high in findings.examined_z_mm)


def test_what_reading_left_out_reaches_the_findings(stretch, model, tmp_path):
    paths = save(as_datasets(stretch, LossyImageCompression="01"), tmp_path)
    paths[-1].write_bytes(paths[-1].read_bytes()[:9000])
    stages = []
    findings = analyse_series(paths, model, threshold=0.25, on_stage=stages.append).findings
    assert "lossy" in findings.notes[0] and f"{paths[-1].name} is truncated" in findings.missing_images[0]
    top = stretch.geometry.heights_mm[-1]
    assert findings.not_examined[-1].z_mm == pytest.approx((top - 1.25, top + 1.25), abs=0.01)
    assert (findings.threshold, stages[0], next(iter(findings.seconds))) == (0.25, "read", "read")


def test_a_scan_with_no_spine_is_not_analysed_and_says_so(model):
    analysis = analyse_series((SHARED_CT / "odd" / "tilted-phantom").iterdir(), model)
    assert (analysis.findings.outcome, analysis.skipped) == (Outcome.NOT_ANALYSED, False)
    assert "spine" in analysis.findings.reason


def test_a_skipped_series_keeps_its_source_and_is_marked_as_skipped(model):
    analysis = analyse_series((SHARED_CT / "odd" / "localizer").iterdir(), model)
    assert (analysis.findings.outcome, analysis.skipped, analysis.volume) == (
        Outcome.NOT_ANALYSED,
        True,
        None,
    )
    assert analysis.source.dataset.SeriesNumber == 100
