"""One place in the prior, in this scan and as their difference, side by side."""

import math

import numpy as np
from PIL import Image, ImageDraw

from dicom_node.results import wording
from dicom_node.results.pictures.aligned_prior import AlignedPrior
from dicom_node.results.pictures.canvas import BACKGROUND, BLUE, GREY, PINK, WHITE, width_of, write
from dicom_node.results.pictures.reformats import Reformat, grey, key_centre_lps_mm
from dicom_node.results.result import Result
from pipeline.findings import ResolvedLesion
from pipeline.study.lesions import StudyLesion

GAP = 4
_FIELD_MM = 72
_RING_MM = 11


def can_be_shown(lesion: StudyLesion) -> bool:
    return bool(lesion.change and lesion.change.registration)


def draw_then_and_now(
    result: Result, lesion: StudyLesion | ResolvedLesion, plane: str, side: int
) -> Image.Image:
    """Three squares in a row: the prior, this scan with the lesion's outline, and the difference."""
    volume = result.images[lesion.series_index].volume
    if isinstance(lesion, StudyLesion):
        centre = key_centre_lps_mm(volume.geometry, lesion)
        size_mm = max(_FIELD_MM, 1.8 * lesion.measurements.long_axis_mm)
    else:
        centre, size_mm = np.array(lesion.centre_lps_mm), _FIELD_MM
    section = Reformat.of(plane, volume.geometry, centre, size_mm)
    count = min(side, math.ceil(size_mm / min(volume.geometry.spacing_zyx_mm[1:])))
    prior, points = AlignedPrior.of(result.document, lesion.series_index), section.points_lps_mm(count)
    hu, _ = section.sampled(volume, count)
    then, now, difference = (
        Image.fromarray(pixels).resize((side, side), Image.Resampling.BICUBIC).convert("RGB")
        for pixels in (
            grey(prior.hu(points)),
            grey(hu),
            prior.coloured_difference(volume, points, hu),
        )
    )
    if isinstance(lesion, StudyLesion):
        now = section.draw(volume, lesion, side)
    else:
        for view in (then, now):
            ImageDraw.Draw(view).circle((side / 2, side / 2), _RING_MM * side / size_mm, outline=GREY)
    section.annotate(now, letters=side >= 250)

    strip = Image.new("RGB", (3 * side + 2 * GAP, side), BACKGROUND)
    for column, view in enumerate((then, now, difference)):
        strip.paste(view, (column * (side + GAP), 0))
    return strip


def write_headings(page: Image.Image, result: Result, at: tuple[int, int], side: int, size: int) -> None:
    """Name the three squares of a strip that starts at the x of `at`."""
    left, y = at
    then = wording.capitalised(wording.prior_date(result.document))
    write(page, (left + side / 2, y), then, size, WHITE, align=0.5)
    write(page, (left + GAP + 1.5 * side, y), "Now", size, WHITE, align=0.5)
    words = [("Denser", PINK), (" / ", GREY), ("less dense", BLUE)]
    x = left + 2 * GAP + 2.5 * side - width_of("".join(word for word, _ in words), size) / 2
    for word, colour in words:
        write(page, (x, y), word, size, colour)
        x += width_of(word, size)
