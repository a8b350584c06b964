"""An object's Specific Character Set, in the standard's own terms (PS3.3 C.12.1.1.2) however it is spelt."""

import codecs
import re
from functools import lru_cache

from pydicom import Dataset, charset

from dicom_node.reading.headers.attributes import Attributes

UTF_8, LATIN_1 = "ISO_IR 192", "ISO_IR 100"
STAND_ALONE = (UTF_8, "GB18030", "GBK")
"""These allow no code extensions."""
JAPANESE_KANJI = ("ISO 2022 IR 87", "ISO 2022 IR 159")
"""These take the place of ASCII while they are in use, so they cannot be the first."""

# Latin-9 is in the standard, and not in pydicom 3.0.
charset.python_encoding.update({"ISO_IR 203": "iso8859_15", "ISO 2022 IR 203": "iso8859_15"})
charset.CODES_TO_ENCODINGS[b"\x1b-b"] = "iso8859_15"
charset.ENCODINGS_TO_CODES["iso8859_15"] = b"\x1b-b"

_REGISTRATION = re.compile(r"(?:ISO)?[ _-]*(2022)?[ _-]*IR[ _-]*(\d+)")
_BY_CODEC = {
    codecs.lookup(codec).name: term
    for term, codec in reversed(charset.python_encoding.items())
    if re.fullmatch(r"ISO_IR \d\d+|ISO 2022 IR (87|149)|GB.+", term)
} | {"gb2312": "GBK", "ascii": ""}
# The standard has no term for these code pages, but some equipment names them, and some archives read them.
_CODE_PAGE = re.compile(r"cp(125\d|874|932|949|950)|big5|koi8-[ru]")


def character_set(dataset: Dataset) -> list[str]:
    """The terms. Latin-1 stands in for an absent or unknown one, as it can hold any byte."""
    stated = Attributes([dataset], ["latin_1"]).text("SpecificCharacterSet").upper().split("\\")
    terms = [_term(each) for each in stated]
    if alone := [term for term in terms if term in STAND_ALONE or is_code_page(term)]:
        return alone[:1]
    if not any(terms):
        return [LATIN_1]
    if terms[0] in JAPANESE_KANJI:
        terms.insert(0, "")
    terms[1:] = filter(None, terms[1:])
    return with_code_extensions(terms) if len(terms) > 1 else terms


def attributes_of(*datasets: Dataset) -> Attributes:
    """The attributes of the datasets, read in the character set of the last."""
    return Attributes(datasets, codecs_of(character_set(datasets[-1])))


def codecs_of(terms: list[str]) -> list[str]:
    return [charset.python_encoding.get(term, term) for term in terms]


def with_code_extensions(terms: list[str]) -> list[str]:
    return list(dict.fromkeys(term.replace("ISO_IR", "ISO 2022 IR") for term in terms))


def is_code_page(term: str) -> bool:
    return term not in charset.python_encoding


@lru_cache
def _term(stated: str) -> str:
    """The defined term, the name of a code page, or "" for the default repertoire and for what is unknown."""
    if number := _REGISTRATION.fullmatch(stated):
        spellings = [f"ISO_IR {number[2]}", f"ISO 2022 IR {number[2]}"][:: -1 if number[1] else 1]
        term = next((each for each in spellings if each in charset.python_encoding), "")
        return "" if term == "ISO_IR 6" else term
    try:
        codec = codecs.lookup(stated.removeprefix("ISO 2022 ")).name
    except (LookupError, ValueError):
        return ""
    return stated if _CODE_PAGE.fullmatch(codec) else _BY_CODEC.get(codec, "")
