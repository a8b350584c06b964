import pytest

from dicom_node.results.document.same_patient import why_no_prior_of

STUDY = {
    "PatientID": "A1",
    "IssuerOfPatientID": "NORTH",
    "PatientBirthDate": "19500102",
    "PatientSex": "M",
    "StudyDate": "20260601",
    "StudyTime": "1030",
}


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"StudyDate": "20260301", "StudyTime": "2300"}, None),
        ({"StudyTime": "103000.25"}, None),
        ({"StudyDate": ""}, None),
        ({"IssuerOfPatientID": "", "PatientBirthDate": "", "PatientSex": ""}, None),
        ({"PatientBirthDate": "1950.01.02", "PatientSex": "m"}, None),
        ({"PatientID": "a1"}, "the patient ID differs"),
        ({"PatientID": ""}, "a study without a patient ID cannot be matched with another"),
        ({"IssuerOfPatientID": "SOUTH"}, "the issuer of the patient ID differs"),
        ({"PatientBirthDate": "19500201"}, "the birth date differs"),
        ({"PatientSex": "F"}, "the sex differs"),
        ({"StudyDate": "20260602", "StudyTime": ""}, "it is later than this scan"),
        ({"StudyTime": "1031"}, "it is later than this scan"),
    ],
)
def test_a_prior_is_of_the_same_patient_and_not_later(changes, reason):
    assert why_no_prior_of(STUDY, STUDY | changes) == reason


def test_two_studies_without_a_patient_id_do_not_match():
    assert why_no_prior_of(STUDY | {"PatientID": ""}, STUDY | {"PatientID": ""})
