"""The kinds of result object. Imports nothing heavy, so that configuration and the receiver can use it."""

from enum import StrEnum

MANUFACTURER = "spinecad"
"""On every object, so that the reader knows a result that comes back."""


class Kind(StrEnum):
    """In the order in which their series sort in a study list."""

    PICTURES = "pictures"
    SR = "sr"
    SEG = "seg"
    GSPS = "gsps"
    KOS = "kos"


DEFAULT_KINDS = frozenset({Kind.PICTURES, Kind.SR, Kind.SEG})

SOP_CLASS_UIDS = {
    Kind.PICTURES: "1.2.840.10008.5.1.4.1.1.7",  # Secondary Capture Image
    Kind.SR: "1.2.840.10008.5.1.4.1.1.88.34",  # Comprehensive 3D SR
    Kind.SEG: "1.2.840.10008.5.1.4.1.1.66.4",  # Segmentation
    Kind.GSPS: "1.2.840.10008.5.1.4.1.1.11.1",  # Grayscale Softcopy Presentation State
    Kind.KOS: "1.2.840.10008.5.1.4.1.1.88.59",  # Key Object Selection Document
}
