"""One lesion, axial and sagittal."""

from PIL import Image, ImageDraw

from dicom_node.results import wording
from dicom_node.results.colours import lesion_colour
from dicom_node.results.pictures.canvas import BACKGROUND, GREY, RED, VIOLET, WHITE, fitting, write
from dicom_node.results.pictures.sections import Section, key_centre_lps_mm
from dicom_node.results.result import Result
from pipeline.findings import Lesion

_SIDE, _MARGIN, _TOP, _FOOT = 400, 8, 94, 32
_FIELD_MM = 96


def field_mm(lesion: Lesion) -> float:
    return max(_FIELD_MM, 1.8 * lesion.measurements.long_axis_mm)


def draw_key_image(result: Result, lesion: Lesion) -> Image.Image:
    assert result.volume is not None
    width, right = 2 * _SIDE + 3 * _MARGIN, 2 * _SIDE + _MARGIN
    page = Image.new("RGB", (width, _TOP + _SIDE + _FOOT), BACKGROUND)
    colour = lesion_colour(lesion)
    title = f"Lesion {lesion.number} of {len(result.findings.lesions)}:  {wording.site(lesion.place)}"
    size = fitting(title, 24, right - (150 if result.revision else 0), bold=True)
    write(page, (2 * _MARGIN, 24), title, size, colour, bold=True)
    if result.revision:
        write(page, (right, 24), f"REVISED {result.revision.number}", 20, VIOLET, bold=True, align=1)
    figures = wording.lesion_figures(lesion)
    write(page, (2 * _MARGIN, 54), figures, fitting(figures, 18, right - _MARGIN))
    write(page, (2 * _MARGIN, 78), wording.lesion_image(result, lesion).capitalize(), 16, GREY)
    if lesion.measurements.possible_bone_island:
        write(page, (right, 78), wording.BONE_ISLAND.capitalize(), 16, colour, align=1)

    geometry = result.volume.geometry
    centre, size_mm = key_centre_lps_mm(geometry, lesion), field_mm(lesion)
    views = {"ARPL": Section.axial(geometry, centre, size_mm), "HAFP": Section.sagittal(centre, size_mm)}
    for column, (letters, section) in enumerate(views.items()):
        view = section.draw(result.volume, lesion, _SIDE)
        _annotate(view, letters, size_mm)
        page.paste(view, (_MARGIN + column * (_SIDE + _MARGIN), _TOP))

    foot = _TOP + _SIDE + _FOOT / 2
    write(page, (2 * _MARGIN, foot), wording.DISCLAIMER, 14, GREY)
    if result.findings.not_examined or result.findings.notes:
        warning = (
            "Part not examined: see summary" if result.findings.not_examined else "See the summary's notes"
        )
        write(page, (right, foot), warning, 14, RED, bold=True, align=1)
    return page


def _annotate(view: Image.Image, letters: str, size_mm: float) -> None:
    """Direction letters, anticlockwise from the top, and a scale."""
    middle, far = _SIDE / 2, _SIDE - 12
    for letter, at in zip(letters, [(middle, 12), (12, middle), (middle, far), (far, middle)], strict=True):
        write(view, (at[0] + 1, at[1] + 1), letter, 15, BACKGROUND, bold=True, align=0.5)
        write(view, at, letter, 15, WHITE, bold=True, align=0.5)
    ImageDraw.Draw(view).line((10, far, 10 + 10 * _SIDE / size_mm, far), WHITE, 2)
    write(view, (10, far - 12), "10 mm", 12)
