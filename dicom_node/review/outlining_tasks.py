"""Tasks of the helper process that outline a lesion where the reader has clicked."""

from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path

from dicom_node.results.document.composing import with_change
from dicom_node.results.document.prior import Prior
from dicom_node.review.errors import ReviewError
from dicom_node.review.scan_cache import read_decoded
from pipeline.anatomy import NoSpine
from pipeline.findings import Findings, Lesion
from pipeline.imaging.geometry import Point
from pipeline.lesions.from_click import ClickableScan, NotInSpine

_spine_finder = ThreadPoolExecutor(1)


@lru_cache(maxsize=2)
def _clickable_scan(folder: Path) -> ClickableScan:
    return ClickableScan.on(read_decoded(folder).volume)


def prepare_for_clicks(folder: Path) -> None:
    """Start finding the spine and return at once, so that decoding another scan need not wait for it."""
    _spine_finder.submit(_clickable_scan, folder)


def lesion_at(folder: Path, point_lps_mm: Point) -> Lesion:
    try:
        return _spine_finder.submit(_clickable_scan, folder).result().lesion_at(point_lps_mm)
    except (NoSpine, NotInSpine) as error:
        raise ReviewError(str(error)) from None


def compared(folder: Path, findings: Findings, lesion: Lesion, prior: Prior) -> Lesion:
    # Imported here, as most reviews add nothing to a compared result.
    from dicom_node.review.added_change import change_of_added

    return with_change(lesion, change_of_added(read_decoded(folder).volume, findings, lesion, prior))
