"""Naming the vertebrae that a scan could not name after those of its prior."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pipeline.findings import Findings, Registration, Vertebra
from pipeline.study.alignment import SAME_VERTEBRA_MM, Alignment
from pipeline.study.lesions import with_shared_level
from pipeline.study.shared_levels import share_levels


def carry_levels(
    findings: Findings, registrations: Sequence[Registration | None], prior: Sequence[Findings]
) -> Findings:
    """The findings with the levels that they lacked. Where the two counts differ, a note says so instead."""
    own = findings.vertebrae
    given = tuple(_as_named_in(prior, *each) for each in zip(own, registrations, strict=True))
    for mine, theirs in zip(own, given, strict=True):
        # The segments of the sacrum are not told apart well enough to contradict each other.
        if mine.level and theirs.level and mine.level != theirs.level and mine.region != "sacral":
            note = f"The prior's count of the vertebrae differs: {mine.level} here is its {theirs.level}."
            return replace(findings, notes=(*findings.notes, note))
    if all(each.level for each in own):
        return findings
    (named, _), overruled = share_levels([findings, replace(findings, vertebrae=given)], [Alignment()] * 2)
    if overruled:
        return findings
    lesions = (with_shared_level(each, named, overruled=False) for each in findings.lesions)
    return replace(named, lesions=tuple(lesions))


def _as_named_in(
    prior: Sequence[Findings], vertebra: Vertebra, registration: Registration | None
) -> Vertebra:
    """The vertebra with the prior's level and region for it, or with none."""
    if registration:
        there = registration.to_prior(vertebra.centre_lps_mm)
        for other in prior[registration.prior_series].vertebrae:
            if np.linalg.norm(there - other.centre_lps_mm) < SAME_VERTEBRA_MM * 2 / 3:
                return replace(vertebra, level=other.level, region=other.region)
    return replace(vertebra, level=None, region=None)
