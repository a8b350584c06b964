"""The tasks of the helper process that decode a scan from DICOM, and draw its overview."""

import os
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from dicom_node.config.settings import Settings
from dicom_node.reading.job_input import JobInput
from dicom_node.reading.scan import NoScan, Scan
from dicom_node.reading.stored import LostImages, read_stored
from dicom_node.results.pictures.overview import draw_overviews, frame_overview
from dicom_node.results.source_images import SourceImages
from dicom_node.review.errors import ReviewError
from dicom_node.review.scan_cache import OVERVIEW_FILE, DecodedScan, evict_oldest, read_decoded, write_decoded
from dicom_node.runtime.stores import Stores, open_stores
from pipeline.findings import Findings

_OVERVIEW_SIZE = (300, 900)


def decode_scan(settings: Settings, job_input: JobInput, anatomy: Findings, folder: Path) -> None:
    """Decode a series into a folder of the cache. `anatomy` is its findings, without lesions."""
    if folder.exists():
        return
    stores = open_stores(settings)
    with closing(stores.database):
        scan = _read(stores, job_input)
    if anatomy.geometry and len(anatomy.geometry.heights_mm) != len(scan.volume.hu):
        raise ReviewError("the images cannot be shown: the slices that can be read are not those analysed")
    evict_oldest(stores.scratch)
    if not stores.inbox.has_room(scan.volume.hu.nbytes):
        raise ReviewError("the disk is too full to open this scan")
    images = SourceImages(scan.source, scan.volume)
    view = frame_overview(scan.volume, anatomy, _OVERVIEW_SIZE)
    overview = {**vars(view), "middle_yz_mm": view.middle_yz_mm.tolist()}
    with TemporaryDirectory(dir=stores.scratch) as scratch:
        staging = Path(scratch, "scan")
        staging.mkdir()
        write_decoded(
            DecodedScan(scan.volume, [images.name(z) for z in range(len(images))], overview), staging
        )
        redraw_overview(anatomy, staging / OVERVIEW_FILE)
        # Another node that shares the data folder may have decoded the same scan meanwhile.
        with suppress(OSError):
            staging.rename(folder)


def redraw_overview(anatomy: Findings, path: Path) -> None:
    """Draw the overview of the decoded scan in the folder of `path`."""
    (picture,) = draw_overviews(read_decoded(path.parent).volume, anatomy, [()], _OVERVIEW_SIZE)
    staging = path.with_suffix(f".{os.getpid()}")
    picture.save(staging, "PNG", compress_level=1)
    staging.replace(path)


def _read(stores: Stores, job_input: JobInput) -> Scan:
    try:
        return read_stored(stores, job_input)
    except (LostImages, NoScan) as error:
        raise ReviewError(f"the images cannot be shown: {error}") from None
