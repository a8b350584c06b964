"""The task of the helper process that reads DICOM."""

from contextlib import closing
from pathlib import Path

from dicom_node.config.settings import Settings
from dicom_node.reading.job_input import JobInput
from dicom_node.reading.scan import NoScan, Scan
from dicom_node.reading.stored import LostImages, read_stored
from dicom_node.results.source_images import SourceImages
from dicom_node.review.cache_filling import cache_scan
from dicom_node.review.errors import ReviewError
from dicom_node.review.scan_cache import evict_oldest_opened
from dicom_node.runtime.stores import Stores, open_stores
from pipeline.findings import Findings


def decode_scan(settings: Settings, job_input: JobInput, anatomy: Findings, folder: Path) -> None:
    """Decode a series into a folder of the cache. `anatomy` is its findings, without lesions."""
    if folder.exists():
        return
    stores = open_stores(settings)
    with closing(stores.database):
        scan = _read(stores, job_input)
    if anatomy.geometry and len(anatomy.geometry.heights_mm) != len(scan.volume.hu):
        raise ReviewError("the images cannot be shown: the slices that can be read are not those analysed")
    evict_oldest_opened(stores.scratch)
    if not stores.inbox.has_room(scan.volume.hu.nbytes):
        raise ReviewError("the disk is too full to open this scan")
    cache_scan(SourceImages(scan.source, scan.volume), anatomy, folder, opened=True)


def _read(stores: Stores, job_input: JobInput) -> Scan:
    try:
        return read_stored(stores, job_input)
    except (LostImages, NoScan) as error:
        raise ReviewError(f"the images cannot be shown: {error}") from None
