"""The summary page: the outcome in a banner, then the spine beside the tables and the text to paste."""

from collections.abc import Sequence

from PIL import Image, ImageDraw

from dicom_node.results import wording
from dicom_node.results.document.trend import volume_trend
from dicom_node.results.pictures.canvas import (
    AMBER,
    BACKGROUND,
    GREY,
    PANEL,
    RED,
    VIOLET,
    WHITE,
    Box,
    Colour,
    fitting_size,
    lesion_colour,
    width_of,
    wrap,
    write,
)
from dicom_node.results.pictures.changes import draw_changes, draw_trend, trend_height
from dicom_node.results.pictures.key_image import PLANES, draw_view
from dicom_node.results.pictures.overview import draw_overviews
from dicom_node.results.pictures.table import MOST_ROWS, draw_table, legend
from dicom_node.results.pictures.vertebra_table import WIDTH as VERTEBRAE_WIDTH
from dicom_node.results.pictures.vertebra_table import draw_vertebra_table
from dicom_node.results.result import Result
from pipeline.findings import Outcome
from pipeline.study.lesions import StudyLesion

LESIONS_PER_PAGE = 2 * MOST_ROWS
_WIDTH, _MARGIN, _BANNER, _FOOTER, _SPINE = 1880, 24, 84, 52, 440
_BESIDE_SPINE, _RIGHT = 2 * _MARGIN + _SPINE, _WIDTH - _MARGIN
_LINE = 28
_MOST_LINES = 16
_GAP, _LEAST_SIDE, _GOOD_SIDE = 10, 140, 175
_SIZE_LEGEND = "Size: long \N{MULTIPLICATION SIGN} short axial \N{MULTIPLICATION SIGN} craniocaudal"


def draw_summary(result: Result) -> list[Image.Image]:
    """Draw the summary: one page for each sixty focal lesions, and at least one."""
    findings = result.findings
    if findings.outcome is Outcome.NOT_ANALYSED:
        return [_blank_page(result, notice_size=32, body_height=420)[0]]
    lesions = [lesion for lesion in result.lesions if not lesion.diffuse]
    diffuse = [lesion for lesion in result.lesions if lesion.diffuse]
    parts = [lesions[at : at + LESIONS_PER_PAGE] for at in range(0, len(lesions), LESIONS_PER_PAGE)] or [[]]
    vertebrae = wording.vertebra_rows(findings)
    left = _BESIDE_SPINE + (VERTEBRAE_WIDTH + _MARGIN) * bool(vertebrae)
    text = _report_lines(result, _RIGHT - left - 32)
    text_height = len(text) * _LINE + 52
    examples = [lesion for lesion in result.key_lesions if lesion.diffuse]
    changes = draw_changes(result, [*lesions, *examples], _RIGHT - left)
    trend = volume_trend(result.document)
    table_height = 27 * (min(len(lesions), MOST_ROWS) + 1) + 48
    if changes:  # They come first, and the table takes only the room that it needs.
        rows = len(parts[0]) if len(parts[0]) <= MOST_ROWS else -(-len(parts[0]) // 2)
        table_height = (max(27 * (rows + 1), 33 * (min(rows, 8) + 1)) + 48) * bool(rows)
    height = max(780, (changes.height if changes else 0) + table_height + text_height + 12)
    offsets = [alignment.offset_lps_mm for alignment in result.document.alignments]
    (volume, _), *others = zip((images.volume for images in result.images), offsets, strict=True)
    shown = [parts[0] + diffuse, *parts[1:]]  # What one page shows is outlined on all.
    overviews = draw_overviews(volume, findings, shown, (_SPINE, height - 26), others)

    pages = []
    for number, (part, overview) in enumerate(zip(parts, overviews, strict=True), 1):
        page_number = f"Page {number} of {len(parts)}.  " if len(parts) > 1 else ""
        page, top = _blank_page(result, notice_size=20, body_height=height, page_number=page_number)
        page.paste(overview, (_MARGIN, top))
        write(
            page, (_MARGIN, top + height - 10), "Midline" + "; focal lesions projected" * bool(part), 15, GREY
        )
        if findings.not_examined:
            write(page, (_MARGIN + _SPINE, top + height - 10), "Red: not examined", 15, RED, align=1)
        if vertebrae:
            draw_trend(page, trend, _BESIDE_SPINE, top, VERTEBRAE_WIDTH)
            draw_vertebra_table(page, vertebrae, _BESIDE_SPINE, top + trend_height(trend), top + height)
        if changes:
            page.paste(changes, (left, top))
            text_top = top + changes.height + table_height
            _draw_table(page, result, part, (left, top + changes.height, _RIGHT, text_top))
        else:
            text_top, bottom = top, top + height
            below = _draw_table(page, result, part, (left, top + text_height + 12, _RIGHT, bottom))
            if pictured := [*part, *examples]:
                _draw_thumbnails(page, result, pictured, (left, below, _RIGHT, bottom))
        _draw_report_text(page, text, (left, text_top, _RIGHT, text_top + text_height))
        pages.append(page)
    return pages


def _blank_page(
    result: Result, *, notice_size: int, body_height: int, page_number: str = ""
) -> tuple[Image.Image, int]:
    """Draw a page's banner, notices and footer; return it with the y at which its body starts."""
    notices, pitch = _notices(result, notice_size), 1.45 * notice_size
    top = _BANNER + 20 + round(len(notices) * pitch) + (10 if notices else 0)
    page = Image.new("RGB", (_WIDTH, top + body_height + _FOOTER), BACKGROUND)
    _draw_banner(page, result)
    for row, (line, colour) in enumerate(notices):
        y = _BANNER + 14 + (row + 0.5) * pitch
        write(page, (_MARGIN, y), line, notice_size, colour, bold=colour != WHITE)
    footer_y = page.height - _FOOTER / 2
    write(page, (_MARGIN, footer_y), wording.DISCLAIMER, 20, WHITE, bold=True)
    credit = f"spinecad {wording.algorithm_version(result)[:40]}, threshold {result.findings.threshold:.0%}"
    write(page, (_RIGHT, footer_y), page_number + credit, 16, GREY, align=1)
    return page, top


def _banner_colours(result: Result) -> tuple[Colour, Colour]:
    """The banner's background and text colours.

    Green means no lesion in a whole, fully examined scan, and none left over from the prior.
    """
    findings = result.findings
    if findings.outcome is Outcome.NOT_ANALYSED:
        return (178, 34, 34), WHITE
    if findings.lesions:
        return AMBER, BACKGROUND
    in_doubt = (
        findings.not_examined or findings.missing_images or any(wording.earlier_lesions_left(result.document))
    )
    return ((70, 80, 98) if in_doubt else (26, 104, 76)), WHITE


def _draw_banner(page: Image.Image, result: Result) -> None:
    findings = result.findings
    background, text_colour = _banner_colours(result)
    ImageDraw.Draw(page).rectangle((0, 0, _WIDTH, _BANNER), background)
    lines, aside = [wording.title_with_change(result.document)], wording.series_name(result).capitalize()
    change = wording.change_summary(result.document)
    if change and findings.pattern == "focal":
        lines = [f"{wording.INCOMPLETE}: " * bool(findings.missing_images) + change]
        aside = f"{wording.focal_count(findings)}  |  {aside}"
    elif change and findings.pattern == "diffuse":
        lines = [wording.title(findings), wording.capitalised(change)]
    elif findings.lesions:
        aside = f"Total {wording.millilitres(findings.total_volume_ml)} ml  |  {aside}"
    lines[0] = "REVISED: " * bool(result.revision) + lines[0]
    room = _RIGHT - 2 * _MARGIN - width_of(aside, 22)
    for row, line in enumerate(lines):
        size = fitting_size(line, 36 if len(lines) == 1 else 28, room, bold=True)
        write(
            page,
            (_MARGIN, _BANNER / 2 + 36 * row - 18 * (len(lines) - 1)),
            line,
            size,
            text_colour,
            bold=True,
        )
    write(page, (_RIGHT, _BANNER / 2), aside, 22, text_colour, align=1)


def _notices(result: Result, size: int) -> list[tuple[str, Colour]]:
    paragraphs = [(wording.revision_notice(result), VIOLET), (wording.sign_off_notice(result), WHITE)]
    paragraphs += [(line, WHITE if result.findings.reason else RED) for line in wording.shortfalls(result)]
    is_alarming = result.document.prior_is_other_person
    paragraphs.append((wording.not_compared_notice(result.document), RED if is_alarming else AMBER))
    paragraphs += [(note, WHITE) for note in wording.input_notes(result)]
    return [
        (line, colour)
        for paragraph, colour in paragraphs
        if paragraph
        for line in wrap(paragraph, size, _RIGHT - _MARGIN, bold=colour != WHITE)
    ]


def _report_lines(result: Result, width: int) -> list[tuple[str, Colour]]:
    """The text to paste, wrapped. Its last paragraph, of technique and coverage, is fainter."""
    *impression, technique = wording.report_text(result).split("\n")
    lines = [(line, WHITE) for paragraph in impression for line in wrap(paragraph, 19, width)]
    lines += [(line, GREY) for line in wrap(technique, 19, width)]
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES - 1 :] = [("... (in full in the structured report)", GREY)]
    return lines


def _draw_report_text(page: Image.Image, lines: Sequence[tuple[str, Colour]], box: Box) -> None:
    left, top, _, _ = box
    ImageDraw.Draw(page).rounded_rectangle(box, 8, PANEL)
    write(page, (left + 16, top + 22), "FOR THE REPORT", 15, GREY, bold=True)
    for row, (line, colour) in enumerate(lines):
        write(page, (left + 16, top + 40 + (row + 0.5) * _LINE), line, 19, colour)


def _draw_table(page: Image.Image, result: Result, lesions: Sequence[StudyLesion], box: Box) -> int:
    """Draw the table of these focal lesions, if there are any, with its legend. Return the y beneath."""
    left, top, right, bottom = box
    if lesions:
        top = draw_table(page, result, lesions, (left, top, right, bottom - 40)) + 18
        if signs := legend(lesions):
            write(page, (left + 8, top), signs, 16, WHITE)
        if lesions[0].measurements.craniocaudal_mm is not None:
            write(page, (right, top), _SIZE_LEGEND, 16, GREY, align=1)
        top += 22
    return top


def _draw_thumbnails(page: Image.Image, result: Result, lesions: Sequence[StudyLesion], box: Box) -> None:
    """Draw each lesion's key slice, if all fit; and its sagittal view, beside or below, if there is room."""
    left, top, right, bottom = box

    def side_in(rows: int, columns: int) -> int:
        return min((bottom - top + _GAP) // rows, (right - left + _GAP) // columns) - _GAP

    count = len(lesions)
    if side_in(2, count) > max(side_in(1, 2 * count), _GOOD_SIDE):
        tiles, columns = [(lesion, plane) for plane in PLANES for lesion in lesions], count
    elif side_in(1, 2 * count) >= _GOOD_SIDE:
        tiles, columns = [(lesion, plane) for lesion in lesions for plane in PLANES], 2 * count
    else:
        tiles, columns = [(lesion, "axial") for lesion in lesions], count
    side = side_in(len(tiles) // columns, columns)
    if side < _LEAST_SIDE:
        return
    for at, (lesion, plane) in enumerate(tiles):
        row, column = divmod(at, columns)
        view = draw_view(result.images_of(lesion).volume, lesion, plane, side)
        place = lesion.place
        label = (place.level or place.region or "?") if lesion.diffuse else str(lesion.number)
        width = max(32, width_of(label, 22, bold=True) + 8)
        ImageDraw.Draw(view).rectangle((0, 0, width, 32), BACKGROUND)
        write(view, (width / 2, 16), label, 22, lesion_colour(lesion), bold=True, align=0.5)
        page.paste(view, (left + column * (side + _GAP), top + row * (side + _GAP)))
