"""Deciding whether an instance or a frame is usable axial CT in Hounsfield units."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

from pydicom import uid

from dicom_node.config.object_kinds import MANUFACTURER
from dicom_node.reading.formats import CT_SOP_CLASSES, TRANSFER_SYNTAXES
from dicom_node.reading.headers.header import Frame, Header
from dicom_node.reading.limits import MAX_MATRIX

# Gantries tilt by up to 30 degrees.
STEEPEST_DEGREES = 35
PIXEL_SPACING_MM = (0.02, 5.0)
# Enough for the range from air to 1,000 HU.
_FEWEST_BITS = 11

OWN_RESULT = "a result of spinecad's own"
_SCOUT = "a scout (localizer) image"
_DOSE = "a dose report"
_CAPTURE = "a screen capture"
_PROJECTION = "a projection (MIP, MinIP or rendering), not slices"
_MAP = "a map whose values are not Hounsfield units"

# Image Type values: the standard's (PS3.3 C.8.2.1.1.1, C.8.16.1, C.8.16.2.1.3) and manufacturers' own.
_IMAGE_TYPES = {
    _SCOUT: r"LOCALI[ZS]ER|SCOUT|TOPOGRAM|SURVIEW|CT_SOM\d TOP",
    _DOSE: r"DOSE.*|CT_SOM\d PROT",
    _CAPTURE: r"SCREEN.?(SAVE|SHOT|CAPTURE)",
    _PROJECTION: r"(.*[ _])?(MIP|MINIP|VRT|SSD)([ _].*)?|MAX_IP|MIN_IP|MAXIMUM|MINIMUM|PJN|PROJECTION IMAGE"
    r"|(VOLUME|SURFACE)_RENDER",
    _MAP: r"MAT_(SPECIFIC|REMOVED|FRACTIONAL|VALUE_BASED|MODIFIED)|EFF_ATOMIC_NUM|ELECTRON_DENSITY"
    r"|R?CB[FV]|MTT|TTP|SUBTRACTION|VNCA|IODINE.*|GSI MD",
}
_PATTERNS = {reason: re.compile(pattern) for reason, pattern in _IMAGE_TYPES.items()}
_MIP_DESCRIPTION = re.compile(r"(?<![a-z])(mip|minip)s?(?![a-z])", re.IGNORECASE)
# How Philips and GE describe their maps, whatever the units say: "Iodine no Water[mg/ml*]", "Iodine(Water)".
_MATERIAL = "(IODINE|WATER|CALCIUM|HAP|FAT)"
_MAP_LABEL = re.compile(rf"\[(HU\*|MG/ML)|{_MATERIAL} ?\({_MATERIAL}\)", re.IGNORECASE)
# An original series may be described by what is to be made from it, so these count only in a derived one.
_MAP_DESCRIPTION = re.compile(
    r"(?<![A-Z])(IODINE.?(MAP|DENSITY|OVERLAY|REMOVED|NO WATER)|CA(LCIUM)?.?SUPP|VNCA(?![A-Z])|Z.?EFF"
    r"|EFFECTIVE.?Z|ELECTRON.?DENSITY)",
    re.IGNORECASE,
)
_HOUNSFIELD = re.compile(r"|HU|H\.U\.|HOUND?SFIELD.*|\[HNSF'U\]", re.IGNORECASE)


@dataclass(frozen=True)
class Refusal:
    reason: str
    may_be_axial_ct: bool
    """True for a faulty image, such as a damaged file; False for one not meant for analysis."""


def refuse_object(header: Header) -> Refusal | None:
    """Why the whole instance is refused, or None if its frames are to be checked one by one."""
    if header.sop_class_uid not in CT_SOP_CLASSES or header.modality not in ("CT", ""):
        return Refusal(_describe_non_ct(header), may_be_axial_ct=False)
    if not header.frames:
        return Refusal(header.damage or "an object with no frames", may_be_axial_ct=True)
    return None


def refuse_frame(header: Header, frame: Frame) -> Refusal | None:
    if reason := _skip_reason(header, frame):
        return Refusal(reason, may_be_axial_ct=False)
    if reason := header.damage or _pixel_fault(header) or _geometry_fault(frame) or _hu_fault(frame):
        return Refusal(reason, may_be_axial_ct=True)
    return None


def may_be_axial_ct(header: Header) -> bool:
    """Whether an instance is meant for analysis, even if it is faulty."""
    if refusal := refuse_object(header):
        return refusal.may_be_axial_ct
    return any(_skip_reason(header, frame) is None for frame in header.frames)


def is_derived(frame: Frame) -> bool:
    return frame.image_type[:1] == ("DERIVED",)


def has_unknown_units(frame: Frame) -> bool:
    """Converters write "unspecified" by default, but an original CT image is in HU (PS3.3 C.8.2.1)."""
    return frame.units == "US" and frame.image_type[:1] != ("ORIGINAL",)


def depth_fault(headers: Iterable[Header]) -> str | None:
    """Why a stack has too few bits. Some writers give each slice only those that its highest value needs."""
    most = max(header.pixels.bits_stored for header in headers if header.pixels)
    return f"Hounsfield units cannot be known from {most} bits stored" if most < _FEWEST_BITS else None


def _describe_non_ct(header: Header) -> str:
    if header.tags.get("Manufacturer") == MANUFACTURER:
        return OWN_RESULT
    name = uid.UID_dictionary.get(header.sop_class_uid, ("an unknown SOP class",))[0].removesuffix(" Storage")
    if "Dose SR" in name or _image_type_reason(header.tags.get("ImageType", "").upper().split("\\")) == _DOSE:
        return _DOSE
    if "Secondary Capture" in name:
        return _CAPTURE
    return f"not CT: modality {header.modality or 'not given'}, {name}"


def _image_type_reason(image_type: list[str] | tuple[str, ...]) -> str | None:
    for reason, pattern in _PATTERNS.items():
        if any(map(pattern.fullmatch, image_type)):
            return reason
    return None


def _skip_reason(header: Header, frame: Frame) -> str | None:
    if reason := _image_type_reason(frame.image_type):
        return reason
    description = header.tags.get("SeriesDescription", "")
    if is_derived(frame) and _MIP_DESCRIPTION.search(description):
        return _PROJECTION
    if _MAP_LABEL.search(description) or (is_derived(frame) and _MAP_DESCRIPTION.search(description)):
        return _MAP
    if header.pixels and header.pixels.samples != 1:
        return "a colour picture"
    if frame.units != "US" and not _HOUNSFIELD.fullmatch(frame.units):
        return f"{_MAP} ({frame.units})"
    if normal := _normal(frame):
        x, y, z = map(abs, normal)
        if z < math.cos(math.radians(STEEPEST_DEGREES)):
            plane = "a sagittal" if x > 0.8 else "a coronal" if y > 0.8 else "an oblique"
            return f"{plane} reformat, not axial"
    return None


def _normal(frame: Frame) -> tuple[float, float, float] | None:
    """The frame's normal, or None unless its orientation is two unit vectors at right angles."""
    if frame.orientation is None:
        return None
    a, b, c, d, e, f = frame.orientation
    if max(abs(math.hypot(a, b, c) - 1), abs(math.hypot(d, e, f) - 1), abs(a * d + b * e + c * f)) > 0.02:
        return None
    return b * f - c * e, c * d - a * f, a * e - b * d


def _pixel_fault(header: Header) -> str | None:
    pixels = header.pixels
    assert pixels is not None, "an object without a pixel format is damaged"
    if max(pixels.rows, pixels.columns) > MAX_MATRIX:
        return f"the matrix is {pixels.rows} x {pixels.columns}; the limit is {MAX_MATRIX} x {MAX_MATRIX}"
    if pixels.bits_allocated != 16 or pixels.bits_stored > 16:
        return (
            f"Hounsfield units cannot be known from {pixels.bits_stored} bits stored in "
            f"{pixels.bits_allocated}; CT has 12 to 16 in 16"
        )
    if header.transfer_syntax_uid not in TRANSFER_SYNTAXES:
        name = uid.UID_dictionary.get(header.transfer_syntax_uid, (header.transfer_syntax_uid,))[0]
        return f"the transfer syntax cannot be decoded: {name}"
    return None


def _geometry_fault(frame: Frame) -> str | None:
    finest, coarsest = PIXEL_SPACING_MM
    if frame.position_lps_mm is None:
        return "Image Position (Patient) is missing or invalid"
    if _normal(frame) is None:
        return "Image Orientation (Patient) is missing or invalid"
    if frame.pixel_spacing_mm is None or not all(finest <= mm <= coarsest for mm in frame.pixel_spacing_mm):
        return f"Pixel Spacing is missing, or outside {finest:g} to {coarsest:g} mm"
    return None


def _hu_fault(frame: Frame) -> str | None:
    if not frame.slope or frame.intercept is None:
        return "Hounsfield units cannot be known: Rescale Slope or Rescale Intercept is missing or invalid"
    return None
