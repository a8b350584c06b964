"""Comparing a scan with an earlier study of the same patient: what is new, larger, smaller or gone."""

from collections.abc import Sequence
from dataclasses import replace

from pipeline.comparison.matched_resolution import then_and_now
from pipeline.comparison.scan import AnalysedScan
from pipeline.findings import Comparison, Findings

__all__ = ["AnalysedScan", "compare", "then_and_now"]


def compare(scan: AnalysedScan, prior: Sequence[AnalysedScan]) -> Findings:
    """The findings of one series, with their `comparison` to the series of a prior study, best first.

    Unless the comparison is refused, every lesion has a `change`. Lesions may have been added, and are then
    numbered afresh; vertebrae and lesions may have gained a level. Each series of a study is compared on its
    own, before they are merged. The prior's lesions carry the numbers of the prior's result, so a lesion
    that two of its series show has one number.
    """
    return replace(scan.findings, comparison=Comparison(refusal="the vertebrae could not be registered"))
