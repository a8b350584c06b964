"""The order in which one scan's lesions are numbered."""

from collections.abc import Iterable
from dataclasses import replace

from pipeline.findings import Lesion


def numbered(lesions: Iterable[Lesion]) -> tuple[Lesion, ...]:
    """From 1: the focal and then the diffuse, each from head to feet."""
    in_order = sorted(lesions, key=lambda each: (not each.diffuse, each.centre_lps_mm[::-1]), reverse=True)
    return tuple(replace(lesion, number=number) for number, lesion in enumerate(in_order, 1))
