"""What is not axial CT is skipped, each kind with its reason."""

import pytest
from pydicom import uid

from dicom_node.reading.series.assessment import Eligibility
from tests.dicom_node.reading.variants import as_datasets, as_enhanced, judge, small_volume

VOLUME = small_volume([0, 2.5, 5])


def typed(text):
    return {"ImageType": text.split("\\")}


@pytest.mark.parametrize(
    ("attributes", "reason"),
    [
        (typed(r"ORIGINAL\PRIMARY\LOCALIZER"), "scout"),
        (typed(r"DERIVED\SECONDARY\OTHER\CT_SOM5 PROT"), "dose report"),
        (typed(r"DERIVED\SECONDARY\SCREEN SAVE"), "screen capture"),
        (typed(r"DERIVED\SECONDARY\REFORMATTED\MIP"), "MIP"),
        (typed(r"DERIVED\PRIMARY\AXIAL\CT_SOM5 MIP"), "MIP"),
        (typed(r"DERIVED\SECONDARY\AXIAL\CSA MIP THIN"), "MIP"),
        (typed(r"DERIVED\PRIMARY\MPR") | {"SeriesDescription": "Lung Ax_MIP 8/4"}, "MIP"),
        (typed(r"DERIVED\PRIMARY\AXIAL\MAT_REMOVED"), "not Hounsfield units"),
        (typed(r"DERIVED\PRIMARY\AXIAL\EFF_ATOMIC_NUM"), "not Hounsfield units"),
        (typed(r"ORIGINAL\PRIMARY\AXIAL\GSI MD"), "not Hounsfield units"),
        ({"SeriesDescription": "2.5mm Iodine(Water) 70keV"}, "not Hounsfield units"),
        ({"SeriesDescription": "Calcium Suppression 25 Index[HU*]"}, "not Hounsfield units"),
        (typed(r"DERIVED\PRIMARY\AXIAL") | {"SeriesDescription": "DE Iodine map"}, "not Hounsfield units"),
        ({"RescaleType": "MGML"}, "not Hounsfield units (MGML)"),
        ({"RescaleType": "HU_MOD"}, "not Hounsfield units (HU_MOD)"),
        ({"ImageOrientationPatient": [1, 0, 0, 0, 0, -1]}, "coronal reformat"),
        ({"ImageOrientationPatient": [0, 1, 0, 0, 0, -1]}, "sagittal reformat"),
        ({"ImageOrientationPatient": [1, 0, 0, 0, 0.7071, -0.7071]}, "oblique reformat"),
        ({"SamplesPerPixel": 3}, "colour picture"),
        ({"SOPClassUID": uid.SecondaryCaptureImageStorage}, "screen capture"),
        ({"SOPClassUID": uid.XRayRadiationDoseSRStorage, "Modality": "SR"}, "dose report"),
        ({"SOPClassUID": uid.MRImageStorage, "Modality": "MR"}, "not CT: modality MR, MR Image"),
        ({"SOPClassUID": "1.2.3.4", "Modality": None}, "not CT"),
        ({"Modality": "PT"}, "not CT: modality PT"),
        ({"SOPClassUID": uid.SegmentationStorage, "Manufacturer": "spinecad"}, "spinecad's own"),
    ],
    ids=str,
)
def test_skipped_with_the_reason(attributes, reason):
    assessment = judge(as_datasets(VOLUME, **{"Manufacturer": "Acme", **attributes}))
    assert assessment.eligibility is Eligibility.SKIPPED
    assert reason in assessment.reason


def test_an_enhanced_mip_is_known_by_its_technique():
    enhanced = as_enhanced(as_datasets(VOLUME))
    frame_type = enhanced.SharedFunctionalGroupsSequence[0].CTImageFrameTypeSequence[0]
    frame_type.VolumeBasedCalculationTechnique = "MAX_IP"
    assert "MIP" in judge([enhanced]).reason


@pytest.mark.parametrize(
    "attributes",
    [
        typed(r"DERIVED\SECONDARY\PROCESSED"),
        typed(r"DERIVED\PRIMARY\AXIAL\CT_SOM5 MPR"),
        typed(r"ORIGINAL\PRIMARY\AXIAL\VMI"),
        {"ImageType": None},
        {"SeriesDescription": "CTPA for iodine map"},
        typed(r"DERIVED\PRIMARY\AXIAL") | {"SeriesDescription": "Iodine 350 mg/ml, oral (water)"},
        {"SeriesDescription": "CTA source for MIP"},
        {"ImageOrientationPatient": [1, 0, 0, 0, 0.866, 0.5]},
        {"PhotometricInterpretation": "MONOCHROME1"},
    ],
    ids=str,
)
def test_axial_ct_is_eligible(attributes):
    assessment = judge(as_datasets(VOLUME, **attributes))
    assert (assessment.eligibility, assessment.reason, len(assessment.stack.slices)) == (
        Eligibility.ELIGIBLE,
        None,
        3,
    )
