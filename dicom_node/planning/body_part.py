"""Telling a scan that was never meant to show the spine from one in which the analysis failed to find it.

Headers alone are not believed, as Body Part Examined is often left at a protocol's default. Neither is the
analysis alone. Wherever there is doubt the answer is no, and the PACS is told "NOT ANALYSED".
"""

import re
from collections.abc import Mapping

from dicom_node.planning.series_state import SeriesState
from dicom_node.reading.series.spans import length_mm

# A longer scan holds more than a head or a joint, whatever it is called.
LONGEST_MM = 400.0

# Not the neck, a shoulder, a hip, an upper arm or a thigh: the spine is often in view beside those.
_HEAD_OR_LIMB = re.compile(
    r"(HEAD|BRAIN|SKULL|FACE|FACIAL|ORBIT|SINUS|SINUSE|JAW|MANDIBLE|MAXILLA|IAC|TMJ"
    r"|ELBOW|FOREARM|WRIST|HAND|FINGER|THUMB|KNEE|PATELLA|CALF|ANKLE|FOOT|TOE)S?"
)
_SAYS_NOTHING_OF_WHERE = re.compile(
    r"CT|CTA|SCAN|ROUTINE|ADULT|PLAIN|NON|W|WO|O|WITH|WITHOUT|AND|OF|IV|CONTRAST|CON|BONES?"
    r"|EXTREMITY|UPPER|LOWER|LEFT|RIGHT|LT|RT|L|R|BILATERAL|BOTH"
)
_TRUNK = re.compile(
    r"\b(NECK|HALS|CAROTID|CERV|CHEST|THORA|TORA|LUNG|PULM|HEART|CARDI|AORT|ABD|LIVER|PANCREA|RENAL|KIDNEY"
    r"|PELV|HIP|SHOULDER|LUMB|SACR|VERTEB|MYELO|WHOLE|PET\b|CAP\b|N?TAP\b|NCAP\b|[CTL]?SPIN|[HBL]WS\b|RACHI"
    r"|POLYTRAUMA|PAN ?SCAN|RUN ?OFF|THIGH)"
)
_DESCRIPTIONS = ("StudyDescription", "SeriesDescription", "ProtocolName", "RequestedProcedureDescription")


def plainly_has_no_spine(series: SeriesState) -> bool:
    """Whether it is said to be of a head or a limb, and the analysis read it and found no spine either."""
    job = series.job
    found_none = job is not None and job.state == "done" and job.reason is not None and not job.unreadable
    return found_none and is_labelled_head_or_limb(series)


def is_labelled_head_or_limb(series: SeriesState) -> bool:
    assessment = series.assessment
    return length_mm(assessment.axial_z_mm) <= LONGEST_MM and names_head_or_limb(assessment.header.tags)


def names_head_or_limb(tags: Mapping[str, str]) -> bool:
    """Whether the header names a head or a limb, and nothing else.

    Without a telling Body Part Examined the study's description counts, but only if every word of it
    is known: "skull base to mid femur" is no head.
    """
    if any(_TRUNK.search(" ".join(_words(tags.get(keyword, "")))) for keyword in _DESCRIPTIONS):
        return False
    body_part = tags.get("BodyPartExamined", "").upper()
    # Scans of a whole trunk are found under EXTREMITY, when the tumour is in a limb.
    named = _words(tags.get("StudyDescription", "") if body_part in ("", "EXTREMITY") else body_part)
    parts = [word for word in named if not _SAYS_NOTHING_OF_WHERE.fullmatch(word)]
    return bool(parts) and all(map(_HEAD_OR_LIMB.fullmatch, parts))


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", text.upper())
