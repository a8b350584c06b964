"""The summary page's table of focal lesions."""

from collections.abc import Sequence

from PIL import Image, ImageDraw

from dicom_node.results import wording
from dicom_node.results.pictures.canvas import GREY, PANEL, WHITE, Box, lesion_colour, width_of, write
from dicom_node.results.result import Result
from pipeline.findings import ChangeKind
from pipeline.study.lesions import StudyLesion

MOST_ROWS = 30
_SHORT_SIDES = {"left": "L", "right": "R", "midline": "mid"}
_SHORT_PARTS = {
    "posterior element": "arch",
    "spinous process": "spin.",
    "transverse process": "trans.",
    "sacral wing": "wing",
}
_SHORT_CHANGES = {ChangeKind.UNCHANGED: "same", ChangeKind.NOT_COMPARED: "not cmp."}
_IMAGE_HEADS = {
    "image": ("Image", "Im."),
    "frame": ("Frame", "Fr."),
    "z": ("z, mm", "z"),
    "series": ("Series: image", "Se:Im"),
}


def draw_table(page: Image.Image, result: Result, lesions: Sequence[StudyLesion], box: Box) -> int:
    """Draw the table in the largest font that fits, in two halves if long. Return its bottom y."""
    left, top, right, bottom = box
    halves = 1 if len(lesions) <= MOST_ROWS else 2
    per_half = -(-len(lesions) // halves)
    width = (right - left - 16 * (halves - 1)) / halves
    image, short_image = _IMAGE_HEADS["series" if len(result.images) > 1 else result.images[0].unit]
    if halves == 1:
        heads = ["#", "Level", "Site", image, "Size, mm", "Vol., ml", "HU mean / max", "Probability"]
    else:
        heads = ["#", "Level", "Site", short_image, "mm", "ml", "HU", "Prob."]
    rows = [_cells(result, lesion, short=halves == 2) for lesion in lesions]
    alignments = [0, 0, 0, 1, 1, 1, 1, 1]
    bold = 2
    if prior := result.document.prior:
        heads = [heads[0], "Change", *heads[1:-1], "Prob."]
        rows = [
            _with_change(cells, lesion, short=halves == 2)
            for cells, lesion in zip(rows, lesions, strict=True)
        ]
        alignments, bold = [0, *alignments], 3
        if prior.has_result:
            numbers = (wording.earlier_number(result.document, lesion) for lesion in lesions)
            rows = [(*cells, str(number or "")) for cells, number in zip(rows, numbers, strict=True)]
            heads, alignments = [*heads, "Was #"], [*alignments, 1]

    pitch = min(46, (bottom - top) / (per_half + 1))
    for size in range(int(min(24, pitch * 0.72)), 8, -1):
        widths = [
            max(width_of(head, _head_size(size)), *(width_of(cell, size, bold=at < bold) for cell in cells))
            for at, (head, *cells) in enumerate(zip(heads, *rows, strict=True))
        ]
        gap = (width - sum(widths)) / len(widths)
        if gap >= 0.6 * size:
            break
    xs = [sum(widths[:at]) + gap * (at + 0.5) + align * widths[at] for at, align in enumerate(alignments)]

    pen = ImageDraw.Draw(page)
    for index, (lesion, cells) in enumerate(zip(lesions, rows, strict=True)):
        half, row = divmod(index, per_half)
        start, y = left + half * (width + 16), top + (row + 1.5) * pitch
        if row % 2 == 0:
            pen.rectangle((start, y - pitch / 2, start + width, y + pitch / 2), PANEL)
        for at, (x, align) in enumerate(zip(xs, alignments, strict=True)):
            if row == 0:
                write(page, (start + x, y - pitch), heads[at], _head_size(size), GREY, align=align)
            colour = lesion_colour(lesion) if at < bold - 1 else WHITE
            write(page, (start + x, y), cells[at], size, colour, bold=at < bold, align=align)
    return round(top + (per_half + 1) * pitch)


def _head_size(size: int) -> int:
    return min(size, 18)


def _short_site(lesion: StudyLesion) -> str:
    part = lesion.place.site or lesion.place.part
    return "ivory" if lesion.ivory else f"{_SHORT_SIDES[lesion.place.side]} {_SHORT_PARTS.get(part, part)}"


def legend(lesions: Sequence[StudyLesion]) -> str:
    """What the signs after the lesions' numbers stand for."""
    labels = {remark.sign: remark.label for lesion in lesions for remark in wording.remarks(lesion)}
    return "    ".join(f"{sign} {label}" for sign, label in sorted(labels.items()))


def _with_change(cells: tuple[str, ...], lesion: StudyLesion, *, short: bool) -> tuple[str, ...]:
    """The cells with the change after the number, and with the earlier volume."""
    number, *middle, volume, hu, probability = cells
    change = lesion.change
    assert change
    if change.kind in (ChangeKind.LARGER, ChangeKind.SMALLER) and change.prior_volume_ml and not short:
        volume = f"{wording.millilitres(change.prior_volume_ml)} \N{RIGHTWARDS ARROW} {volume}"
    word = _SHORT_CHANGES.get(change.kind, change.kind) if short else wording.change_word(change.kind)
    word = word.upper() if wording.has_grown(lesion) else word
    return number, word, *middle, volume, hu, probability


def _cells(result: Result, lesion: StudyLesion, *, short: bool) -> tuple[str, ...]:
    measured, place = lesion.measurements, lesion.place
    level = place.level or (place.region or "?")
    between = "" if short else " "
    images = result.images_of(lesion)
    image = images.label(measured.key_slice)
    if len(result.images) > 1:
        number = "?" if images.series_number is None else images.series_number
        image = f"{number}:{between}{'z ' * (images.unit == 'z')}{image}"
    return (
        f"{lesion.number}{''.join(remark.sign for remark in wording.remarks(lesion))}",
        f"{level[:4]}." if short and len(level) > 4 else level,
        _short_site(lesion) if short else wording.side_and_part(lesion),
        image,
        wording.diameters(lesion).replace(" x ", f"{between}\N{MULTIPLICATION SIGN}{between}"),
        wording.millilitres(measured.volume_ml),
        f"{measured.mean_hu:.0f}" if short else f"{measured.mean_hu:.0f} / {measured.max_hu:.0f}",
        wording.probability(lesion),
    )
