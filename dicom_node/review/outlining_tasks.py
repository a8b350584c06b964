"""Tasks of the helper process that outline a lesion where the reader has clicked, and mend an outline."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from dicom_node.results.document.composing import with_change
from dicom_node.results.document.prior import Prior
from dicom_node.review.errors import ReviewError
from dicom_node.review.scan_cache import read_decoded
from dicom_node.review.slices import Plane, shown_plane
from pipeline.anatomy import NoSpine
from pipeline.findings import Findings, Lesion
from pipeline.imaging.geometry import Point
from pipeline.imaging.volume import Outline
from pipeline.lesions import mending
from pipeline.lesions.from_click import ClickableScan, NoOutline

_PAGE_FIRST_S = 0.5
"""The page that has just opened gets the cores first. No reader clicks sooner."""
_spine_finder = ThreadPoolExecutor(1)


@lru_cache(maxsize=2)
def _clickable_scan(folder: Path) -> ClickableScan:
    return ClickableScan.on(read_decoded(folder).volume)


def prepare_for_clicks(folder: Path) -> None:
    """Have the spine found shortly, and return at once, so that decoding another scan need not wait."""
    timer = threading.Timer(_PAGE_FIRST_S, _spine_finder.submit, (_clickable_scan, folder))
    timer.daemon = True
    timer.start()


@contextmanager
def _outlining(folder: Path) -> Iterator[ClickableScan]:
    try:
        yield _spine_finder.submit(_clickable_scan, folder).result()
    except (NoSpine, NoOutline) as error:
        raise ReviewError(str(error)) from None


def lesion_at(folder: Path, point_lps_mm: Point, candidates: Sequence[Lesion] = ()) -> Lesion:
    with _outlining(folder) as scan:
        return scan.lesion_at(point_lps_mm, candidates)


def measured(folder: Path, outline: Outline, before: Lesion | None) -> Lesion:
    with _outlining(folder) as scan:
        return scan.measured(outline, before)


def grown(folder: Path, lesion: Lesion) -> Lesion:
    with _outlining(folder) as scan:
        return mending.grown(scan, lesion)


def shrunk(folder: Path, lesion: Lesion) -> Lesion:
    with _outlining(folder) as scan:
        return mending.shrunk(scan, lesion)


def redrawn(
    folder: Path,
    lesion: Lesion | None,
    plane: Plane,
    point_lps_mm: Point,
    polygon_lps_mm: Sequence[Point],
    scroll_step_mm: float = 0,
) -> Lesion:
    """The lesion with a polygon as its outline on the slice that is shown for a plane and a point.

    A sagittal or coronal slice stands for `scroll_step_mm` of the patient, and for one pixel at least.
    """
    with _outlining(folder) as scan:
        shown = shown_plane(scan.volume.geometry, plane, point_lps_mm)
        thickness_mm = 0 if plane == "axial" else scroll_step_mm
        drawn_on = mending.Slab(shown.centre_lps_mm, shown.right, shown.down, thickness_mm)
        return mending.redrawn(scan, lesion, drawn_on, polygon_lps_mm)


def compared(folder: Path, findings: Findings, lesion: Lesion, prior: Prior) -> Lesion:
    # Imported here, as most reviews add nothing to a compared result.
    from dicom_node.review.added_change import change_of_added

    return with_change(lesion, change_of_added(read_decoded(folder).volume, findings, lesion, prior))
