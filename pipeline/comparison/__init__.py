"""Comparing a scan with an earlier study of the same patient: what is new, larger, smaller or gone."""

from collections.abc import Sequence
from dataclasses import replace

from pipeline.anatomy import NoSpine
from pipeline.comparison.lesions import compare_lesions
from pipeline.comparison.levels import carry_levels
from pipeline.comparison.matched_resolution import then_and_now
from pipeline.comparison.overlay import Overlay
from pipeline.comparison.scan import AnalysedScan
from pipeline.findings import Comparison, Findings, Lesion
from pipeline.lesions.bone_island import is_widespread, without_bone_island_flag
from pipeline.lesions.numbering import numbered
from pipeline.study.alignment import may_overlap

__all__ = ["AnalysedScan", "compare", "then_and_now"]

# With fewer levels in common, two scans of one person may share no whole vertebra, or be miscounted.
LEAST_SHARED_LEVELS = 4


def compare(scan: AnalysedScan, prior: Sequence[AnalysedScan]) -> Findings:
    """The findings of one series, with their `comparison` to the series of a prior study, best first.

    Unless the comparison is refused, every lesion has a `change`. Lesions may have been added, and are then
    numbered afresh; vertebrae and lesions may have gained a level. Each series of a study is compared on its
    own, before they are merged. The prior's lesions carry the numbers of the prior's result, so a lesion
    that two of its series show has one number.
    """
    findings = scan.findings
    analysed = {at: each for at, each in enumerate(prior) if each.findings.canal_lps_mm}
    if findings.reason is not None:
        return replace(findings, comparison=Comparison("this scan was not analysed"))
    if not analysed:
        return replace(findings, comparison=Comparison("the prior scan could not be analysed"))
    try:
        overlay = Overlay.of(scan, analysed)
    except NoSpine as reason:  # Its findings are those of another version.
        return replace(findings, comparison=Comparison(str(reason)))
    if not overlay.fits:
        refused = _unmatched(findings, [each.findings for each in analysed.values()])
        return replace(findings, comparison=replace(refused, agreement=overlay.agreement))

    compared, registrations = compare_lesions(overlay), overlay.by_vertebra()
    lesions = compared.lesions
    if any(lesion.change and lesion.change.marked_by_comparison for lesion in lesions):
        lesions = _renumbered(lesions, findings.threshold)
    with_changes = replace(findings, lesions=tuple(lesions))
    named = carry_levels(with_changes, registrations, [each.findings for each in prior])
    pairs = zip(findings.vertebrae, named.vertebrae, strict=True)
    comparison = Comparison(
        registrations=registrations,
        resolved=compared.resolved,
        remaining=compared.remaining,
        carried_levels=tuple(new.level for old, new in pairs if new.level and not old.level),
        agreement=overlay.agreement,
    )
    return replace(named, comparison=comparison)


def _unmatched(findings: Findings, prior: Sequence[Findings]) -> Comparison:
    """No bone agrees. Only now are the levels of use: they tell whether any should have."""
    if len(_examined_levels([findings]) & _examined_levels(prior)) >= LEAST_SHARED_LEVELS:
        return Comparison("the bones differ, so the scans may be of two people", other_person=True)
    if not any(may_overlap(findings, each) for each in prior):
        return Comparison("the scans show different parts of the spine")
    return Comparison("no vertebra could be matched between the scans")


def _examined_levels(series: Sequence[Findings]) -> set[str]:
    return {one.level for each in series for one in each.vertebrae if one.level and one.volume_ml}


def _renumbered(lesions: Sequence[Lesion], threshold: float) -> list[Lesion]:
    """In the cascade's order, with the lesions that the comparison added among them."""
    if is_widespread(lesions, sum(lesion.is_reported(threshold) for lesion in lesions)):
        lesions = [without_bone_island_flag(lesion) for lesion in lesions]
    return list(numbered(lesions))
