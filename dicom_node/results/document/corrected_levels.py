"""The levels that a reader has corrected: of one lesion, or of the whole spine by a new count."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from dicom_node.results.document.result_document import ResultDocument, SeriesFindings
from pipeline.findings import Place, Vertebra
from pipeline.study.alignment import LEVELS, REGIONS
from pipeline.study.lesions import StudyLesion
from pipeline.study.spines import merged_vertebra_indices

# Two listed vertebrae are not neighbours if they lie this many times further apart than those around them.
_GAP_RATIO = 1.6
_Named = TypeVar("_Named", Place, Vertebra)


@dataclass(frozen=True)
class Count:
    """A reader's count of the spine: one of the study's vertebrae, by its index, and its level."""

    vertebra: int
    level: str


@dataclass(frozen=True, eq=False)
class Recount:
    """A document's names under a reader's count.

    The vertebrae that follow on from the reader's are counted from it. All else that has a level moves by
    as many levels as those did.
    """

    document: ResultDocument
    count: Count

    @cached_property
    def series(self) -> tuple[SeriesFindings, ...]:
        document = self.document
        merged = merged_vertebra_indices([each.findings for each in document.series], document.alignments)
        renamed = []
        for at, each in enumerate(document.series):
            vertebrae = tuple(
                _named(own, self._counted[merged[at, index]])
                if merged[at, index] in self._counted
                else self._shifted(own)
                for index, own in enumerate(each.findings.vertebrae)
            )
            if comparison := each.findings.comparison:
                resolved = (replace(gone, place=self._shifted(gone.place)) for gone in comparison.resolved)
                comparison = replace(comparison, resolved=tuple(resolved), carried_levels=())
            findings = replace(each.findings, vertebrae=vertebrae, comparison=comparison)
            renamed.append(replace(each, findings=findings))
        return tuple(renamed)

    def lesion(self, lesion: StudyLesion) -> StudyLesion:
        vertebrae, index = self.series[lesion.series_index].findings.vertebrae, lesion.vertebra_index
        place = self._shifted(lesion.place)
        if index is not None and index < len(vertebrae):
            place = replace(place, level=vertebrae[index].level, region=vertebrae[index].region)
        return replace(lesion, place=place, also_seen=tuple(map(self.lesion, lesion.also_seen)))

    @cached_property
    def _counted(self) -> dict[int, int]:
        """The number in `LEVELS` of each of the study's vertebrae that can be counted, by its index."""
        start, number = self.count.vertebra, LEVELS.index(self.count.level)
        return {at: number + at - start for at in _run_around(self.document.findings.vertebrae, start)}

    @cached_property
    def _shift(self) -> int:
        levels = {at: self.document.findings.vertebrae[at].level for at in self._counted}
        return next((self._counted[at] - LEVELS.index(level) for at, level in levels.items() if level), 0)

    def _shifted(self, named: _Named) -> _Named:
        return _named(named, LEVELS.index(named.level) + self._shift) if named.level else named


def at_level(lesion: StudyLesion, level: str, series: Sequence[SeriesFindings]) -> StudyLesion:
    """The lesion at another level, and counted to the vertebra of that name if its series shows one."""
    levels = [each.level for each in series[lesion.series_index].findings.vertebrae]
    index = lesion.vertebra_index
    if level in levels:
        index = levels.index(level)
    elif index is not None and any(levels[index : index + 1]):
        index = None
    others = tuple(at_level(each, level, series) for each in lesion.also_seen)
    place = _named(lesion.place, LEVELS.index(level))
    return replace(lesion, place=place, vertebra_index=index, also_seen=others)


def _named(named: _Named, number: int) -> _Named:
    """With the level of this number. Beyond either end of the spine there is only the region."""
    within = min(max(number, 0), len(LEVELS) - 1)
    return replace(named, level=LEVELS[number] if number == within else None, region=REGIONS[within])


def _run_around(vertebrae: Sequence[Vertebra], start: int) -> range:
    """The indices of the vertebrae that follow on from one, with none left out between them."""
    steps_mm = np.linalg.norm(np.diff([each.centre_lps_mm for each in vertebrae], axis=0), axis=1)

    def has_gap_below(at: int) -> bool:
        upper, lower = vertebrae[at].level, vertebrae[at + 1].level
        if upper and lower:
            return LEVELS.index(lower) - LEVELS.index(upper) != 1
        return bool(steps_mm[at] > _GAP_RATIO * np.median(steps_mm[max(at - 2, 0) : at + 3]))

    firsts = [0, *(at + 1 for at in range(len(steps_mm)) if has_gap_below(at)), len(vertebrae)]
    return range(max(at for at in firsts if at <= start), min(at for at in firsts if at > start))
