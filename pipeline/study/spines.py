"""One spine from the series of a study: its vertebrae, and what any of the series examined."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations, groupby, pairwise

import numpy as np

from pipeline.findings import Comparison, Findings, NotExamined, Span
from pipeline.imaging.geometry import Point, rounded_point
from pipeline.study.alignment import Alignment, pair_vertebrae

BETWEEN_SERIES = "not scanned, between two series"
# Rounded positions leave this much between series that follow on from each other.
TOUCHING_MM = 0.5
_EXAMINED = "examined"
_Seen = tuple[int, int]
"""A vertebra as one series shows it: that series' index, and its own index there."""


def merge_spines(series: Sequence[Findings], alignments: Sequence[Alignment]) -> Findings:
    """All that the series' findings say apart from lesions and notes, in the first one's coordinates."""
    if len(series) == 1:
        return series[0]
    moved = _all_moved(series, alignments)
    stretches = sorted(
        stretch
        for group in {alignment.group for alignment in alignments}
        for stretch in _coverage([moved[at] for at, each in enumerate(alignments) if each.group == group])
    )
    canal = [
        point
        for at, each in enumerate(moved)
        for point in each.canal_lps_mm
        if not any(_holds(better.examined_z_mm, point[2]) for better in moved[:at])
    ]
    stages = dict.fromkeys(stage for each in series for stage in each.seconds)
    return Findings(
        series[0].threshold,
        series[0].model_version,
        examined_z_mm=tuple(span for span, state in stretches if state == _EXAMINED),
        not_examined=tuple(NotExamined(span, state) for span, state in stretches if state != _EXAMINED),
        candidates=tuple(candidate for each in moved for candidate in each.candidates),
        vertebrae=tuple(moved[at].vertebrae[index] for (at, index), *_ in same_vertebrae(series, alignments)),
        canal_lps_mm=tuple(sorted(canal, key=lambda point: point[2])),
        seconds={stage: round(sum(each.seconds.get(stage, 0) for each in series), 3) for stage in stages},
        neck_in_view=any(each.neck_in_view for each in series),
        comparison=_merged_comparison(series, alignments),
    )


def _merged_comparison(series: Sequence[Findings], alignments: Sequence[Alignment]) -> Comparison | None:
    """The comparison is refused if every series' was. A lesion is resolved if no series still shows it."""
    made = {at: each.comparison for at, each in enumerate(series) if each.comparison}
    accepted = {at: each for at, each in made.items() if not each.refusal}
    if not accepted:
        return max(made.values(), key=lambda each: each.other_person, default=None)
    registrations = (
        next(filter(None, (accepted[at].registrations[index] for at, index in views if at in accepted)), None)
        for views in same_vertebrae(series, alignments)
    )
    resolved = {
        lesion.prior_number: replace(lesion, series_index=at)
        for at, each in reversed(accepted.items())
        for lesion in each.resolved
    }
    remaining = {number for each in accepted.values() for number in each.remaining}
    return Comparison(
        registrations=tuple(registrations),
        resolved=tuple(resolved[number] for number in sorted(resolved.keys() - remaining)),
        remaining=tuple(sorted(remaining)),
        agreement=max(each.agreement for each in accepted.values()),
        carried_levels=tuple(
            dict.fromkeys(name for each in accepted.values() for name in each.carried_levels)
        ),
    )


def merged_vertebra_indices(series: Sequence[Findings], alignments: Sequence[Alignment]) -> dict[_Seen, int]:
    """Where `merge_spines` lists each vertebra, by the index of its series and its index in that series."""
    if len(series) == 1:
        return {(0, index): index for index in range(len(series[0].vertebrae))}
    same = same_vertebrae(series, alignments)
    return {seen: merged for merged, group in enumerate(same) for seen in group}


def _all_moved(series: Sequence[Findings], alignments: Sequence[Alignment]) -> list[Findings]:
    return [_moved(each, alignment.offset_lps_mm) for each, alignment in zip(series, alignments, strict=True)]


def _moved(findings: Findings, offset_lps_mm: Point) -> Findings:
    def point(lps_mm: Point) -> Point:
        return rounded_point(np.add(lps_mm, offset_lps_mm, dtype=float))

    def span(z_mm: Span) -> Span:
        return round(z_mm[0] + offset_lps_mm[2], 2), round(z_mm[1] + offset_lps_mm[2], 2)

    return replace(
        findings,
        examined_z_mm=tuple(map(span, findings.examined_z_mm)),
        not_examined=tuple(replace(part, z_mm=span(part.z_mm)) for part in findings.not_examined),
        candidates=tuple(
            replace(each, centre_lps_mm=point(each.centre_lps_mm)) for each in findings.candidates
        ),
        vertebrae=tuple(
            replace(each, centre_lps_mm=point(each.centre_lps_mm)) for each in findings.vertebrae
        ),
        canal_lps_mm=tuple(map(point, findings.canal_lps_mm)),
    )


def _holds(spans: Iterable[Span], z_mm: float) -> bool:
    return any(low <= z_mm <= high for low, high in spans)


def _coverage(series: Sequence[Findings]) -> list[tuple[Span, str]]:
    """Each stretch, from feet to head, with `_EXAMINED` or the reason why no series examined it."""
    known = [(span, _EXAMINED) for each in series for span in each.examined_z_mm]
    known += [(part.z_mm, part.reason) for each in series for part in each.not_examined]
    pieces: list[tuple[Span, str]] = []
    for low, high in pairwise(sorted({z_mm for span, _ in known for z_mm in span})):
        unknown = pieces[-1][1] if pieces and high - low <= TOUCHING_MM else BETWEEN_SERIES
        state = next((state for span, state in known if _holds([span], (low + high) / 2)), unknown)
        pieces.append(((low, high), state))
    runs = [(state, [span for span, _ in run]) for state, run in groupby(pieces, key=lambda piece: piece[1])]
    return [((spans[0][0], spans[-1][1]), state) for state, spans in runs]


def same_vertebrae(series: Sequence[Findings], alignments: Sequence[Alignment]) -> list[list[_Seen]]:
    """For each vertebra, from head to feet, the series that show it.

    First comes one that examined it, and whose end does not cut it, if there is one.
    """
    series = _all_moved(series, alignments)
    vertebrae = {
        (at, index): own for at, each in enumerate(series) for index, own in enumerate(each.vertebrae)
    }

    def rank(seen: _Seen) -> tuple[bool, bool, float, int]:
        (at, index), volume_ml = seen, vertebrae[seen].volume_ml
        at_end = index in (0, len(series[at].vertebrae) - 1)
        return volume_ml is None, at_end, -(volume_ml or 0) * at_end, at

    better = {}
    for one, other in combinations(range(len(series)), 2):
        if alignments[one].group == alignments[other].group:
            apart_z_mm = alignments[one].movement_lps_mm[2] - alignments[other].movement_lps_mm[2]
            for a, b in pair_vertebrae(series[one], series[other], apart_z_mm):
                kept, repeat = sorted([(one, a), (other, b)], key=rank)
                better[repeat] = kept
    groups: dict[_Seen, list[_Seen]] = {}
    for seen in sorted(vertebrae, key=rank):
        best = seen
        while best in better:
            best = better[best]
        groups.setdefault(best, []).append(seen)
    return sorted(groups.values(), key=lambda group: -vertebrae[group[0]].centre_lps_mm[2])
