"""Whether one study may serve as another's prior, going by their headers. The bones are checked later."""

import re

from dicom_node.reading.headers.header import Identity
from dicom_node.results.document.patient_and_study import StudyAttributes


def why_not_same_patient(one: Identity, other: Identity) -> str | None:
    """A phrase that says why two studies may be of different people, or None. It quotes no value.

    Both need the same patient ID. Issuer, birth date and sex must agree where both have them: scanners leave
    out what archives fill in, so an empty value contradicts nothing.
    """
    if not (one.patient_id.strip() and other.patient_id.strip()):
        return "a study without a patient ID cannot be matched with another"
    pairs = {
        "patient ID": [each.patient_id.strip() for each in (one, other)],
        "issuer of the patient ID": [each.issuer_of_patient_id.strip() for each in (one, other)],
        "birth date": [re.sub(r"\D", "", each.patient_birth_date) for each in (one, other)],
        "sex": [each.patient_sex.strip().upper() for each in (one, other)],
    }
    differing = [name for name, (mine, theirs) in pairs.items() if mine and theirs and mine != theirs]
    return f"the {differing[0]} differs" if differing else None


def why_no_prior_of(study: StudyAttributes, prior: StudyAttributes) -> str | None:
    """A phrase that says why `prior` cannot be the prior of `study`, or None.

    It may be of the same sitting, or have no date: whoever chose it knows better then.
    """
    if reason := why_not_same_patient(_identity(study), _identity(prior)):
        return reason
    (date, time), (prior_date, prior_time) = moment_of(study), moment_of(prior)
    is_later = prior_date > date or (prior_date == date and bool(time) and prior_time > time)
    return "it is later than this scan" if date and is_later else None


def moment_of(study: StudyAttributes) -> tuple[str, str]:
    """Its date and its time to the second, which sort as text. Either is empty if it is not known."""
    time = study.get("StudyTime", "")
    return study.get("StudyDate", ""), time and time[:6].ljust(6, "0")


def _identity(study: StudyAttributes) -> Identity:
    return Identity(
        patient_id=study.get("PatientID", ""),
        issuer_of_patient_id=study.get("IssuerOfPatientID", ""),
        patient_birth_date=study.get("PatientBirthDate", ""),
        patient_sex=study.get("PatientSex", ""),
    )
