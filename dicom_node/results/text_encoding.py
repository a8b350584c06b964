"""Encoding a result's own text beside the bytes that it copies from the source.

Those bytes must not change, so the source's character set stays. Letters that it lacks, as in a reader's
name, are written with code extensions (PS3.5 6.1.2.5). pydicom's encoder cannot be trusted to mix
repertoires: it turns half-width katakana beside a space into question marks.
"""

from collections.abc import Iterator
from itertools import groupby

from pydicom import Dataset
from pydicom.charset import ENCODINGS_TO_CODES, python_encoding
from pydicom.config import IGNORE
from pydicom.dataelem import DataElement, RawDataElement
from pydicom.multival import MultiValue
from pydicom.valuerep import CUSTOMIZABLE_CHARSET_VR, PersonName

from dicom_node.reading.headers.attributes import is_plain
from dicom_node.reading.headers.character_set import (
    JAPANESE_KANJI,
    STAND_ALONE,
    UTF_8,
    character_set,
    codecs_of,
    is_code_page,
    with_code_extensions,
)
from dicom_node.results.elements import unvalidated_element

_EXTENSIONS = [
    f"ISO 2022 IR {number}" for number in (100, 101, 148, 109, 110, 144, 126, 127, 138, 166, 87, 149, 159)
]
_TO_ASCII, _TO_ROMAJI = b"\x1b(B", b"\x1b(J"


def encoded_element(tag: int | str, vr: str, value: bytes) -> DataElement:
    """A text element that is written with exactly these bytes."""
    held = PersonName(value, validation_mode=IGNORE) if vr == "PN" else value
    return DataElement(tag, vr, held, already_converted=True)


def encode_own_text(dataset: Dataset) -> None:
    """Turn the text that is not ASCII into bytes, and declare a character set that holds all the text."""
    values = [(holder, element, _value(element)) for holder, element in _text_elements(dataset)]
    own = [
        (holder, element, text)
        for holder, element, text in values
        if isinstance(text, str) and not text.isascii()
    ]
    must_stay = any(isinstance(value, bytes) and not is_plain(value) for *_, value in values)
    terms = character_set(dataset)
    lacking = sorted({letter for _, _, text in own for letter in text if _term_of(letter, terms) is None})
    if not must_stay and (lacking or is_code_page(terms[0])):
        terms = [UTF_8]
    elif lacking and terms == ["GBK"]:
        terms = ["GB18030"]  # It gives GBK's letters the same bytes.
    elif lacking and not _is_stand_alone(terms[0]):
        added = filter(None, (_term_of(letter, _EXTENSIONS) for letter in lacking))
        terms = with_code_extensions([*terms, *added])
    dataset.add(unvalidated_element("SpecificCharacterSet", "\\".join(terms)))
    for holder, element, text in own:
        holder.add(encoded_element(element.tag, str(element.VR), _encoded(text, terms)))


def keep_text_bytes(dataset: Dataset) -> Dataset:
    """Have a dataset that was just read written with the same text bytes, in any transfer syntax."""
    for holder, element in _text_elements(dataset):
        if isinstance(element, RawDataElement) and element.value:
            holder.add(encoded_element(element.tag, str(element.VR), element.value))
    return dataset


def _text_elements(dataset: Dataset) -> Iterator[tuple[Dataset, DataElement | RawDataElement]]:
    """Each text element at any depth, with the dataset or item that holds it."""
    for element in list(dataset.values()):
        if element.VR == "SQ":
            for item in (element if isinstance(element, DataElement) else dataset[element.tag]).value:
                yield from _text_elements(item)
        elif element.VR in CUSTOMIZABLE_CHARSET_VR:
            yield dataset, element


def _value(element: DataElement | RawDataElement) -> str | bytes:
    value = element.value
    if isinstance(value, PersonName):
        return value.original_string or str(value)
    return "\\".join(map(str, value)) if isinstance(value, MultiValue) else value or ""


def _is_stand_alone(term: str) -> bool:
    return term in STAND_ALONE or is_code_page(term)


def _term_of(letter: str, terms: list[str]) -> str | None:
    """The first of the terms whose repertoire has the letter."""
    return terms[0] if letter.isascii() else next((term for term in terms if _has(term, letter)), None)


def _has(term: str, letter: str) -> bool:
    encoded = letter.encode(codecs_of([term])[0], "ignore")
    if _is_stand_alone(term):
        return bool(encoded)
    # Python's codecs hold more than these repertoires do.
    if term in JAPANESE_KANJI:
        return encoded.startswith(ENCODINGS_TO_CODES[python_encoding[term]])
    size = 2 if term.endswith((" 149", " 58")) else 1
    return term not in ("", "ISO 2022 IR 6") and len(encoded) == size and min(encoded) >= 0xA0


def _encoded(text: str, terms: list[str]) -> bytes:
    """Each run in another repertoire starts with its escape sequence, and ends by going back to the first."""
    first, parts = codecs_of(terms)[0], []
    for term, run in groupby(text, lambda letter: _term_of(letter, terms)):
        letters = "".join(run)
        if term is None:
            parts.append(b"?" * len(letters))
        elif term == terms[0]:
            parts.append(letters.encode(first))
        elif term in JAPANESE_KANJI:
            kanji = letters.encode(python_encoding[term]).removesuffix(_TO_ASCII)
            back = _TO_ROMAJI if first == "shift_jis" else _TO_ASCII
            parts += [kanji, back, ENCODINGS_TO_CODES[first].removeprefix(back)]
        else:
            codec = python_encoding[term]
            parts += [ENCODINGS_TO_CODES[codec], letters.encode(codec), ENCODINGS_TO_CODES[first]]
    return b"".join(parts)
