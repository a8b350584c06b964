"""Copying the source's patient and study attributes into a result, and cleaning them.

Real headers have empty type 1 values, incomplete codes and dates in old formats. Valid values are copied,
and invalid ones are emptied or omitted. Those that identify the patient are copied even if invalid, because a
PACS matches on them. Text is copied as bytes, since decoding and encoding it again can change them.
"""

import re
import unicodedata
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from pydicom import Dataset
from pydicom.config import RAISE
from pydicom.datadict import dictionary_VM, dictionary_VR
from pydicom.valuerep import validate_value

from dicom_node.reading.headers.attributes import Attributes, items_of
from dicom_node.reading.headers.character_set import attributes_of, character_set
from dicom_node.reading.headers.header import MATCHED_TEXT
from dicom_node.results.elements import unvalidated_element
from dicom_node.results.text_encoding import encoded_element

_IDENTITY = ("PatientName", "PatientID", "AccessionNumber", "StudyInstanceUID")
TYPE_2 = (
    "PatientBirthDate",
    "PatientSex",
    "StudyDate",
    "StudyTime",
    "StudyID",
    "ReferringPhysicianName",
)
_TYPE_3 = (
    "TimezoneOffsetFromUTC",
    "IssuerOfPatientID",
    "PatientBirthTime",
    "OtherPatientNames",
    "PatientAge",
    "PatientSize",
    "PatientWeight",
    "StudyDescription",
    "PatientIdentityRemoved",
    "DeidentificationMethod",
)
_CODE = ("CodeValue", "CodingSchemeDesignator", "CodeMeaning")
_ENTITY = ("UniversalEntityID", "UniversalEntityIDType")
# An item keeps each group of attributes that it has in full, and is dropped if it has none.
_SEQUENCES: dict[str, list[tuple[str, ...]]] = {
    "IssuerOfPatientIDQualifiersSequence": [_ENTITY],
    "IssuerOfAccessionNumberSequence": [_ENTITY, ("LocalNamespaceEntityID",)],
    "OtherPatientIDsSequence": [("PatientID", "IssuerOfPatientID", "TypeOfPatientID")],
    "ProcedureCodeSequence": [_CODE],
    "DeidentificationMethodCodeSequence": [_CODE],
}
_ENUMERATED = {"PatientSex": ("M", "F", "O"), "PatientIdentityRemoved": ("YES", "NO")}
_NAME_COMPONENTS = 5
# From -1200 to +1400 (PS3.3 C.12.1.1.8).
_UTC_OFFSET = re.compile(r"-(0\d|1[01])[0-5]\d|-1200|\+(0\d|1[0-3])[0-5]\d|\+1400")
_ENCODED = "encoded"

StudyAttributes = dict[str, Any]
"""By keyword: an attribute's text, or a sequence's items in the same form.

Under "encoded" are the source's bytes, as Latin-1 letters, of the values that are more than plain ASCII.
"""


def clean_study(source: Dataset) -> StudyAttributes:
    """The source's cleaned patient and study attributes, with their character set."""
    values = attributes_of(source)
    study: StudyAttributes = {keyword: values.text(keyword) for keyword in _IDENTITY}
    for keyword in TYPE_2 + _TYPE_3:
        text = values.text(keyword) if keyword in MATCHED_TEXT else _valid(keyword, values)
        if text or keyword in TYPE_2:
            study[keyword] = text
    study = _with_bytes(study, values) | {"SpecificCharacterSet": "\\".join(character_set(source))}
    for keyword, groups in _SEQUENCES.items():
        items = [_clean_item(values.of_item(item), groups) for item in _items(source, keyword)]
        if any(items):
            study[keyword] = [item for item in items if item]
    # PS3.3 C.7.1.1: one of the two is required of a de-identified object.
    has_method = "DeidentificationMethod" in study or "DeidentificationMethodCodeSequence" in study
    if study.get("PatientIdentityRemoved") == "YES" and not has_method:
        study["DeidentificationMethod"] = "Not stated in the source"
    return study


def identity_of(study: StudyAttributes) -> list[str]:
    """The values that say whose study it is."""
    keywords = (*_IDENTITY, "IssuerOfPatientID", "PatientBirthDate", "PatientSex")
    return [study.get(keyword, "") for keyword in keywords]


def now_in_zone(study: StudyAttributes) -> datetime:
    """The time in the source's zone, which all of an object's times are in; else the node's local time."""
    offset = study.get("TimezoneOffsetFromUTC")
    return datetime.now().astimezone(datetime.strptime(offset, "%z").tzinfo if offset else None)


def study_dataset(study: StudyAttributes) -> Dataset:
    dataset = Dataset()
    for keyword, value in study.items():
        if letters := study.get(_ENCODED, {}).get(keyword):
            dataset.add(encoded_element(keyword, dictionary_VR(keyword), letters.encode("latin_1")))
        elif isinstance(value, str):
            dataset.add(unvalidated_element(keyword, value))
        elif keyword != _ENCODED:
            setattr(dataset, keyword, [study_dataset(item) for item in value])
    return dataset


def _with_bytes(texts: StudyAttributes, values: Attributes) -> StudyAttributes:
    """The texts, and the bytes of those that are copied unchanged and that pydicom might write otherwise."""
    encoded = {}
    for keyword, text in texts.items():
        is_copied = (
            dictionary_VR(keyword) in ("PN", "LO", "SH", "UT") and text and text == values.text(keyword)
        )
        letters = is_copied and (values.encoded(keyword) or b"").decode("latin_1")
        # pydicom would drop the empty groups at the end of a name.
        if letters and (letters != text or not text.isascii() or text.endswith("=")):
            encoded[keyword] = letters
    return texts | {_ENCODED: encoded} if encoded else texts


def _items(source: Dataset, keyword: str) -> list[Dataset]:
    try:
        return [item for item in items_of(source, keyword) if isinstance(item, Dataset)]
    except Exception:  # pydicom parses a sequence on first use, and raises many types on a broken one.
        return []


def _clean_item(values: Attributes, groups: Sequence[Sequence[str]]) -> StudyAttributes:
    item: StudyAttributes = {}
    for group in groups:
        texts = {keyword: _valid(keyword, values) for keyword in group}
        if all(texts.values()):
            item |= texts
    return _with_bytes(item, values)


def _valid(keyword: str, values: Attributes) -> str:
    """The attribute's value, or "" if it is not a valid one."""
    vr = dictionary_VR(keyword)
    text = _mended(keyword, vr, values.text(keyword))
    parts = text.split("\\")
    # U+FFFD stands for bytes that are not in the character set.
    is_garbled = any(unicodedata.category(letter) == "Cc" or letter == "\ufffd" for letter in text)
    if is_garbled or (len(parts) > 1 and dictionary_VM(keyword) == "1"):
        return ""
    try:
        for part in parts:
            validate_value(vr, part, RAISE)
        if vr == "DA":
            datetime.strptime(text, "%Y%m%d")
    except ValueError:
        return ""
    # pydicom allows a range of times, as a query may have, and does not count a name's components.
    if (vr == "TM" and "-" in text) or (vr == "PN" and _has_too_many_components(text)):
        return ""
    if keyword == "TimezoneOffsetFromUTC" and not _UTC_OFFSET.fullmatch(text):
        return ""
    return text if text in _ENUMERATED.get(keyword, [text]) else ""


def _mended(keyword: str, vr: str, text: str) -> str:
    """The value without the flaws that leave no doubt of its meaning."""
    if vr in ("DA", "TM"):  # Before DICOM 3.0 these had separators (PS3.5 6.2), and some senders still do.
        return re.sub(r"[-./]" if vr == "DA" else ":", "", text)
    if vr == "PN" and _has_too_many_components(text):
        return re.sub(r"\^+(?=[=\\]|$)", "", text)
    if keyword == "TimezoneOffsetFromUTC":
        return text.replace(":", "").replace("-0000", "+0000")
    return text.upper() if vr == "CS" else text


def _has_too_many_components(names: str) -> bool:
    return any(group.count("^") >= _NAME_COMPONENTS for group in re.split(r"[=\\]", names))
