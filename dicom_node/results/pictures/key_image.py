"""The key image: an axial and a sagittal view of one lesion, with the prior beside each if there is one."""

from PIL import Image

from dicom_node.results import wording
from dicom_node.results.pictures.canvas import (
    BACKGROUND,
    GREY,
    RED,
    VIOLET,
    WHITE,
    fitting_size,
    lesion_colour,
    write,
)
from dicom_node.results.pictures.reformats import Reformat, key_centre_lps_mm
from dicom_node.results.pictures.then_and_now import GAP, can_be_shown, draw_then_and_now, write_headings
from dicom_node.results.result import Result
from pipeline.findings import Findings, Lesion
from pipeline.imaging.volume import Volume
from pipeline.study.lesions import StudyLesion

PLANES = "axial", "sagittal"
_SIDE, _MARGIN, _TOP, _FOOTER = 400, 8, 94, 32
_FIELD_MM = 96
_COMPARED_SIDE, _LINE = 330, 30


def draw_key_image(result: Result, lesion: StudyLesion) -> Image.Image:
    views = _draw_compared(result, lesion) if can_be_shown(lesion) else _draw_alone(result, lesion)
    change = wording.lesion_change(result.document, lesion)
    top, right = _TOP + _LINE * bool(change), views.width
    page = Image.new("RGB", (views.width + 2 * _MARGIN, top + views.height + _FOOTER), BACKGROUND)
    page.paste(views, (_MARGIN, top))
    colour = lesion_colour(lesion)
    findings = result.findings
    if lesion.diffuse:
        title = f"{wording.lesion_name(lesion)}, as an example"
        aside = f"Involved: {wording.diffuse_levels(findings, in_prose=True)}"
    else:
        title = f"Lesion {lesion.number} of {len(findings.focal_lesions)}:  {wording.site(lesion)}"
        aside = ", ".join(remark.label for remark in wording.remarks(lesion)).capitalize()
    size = fitting_size(title, 24, right - (150 if result.revision else 0), bold=True)
    write(page, (2 * _MARGIN, 24), title, size, colour, bold=True)
    if result.revision:
        write(page, (right, 24), f"REVISED {result.revision.number}", 20, VIOLET, bold=True, align=1)
    figures = wording.lesion_figures(findings, lesion)
    write(page, (2 * _MARGIN, 54), figures, fitting_size(figures, 18, right - _MARGIN))
    write(page, (2 * _MARGIN, 78), wording.lesion_image(result, lesion).capitalize(), 16, GREY)
    if aside:
        write(page, (right, 78), aside, 16, colour, align=1)
    if change:
        change = wording.capitalised(change)
        size = fitting_size(change, 22, right - _MARGIN, bold=True)
        write(page, (2 * _MARGIN, _TOP + _LINE / 2 - 2), change, size, colour, bold=True)

    footer_y = page.height - _FOOTER / 2
    write(page, (2 * _MARGIN, footer_y), wording.DISCLAIMER, 14, GREY)
    if warning := _warning(findings):
        write(page, (right, footer_y), warning, 14, RED, bold=True, align=1)
    elif findings.notes:
        write(page, (right, footer_y), "See the summary's notes", 14, WHITE, align=1)
    return page


def _draw_alone(result: Result, lesion: StudyLesion) -> Image.Image:
    views = Image.new("RGB", (2 * _SIDE + _MARGIN, _SIDE), BACKGROUND)
    for column, plane in enumerate(PLANES):
        view = draw_view(result.images_of(lesion).volume, lesion, plane, _SIDE)
        views.paste(view, (column * (_SIDE + _MARGIN), 0))
    return views


def _draw_compared(result: Result, lesion: StudyLesion) -> Image.Image:
    side = _COMPARED_SIDE
    views = Image.new("RGB", (3 * side + 2 * GAP, _LINE + 2 * side + GAP), BACKGROUND)
    write_headings(views, result, (0, _LINE // 2), side, 18)
    for row, plane in enumerate(PLANES):
        views.paste(draw_then_and_now(result, lesion, plane, side), (0, _LINE + row * (side + GAP)))
    return views


def _warning(findings: Findings) -> str | None:
    if findings.missing_images:
        return f"{wording.INCOMPLETE} SCAN: see summary"
    return "Part not examined: see summary" if findings.not_examined else None


def draw_view(volume: Volume, lesion: Lesion, plane: str, side: int) -> Image.Image:
    """Draw an "axial" or "sagittal" view of the lesion, with its outline, orientation and a scale bar."""
    centre = key_centre_lps_mm(volume.geometry, lesion)
    size_mm = max(_FIELD_MM, 1.8 * lesion.measurements.long_axis_mm)
    section = Reformat.of(plane, volume.geometry, centre, size_mm)
    view = section.draw(volume, lesion, side)
    section.annotate(view)
    return view
