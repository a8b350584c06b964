"""A cache of decoded scans in the scratch folder. Any process can memory-map them without reading DICOM."""

import json
import shutil
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from dicom_node.runtime.stores import Stores
from pipeline.imaging.geometry import Geometry
from pipeline.imaging.volume import Volume
from storage.records import studies

OVERVIEW_FILE = "overview.png"
_PREFIX = "review-"
_MAX_SCANS = 6


@dataclass(frozen=True, eq=False)
class DecodedScan:
    volume: Volume
    image_names: list[str]
    """A label for each slice by which a reader can find it in a PACS."""
    overview: dict[str, Any]
    """The size, scale and position of the overview picture."""


def cache_folder(scratch: Path, result_folder: str, series_id: int) -> Path:
    return scratch / f"{_PREFIX}{Path(result_folder).name}-{series_id}"


def write_decoded(scan: DecodedScan, folder: Path) -> None:
    geometry = scan.volume.geometry
    np.save(folder / "hu.npy", scan.volume.hu)
    arrays = (geometry.positions_lps_mm, geometry.row_step_lps_mm, geometry.column_step_lps_mm)
    metadata = ([array.tolist() for array in arrays], geometry.thickness_mm, scan.image_names, scan.overview)
    (folder / "about.json").write_text(json.dumps(metadata))


def read_decoded(folder: Path) -> DecodedScan:
    # The array is not cached: a file that stays mapped keeps its disk space after it is deleted.
    geometry, image_names, overview = _read_metadata(folder)
    return DecodedScan(Volume(np.load(folder / "hu.npy", mmap_mode="c"), geometry), image_names, overview)


@lru_cache(maxsize=_MAX_SCANS)
def _read_metadata(folder: Path) -> tuple[Geometry, list[str], dict[str, Any]]:
    arrays, thickness_mm, image_names, overview = json.loads((folder / "about.json").read_bytes())
    positions, row_step, column_step = map(np.array, arrays)
    return Geometry(positions, row_step, column_step, thickness_mm), image_names, overview


def evict_oldest(scratch: Path) -> None:
    """Delete the least recently used scans, so that the cache has room for one more."""
    with suppress(FileNotFoundError):
        newest_first = sorted(scratch.glob(f"{_PREFIX}*"), key=lambda path: -path.stat().st_mtime)
        for folder in newest_first[_MAX_SCANS - 1 :]:
            shutil.rmtree(folder)


def is_cached_scan(path: Path) -> bool:
    return path.name.startswith(_PREFIX)


def evict(scratch: Path, series_ids: Collection[int]) -> None:
    for folder, series_id in _series_by_folder(scratch).items():
        if series_id in series_ids:
            with suppress(FileNotFoundError):
                shutil.rmtree(folder)


def evict_deleted(stores: Stores) -> None:
    """Delete the scans of series that have been deleted, perhaps by another machine."""
    cached = set(_series_by_folder(stores.scratch).values())
    with stores.database.reading() as connection:
        evict(stores.scratch, cached - studies.existing_series(connection, cached))


def _series_by_folder(scratch: Path) -> dict[Path, int]:
    return {folder: int(folder.name.rpartition("-")[2]) for folder in scratch.glob(f"{_PREFIX}*")}
