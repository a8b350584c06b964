"""`scans.json`: what a collection says of its scans, by name. `spinecad simulate` writes one too."""

from pathlib import Path

from pydantic import BaseModel, PositiveFloat, TypeAdapter, ValidationError

from dicom_node.datasets.problems import DatasetError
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


def read_collection(folder: Path) -> dict[str, Entry]:
    """From the nearest file in the folder or the two above it, so that one scan of a collection finds it."""
    for path in (each / FILE_NAME for each in (folder, *folder.parents[:2])):
        if path.is_file():
            try:
                return _ENTRIES.validate_json(path.read_text(encoding="utf-8-sig"))
            except ValidationError as error:
                found = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
                raise DatasetError(*(f"{path}: {each.removeprefix(': ')}" for each in found)) from None
            except (OSError, UnicodeDecodeError) as error:
                raise DatasetError(f"{path} cannot be read: {error}") from None
    return {}


def write_collection(entries: dict[str, Entry], folder: Path) -> None:
    (folder / FILE_NAME).write_bytes(_ENTRIES.dump_json(entries, indent=1, exclude_defaults=True))
