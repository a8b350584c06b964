"""Insert simulated sclerotic lesions into real vertebrae."""

from pipeline.simulation.insertion import insert_lesions
from pipeline.simulation.shapes import HELD_OUT_STYLE, STYLES
from pipeline.simulation.sites import Sites, find_sites

__all__ = ["HELD_OUT_STYLE", "STYLES", "Sites", "find_sites", "insert_lesions"]
