"""Telling scans from masks by file name, and matching a label's file name or table row to its scan."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import PurePath
from typing import TYPE_CHECKING

from dicom_node.datasets.problems import DatasetError

if TYPE_CHECKING:
    from dicom_node.datasets.scans.found_scan import FoundScan

Key = tuple[str, ...]

IMAGE_SUFFIXES = (".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd")
TABLE_SUFFIXES = (".csv", ".tsv", ".fcsv", ".xlsx")

# With nnU-Net's imagesTr, labelsTs and so on.
_LABEL_WORD = re.compile(
    r"(mask|seg|segmentation|label|labelmap|lesion|annotation|roi|point|box|boxe)s?|labelst[rs]|gt|ignored?"
)
_SCAN_WORD = re.compile(r"(image|img|scan|volume|dicom)s?|imagest[rs]|ct|dcm")
_SUFFIX = re.compile(
    "(_0000)?({})$".format("|".join(map(re.escape, IMAGE_SUFFIXES + TABLE_SUFFIXES))), re.IGNORECASE
)


def image_suffix(path: PurePath) -> str:
    """Which of `IMAGE_SUFFIXES` a file has, in lower case. Empty if none."""
    return next((suffix for suffix in IMAGE_SUFFIXES if path.name.lower().endswith(suffix)), "")


def is_label_name(name: str) -> bool:
    """Whether a file or folder name contains a word such as "mask" or "labels"."""
    return any(_LABEL_WORD.fullmatch(token) for token in _tokens(name))


def is_generic(name: str) -> bool:
    """Whether a name consists only of words such as "images" or "mask", and so identifies no case."""
    return not _key(name)


def other_words(file_name: str, scan: FoundScan) -> str:
    """What a label file's name says beside its scan's name and words such as "mask"."""
    own = {word for part in (*scan.parts, scan.name, scan.patient) for word in _key(part)}
    return " ".join(word for word in _key(file_name) if word not in own)


def identifying_parts(path: PurePath) -> tuple[str, ...]:
    """A path without its generic parts: `imagesTr/a12_0000.nii.gz` and `a12/ct.nii.gz` both give a12."""
    return tuple(_SUFFIX.sub("", part) for part in path.parts if not is_generic(part))


class ScanIndex:
    def __init__(self, scans: Sequence[FoundScan]) -> None:
        self._scans = scans
        self._exact: dict[str, list[FoundScan]] = defaultdict(list)
        self._whole: dict[Key, list[FoundScan]] = defaultdict(list)
        self._partial: dict[Key, list[FoundScan]] = defaultdict(list)
        for scan in scans:
            keys = [_key(part) for part in scan.parts]
            whole = sum(keys, ())
            for text in {scan.name, scan.series_uid} - {""}:
                self._exact[text].append(scan)
            for key in {whole, _key(scan.name)}:
                self._whole[key].append(scan)
            starts = (whole[:end] for end in range(1, len(whole)))
            ends = (sum(keys[start:], ()) for start in range(1, len(keys)))
            for key in {*starts, *ends, *keys, _key(scan.patient)}:
                self._partial[key].append(scan)

    def all_named(self, text: str) -> list[FoundScan]:
        """The scans that match a name, a POSIX or Windows path, a patient ID or a series UID."""
        keys = [_key(part) for part in re.split(r"[/\\]", text)]
        whole = sum(keys, ())
        if not whole:
            return self._exact.get(text) or self._whole.get(whole) or list(self._scans)
        ends = (sum(keys[start:], ()) for start in range(1, len(keys)))
        return (
            self._exact.get(text) or self._whole.get(whole) or self._partial.get(whole) or self._first(ends)
        )

    def named(self, text: str) -> FoundScan:
        return _only(self.all_named(text), f'"{text}"')

    def for_file(self, path: PurePath) -> FoundScan:
        """The scan that a label file is named for, or in whose folder it lies."""
        whole = sum(map(_key, path.parts), ())
        starts = (whole[:end] for end in range(len(whole) - 1, 0, -1))
        found = self.all_named(path.as_posix()) or self._first(starts)
        return _only(found or self._whole.get((), []), "its name")

    def _first(self, keys: Iterable[Key]) -> list[FoundScan]:
        return next((self._whole[key] for key in keys if key and key in self._whole), [])


def _only(scans: Sequence[FoundScan], what: str) -> FoundScan:
    best = [scan for scan in scans if scan.chosen] or scans
    if not best:
        raise DatasetError(f"{what} matches no scan")
    if len(best) > 1:
        names = ", ".join(scan.name for scan in best[:3]) + (", ..." if len(best) > 3 else "")
        raise DatasetError(f"{what} matches {len(best)} scans ({names}); use the full name of one")
    return best[0]


def _tokens(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", _SUFFIX.sub("", name)).casefold())


def _key(name: str) -> Key:
    """The words of a name that identify a case. Numbers lose their leading zeros, as in spreadsheets."""
    tokens = [
        token for token in _tokens(name) if not (_LABEL_WORD.fullmatch(token) or _SCAN_WORD.fullmatch(token))
    ]
    return tuple(token.lstrip("0") or "0" if token.isdigit() else token for token in tokens)
