"""Insert simulated sclerotic lesions into real vertebrae."""

from pipeline.simulation.insertion import insert_lesions
from pipeline.simulation.shapes import HELD_OUT_STYLE, STYLES

__all__ = ["HELD_OUT_STYLE", "STYLES", "insert_lesions"]
