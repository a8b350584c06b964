"""Writing a result's data elements, without failing on flawed values."""

from collections.abc import Iterable

from pydicom import Dataset
from pydicom.config import IGNORE
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import DataElement
from pydicom.valuerep import format_number_as_ds


def unvalidated_element(keyword: str, text: str) -> DataElement:
    """Make an element without validating it, since pydicom would quote an invalid value in a warning."""
    return DataElement(keyword, dictionary_VR(keyword), text, validation_mode=IGNORE)


def item_of(**values: object) -> Dataset:
    item = Dataset()
    for keyword, value in values.items():
        setattr(item, keyword, value)
    return item


def decimal_strings(values: Iterable[float]) -> list[str]:
    """The values for VR DS. Adding 0.0 turns -0.0 into 0.0."""
    return [format_number_as_ds(round(float(value), 9) + 0.0) for value in values]
