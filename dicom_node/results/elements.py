"""Writing a result's data elements, without failing on flawed values."""

from collections.abc import Iterable
from functools import cache
from itertools import starmap

from pydicom import Dataset
from pydicom.config import IGNORE
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import DataElement, RawDataElement
from pydicom.tag import BaseTag, Tag
from pydicom.valuerep import format_number_as_ds


def unvalidated_element(keyword: str, value: object) -> DataElement:
    """Make an element without validating it, since pydicom would quote an invalid value in a warning."""
    return DataElement(*_tag_and_vr(keyword), value, validation_mode=IGNORE)


@cache
def _tag_and_vr(keyword: str) -> tuple[BaseTag, str]:
    return Tag(keyword), dictionary_VR(keyword)


def raw_element(tag: int | str, vr: str, value: bytes) -> RawDataElement:
    """An element whose value is already in Explicit VR Little Endian."""
    return RawDataElement(Tag(tag), vr, len(value), value, 0, False, True)


def item_of(**values: object) -> Dataset:
    """A dataset of unvalidated elements, made at once: setting them one by one takes twice as long."""
    return Dataset({element.tag: element for element in starmap(unvalidated_element, values.items())})


def joined(*items: Dataset) -> Dataset:
    """A dataset that shares the elements of the items. A later one's take the place of an earlier one's."""
    return Dataset({tag: element for item in items for tag, element in item.items()})


def decimal_strings(values: Iterable[float]) -> list[str]:
    """The values for VR DS. Adding 0.0 turns -0.0 into 0.0."""
    return [format_number_as_ds(round(float(value), 9) + 0.0) for value in values]
