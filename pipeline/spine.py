"""From a whole scan to its spine (stages 1 and 2), or to the reason why there is none."""

from pipeline.stages.canal import Spine, refine_spine
from pipeline.stages.spine import grow_spine
from pipeline.tracking import track_canal
from pipeline.volume import Volume

SHORTEST_SPINE_MM = 15
LEAST_MEAN_LIKENESS = 0.35


class NoSpine(ValueError):
    """The scan holds no spine that can be analysed. The message is the reason, fit for a result."""


def find_spine(volume: Volume) -> Spine:
    track = track_canal(volume)
    length_mm = len(track.likeness) * track.grid.section_mm
    if (
        len(track.likeness) < 3
        or length_mm < SHORTEST_SPINE_MM
        or track.likeness.mean() < LEAST_MEAN_LIKENESS
    ):
        raise NoSpine("no spine was found in the scan")
    return refine_spine(grow_spine(volume, track))
