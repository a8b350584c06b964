"""One picture for the review page, with the outlines that cross it."""

import base64
import math
from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from typing import Literal

import numpy as np
from PIL import Image

from dicom_node.results.pictures.aligned_prior import AlignedPrior
from dicom_node.results.pictures.reformats import Reformat, contours, grey, share_inside
from dicom_node.review.scan_cache import DecodedScan
from pipeline.findings import Lesion
from pipeline.imaging.geometry import Floats, Geometry, Point

Plane = Literal["axial", "sagittal", "coronal"]

_MAX_PIXELS = 320
"""The largest picture width. It keeps the CT's resolution when zoomed in; more would make scrolling lag."""


@dataclass(frozen=True)
class SlicePicture:
    """A square picture. Its point (u, v), in millimetres, lies at centre + u * right + v * down."""

    name: str
    centre_lps_mm: list[float]
    right: list[float]
    down: list[float]
    size_mm: float
    image: str
    """A PNG, as a data URL."""
    outlines: dict[int, str]
    """Each mark's outline as an SVG path in (u, v), by the mark's number."""
    prior_image: str | None = None
    """The same place in the prior. None if the prior does not show it, or was not asked for."""
    difference_image: str | None = None


def shown_plane(geometry: Geometry, plane: Plane, point_lps_mm: Point, size_mm: float = 0) -> Reformat:
    """The plane that is shown for a point. An axial one is the nearest slice, never a blend of two."""
    centre = np.array(point_lps_mm, dtype=float)
    if plane == "axial":
        above_mm = geometry.heights_mm - centre @ geometry.normal
        centre += above_mm[np.abs(above_mm).argmin()] * geometry.normal
    return Reformat.of(plane, geometry, centre, size_mm)


def cut_slice(
    scan: DecodedScan,
    lesions: Sequence[Lesion],
    plane: Plane,
    centre_lps_mm: Point,
    size_mm: float,
    window_hu: tuple[float, float],
    prior: AlignedPrior | None = None,
) -> SlicePicture:
    """The picture of a plane around a point."""
    volume, geometry = scan.volume, scan.volume.geometry
    reformat = shown_plane(geometry, plane, centre_lps_mm, size_mm)
    x, y, _ = centre_lps_mm
    name = f"x {x:.0f} mm" if plane == "sagittal" else f"y {y:.0f} mm"
    if plane == "axial":
        name = scan.image_names[round(geometry.to_index(reformat.centre_lps_mm)[0])]
    count = min(_MAX_PIXELS, math.ceil(size_mm / min(geometry.spacing_zyx_mm[1:])))
    hu, index = reformat.sampled(volume, count)
    compared = []
    if prior:
        points = reformat.points_lps_mm(count)
        if (difference := prior.coloured_difference(volume, points, hu)).any():
            compared = [grey(prior.hu(points), window_hu), difference]

    low, high = (np.array([end(index[..., axis]) for axis in range(3)]) for end in (np.min, np.max))
    outlines: dict[int, str] = {}
    for lesion in lesions:
        corner = np.array(lesion.outline.corner_zyx)
        near = np.all(corner - 1 < high) and np.all(corner + lesion.outline.mask.shape > low)
        if near and (path := _svg_path(share_inside(lesion.outline, index), size_mm)):
            # A series may see one lesion in several pieces.
            outlines[lesion.number] = outlines.get(lesion.number, "") + path
    image, *others = map(_data_url, [grey(hu, window_hu), *compared])
    middle, right, down = (each.tolist() for each in (reformat.centre_lps_mm, reformat.right, reformat.down))
    return SlicePicture(name, middle, right, down, size_mm, image, outlines, *others)


def _data_url(pixels: np.ndarray) -> str:
    png = BytesIO()
    Image.fromarray(pixels).save(png, "PNG", compress_level=1)
    return f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"


def _svg_path(share: np.ndarray, size_mm: float) -> str:
    def in_mm(line: Floats) -> list[list[float]]:
        return (((line + 0.5) / len(share) - 0.5) * size_mm).round(2).tolist()

    lines = contours(share, 0.4)
    return "".join("M" + "L".join(f"{u} {v}" for u, v in in_mm(line)) + "Z" for line in lines)
