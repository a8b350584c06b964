"""How far the images of a dual-energy or photon-counting scan are from conventional CT."""

import math
import re

import numpy as np

from dicom_node.reading.headers.header import Frame, Header

USUAL_KEV = 70
# In this range bone is within about a tenth of its usual attenuation, which is as much as scanners differ.
_NEAR_USUAL_KEV = (65, 75)
# Cortical bone (ICRU 44) against water, by their mass attenuation coefficients.
_BONE_HU_BY_KEV = {30: 5800, 40: 3760, 50: 2590, 60: 1940, 70: 1560, 80: 1330, 100: 1090, 150: 890, 200: 830}
_MONOENERGETIC_TYPES = {"VMI", "GSI MONO"}
# GE's term is VUE, which alone is also French for "view".
_NON_CONTRAST = re.compile(
    r"(?<![A-Z])(VNC(?![A-Z])|VIRTUAL[ _-]?(NON[ _-]?CONTRAST|UNENHANCED)|GSI.*VUE|VUE.*GSI)", re.IGNORECASE
)


def bone_gain(kev: float) -> float:
    """The attenuation of bone at this energy, as a multiple of that at the usual one."""
    log_hu = np.interp(math.log(kev), np.log(list(_BONE_HU_BY_KEV)), np.log(list(_BONE_HU_BY_KEV.values())))
    return math.exp(log_hu) / _BONE_HU_BY_KEV[USUAL_KEV]


def is_monoenergetic(frame: Frame) -> bool:
    return frame.energy_kev is not None or not _MONOENERGETIC_TYPES.isdisjoint(frame.image_type)


def converted_kev(frame: Frame) -> float | None:
    """Its energy, if that is so far from the usual one that its bone is converted as it is read."""
    kev = frame.energy_kev
    return None if kev is None or _NEAR_USUAL_KEV[0] <= kev <= _NEAR_USUAL_KEV[1] else kev


def is_virtual_non_contrast(header: Header, frame: Frame) -> bool:
    return bool(_NON_CONTRAST.search(" ".join((*frame.image_type, header.tags.get("SeriesDescription", "")))))


def energy_distance(frame: Frame) -> int:
    """0 for conventional CT and near the usual energy, more further from it, and most if it is not stated."""
    if frame.energy_kev is None:
        return 1000 * is_monoenergetic(frame)
    return round(100 * abs(math.log(bone_gain(converted_kev(frame) or USUAL_KEV))))
