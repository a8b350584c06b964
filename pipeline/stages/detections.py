"""Stage 4: keep the pieces whose mean attenuation is above their neighbours'."""

from dataclasses import dataclass

import numpy as np

from pipeline.imaging.filters import dilate, erode
from pipeline.imaging.geometry import Floats
from pipeline.imaging.threads import in_slabs
from pipeline.imaging.volume import Mask
from pipeline.stages.density import Density
from pipeline.stages.subsegments import Pieces


@dataclass(frozen=True)
class DetectionParameters:
    over_neighbours_hu: float = 15
    """Low, because the faintest lesions are 80 HU over marrow before partial volume halves that."""
    over_normal_hu: float = 35
    """Anything nearer than this to normal bone is ordinary variation."""
    alone_over_normal_hu: float = 60
    """A piece this far over normal is kept without a darker neighbour, as in a wholly sclerotic vertebra."""
    surround_mm: float = 8
    """An opening of this radius removes a focus, and leaves the level of the bone around it."""


@dataclass(frozen=True, eq=False)
class InitialDetections:
    pieces: Pieces
    detected: Mask
    """For each piece, whether it is kept."""
    base_hu: Floats
    """For each piece, the attenuation that it stands out from."""


def detect_pieces(
    density: Density, pieces: Pieces, parameters: DetectionParameters = DetectionParameters()
) -> InitialDetections:
    contacts, count = pieces.contacts, len(pieces.pixels)
    own, other = np.r_[contacts.a, contacts.b], np.r_[contacts.b, contacts.a]
    faces = np.r_[contacts.faces, contacts.faces]
    border = np.maximum(np.bincount(own, faces, count), 1)
    neighbours_hu = np.bincount(own, faces * pieces.mean_hu[other], count) / border
    excess_hu = pieces.mean_hu - pieces.normal_hu
    detected = pieces.mean_hu - neighbours_hu > parameters.over_neighbours_hu
    detected &= excess_hu > parameters.over_normal_hu
    detected |= excess_hu > parameters.alone_over_normal_hu

    radius = round(parameters.surround_mm / density.grid.pixel_mm)
    opened_hu = in_slabs(lambda slab: dilate(erode(density.hu[slab], radius), radius), len(density.hu))
    surround_hu = pieces.mean_of(opened_hu)
    # A piece nearly as dense as its surround is part of something broad, which stands out from normal.
    broad = surround_hu - pieces.normal_hu > 0.6 * excess_hu
    base_hu = np.where(broad, pieces.normal_hu, np.maximum(surround_hu, pieces.normal_hu))
    return InitialDetections(pieces, detected, base_hu)
