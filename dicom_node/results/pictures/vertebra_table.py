"""The summary page's table of vertebrae: each one's marrow, and the share of it that is sclerotic."""

from collections.abc import Sequence

from PIL import Image, ImageDraw

from dicom_node.results import wording
from dicom_node.results.pictures.canvas import AMBER, GREY, PANEL, WHITE, write
from dicom_node.results.wording.levels import VertebraRow

WIDTH = 250
_NOT_COMPARED = "\N{DEGREE SIGN}"
_HEAD, _PITCH = 44, 32
_MARROW_RIGHT, _BAR_LEFT, _BAR = 132, 144, 38


def draw_vertebra_table(
    page: Image.Image, rows: Sequence[VertebraRow], left: int, top: int, bottom: int
) -> None:
    right, pen = left + WIDTH, ImageDraw.Draw(page)
    write(page, (left + 6, top + 30), "Level", 15, GREY)
    for x, words in ((left + _MARROW_RIGHT, ("Marrow,", "HU")), (right - 6, ("Share", "sclerotic"))):
        for line, word in enumerate(words):
            write(page, (x, top + 12 + 18 * line), word, 15, GREY, align=1)
    has_legend = any(row.left_out_of_comparison for row in rows)
    pitch = min(_PITCH, (bottom - top - _HEAD) / (len(rows) + has_legend))
    if has_legend:
        write(
            page,
            (left + 6, top + _HEAD + (len(rows) + 0.5) * pitch),
            f"{_NOT_COMPARED} not compared",
            15,
            GREY,
        )
    size = int(min(18, 0.8 * pitch))
    for at, row in enumerate(rows):
        y, involved = top + _HEAD + (at + 0.5) * pitch, row.involved_percent
        if at % 2 == 0:
            pen.rectangle((left, y - pitch / 2, right, y + pitch / 2), PANEL)
        name = row.name if row.vertebra.level else f"{row.name[:4]}{'.' * (len(row.name) > 4)}"
        name, colour = (name + _NOT_COMPARED, GREY) if row.left_out_of_comparison else (name, WHITE)
        write(page, (left + 6, y), name, size, colour, bold=True)
        if row.vertebra.marrow_hu is not None:
            write(page, (left + _MARROW_RIGHT, y), f"{row.vertebra.marrow_hu:.0f}", size, align=1)
        if involved:
            start = left + _BAR_LEFT
            pen.rectangle((start, y - 5, start + max(1, _BAR * involved / 100), y + 5), AMBER)
        write(page, (right - 6, y), wording.share(involved), size, AMBER if involved else GREY, align=1)
