"""Which series of a study to report on: the best one for each stretch of the patient."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType

import numpy as np

from dicom_node.config.choice_rules import ChoiceRules
from dicom_node.reading.series.assessment import Assessment, Eligibility
from dicom_node.reading.series.eligibility import has_unknown_units, is_derived
from dicom_node.reading.series.notes import THICKEST_MM, list_reasons
from dicom_node.reading.series.spans import length_mm, subtract
from dicom_node.reading.series.spectral import energy_distance, is_monoenergetic, is_virtual_non_contrast
from dicom_node.reading.series.stack import Stack

# Reconstructions of one scan end within a thick slice of each other.
WORTH_A_RESULT_MM = 10.0
# A narrower picture is aimed at one organ, and may miss the spine.
WIDE_FIELD_MM = 250.0
THIN_MM = 3.0
# Thinner slices than this add noise and time, and no lesions.
BEST_THICKNESS_MM = 1.0
# Edge-enhancing kernels, whose noise and overshoot look like sclerosis: GE, Siemens, Philips, Canon.
_SHARP_KERNEL = re.compile(
    r"BONE|LUNG|EDGE|SHARP|^[BHIJQSU][A-Z]?[5-9]\d|^(Y[A-F]|[DEL])$|^FC(3\d|5\d|8\d)", re.IGNORECASE
)


@dataclass(frozen=True)
class StudyChoice:
    """What becomes of each series of a study, by series UID."""

    chosen: list[str] = field(default_factory=list)
    """Best first."""
    skipped: dict[str, str] = field(default_factory=dict)
    """The reason for each that is not meant for analysis, is excluded by a rule, or is passed over."""
    unusable: dict[str, str] = field(default_factory=dict)
    """The reason for each that is axial CT but cannot be analysed."""

    @property
    def reason_not_analysed(self) -> str | None:
        """Why the study's result is "not analysed": axial CT came, and none of it can be analysed."""
        return None if self.chosen else list_reasons(sorted(self.unusable.values())) or None


@dataclass(frozen=True, eq=False)
class _EligibleSeries:
    assessment: Assessment
    stack: Stack
    flaws: dict[str, int]
    """From most to least important. Lower is better, and each key describes the series that is better."""

    @property
    def grade(self) -> tuple[int, ...]:
        return tuple(self.flaws.values())

    @property
    def rank(self) -> tuple[object, ...]:
        thickness = round(abs(np.log(self.stack.geometry.thickness_mm / BEST_THICKNESS_MM)), 2)
        number = self.assessment.header.tags.get("SeriesNumber", "").zfill(12)
        return (
            self.grade,
            thickness,
            -round(length_mm(self.stack.z_spans_mm)),
            number,
            self.assessment.series_uid,
        )


def choose_series(
    assessments: Sequence[Assessment],
    rules: ChoiceRules | None = None,
    *,
    failed: Mapping[str, str] = MappingProxyType({}),
    signed: Collection[str] = (),
) -> StudyChoice:
    """Choose among the series of one study. The order of `assessments` plays no part.

    `failed` gives the reason for each series that was tried and could not be analysed, so that the next best
    is chosen in its place. The `signed` series, which a reader has signed off, beat all others.
    """
    rules = rules or ChoiceRules()
    choice, eligible = StudyChoice(), []
    for assessment in assessments:
        uid, stack = assessment.series_uid, assessment.stack
        if assessment.eligibility is Eligibility.SKIPPED:
            choice.skipped[uid] = str(assessment.reason)
        elif reason := rules.reason_to_skip(assessment.header.tags):
            choice.skipped[uid] = reason
        elif stack is None or uid in failed:
            choice.unusable[uid] = assessment.reason or failed[uid]
        else:
            eligible.append(
                _EligibleSeries(
                    assessment,
                    stack,
                    {"has been signed off": uid not in signed, **_flaws(assessment, stack, rules)},
                )
            )

    eligible.sort(key=lambda series: series.rank)
    chosen = eligible if rules.every_series else _best(eligible)
    for series in eligible:
        if series in chosen:
            choice.chosen.append(series.assessment.series_uid)
        else:
            choice.skipped[series.assessment.series_uid] = _why_passed_over(series, chosen)
    return choice


def _flaws(assessment: Assessment, stack: Stack, rules: ChoiceRules) -> dict[str, int]:
    frame, thickness = stack.slices[0].frame, stack.geometry.thickness_mm
    spacing = max(thickness, stack.geometry.spacing_zyx_mm[0])
    return {
        "matches a 'prefer' rule": rules.preference(assessment.header.tags),
        "is more than a few slices": length_mm(stack.z_spans_mm) <= 2 * WORTH_A_RESULT_MM,
        f"has slices of {THICKEST_MM:g} mm or less": spacing > THICKEST_MM + 0.05,
        "has a wider field of view": stack.field_of_view_mm < WIDE_FIELD_MM,
        "is not virtual non-contrast": is_virtual_non_contrast(stack.slices[0].header, frame),
        "is nearer in energy to conventional CT": energy_distance(frame),
        "is known to be in Hounsfield units": has_unknown_units(frame),
        "has no missing slices": stack.has_gaps,
        "has no lossy compression": stack.lossy,
        "has a smoother kernel": bool(_SHARP_KERNEL.search(frame.kernel)),
        "has thinner slices": spacing > THIN_MM + 0.05,
        "is conventional CT": is_monoenergetic(frame),
        "is an original, not a derived, series": is_derived(frame),
    }


def _best(eligible: Sequence[_EligibleSeries]) -> list[_EligibleSeries]:
    chosen: list[_EligibleSeries] = []
    for series in eligible:
        if not _is_covered(series, chosen):
            chosen.append(series)
    # A short series that is only marginally better is not worth a second result on the same lesions.
    for series in reversed(list(chosen)):
        rest = [other for other in chosen if other is not series]
        as_good = [other for other in rest if other.grade <= series.grade]
        passed = [other for other in eligible if other not in chosen]
        if _is_covered(series, as_good) and all(_is_covered(other, rest) for other in passed):
            chosen.remove(series)
    return chosen


def _is_covered(series: _EligibleSeries, others: Sequence[_EligibleSeries]) -> bool:
    spans = [span for other in _overlapping(series, others) for span in other.stack.z_spans_mm]
    return bool(spans) and length_mm(subtract(series.stack.z_spans_mm, spans)) <= WORTH_A_RESULT_MM


def _overlapping(series: _EligibleSeries, others: Sequence[_EligibleSeries]) -> list[_EligibleSeries]:
    """Those of `others` that show some of the same stretch of the patient."""
    mine = series.stack
    reference = series.assessment.header.frame_of_reference_uid
    found = []
    for other in others:
        # Positions in different frames of reference cannot be compared (PS3.3 C.7.4.1.1.1).
        comparable = reference and reference == other.assessment.header.frame_of_reference_uid
        shared_mm = length_mm(mine.z_spans_mm) - length_mm(subtract(mine.z_spans_mm, other.stack.z_spans_mm))
        apart_mm = np.abs(mine.centres_lps_mm[0, :2] - other.stack.centres_lps_mm[0, :2]).max()
        if comparable and shared_mm > 0.5 and apart_mm < other.stack.field_of_view_mm / 2:
            found.append(other)
    return found


def _why_passed_over(series: _EligibleSeries, chosen: Sequence[_EligibleSeries]) -> str:
    winners = _overlapping(series, chosen)
    parts = [f"{_name(winner)}, which {_merit(winner, series)}" for winner in winners]
    return f"passed over for {', and '.join(parts)}"


def _name(series: _EligibleSeries) -> str:
    return f"series {series.assessment.header.tags.get('SeriesNumber', series.assessment.series_uid)}"


def _merit(winner: _EligibleSeries, loser: _EligibleSeries) -> str:
    if winner.grade < loser.grade:
        return next(merit for merit, flaw in winner.flaws.items() if flaw < loser.flaws[merit])
    if length_mm(winner.stack.z_spans_mm) > length_mm(loser.stack.z_spans_mm) + WORTH_A_RESULT_MM:
        return "covers more of the patient"
    mine, theirs = winner.stack.geometry.thickness_mm, loser.stack.geometry.thickness_mm
    if winner.rank[1] != loser.rank[1]:
        return f"has {mine:g} mm slices, not {theirs:g} mm"
    return "shows the same stretch"
