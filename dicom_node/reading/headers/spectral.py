"""The energy of a virtual monoenergetic image, from wherever its manufacturer puts it."""

import re

from dicom_node.reading.headers.attributes import Attributes

# What scanners offer.
_LOWEST_KEV, _HIGHEST_KEV = 35, 200
_GE_MONOCHROMATIC_ENERGY = ("GEHC_CT_ADVAPP_001", 0x0053, 0x75)
# Siemens' Image Type "ME40KEV", Philips' description "MonoE 40keV[HU]", and "VMI 40" or "Mono+ 40".
_LABELS = (
    re.compile(r"(?<![\d.,])(\d{2,3})(?:[.,]\d+)?[ _-]?KEV"),
    re.compile(r"(?<![A-Z])(?:VMI|MONOE|MONO\+)[ _-]?(\d{2,3})(?![\d.,])"),
)


def monoenergetic_kev(attributes: Attributes) -> float | None:
    """None for a conventional image, and for a monoenergetic one that does not state its energy."""
    image_type = (attributes.text("FrameType") or attributes.text("ImageType")).upper()
    stated = [attributes.double("MonoenergeticEnergyEquivalent")]
    if "GSI MONO" in image_type:
        stated.append(attributes.private_number(*_GE_MONOCHROMATIC_ENERGY))
    for text in (image_type, attributes.text("SeriesDescription"), attributes.text("ImageComments")):
        stated += [float(kev) for label in _LABELS for kev in label.findall(text.upper())]
    return next((kev for kev in stated if kev and _LOWEST_KEV <= kev <= _HIGHEST_KEV), None)
