"""The words by which a patient is found, however the name is typed."""

import re
import unicodedata

from sqlalchemy import ColumnElement, func

_PLAIN = str.maketrans(
    # Letters that Unicode does not take apart into a plain one and an accent.
    {"ø": "o", "æ": "ae", "œ": "oe", "đ": "d", "ð": "d", "þ": "th", "ł": "l", "ħ": "h", "\u0131": "i"}
    | dict.fromkeys("'`\u2018\u2019\u02bb\u02bc", "")
    | dict.fromkeys("^,", " ")
)


def fold(text: str) -> str:
    """Text without case, accents, apostrophes and the separators of a DICOM name.

    Folded text is stored, so a change here needs a migration.
    """
    letters = unicodedata.normalize("NFKD", text.casefold()).translate(_PLAIN)
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def holds(folded: ColumnElement[str], word: str) -> ColumnElement[bool]:
    """Whether a column of folded text has this folded word in one of its own, or in several run together."""
    if not word.isalnum():
        return folded.contains(word, autoescape=True)
    # A run must begin where a word does, or "anna" would find "hoffmann adam".
    run = "(^|[ =-])" + "[ -]*".join(map(re.escape, word))
    # SQLite matches a regular expression in Python, so the quick test comes first.
    may_hold = func.replace(func.replace(folded, " ", ""), "-", "").contains(word)
    return may_hold & (folded.contains(word) | folded.regexp_match(run))
