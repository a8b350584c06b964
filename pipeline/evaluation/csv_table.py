"""Writing a table that a spreadsheet, pandas and R all read alike."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

_FORMULA = re.compile(r"\s*[=+\-@]")
# Finer than anything that a CT measures, in millimetres, millilitres or HU.
_DECIMALS = 4


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """Write the named columns of each row, whole or not at all. None, or no value, gives an empty cell."""
    text = io.StringIO()
    csv.writer(text).writerows([columns, *([_cell(row.get(column)) for column in columns] for row in rows)])
    # Excel needs the byte order mark to read accents, and other readers are better off without it.
    encoding = "utf-8" if text.getvalue().isascii() else "utf-8-sig"
    unfinished = path.with_name(f".{path.name}.unfinished")
    unfinished.write_bytes(text.getvalue().encode(encoding, errors="backslashreplace"))
    unfinished.replace(path)


def starts_with_columns(path: Path, columns: Sequence[str]) -> bool:
    """Whether a file's header starts so. A spreadsheet may have saved it again, with other separators."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return re.findall(r"\w+", file.readline(1000))[: len(columns)] == list(columns)
    except OSError:
        return False


def _cell(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return round(float(value), _DECIMALS)
    # A spreadsheet would run such text as a formula.
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
