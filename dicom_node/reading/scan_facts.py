"""The patient's age and the tube voltage, from a header that may be invalid or say neither."""

import re
from datetime import datetime

from pydicom import Dataset

from dicom_node.reading.headers.attributes import Attributes, items_of
from dicom_node.reading.headers.spectral import monoenergetic_kev
from pipeline.scan_facts import ScanFacts

# The units of an age string (PS3.5 6.2), in years.
_YEARS = {"D": 1 / 365.25, "W": 7 / 365.25, "M": 1 / 12, "Y": 1, "": 1}
# De-identification leaves ages of 000Y and 999Y, and births in 1900 or on the day of the study.
_OLDEST_YEARS = 110
_LOWEST_KV, _HIGHEST_KV = 60, 160


def read_scan_facts(dataset: Dataset) -> ScanFacts:
    attributes = Attributes(
        [dataset, *items_of(dataset, "MultienergyCTCharacteristicsSequence")], ["latin_1"]
    )
    ages = (_stated_age_years(attributes), _years_since_birth(attributes))
    # A monoenergetic image does not depend on the voltages that it was made from.
    tube_kv = 0 if monoenergetic_kev(attributes) else attributes.number("KVP") or 0
    return ScanFacts(
        age_years=next((age for age in ages if 0 < age < _OLDEST_YEARS), None),
        tube_kv=tube_kv if _LOWEST_KV <= tube_kv <= _HIGHEST_KV else None,
    )


def _stated_age_years(attributes: Attributes) -> float:
    stated = re.fullmatch(r"([0-9]{1,3})([DWMY]?)", attributes.text("PatientAge").upper())
    return int(stated[1]) * _YEARS[stated[2]] if stated else 0


def _years_since_birth(attributes: Attributes) -> float:
    try:
        born, scanned = (
            datetime.strptime(attributes.text(keyword), "%Y%m%d")
            for keyword in ("PatientBirthDate", "StudyDate")
        )
    except ValueError:
        return 0
    return (scanned - born).days * _YEARS["D"] if born.year > 1901 else 0
