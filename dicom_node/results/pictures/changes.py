"""The parts of the summary page that show change: lesions then and now, and the trend in total volume."""

from collections.abc import Sequence

from PIL import Image, ImageDraw

from dicom_node.results import wording
from dicom_node.results.document.prior import written_date
from dicom_node.results.document.trend import TotalVolume
from dicom_node.results.pictures.canvas import (
    AMBER,
    BACKGROUND,
    GREY,
    WHITE,
    Colour,
    fitting_size,
    lesion_colour,
    width_of,
    write,
)
from dicom_node.results.pictures.then_and_now import GAP, can_be_shown, draw_then_and_now, write_headings
from dicom_node.results.result import Result
from dicom_node.results.wording.text import listed
from pipeline.findings import ChangeKind, ResolvedLesion
from pipeline.imaging.threads import in_threads
from pipeline.study.lesions import StudyLesion

MOST_PICTURED = 6
_CAPTION, _HEADING, _BETWEEN = 34, 24, 24
_TREND_HEAD, _TREND_PITCH = 46, 26


def draw_changes(result: Result, lesions: Sequence[StudyLesion], width: int) -> Image.Image | None:
    """Changed and resolved lesions then and now, two in a row. Unchanged ones only fill up a row."""
    pictured: list[StudyLesion | ResolvedLesion] = [*filter(can_be_shown, lesions)]
    pictured += wording.resolved_lesions(result.findings)
    changed = sum(not _is_unchanged(each) for each in pictured)
    pictured = sorted(pictured, key=_is_unchanged)[: min(MOST_PICTURED, max(2, changed + changed % 2))]
    if not pictured:
        return None
    columns = min(2, len(pictured))
    side = min(260, ((width - _BETWEEN * (columns - 1)) // columns - 2 * GAP) // 3)
    pitch = _CAPTION + _HEADING + side + 8
    page = Image.new("RGB", (width, pitch * -(-len(pictured) // columns)), BACKGROUND)
    strips = in_threads(lambda lesion: draw_then_and_now(result, lesion, "axial", side), pictured)
    for at, (lesion, strip) in enumerate(zip(pictured, strips, strict=True)):
        row, column = divmod(at, columns)
        left, top = column * (strip.width + _BETWEEN), row * pitch
        lead, rest, colour = _caption(result, lesion)
        write(page, (left, top + _CAPTION / 2), lead, 22, colour, bold=True)
        used = width_of(f"{lead} ", 22, bold=True) + 6
        write(page, (left + used, top + _CAPTION / 2), rest, fitting_size(rest, 20, strip.width - used))
        write_headings(page, result, (left, top + _CAPTION + _HEADING // 2 - 2), side, 15)
        page.paste(strip, (left, top + _CAPTION + _HEADING))
    return page


def _is_unchanged(lesion: StudyLesion | ResolvedLesion) -> bool:
    change = lesion.change if isinstance(lesion, StudyLesion) else None
    return change is not None and change.kind is ChangeKind.UNCHANGED


def _caption(result: Result, lesion: StudyLesion | ResolvedLesion) -> tuple[str, str, Colour]:
    if isinstance(lesion, ResolvedLesion):
        was = wording.was_lesion(result.document, lesion)
        return "RESOLVED", listed(wording.resolved_site(lesion), was, between="; "), WHITE
    assert lesion.change
    number = "" if lesion.diffuse else f"{lesion.number}  "
    rest = wording.site(lesion) + "; rejected before" * lesion.change.rejected_before
    return number + lesion.change.kind.upper(), rest, lesion_colour(lesion)


def trend_height(trend: Sequence[TotalVolume]) -> int:
    """The room that `draw_trend` takes. It draws nothing if there never was a lesion."""
    return _TREND_HEAD + _TREND_PITCH * len(trend) + 16 if any(each.volume_ml for each in trend) else 0


def draw_trend(page: Image.Image, trend: Sequence[TotalVolume], left: int, top: int, width: int) -> None:
    """A bar for each scan's total volume, the oldest first."""
    if not trend_height(trend):
        return
    write(page, (left + 6, top + 12), "Total volume, ml,", 15, GREY)
    write(page, (left + 6, top + 30), "over the same vertebrae", 15, GREY)
    start, most_ml = left + 104, max(each.volume_ml for each in trend)
    for row, total in enumerate(trend):
        y, is_now = top + _TREND_HEAD + (row + 0.5) * _TREND_PITCH, row == len(trend) - 1
        write(page, (left + 6, y), "Now" if is_now else written_date(total.study_date) or "Before", 15)
        end = start + max(1, (width - 164) * total.volume_ml / most_ml)
        ImageDraw.Draw(page).rectangle((start, y - 8, end, y + 8), AMBER if is_now else GREY)
        write(page, (end + 6, y), wording.total_millilitres(total.volume_ml), 17, bold=is_now)
