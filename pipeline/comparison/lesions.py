"""Giving each lesion its change, and accounting for new sclerosis and for each lesion of the prior."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pipeline.comparison.change import MeasuredChange, measure_focus, measure_vertebra
from pipeline.comparison.difference import subtract
from pipeline.comparison.new_sclerosis import find_new_sclerosis, was_bone
from pipeline.comparison.overlay import Overlay
from pipeline.comparison.placed import (
    SAME_SHARE,
    Placed,
    added_lesion,
    best_score,
    earlier_lesions,
    mask_of,
    own_lesions,
)
from pipeline.findings import (
    GROWING,
    SAME_PLACE,
    Change,
    ChangeKind,
    Findings,
    Lesion,
    Registration,
    ResolvedLesion,
)
from pipeline.imaging.filters import percentile
from pipeline.imaging.geometry import rounded_point
from pipeline.imaging.volume import Outline

# The cascade suspected a place if a candidate there reached this share of the threshold.
SUSPECTED_SHARE = 0.3


@dataclass(frozen=True)
class ComparedLesions:
    lesions: list[Lesion]
    """The scan's own in their order, and then those that the comparison adds."""
    resolved: tuple[ResolvedLesion, ...]
    remaining: tuple[int, ...]


def compare_lesions(overlay: Overlay) -> ComparedLesions:
    own, earlier = list(own_lesions(overlay.scan)), list(earlier_lesions(overlay))
    marks = _Marks(
        overlay, [each for each in own if each.is_reported], [each for each in earlier if each.is_reported]
    )
    marks.add_new_sclerosis()
    gone, remaining = {}, set()
    for old in marks.earlier:
        match marks.account_for(old):
            case True:
                remaining.add(old.lesion.number)
            case False:
                gone[old.lesion.number] = _resolved(old)

    # A candidate under the threshold gives way to the same lesion as the comparison has outlined it.
    kept = [each for each in own if each.is_reported or not any(map(each.overlap, marks.added))]
    numbers, lesions = _prior_numbers([*kept, *marks.added], earlier), []
    for each in (*kept, *marks.added):
        change = marks.change_of(each)
        number = None if change.kind is ChangeKind.NEW else numbers.get(each)
        change = replace(change, prior_number=number, marked_by_comparison=each in marks.added)
        lesions.append(replace(each.lesion, change=change))
    resolved = tuple(gone[number] for number in sorted(gone.keys() - remaining))
    return ComparedLesions(lesions, resolved, tuple(sorted(remaining)))


class _Marks:
    """The lesions that are reported now and were then, and those that the comparison adds."""

    def __init__(self, overlay: Overlay, own: list[Placed], earlier: list[Placed]) -> None:
        self.overlay, self.grid = overlay, overlay.scan.anatomy.grid
        self.own, self.earlier, self.added = own, earlier, list[Placed]()
        self.mask = mask_of(own, self.grid)
        whole = [each for each in (*own, *earlier) if each.lesion.is_whole_vertebra]
        self.difference = subtract(
            overlay, self.mask | mask_of(earlier, self.grid), mask_of(whole, self.grid)
        )

    def add_new_sclerosis(self) -> None:
        """Add what is plainly new or larger, unless it is part of a mark."""
        vertebrae = {each.lesion.vertebra_index for each in self.own if each.lesion.is_whole_vertebra}
        for outline in find_new_sclerosis(self.difference):
            if self.mask[outline.box][outline.mask].mean() >= SAME_SHARE:
                continue
            if not (
                was_bone(self.difference, outline) or self._suspected(self.overlay.scan.findings, outline)
            ):
                continue
            found = added_lesion(self.overlay.scan, outline)
            if not found or found.lesion.vertebra_index in vertebrae or any(map(found.overlap, self.own)):
                continue
            if self.change_of(found).kind in GROWING:
                self._add(found)

    def account_for(self, old: Placed) -> bool | None:
        """Whether a lesion of the prior is still there; None if this scan does not show its place.

        One that is there but not marked is added if it has changed, or if the cascade did not mark it then
        either: a reader or a comparison did, and the cascade never will.
        """
        if any(map(old.overlap, (*self.own, *self.added))):
            return True
        lesion, prior = old.lesion, self.overlay.pairs[old.registration.prior_series].prior
        on_grid_ml = old.outline.volume_ml(self.grid.geometry)
        # The grid may hold only a part of it.
        if on_grid_ml < lesion.measurements.volume_ml / 2 or not (
            measured := self._measure(old.outline, lesion)
        ):
            return None
        suspected = self._suspected(self.overlay.scan.findings, old.outline)
        if measured.gained_ml < 0 and measured.is_in_one_scan(suspected=suspected):
            return False
        by_cascade = (
            best_score(prior.findings, old.outline, self.grid, old.registration) >= prior.findings.threshold
        )
        if not lesion.is_whole_vertebra and (measured.kind is not ChangeKind.UNCHANGED or not by_cascade):
            now_hu, mask = self.difference.now_hu[old.outline.box], old.outline.mask
            if measured.kind is ChangeKind.SMALLER:
                mask = mask & (now_hu >= percentile(now_hu[mask], 100 - 100 / measured.ratio))
            if found := added_lesion(self.overlay.scan, Outline.around(mask, old.outline.corner_zyx)):
                self._add(found)
        return True

    def change_of(self, placed: Placed) -> Change:
        lesion, outline = placed.lesion, placed.outline
        before = [old for old in self.earlier if old.overlap(placed)]
        measured = self.difference.shows(outline) and self._measure(self._with(outline, before), lesion)
        if not measured:
            reason = self.overlay.why_not_shown(outline.points_lps_mm(self.grid.geometry))
            return Change(ChangeKind.NOT_COMPARED, reason=reason)
        registration = self.overlay.fits[self.difference.owner_of(outline)].registration
        prior = self.overlay.pairs[registration.prior_series].prior.findings
        suspected = self._suspected(prior, outline, registration)
        if measured.gained_ml > 0 and not before and measured.is_in_one_scan(suspected=suspected):
            return Change(ChangeKind.NEW, 0.0, registration=registration)
        prior_volume_ml = measured.prior_volume_ml(lesion.measurements.volume_ml)
        return Change(measured.kind, prior_volume_ml, registration=registration)

    def _add(self, found: Placed) -> None:
        self.added.append(found)
        self.mask[found.outline.box] |= found.outline.mask

    def _measure(self, place: Outline, lesion: Lesion) -> MeasuredChange | None:
        if not self.difference.shows(place):
            return None
        as_a_whole = lesion.diffuse and measure_vertebra(self.difference, place)
        return as_a_whole or measure_focus(self.difference, place, self.mask)

    def _with(self, outline: Outline, before: Sequence[Placed]) -> Outline:
        """An outline with all that its lesion took up before, apart from what is another lesion now."""
        parts = [outline.indices_zyx]
        for old in before:
            free = self.difference.compared[old.outline.box] & ~self.mask[old.outline.box]
            parts.append(np.argwhere(old.outline.mask & free) + old.outline.corner_zyx)
        return Outline.from_indices(np.concatenate(parts))

    def _suspected(
        self, findings: Findings, outline: Outline, registration: Registration = SAME_PLACE
    ) -> bool:
        return best_score(findings, outline, self.grid, registration) >= SUSPECTED_SHARE * findings.threshold


def _prior_numbers(own: Sequence[Placed], earlier: Sequence[Placed]) -> dict[Placed, int]:
    """Each of the prior's numbers goes to one lesion at most: a reported one, that shares most with it."""
    numbers: dict[Placed, int] = {}
    matches = [(each, old, shared) for each in own for old in earlier if (shared := old.overlap(each))]
    matches.sort(key=lambda match: (match[0].is_reported, match[1].is_reported, match[2]), reverse=True)
    for each, old, _ in matches:
        if each not in numbers and old.lesion.number not in numbers.values():
            numbers[each] = old.lesion.number
    return numbers


def _resolved(old: Placed) -> ResolvedLesion:
    lesion, centre_lps_mm = old.lesion, rounded_point(old.registration.from_prior(old.lesion.centre_lps_mm))
    return ResolvedLesion(
        lesion.number, lesion.measurements.volume_ml, centre_lps_mm, lesion.place, old.registration
    )
