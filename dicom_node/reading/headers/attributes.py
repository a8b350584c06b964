"""Reading values from a dataset's raw elements, without pydicom's conversion.

That conversion raises on an invalid value or quotes it in a warning, which could log patient data. It also
takes most of the time spent on a header. Here an invalid value is treated as absent.
"""

import math
import struct
from collections.abc import Sequence
from typing import Any

from pydicom import Dataset
from pydicom.charset import decode_bytes
from pydicom.datadict import keyword_dict
from pydicom.dataelem import DataElement, RawDataElement
from pydicom.multival import MultiValue
from pydicom.valuerep import PN_DELIMS, TEXT_VR_DELIMS

_DELIMITERS = PN_DELIMS | TEXT_VR_DELIMS

Keyword = str | int
"""An attribute's keyword, or the tag of a private one."""


class Attributes:
    """A merged view of several datasets. Later ones override earlier ones, as per-frame values do."""

    def __init__(self, datasets: Sequence[Dataset], encodings: Sequence[str]) -> None:
        self._encodings = encodings
        self._elements = {int(tag): element for dataset in datasets for tag, element in dataset.items()}

    def with_overrides(self, datasets: Sequence[Dataset]) -> "Attributes":
        if not datasets:
            return self
        merged = Attributes(datasets, self._encodings)
        merged._elements = self._elements | merged._elements
        return merged

    def of_item(self, item: Dataset) -> "Attributes":
        """The attributes of an item of one of its sequences."""
        return Attributes([item], self._encodings)

    def text(self, keyword: Keyword) -> str:
        """The value as it was written, several values joined by backslashes; empty when there is none."""
        value = self._value(keyword)
        if isinstance(value, bytes):
            value = value.decode() if is_plain(value) else self._decoded(value)
        if isinstance(value, str) and "\\" not in value:  # As nine in ten are.
            return value.strip(" \0")
        parts = value if isinstance(value, MultiValue) else str(value).split("\\")
        return "\\".join(str(part).strip(" \0") for part in parts)

    def encoded(self, keyword: str) -> bytes | None:
        """The value's bytes without their padding; None if it is absent or pydicom has decoded it."""
        value = self._value(keyword)
        return value.rstrip(b" \0") if isinstance(value, bytes) else None

    def numbers(self, keyword: Keyword, count: int) -> tuple[float, ...] | None:
        """The values of a DS or IS element, or None unless there are exactly `count` and all are finite."""
        if not (text := self.text(keyword)):
            return None
        try:
            # Software in some locales writes a decimal comma. DICOM has no other use for one.
            values = tuple(map(float, text.replace(",", ".").split("\\")))
        except ValueError:
            return None
        return values if len(values) == count and all(map(math.isfinite, values)) else None

    def number(self, keyword: Keyword) -> float | None:
        values = self.numbers(keyword, 1)
        return values[0] if values else None

    def integer(self, keyword: str) -> int | None:
        value = self.number(keyword)
        return None if value is None else int(value)

    def binary(self, keyword: str) -> int | None:
        """The bits of a US, SS, UL or FD, as an unsigned number."""
        element = self._element(keyword)
        if not isinstance(element, RawDataElement):
            return None if element is None or element.is_empty else int(element.value) & 0xFFFF
        if not element.value or len(element.value) > 8:
            return None
        return int.from_bytes(element.value, "little" if element.is_little_endian else "big")

    def double(self, keyword: str) -> float | None:
        """The value of an FD."""
        element = self._element(keyword)
        if not isinstance(element, RawDataElement):
            return self.number(keyword)
        if element.value is None or len(element.value) != 8:
            return None
        return float(struct.unpack("<d" if element.is_little_endian else ">d", element.value)[0])

    def private_number(self, creator: str, group: int, element: int) -> float | None:
        """The value of a DS in the block that `creator` has reserved (PS3.5 7.8.1)."""
        for block in range(0x10, 0x100):
            if self.text(group << 16 | block) == creator:
                return self.number(group << 16 | block << 8 | element)
        return None

    def _decoded(self, value: bytes) -> str:
        # pydicom leaves the escape sequence of GB 2312 in the text.
        return decode_bytes(value, self._encodings, _DELIMITERS).replace("\x1b$)A", "")

    def _element(self, keyword: Keyword) -> DataElement | RawDataElement | None:
        return self._elements.get(keyword if isinstance(keyword, int) else keyword_dict[keyword])

    def _value(self, keyword: Keyword) -> Any:
        element = self._element(keyword)
        return "" if element is None or element.value is None else element.value


def is_plain(value: bytes) -> bool:
    """Whether the bytes are ASCII with no escape sequence, and so read the same in any character set."""
    return value.isascii() and b"\x1b" not in value


def items_of(dataset: Dataset, keyword: str) -> Sequence[Dataset]:
    return dataset.get(keyword) or ()
