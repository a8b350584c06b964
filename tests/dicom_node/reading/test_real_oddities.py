"""What real scanners and archives sent, held against readers that are not ours."""

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from dicom_node.reading.folder import find_series
from dicom_node.reading.pixels.plausibility import lacks_intercept
from dicom_node.reading.scan import read_scan
from dicom_node.reading.series.assessment import Eligibility
from pipeline.imaging.volume import AIR_HU
from tests.shared_ct import SHARED_CT, needs_shared_ct

pytestmark = needs_shared_ct
ODD = SHARED_CT / "odd"


def hu_by_itk(path):
    return np.maximum(sitk.GetArrayFromImage(sitk.ReadImage(path))[0], AIR_HU)


@pytest.mark.parametrize(
    ("folder", "reasons"),
    [
        ("localizer", ["a scout (localizer) image"]),
        ("dose-screen", ["a dose report"]),
        ("reformats", ["a coronal reformat, not axial", "a sagittal reformat, not axial"]),
        ("enhanced-head", ["a map whose values are not Hounsfield units"]),
    ],
)
def test_skipped_with_the_reason(folder, reasons):
    assessments = [series.assessment for series in find_series(ODD / folder).series]
    assert {assessment.eligibility for assessment in assessments} == {Eligibility.SKIPPED}
    assert sorted(assessment.reason for assessment in assessments) == reasons


def test_one_slice_in_ten_syntaxes_has_the_same_hu():
    expected = hu_by_itk(ODD / "codecs" / "ImplicitVRLittleEndian.dcm")
    scans = {path.stem: read_scan([path]) for path in (ODD / "codecs").iterdir()}
    errors = {name: np.abs(scan.volume.hu[0] - expected).max() for name, scan in scans.items()}
    assert len(errors) == 10
    assert {name: error for name, error in errors.items() if error} == {
        "JPEG2000": 5,
        "JPEGLSNearLossless": 1,
    }
    assert {name for name, scan in scans.items() if scan.notes} == {"JPEG2000", "JPEGLSNearLossless"}


@pytest.mark.parametrize("folder", ["odd/tilted-phantom", "odd/prone", "scans/cptac-pda-00189"])
def test_each_slice_has_the_values_and_the_place_that_itk_gives_it(folder):
    paths = {pydicom.dcmread(path).SOPInstanceUID: path for path in (SHARED_CT / folder).iterdir()}
    scan = read_scan(paths.values())
    assert (len(scan.volume.hu), scan.notes) == (len(paths), ())
    for index in range(0, len(paths), 4):
        path = paths[scan.source.slices[index].header.sop_instance_uid]
        np.testing.assert_array_equal(scan.volume.hu[index], hu_by_itk(path))
        expected = sitk.ReadImage(path).TransformIndexToPhysicalPoint((100, 400, 0))
        np.testing.assert_allclose(scan.volume.geometry.to_lps((index, 400, 100)), expected, atol=1e-3)


def test_a_lost_intercept_is_noticed_and_a_tight_view_of_dense_bone_is_not_taken_for_one():
    hu = read_scan(sorted((SHARED_CT / "scans" / "crlm-1004").iterdir())[:8]).volume.hu
    assert lacks_intercept(hu + 1024)
    assert not lacks_intercept(hu)
    assert not lacks_intercept(2 * hu[hu > 150][:4096].reshape(1, 64, 64))


def test_of_two_phases_one_is_taken_and_named():
    scan = read_scan((ODD / "two-phases").iterdir())
    assert [each.header.frames[0].acquisition_number for each in scan.source.slices] == [1] * 28
    assert "acquisition 1, images 27 to 54" in scan.notes[0]
