"""`scans.json`: what a collection says of its scans, by name. `spinecad simulate` writes one too."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from pydantic import BaseModel, PositiveFloat, TypeAdapter, ValidationError

from dicom_node.datasets.problems import DatasetError
from dicom_node.datasets.scans import FoundScan
from pipeline.cases import Split

FILE_NAME = "scans.json"


class Focus(BaseModel):
    """A dense spot of unknown cause, in LPS millimetres."""

    x: float
    y: float
    z: float
    diameter_mm: PositiveFloat


class Described(BaseModel):
    """What `KnownLesion` holds beside the outline."""

    traced: bool = True
    simulated: bool = False
    style: str | None = None
    site: str | None = None
    contrast_hu: float | None = None


class Entry(BaseModel):
    collection: str | None = None
    doi: str | None = None
    licence: str | None = None
    foci: tuple[Focus, ...] = ()
    patient: str | None = None
    split: Split | None = None
    lesions: dict[int, Described] = {}
    """By their value in the scan's mask."""

    @property
    def credit(self) -> str | None:
        return (
            ", ".join(filter(None, (self.collection, self.doi and f"doi:{self.doi}", self.licence))) or None
        )


_ENTRIES = TypeAdapter(dict[str, Entry])


def find_entries(scans: Sequence[FoundScan], root: Path) -> dict[FoundScan, Entry]:
    """Each from the nearest file that names it, up to two folders above `root`.

    So one scan of a collection finds its entry, and so does a simulated set that was put among real scans.
    """
    read = cache(_read)

    def entries(scan: FoundScan) -> Iterator[Entry]:
        within = (folder for folder in scan.files[0].parents if folder.is_relative_to(root))
        for folder in (*within, *root.parents[:2]):
            named = read(folder / FILE_NAME)
            yield from (named[name] for name in (scan.name, *scan.parts) if name in named)

    return {scan: next(entries(scan), Entry()) for scan in scans}


def _read(path: Path) -> dict[str, Entry]:
    try:
        return _ENTRIES.validate_json(path.read_text(encoding="utf-8-sig")) if path.is_file() else {}
    except ValidationError as error:
        found = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        raise DatasetError(*(f"{path}: {each.removeprefix(': ')}" for each in found)) from None
    except (OSError, UnicodeDecodeError) as error:
        raise DatasetError(f"{path} cannot be read: {error}") from None


def write_collection(entries: dict[str, Entry], folder: Path) -> None:
    (folder / FILE_NAME).write_bytes(_ENTRIES.dump_json(entries, indent=1, exclude_defaults=True))
