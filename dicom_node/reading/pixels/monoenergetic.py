"""Bringing a virtual monoenergetic image to the attenuation of 70 keV, which is about that of 120 kV.

The thresholds for bone, metal, marrow and bone islands assume that attenuation, and so does the model.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np
from scipy import ndimage

from dicom_node.reading.pixels.hounsfield import DENSEST_HU, Hounsfield
from dicom_node.reading.series.spectral import USUAL_KEV, bone_gain, converted_kev
from dicom_node.reading.series.stack import Stack
from pipeline.imaging.volume import Outline

# Unenhanced soft tissue has about this attenuation at any energy. What lies above it is calcium or iodine.
_SOFT_TISSUE_HU = 40
# The top of a 12-bit scale is 3071 or, with an intercept of -1000, 3095.
_SATURATED_HU = range(DENSEST_HU - 1, DENSEST_HU + 25)
# A rod or a screw. In 38 spines, bone this wide that would saturate at 40 keV ran for 35 mm at most.
_IMPLANT_WIDTH_MM, _IMPLANT_MM = 4, 40


def bring_to_usual_energy(hu: Hounsfield, stack: Stack) -> list[str]:
    """Convert in place the slices whose energy is far from the usual one. Returns the notes on that."""
    energies = {at: kev for at, each in enumerate(stack.slices) if (kev := converted_kev(each.frame))}
    if not energies:
        return []
    is_saturated = int(hu.max()) in _SATURATED_HU and any(kev < USUAL_KEV for kev in energies.values())
    implants = _implants(hu, stack.geometry.spacing_zyx_mm) if is_saturated else []
    for at, kev in energies.items():
        hu[at] = cv2.LUT(hu[at].view(np.uint16), _table(kev))
    for implant in implants:
        hu[implant.box][implant.mask] = DENSEST_HU
    notes = [
        f"Bone was converted to its attenuation at {USUAL_KEV} keV. The HU in this result are the converted "
        "ones, and differ from those measured on the images."
    ]
    if is_saturated:
        notes.append(
            "Metal and dense bone both reach the top of the scale: a small implant may pass for bone."
        )
    return notes


def _implants(hu: Hounsfield, spacing_zyx_mm: Sequence[float]) -> list[Outline]:
    """The saturated regions that are too thick and too long to be bone."""
    width = [max(1, round(_IMPLANT_WIDTH_MM / mm)) for mm in spacing_zyx_mm[:0:-1]]
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, width)
    thick = np.empty(hu.shape, np.uint8)
    for section, out in zip(hu, thick, strict=True):
        out[:] = cv2.morphologyEx((section >= _SATURATED_HU.start).view(np.uint8), cv2.MORPH_OPEN, disc)
    if not thick.any():
        return []
    whole = Outline.around(thick.view(bool))
    labels = ndimage.label(whole.mask, np.ones((3, 3, 3)))[0]
    regions = [
        Outline(whole.corner_zyx, labels[box] == number).moved_by(np.array([side.start for side in box]))
        for number, box in enumerate(ndimage.find_objects(labels), 1)
    ]
    return [
        each for each in regions if math.hypot(*np.multiply(each.mask.shape, spacing_zyx_mm)) >= _IMPLANT_MM
    ]


@lru_cache(maxsize=4)
def _table(kev: float) -> Hounsfield:
    """The converted value of each HU, by its 16 bits."""
    hu = np.arange(1 << 16, dtype=np.uint16).view(np.int16).astype(float)
    converted = np.minimum(hu, _SOFT_TISSUE_HU) + np.maximum(hu - _SOFT_TISSUE_HU, 0) / bone_gain(kev)
    return np.rint(np.minimum(converted, np.iinfo(np.int16).max)).astype(np.int16)
