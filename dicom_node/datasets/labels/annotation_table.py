"""Parsing a table of annotations. An annotation is one row: a point or a box."""

import math
import re
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import numpy as np

from dicom_node.datasets.labels.vocabulary import Kind, Vocabulary, is_unnamed, unclear
from dicom_node.datasets.problems import DatasetError, Problems
from dicom_node.datasets.tables import Table, TableRow, read_table, words
from pipeline.imaging.geometry import Floats

# Longer than any box that would be drawn around a lesion spanning several vertebrae.
LARGEST_SIZE_MM = 400


class CoordinateSystem(StrEnum):
    LPS = "LPS millimetres"
    RAS = "RAS millimetres"
    VOXEL = "voxel indices"
    SLICE = "pixels and a slice number"
    IMAGE = "pixels and an image number"


LPS, RAS, VOXEL, SLICE, IMAGE = CoordinateSystem
COLUMNS_FOR = {LPS: "x_lps, y_lps, z_lps", RAS: "x_ras, y_ras, z_ras", VOXEL: "i, j, k"}


@dataclass(frozen=True, eq=False)
class Annotation:
    line: int
    scan: str
    """The scan's name as written. Empty if the table has no such column and is named after its scan."""
    centre: Floats | None
    """None for a row which says that its scan has no lesion."""
    size: Floats | None = None
    size_in_voxels: bool = False
    ignored: bool = False


@dataclass(frozen=True, eq=False)
class AnnotationTable:
    path: Path
    systems: tuple[CoordinateSystem, ...]
    """First the coordinate system that is used, then the others that the header would also allow."""
    names_scans: bool
    annotations: tuple[Annotation, ...]


def read_annotations(path: Path, vocabulary: Vocabulary, problems: Problems) -> AnnotationTable | None:
    """Read a table, or return None if it has no coordinate columns. Bad rows are added to `problems`."""
    table = read_table(path, _is_header)
    if table is None:
        return None
    layout = _TableLayout.of(table, vocabulary, path.stem)
    annotations = []
    for row in table.rows:
        with problems.collect(f"{path.name}, line {row.line}"):
            if not layout.is_units(row):
                annotations.append(layout.annotation(row))
    return AnnotationTable(path, layout.systems, layout.scan is not None, tuple(annotations))


def has_coordinates(path: Path) -> bool:
    """False for a file that cannot be read as a table."""
    try:
        return read_table(path, _is_header) is not None
    except DatasetError:
        return False


def _is_header(table: Table) -> bool:
    return _position_axes(_headings(table)) is not None


_QUALIFIERS = {
    "mm": "mm|millimet(?:re|er)s",
    "cm": "cm",
    "voxel": "voxels?|vox|pixels?|px|index|idx",
    "lps": "lps",
    "ras": "ras",
    "low": "min|start|0",
    "high": "max|end|2",
    "one": "1",
    "size": "size|extent|length",
    "filler": "coord(?:inate)?s?|cent(?:re|er|roid)|pos(?:ition)?|world|b?box|lesion|in",
}
_QUALIFIER = re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in _QUALIFIERS.items()))
_ANY = "(?:{})*".format("|".join(_QUALIFIERS.values()))
_NOUNS = {
    **{noun: noun for noun in (*"xyzlpsraijk", "row", "column", "width", "height", "depth", "radius")},
    **dict.fromkeys(("diameter", "diam", "size", "longaxis"), "diameter"),
    **dict.fromkeys(("slice", "slicenumber", "sliceno"), "slice"),
    **dict.fromkeys(("imagenumber", "imageno", "instancenumber", "instance"), "image"),
    **{"col": "column", "w": "width", "h": "height", "d": "depth"},
    **{"dx": "width", "dy": "height", "dz": "depth"},
}
_HEADING = re.compile(f"({_ANY})({'|'.join(_NOUNS)})({_ANY})")
_AXES = {
    ("l", "p", "s"): LPS,
    ("r", "a", "s"): RAS,
    ("x", "y", "z"): None,
    ("i", "j", "k"): VOXEL,
    ("column", "row", "image"): IMAGE,
    ("x", "y", "image"): IMAGE,
    ("column", "row", "slice"): SLICE,
    ("x", "y", "slice"): SLICE,
}
_KIND_WORDS = {"kind", "type", "look", "class", "category", "diagnosis", "appearance"}
_SITE_WORDS = {"site", "location"}
_LABEL_WORDS = {"label"}
# A "primary site" or "type of primary" is about the cancer, and "unknown" there says nothing of the lesion.
_PRIMARY = "primary"
_NUMBER = re.compile(r"[-+]?[\d.,]+")
_NOTHING = {"none", "nolesion", "nolesions", "negative", "normal"}


@dataclass(frozen=True)
class _NumericColumn:
    column: int
    noun: str
    qualifiers: frozenset[str]


def _headings(table: Table) -> list[_NumericColumn]:
    """The columns that hold a coordinate or a size. Those in millimetres come before those in voxels."""
    headings = []
    for column, heading in enumerate(table.header):
        text = "".join(heading)
        if len(text) < 60 and (match := _HEADING.fullmatch(text)):
            noun = _NOUNS[match[2]]
            found = {str(each.lastgroup) for part in (1, 3) for each in _QUALIFIER.finditer(match[part])}
            if "size" in found:
                noun = {"x": "width", "y": "height", "z": "depth"}.get(noun, noun)
            headings.append(_NumericColumn(column, noun, frozenset(found)))
    return sorted(headings, key=lambda heading: "voxel" in heading.qualifiers)


def _position_axes(headings: list[_NumericColumn]) -> tuple[str, str, str] | None:
    nouns = {heading.noun for heading in headings}
    return next((axes for axes in _AXES if nouns.issuperset(axes)), None)


def _axis_columns(headings: list[_NumericColumn], noun: str) -> list[_NumericColumn]:
    """One axis's centre column, or its two corner columns."""
    own = [heading for heading in headings if heading.noun == noun]
    corners = [heading for heading in own if heading.qualifiers & {"low", "high", "one"}]
    if len(corners) == 1 and len(own) == 1:
        raise DatasetError(f"it has one corner of a box along {noun}; give both corners, or the centre")
    return corners[:2] if len(corners) > 1 else [heading for heading in own if heading not in corners][:1]


def _systems(axes: tuple[str, str, str], position: list[_NumericColumn]) -> tuple[CoordinateSystem, ...]:
    qualifiers = frozenset().union(*(heading.qualifiers for heading in position))
    named = _AXES[axes]
    in_voxels = "voxel" in qualifiers or named in (VOXEL, SLICE, IMAGE)
    if (in_voxels and qualifiers & {"mm", "cm", "lps", "ras"}) or qualifiers >= {"lps", "ras"}:
        raise DatasetError(f"the columns {', '.join(axes)} mix units; give all three in the same way")
    if named or in_voxels:
        return (named or VOXEL,)
    if qualifiers & {"lps", "ras"}:
        return (LPS if "lps" in qualifiers else RAS,)
    return (LPS, RAS) if qualifiers & {"mm", "cm"} else (LPS, RAS, VOXEL)


@dataclass(frozen=True)
class _TableLayout:
    scan: int | None
    systems: tuple[CoordinateSystem, ...]
    position: list[list[_NumericColumn]]
    size: list[_NumericColumn]
    kinds: list[int]
    sites: list[int]
    labels: list[int]
    decimal_points: bool
    vocabulary: Vocabulary
    table_name: str

    @classmethod
    def of(cls, table: Table, vocabulary: Vocabulary, table_name: str) -> "_TableLayout":
        headings = _headings(table)
        axes = _position_axes(headings)
        assert axes
        position = [_axis_columns(headings, noun) for noun in axes]
        first = {heading.noun: heading for heading in reversed(headings)}
        box = [first[noun] for noun in ("width", "height", "depth") if noun in first]
        if len(box) in (1, 2):
            raise DatasetError("a box needs all of width, height and depth; or give one diameter")
        size = box or [first[noun] for noun in ("diameter", "radius") if noun in first][:1]
        if len({len(ends) for ends in position[:2]}) > 1:
            raise DatasetError("it gives corners along one axis and a centre along another")
        numeric = [heading for ends in position for heading in ends]
        kinds, sites, labels = (
            [column for column, said in enumerate(table.header) if wanted & {*said} and _PRIMARY not in said]
            for wanted in (_KIND_WORDS, _SITE_WORDS, _LABEL_WORDS)
        )
        points = any("." in row.text(each.column) for row in table.rows for each in numeric + size)
        scan, systems = table.scan_column(), _systems(axes, numeric)
        return cls(scan, systems, position, size, kinds, sites, labels, points, vocabulary, table_name)

    def is_units(self, row: TableRow) -> bool:
        return all(words(row.text(ends[0].column)) == ("mm",) for ends in self.position)

    def annotation(self, row: TableRow) -> Annotation:
        scan = row.text(self.scan)
        if self.scan is not None and not words(scan):
            raise DatasetError("it names no scan")
        says_nothing = all("".join(words(kind)) in _NOTHING for kind in row.filled(self.kinds))
        says_nothing &= not any(map(self.vocabulary.site_kind, row.filled(self.sites + self.labels)))
        numeric = [heading for ends in self.position for heading in ends] + self.size
        if says_nothing and not any(row.text(heading.column).strip("-") for heading in numeric):
            return Annotation(row.line, scan, None)

        ends = [[self._number(row, heading) for heading in axis] for axis in self.position]
        centre = np.array([np.mean(axis) for axis in ends])
        return Annotation(row.line, scan, centre, *self._size(row, ends), self._is_ignored(row))

    def _is_ignored(self, row: TableRow) -> bool:
        """One cell that says so is enough. Otherwise each must be known, but for a label beside a kind."""
        said = [("the kind", text, self.vocabulary.kind(text)) for text in row.filled(self.kinds)]
        has_kind = bool(said)
        said += [("the site", text, self.vocabulary.site_kind(text)) for text in row.filled(self.sites)]
        for text in row.filled(self.labels):
            # 3D Slicer numbers a list's points after the list. A number alone may be a class, such as 0.
            is_default = is_unnamed(text, self.table_name, row.text(self.scan)) and not _NUMBER.fullmatch(
                text
            )
            kind = self.vocabulary.site_kind(text)
            said.append(("the label", text, kind or (Kind.LESION if has_kind or is_default else None)))
        if any(kind is Kind.IGNORE for _, _, kind in said):
            return True
        for what, text, kind in said:
            if kind is not Kind.LESION:
                raise unclear(what, text, "spine" if what == "the site" else Kind.LESION, Kind.IGNORE)
        return False

    def _size(self, row: TableRow, ends: list[list[float]]) -> tuple[Floats | None, bool]:
        in_voxels = self.systems[0] not in (LPS, RAS)
        if len(ends[0]) == 2:
            # A box of voxels includes both of its corners.
            size = np.array([np.ptp(axis) for axis in ends]) + in_voxels
        elif any(row.text(heading.column) for heading in self.size):
            size = np.array([self._number(row, heading) for heading in self.size]) * np.ones(3)
            first = self.size[0]
            size *= 2 if first.noun == "radius" else 1
            follows_position = len(self.size) == 3 and not first.qualifiers & {"mm", "cm"}
            in_voxels = "voxel" in first.qualifiers or (in_voxels and follows_position)
            if in_voxels and len(self.size) == 1:
                raise DatasetError(f"a {first.noun} must be in millimetres, since voxels are not cubes")
        else:
            return None, False
        if not np.all((size > 0) & (size <= LARGEST_SIZE_MM)):
            shown = " x ".join(f"{each:g}" for each in size)
            raise DatasetError(f"its size is {shown}; each side must be over 0 and at most {LARGEST_SIZE_MM}")
        return size, in_voxels

    def _number(self, row: TableRow, heading: _NumericColumn) -> float:
        cell = row.text(heading.column)
        text = cell.replace("\N{MINUS SIGN}", "-")
        text = text.removesuffix("" if "cm" in heading.qualifiers else "mm").strip()
        if self.decimal_points and re.fullmatch(r"[+-]?[1-9]\d?,\d{3}(\.\d*)?", text):
            text = text.replace(",", "")
        try:
            value = float(text.replace(",", "."))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise DatasetError(
                f'{heading.noun} is "{cell}", not a number' if cell else f"{heading.noun} is empty"
            )
        return value * (10 if "cm" in heading.qualifiers else 1)
