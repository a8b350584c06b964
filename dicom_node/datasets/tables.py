"""Reading Excel workbooks, and CSV files with any common separator, with titles or notes above the header."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from dicom_node.datasets.problems import DatasetError

if TYPE_CHECKING:
    from openpyxl.worksheet.worksheet import Worksheet

# Half a million rows; a site's labels fill a few thousand.
LARGEST_TABLE_MB = 50
# How far below titles and notes the header is looked for.
_HEADER_ROWS = 30

Words = tuple[str, ...]


@dataclass(frozen=True)
class TableRow:
    line: int
    cells: tuple[str, ...]

    def text(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""

    def filled(self, columns: Iterable[int]) -> list[str]:
        """The texts in those of the columns that are not empty."""
        return [text for text in map(self.text, columns) if text]


@dataclass(frozen=True)
class Table:
    header: tuple[Words, ...]
    rows: tuple[TableRow, ...]

    def column(self, *names: str) -> int | None:
        """The index of the first of `names` that is a heading, ignoring case, spaces and punctuation."""
        headings = ["".join(heading) for heading in self.header]
        return next((headings.index(name) for name in names if name in headings), None)

    def scan_column(self) -> int | None:
        """The column that says which scan a row is about."""
        things = "case scan file folder series seriesinstance study image volume ct"
        ends = ("", "name", "id", "path", "uid")
        people = ("patient", "patientid", "subject", "subjectid", "name", "id")
        return self.column(*(thing + end for thing in things.split() for end in ends), *people)


def words(text: str) -> Words:
    """Split text into lower-case words: `coordX (mm)` gives coord, x, mm."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", text))
    return tuple(re.findall(r"[^\W_]+", spaced.casefold()))


def read_table(path: Path, is_header: Callable[[Table], bool]) -> Table | None:
    """The non-empty rows under the first line that `is_header` accepts, or None if it accepts no line."""
    try:
        if path.stat().st_size > LARGEST_TABLE_MB * 1e6:
            raise DatasetError(f"it is larger than the limit of {LARGEST_TABLE_MB} MB for a table")
        if path.suffix.lower() == ".xlsx":
            return _read_workbook(path, is_header)
        text = unicodedata.normalize("NFKC", path.read_text(encoding="utf-8-sig"))
        for separator in ",;\t|":
            reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=separator != "\t")
            if table := _under_header([_row(reader.line_num, cells) for cells in reader], is_header):
                return table
    except UnicodeDecodeError:
        raise DatasetError('it is not UTF-8 text; save it as "CSV UTF-8"') from None
    except (OSError, csv.Error) as error:
        raise DatasetError(f"it cannot be read: {error}") from None
    return None


def _read_workbook(path: Path, is_header: Callable[[Table], bool]) -> Table | None:
    import openpyxl  # Here, because it is slow to import and few sets need it.

    try:
        workbook, as_typed = (openpyxl.load_workbook(path, data_only=each) for each in (True, False))
    except Exception as error:  # It raises many types on a broken file.
        raise DatasetError(f"it cannot be read as an Excel workbook: {error}") from None
    tables = {
        sheet.title: table
        for sheet in workbook.worksheets
        if (table := _under_header(_sheet_rows(sheet), is_header))
    }
    if len(tables) > 1:
        raise DatasetError(f"the sheets {' and '.join(tables)} each hold such a table; keep one in this file")
    for title in tables:
        # A script writes a formula without its value, and an empty cell may mean "no lesion".
        formulas = [cell.coordinate for row in as_typed[title] for cell in row if cell.data_type == "f"]
        if formulas and all(workbook[title][at].value is None for at in formulas):
            raise DatasetError(f"the formula in {formulas[0]} has no value; save the file in Excel first")
    return next(iter(tables.values()), None)


def _sheet_rows(sheet: "Worksheet") -> list[TableRow]:
    """A cell that is merged over several rows counts in each of them."""
    rows = [list(cells) for cells in sheet.values]
    for merged in sheet.merged_cells.ranges:
        top, column = rows[merged.min_row - 1], merged.min_col - 1
        for row in filter(any, rows[merged.min_row : merged.max_row]):
            row[column] = top[column]
    return [_row(*each) for each in enumerate(rows, 1)]


def _row(line: int, cells: Iterable[object]) -> TableRow:
    texts = ("" if cell is None else unicodedata.normalize("NFKC", str(cell)).strip() for cell in cells)
    return TableRow(line, tuple(texts))


def _under_header(rows: list[TableRow], is_header: Callable[[Table], bool]) -> Table | None:
    rows = [row for row in rows if any(row.cells)]
    tables = (
        Table(tuple(map(words, row.cells)), tuple(rows[at + 1 :]))
        for at, row in enumerate(rows[:_HEADER_ROWS])
    )
    return next(filter(is_header, tables), None)
