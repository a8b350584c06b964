"""The colours of marks, the same in the SEG and in the pictures."""

from pipeline.findings import Lesion

Colour = tuple[int, int, int]

# Amber and blue stay apart for readers with a red-green deficiency.
AMBER = (255, 184, 48)
BLUE = (56, 168, 255)


def lesion_colour(lesion: Lesion) -> Colour:
    return BLUE if lesion.measurements.possible_bone_island else AMBER
