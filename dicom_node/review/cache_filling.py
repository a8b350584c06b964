"""Putting a scan into the cache: the helper process does when it is opened, and a worker ahead of that."""

import os
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from dicom_node.config.settings import Settings
from dicom_node.results.pictures.overview import draw_overviews, frame_overview
from dicom_node.results.source_images import SourceImages
from dicom_node.review import scan_cache
from dicom_node.runtime.stores import Stores
from pipeline.findings import Findings
from storage.files.inbox import GB
from storage.records import accounts

_OVERVIEW_SIZE = (300, 900)


def cache_scan(images: SourceImages, anatomy: Findings, folder: Path, *, opened: bool) -> None:
    """`anatomy` is the series' findings, without lesions."""
    view = frame_overview(images.volume, anatomy, _OVERVIEW_SIZE)
    overview = {**vars(view), "middle_yz_mm": view.middle_yz_mm.tolist()}
    scan = scan_cache.DecodedScan(images.volume, [images.name(z) for z in range(len(images))], overview)
    with TemporaryDirectory(dir=folder.parent) as scratch:
        staging = Path(scratch, "scan")
        staging.mkdir()
        scan_cache.write_decoded(scan, staging, opened=opened)
        draw_overview(anatomy, staging / scan_cache.OVERVIEW_FILE)
        # Another process may have cached the same scan meanwhile.
        with suppress(OSError):
            staging.rename(folder)


def cache_ahead(
    settings: Settings, stores: Stores, images: SourceImages, anatomy: Findings, folder: Path
) -> None:
    """Cache a scan that a worker has in memory, if anyone could open it and the disk can well spare it."""
    with stores.database.reading() as connection:
        if not settings.openid and not accounts.all_users(connection):
            return
    limit_bytes, size_bytes = int(settings.review.cache_gb * GB), images.volume.hu.nbytes
    scan_cache.evict_unopened(stores.scratch, keep_bytes=limit_bytes - size_bytes)
    if size_bytes <= limit_bytes and stores.inbox.has_room(limit_bytes):
        # If it fails, the scan is decoded when it is opened.
        with suppress(OSError):
            cache_scan(images, anatomy, folder, opened=False)


def draw_overview(anatomy: Findings, path: Path) -> None:
    """Draw the overview of the decoded scan in the folder of `path`."""
    (picture,) = draw_overviews(scan_cache.read_decoded(path.parent).volume, anatomy, [()], _OVERVIEW_SIZE)
    staging = path.with_suffix(f".{os.getpid()}")
    picture.save(staging, "PNG", compress_level=1)
    staging.replace(path)
