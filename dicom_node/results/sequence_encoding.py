"""Encoding a result's sequences ahead of pydicom's writer, which takes most of a second for many lesions.

pydicom still encodes every value. But a result repeats a few codes and references thousands of times, and
here each is encoded once.
"""

import struct

from pydicom import Dataset
from pydicom.charset import convert_encodings
from pydicom.dataelem import DataElement, RawDataElement
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import correct_ambiguous_vr, write_data_element

from dicom_node.results.elements import raw_element

# Explicit VR Little Endian, with defined lengths (PS3.5 7.1.2 and 7.5).
_SEQUENCE, _ITEM = struct.Struct("<HH2s2xL"), struct.Struct("<HHL")


def with_encoded_sequences(dataset: Dataset) -> Dataset:
    """A copy whose sequences are bytes, which is written in Explicit VR Little Endian as `dataset` is."""
    encodings = convert_encodings(dataset.get("SpecificCharacterSet"))
    known: dict[object, bytes] = {}

    def items_of(sequence: DataElement) -> bytes:
        items = (b"".join(map(encoded, sorted(item.values(), key=_tag))) for item in sequence.value)
        return b"".join(_ITEM.pack(0xFFFE, 0xE000, len(item)) + item for item in items)

    def encoded(element: DataElement | RawDataElement) -> bytes:
        key = (_tag(element), element.value) if isinstance(element.value, str) else id(element)
        if key not in known:
            known[key] = encode(element)
        return known[key]

    def encode(element: DataElement | RawDataElement) -> bytes:
        if element.VR == "SQ" and isinstance(element, DataElement):
            value = items_of(element)
            return _SEQUENCE.pack(*divmod(element.tag, 1 << 16), b"SQ", len(value)) + value
        file = DicomBytesIO()
        file.is_little_endian, file.is_implicit_VR = True, False
        write_data_element(file, element, encodings)
        return file.getvalue()

    copy = correct_ambiguous_vr(Dataset({each.tag: each for each in dataset if each.VR != "SQ"}), True)
    copy.file_meta = dataset.file_meta
    for element in dataset:
        if element.VR == "SQ":
            copy[element.tag] = raw_element(element.tag, "SQ", items_of(element))
    # Else the writer would parse the bytes again.
    copy.set_original_encoding(False, True, encodings)
    return copy


def _tag(element: DataElement | RawDataElement) -> int:
    """As a plain number, since pydicom's tags are slow to compare."""
    return int(element.tag)
