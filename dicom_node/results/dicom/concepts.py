"""The coded concepts of a result. Those reached through `codes` come from pydicom's copy of PS3.16."""

from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from pipeline.findings import ChangeKind, Place, Vertebra

CATEGORY = codes.SCT.MorphologicallyAbnormalStructure
# Not "metastasis" or "neoplasm": a result makes no diagnosis.
FINDING = codes.SCT.Lesion
PATTERNS = {"focal": codes.SCT.Focal, "diffuse": codes.SCT.Diffuse}
# PS3.16 has no code for this. A scheme that starts with 99 is private (PS3.3 8.2).
SHARE_INVOLVED = Code("INVOLVED", "99SPINECAD", "Sclerotic share of vertebra")
# "New finding" of CID 6002 means new since a mammogram, so it gives way to SNOMED CT's own qualifier.
CHANGES = {
    ChangeKind.NEW: Code("7147002", "SCT", "New"),
    ChangeKind.LARGER: codes.SCT.IncreaseInSize,
    ChangeKind.SMALLER: codes.SCT.DecreaseInSize,
    ChangeKind.UNCHANGED: codes.SCT.NoChange,
    ChangeKind.NOT_COMPARED: codes.SCT.NotEvaluated,
}
TIME_POINT = Code("C2348792", "UMLS", "Time Point")  # As in TID 1502.
RESOLVED = Code("723506003", "SCT", "Resolved")

# SNOMED CT has this one, but no context group of PS3.16 lists it.
_VERTEBRAL_BODY = Code("3572006", "SCT", "Vertebral body")
_SITES: dict[str | None, Code] = {
    "body": _VERTEBRAL_BODY,
    "pedicle": codes.SCT.PedicleOfVertebra,
    "lamina": codes.SCT.LaminaOfVertebra,
    "spinous process": codes.SCT.SpinousProcessOfVertebra,
    "transverse process": codes.SCT.StructureOfTransverseProcessOfVertebra,
    "sacral wing": codes.SCT.Sacrum,  # PS3.16 has no code for the wing.
}
_REGIONS = {
    "cervical": codes.SCT.CervicalSpine,
    "thoracic": codes.SCT.ThoracicSpine,
    "lumbar": codes.SCT.LumbarSpine,
    "sacral": codes.SCT.Sacrum,
    None: codes.SCT.Spine,
}
_SIDES = {"left": codes.SCT.Left, "right": codes.SCT.Right}


def vertebra(place: Place | Vertebra) -> Code:
    """The code of the vertebra if it is certain and has one; else that of the region, or of the spine."""
    return getattr(codes.SCT, f"{place.level}Vertebra", _REGIONS[place.region])


def part(place: Place) -> Code:
    return _SITES.get(place.site or place.part, codes.SCT.ArchOfVertebra)


def laterality(place: Place) -> Code | None:
    """The code for left or right; None in the midline, for which CID 244 has no code."""
    return _SIDES.get(place.side)
