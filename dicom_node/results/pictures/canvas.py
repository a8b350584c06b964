"""The colours of the pictures and overlays, and drawing text."""

from functools import cache, lru_cache
from importlib.metadata import distribution

from PIL import Image, ImageDraw, ImageFont

from dicom_node.results.wording import has_grown
from pipeline.findings import Lesion

Colour = tuple[int, int, int]
Box = tuple[int, int, int, int]
"""Left, top, right and bottom, in pixels."""

BACKGROUND = (14, 16, 20)
PANEL = (27, 31, 38)
WHITE = (236, 239, 243)
GREY = (158, 167, 180)
RED = (255, 120, 110)
VIOLET = (206, 160, 255)
# Amber and blue stay apart for readers with a red-green deficiency.
AMBER = (255, 184, 48)
BLUE = (56, 168, 255)
PINK = (255, 96, 200)


def lesion_colour(lesion: Lesion) -> Colour:
    if has_grown(lesion):
        return PINK
    return BLUE if lesion.measurements.possible_bone_island else AMBER


@cache
def _font(size: int, bold: bool) -> ImageFont.FreeTypeFont:
    """matplotlib's DejaVu Sans, so that pages are the same on every machine. Finding it imports nothing."""
    name = f"matplotlib/mpl-data/fonts/ttf/DejaVuSans{'-Bold' if bold else ''}.ttf"
    path = str(distribution("matplotlib").locate_file(name))
    return ImageFont.truetype(path, size, layout_engine=ImageFont.Layout.BASIC)


@lru_cache(maxsize=4096)
def _word(word: str, size: int, bold: bool) -> tuple[Image.Image, float]:
    """A word's rendered mask and its width. Cached, since rendering is most of a picture's cost."""
    font = _font(size, bold)
    advance = font.getlength(word)
    mask = Image.new("L", (round(advance) + size, round(1.3 * size)))
    ImageDraw.Draw(mask).text((size // 4, 0), word, 255, font)
    return mask, advance


def width_of(text: str, size: int, *, bold: bool = False) -> float:
    words = text.split(" ")
    return sum(_word(word, size, bold)[1] for word in words) + (len(words) - 1) * _word(" ", size, bold)[1]


def write(
    page: Image.Image,
    at: tuple[float, float],
    text: str,
    size: int,
    colour: Colour = WHITE,
    *,
    bold: bool = False,
    align: float = 0,
) -> None:
    """Draw a line of text, centred vertically on `at`. `align` is 0 for left, 0.5 centre, 1 right."""
    x = at[0] - align * width_of(text, size, bold=bold)
    for word in text.split(" "):
        mask, advance = _word(word, size, bold)
        page.paste(colour, (round(x) - size // 4, round(at[1] - 0.6 * size)), mask)
        x += advance + _word(" ", size, bold)[1]


def wrap(text: str, size: int, width: float, *, bold: bool = False) -> list[str]:
    lines: list[list[str]] = [[]]
    used, space = 0.0, _word(" ", size, bold)[1]
    longest = int(width / size)  # No letter is much wider than the font's size.
    for word in (whole[at : at + longest] for whole in text.split() for at in range(0, len(whole), longest)):
        advance = _word(word, size, bold)[1]
        if lines[-1] and used + advance > width:
            lines.append([])
            used = 0
        lines[-1].append(word)
        used += advance + space
    return [" ".join(line) for line in lines]


def fitting_size(text: str, size: int, width: float, *, bold: bool = False) -> int:
    """The largest font size, up to `size`, at which the text fits the width."""
    while size > 9 and width_of(text, size, bold=bold) > width:
        size -= 1
    return size
