"""Numbers and lists in words, and text that is valid in DICOM."""

from collections.abc import Iterable

LONG_STRING = 64


def plain(text: str) -> str:
    """The text on one line and without control characters, which DICOM text does not allow."""
    return " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())


def long_string(text: str) -> str:
    """The text, cleaned and shortened to be valid for VR LO or PN."""
    return _cut(plain(text.replace("\\", "/")), LONG_STRING)


def long_text(text: str) -> str:
    """The text, shortened to be valid for VR LT."""
    return _cut(text, 10240)


def _cut(text: str, limit: int) -> str:
    """Cut the text to `limit` bytes. The standard counts characters, but some software counts bytes."""
    return text.encode()[:limit].decode(errors="ignore")


def sentence(text: str) -> str:
    return plain(text).removesuffix(".") + "."


def capitalised(text: str) -> str:
    """With a capital first letter. `str.capitalize` would also turn "T4" into "t4"."""
    return text[:1].upper() + text[1:]


def person_in_prose(name: str) -> str:
    """A name of the form "Family^Given", or in plain words, as "Given Family"."""
    family, *given = name.split("^")
    return plain(" ".join([*given[:2], family]))


def counted(count: int, noun: str) -> str:
    ending = "es" if noun.endswith("ch") else "e" if noun.endswith("vertebra") else "s"
    return f"{count} {noun}{ending * (count != 1)}"


def listed(*parts: str | None, between: str = ", ") -> str:
    return between.join(filter(None, parts))


def joined_by_and(parts: Iterable[str]) -> str:
    *others, last = parts
    return listed(", ".join(others), last, between=" and ")


def percent(score: float) -> str:
    return ">99%" if score >= 0.995 else f"{score:.0%}"


def share(involved_percent: float) -> str:
    """A share of a vertebra. A small lesion is not rounded to nothing."""
    return "<1%" if 0 < involved_percent <= 0.5 else f"{involved_percent:.0f}%"


def millilitres(volume_ml: float) -> str:
    return "<0.1" if volume_ml < 0.05 else f"{volume_ml:.1f}"
