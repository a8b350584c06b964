"""The values that tag rules are matched against: an image's own attributes, and those of its order."""

from collections.abc import Sequence

from pydicom import Dataset

from dicom_node.config.choice_rules import IMAGE_TAGS, ORDER_CODE_TAGS, ORDER_TEXT_TAGS, REQUEST_TAG
from dicom_node.reading.headers.attributes import Attributes, items_of

# The header of every image is stored, so an order of any size must not be.
_MOST_ITEMS, _MOST_CHARACTERS = 16, 2000


def rule_tags(dataset: Dataset, first_frame: Attributes) -> dict[str, str]:
    """The text of each attribute that has a value. One of the order has a line for each value that it has."""
    tags = {keyword: first_frame.text(keyword) for keyword in IMAGE_TAGS}
    own = _order_lines(dataset, first_frame)
    requests = [_order_lines(item, first_frame.of_item(item)) for item in _items(dataset, REQUEST_TAG)]
    for keyword in own:
        tags[keyword] = _joined([line for each in (own, *requests) for line in each[keyword]])
    tags[REQUEST_TAG] = _joined([line for each in requests for lines in each.values() for line in lines])
    return {keyword: text for keyword, text in tags.items() if text}


def _order_lines(holder: Dataset, values: Attributes) -> dict[str, list[str]]:
    lines = {keyword: [values.text(keyword)] for keyword in ORDER_TEXT_TAGS}
    for keyword in ORDER_CODE_TAGS:
        codes = map(values.of_item, _items(holder, keyword))
        lines[keyword] = [
            code.text(part) for code in codes for part in ("CodeValue", "LongCodeValue", "CodeMeaning")
        ]
    return lines


def _items(holder: Dataset, keyword: str) -> Sequence[Dataset]:
    try:
        return [item for item in items_of(holder, keyword)[:_MOST_ITEMS] if isinstance(item, Dataset)]
    except Exception:  # pydicom raises many types on a broken sequence, which must not cost the image.
        return []


def _joined(lines: Sequence[str]) -> str:
    return "\n".join(dict.fromkeys(filter(None, lines)))[:_MOST_CHARACTERS]
