"""A lesion's probability, where it has one. Imports nothing heavy."""

import math

from pipeline.findings import Lesion


def score_of(lesion: Lesion) -> float | None:
    """None for a lesion that a reader added, which no model has scored."""
    return None if math.isnan(lesion.score) else lesion.score
