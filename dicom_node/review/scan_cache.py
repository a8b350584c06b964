"""A cache of decoded scans in the scratch folder. Any process can memory-map them without reading DICOM.

Those that readers have opened are limited by number, and those that a worker put there ahead by size, so a
rush of new scans never takes away one that is being read.
"""

import json
import os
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
_UNOPENED_FILE = "unopened"
_PIXELS_FILE = "hu.npy"
_MAX_OPENED = 6


@dataclass(frozen=True, eq=False)
class DecodedScan:
    volume: Volume
    image_names: list[str]
    """A label for each slice by which a reader can find it in a PACS."""
    overview: dict[str, Any]
    """The size, scale and position of the overview picture."""


def cache_folder(scratch: Path, result_folder: str, series_id: int) -> Path:
    return scratch / f"{_PREFIX}{Path(result_folder).name}-{series_id}"


def write_decoded(scan: DecodedScan, folder: Path, *, opened: bool) -> None:
    if not opened:
        (folder / _UNOPENED_FILE).touch()
    geometry = scan.volume.geometry
    np.save(folder / _PIXELS_FILE, scan.volume.hu)
    arrays = (geometry.positions_lps_mm, geometry.row_step_lps_mm, geometry.column_step_lps_mm)
    metadata = ([array.tolist() for array in arrays], geometry.thickness_mm, scan.image_names, scan.overview)
    (folder / "about.json").write_text(json.dumps(metadata))


def read_decoded(folder: Path) -> DecodedScan:
    # The array is not cached: a file that stays mapped keeps its disk space after it is deleted.
    geometry, image_names, overview = _read_metadata(folder)
    return DecodedScan(Volume(np.load(folder / _PIXELS_FILE, mmap_mode="c"), geometry), image_names, overview)


@lru_cache(maxsize=_MAX_OPENED)
def _read_metadata(folder: Path) -> tuple[Geometry, list[str], dict[str, Any]]:
    arrays, thickness_mm, image_names, overview = json.loads((folder / "about.json").read_bytes())
    positions, row_step, column_step = map(np.array, arrays)
    return Geometry(positions, row_step, column_step, thickness_mm), image_names, overview


def note_use(folder: Path) -> None:
    if (unopened := folder / _UNOPENED_FILE).exists():
        evict_oldest_opened(folder.parent)
        unopened.unlink(missing_ok=True)
    os.utime(folder)


def evict_oldest_opened(scratch: Path) -> None:
    """Delete the least recently used scans, so that the cache has room for one more opened one."""
    with suppress(FileNotFoundError):
        for folder in _newest_first(scratch, opened=True)[_MAX_OPENED - 1 :]:
            shutil.rmtree(folder)


def evict_unopened(scratch: Path, keep_bytes: int) -> None:
    """Delete the oldest scans that nobody has opened, until the rest of them take at most `keep_bytes`."""
    with suppress(FileNotFoundError):
        for folder in _newest_first(scratch, opened=False):
            keep_bytes -= (folder / _PIXELS_FILE).stat().st_size
            if keep_bytes < 0:
                shutil.rmtree(folder)


def _newest_first(scratch: Path, *, opened: bool) -> list[Path]:
    folders = (each for each in _series_by_folder(scratch) if (each / _UNOPENED_FILE).exists() != opened)
    return sorted(folders, key=lambda folder: -folder.stat().st_mtime)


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
