"""The marks of a review, with the reader's verdicts, outlines and levels."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from dicom_node.results.document.corrected_levels import Count, Recount, at_level
from dicom_node.results.document.findings_codec import Json, lesion_to_json, study_lesion_from_json
from dicom_node.results.document.result_document import FORMAT_VERSION, ResultDocument, SignOff, Verdict
from pipeline.findings import Lesion
from pipeline.study.lesions import SAME_SHARE, AlignedLesion, StudyLesion, with_shared_level

if TYPE_CHECKING:
    from storage.records.reviews import Tally

__all__ = ["Marks", "Origin", "Verdict"]

# Two accepted outlines may touch. With more than this share of the smaller in both, a lesion counts twice.
_MOST_SHARED = 0.25
_Value = TypeVar("_Value")


class Origin(StrEnum):
    REPORTED = "reported"
    CANDIDATE = "candidate"
    ADDED = "added"


@dataclass(frozen=True, eq=False)
class Marks:
    """The lesions shown to a reader, first the proposed and then the added. Their numbers never change."""

    document: ResultDocument
    added: tuple[StudyLesion, ...]
    verdicts: Mapping[int, Verdict]
    mended: Mapping[int, StudyLesion] = field(default_factory=dict)
    """The proposals whose outlines the reader has changed, by number."""
    levels: Mapping[int, str] = field(default_factory=dict)
    """The levels that the reader gave to single marks, by number."""
    count: Count | None = None

    @classmethod
    def decode(cls, document: ResultDocument, stored: Json | None) -> "Marks":
        """The marks as stored by `encode`. With None, those of the document, which has verdicts if signed."""
        if stored is None:
            return cls(document, document.added, document.verdicts)
        return cls(
            document,
            tuple(map(study_lesion_from_json, stored["added"])),
            {int(number): Verdict(verdict) for number, verdict in stored["verdicts"].items()},
            {each["number"]: study_lesion_from_json(each) for each in stored.get("mended", ())},
            {int(number): level for number, level in stored.get("levels", {}).items()},
            Count(**stored["count"]) if stored.get("count") else None,
        )

    def encode(self) -> Json:
        return {
            "format_version": FORMAT_VERSION,
            "verdicts": {str(number): verdict.value for number, verdict in self.verdicts.items()},
            "added": [lesion_to_json(lesion) for lesion in self.added],
            "mended": [lesion_to_json(self.mended[number]) for number in sorted(self.mended)],
            "levels": {str(number): level for number, level in self.levels.items()},
            "count": self.count and asdict(self.count),
        }

    @cached_property
    def outlined(self) -> dict[int, StudyLesion]:
        """Every mark by its number, with the reader's outline but with the level that the analysis gave."""
        return {mark.number: mark for mark in (*self.document.proposals, *self.added)} | dict(self.mended)

    @cached_property
    def corrected(self) -> ResultDocument:
        """The document with the reader's verdicts, outlines and levels. It is not signed."""
        series, marks = self.document.series, list(self.outlined.values())
        if self.count:
            recount = Recount(self.document, self.count)
            series, marks = recount.series, list(map(recount.lesion, marks))
        marks = [
            at_level(mark, self.levels[mark.number], series) if mark.number in self.levels else mark
            for mark in marks
        ]
        proposed = len(self.document.proposals)
        proposals, added = tuple(marks[:proposed]), tuple(marks[proposed:])
        return replace(self.document, series=series, proposals=proposals, added=added, verdicts=self.verdicts)

    @property
    def lesions(self) -> tuple[StudyLesion, ...]:
        """Every mark once, as corrected. Its outline is on `document.series[mark.series_index]`."""
        return self.corrected.proposals + self.corrected.added

    def mark(self, number: int) -> StudyLesion:
        return next(mark for mark in self.lesions if mark.number == number)

    def is_drawn(self, mark: Lesion) -> bool:
        """Whether the reader added it, or changed its outline."""
        return mark.number in self.mended or self.origin(mark) is Origin.ADDED

    def origin(self, mark: Lesion) -> Origin:
        if mark.number > len(self.document.proposals):
            return Origin.ADDED
        is_reported = self.document.proposals[mark.number - 1].is_reported(self.document.threshold)
        return Origin.REPORTED if is_reported else Origin.CANDIDATE

    def judged(self, verdict: Verdict | None) -> list[StudyLesion]:
        return [mark for mark in self.lesions if self.verdicts.get(mark.number) is verdict]

    def on_series(self, series_index: int) -> list[StudyLesion]:
        """The marks that a series outlines, as it outlines them, even where another's outline is reported."""
        return [seen for mark in self.lesions for seen in mark.on_series(series_index)]

    @property
    def undecided(self) -> list[StudyLesion]:
        """The marks that need a verdict before sign-off. Candidates under the threshold need none."""
        return [mark for mark in self.judged(None) if self.origin(mark) is not Origin.CANDIDATE]

    @cached_property
    def standing(self) -> ResultDocument:
        """The document as if signed with every reported lesion accepted that has no verdict yet."""
        verdicts = {mark.number: Verdict.ACCEPTED for mark in self.undecided} | dict(self.verdicts)
        return replace(self.corrected, verdicts=verdicts, sign_off=SignOff("", ""))

    @cached_property
    def as_reported(self) -> dict[int, StudyLesion]:
        """The lesions of `standing`, with their numbers there, by the numbers of their marks."""
        numbers = {mark.outline: mark.number for mark in self.lesions}
        return {numbers[lesion.outline]: lesion for lesion in self.standing.lesions}

    def with_verdict(self, number: int, verdict: Verdict | None) -> "Marks":
        return replace(self, verdicts=_with(self.verdicts, number, verdict))

    def with_level(self, number: int, level: str | None) -> "Marks":
        """With None, the mark has its vertebra's level again."""
        return replace(self, levels=_with(self.levels, number, level))

    def with_outline(self, number: int, lesion: Lesion, series_index: int) -> "Marks":
        """A mark as the reader has outlined it. Other series' outlines of it go, as nobody mended those."""
        mended = replace(self._on(series_index, lesion), number=number, score=self.outlined[number].score)
        if self.origin(mended) is not Origin.ADDED:
            return replace(self, mended=_with(self.mended, number, mended))
        return replace(self, added=tuple(mended if each.number == number else each for each in self.added))

    def without(self, number: int) -> "Marks":
        """Without a lesion that the reader added."""
        others = tuple(each for each in self.added if each.number != number)
        return replace(self, added=others).with_verdict(number, None).with_level(number, None)

    def with_added(self, clicked: Lesion, series_index: int = 0) -> tuple["Marks", int]:
        """Add and accept a lesion, or accept the mark that it repeats. Returns the marks and its number."""
        new = self._on(series_index, clicked)
        for mark in (*self.judged(Verdict.ACCEPTED), *self.judged(None), *self.judged(Verdict.REJECTED)):
            if self._is_same(mark, new):
                return self.with_verdict(mark.number, Verdict.ACCEPTED), mark.number
        number = max(self.outlined, default=0) + 1
        grown = replace(self, added=(*self.added, replace(new, number=number, score=math.nan)))
        return grown.with_verdict(number, Verdict.ACCEPTED), number

    def counted_twice(self, mark: StudyLesion) -> StudyLesion | None:
        """If a mark is accepted, another accepted one that outlines the same lesion."""
        accepted = self.judged(Verdict.ACCEPTED)
        if mark.number not in (each.number for each in accepted):
            return None
        others = (each for each in accepted if each.number != mark.number)
        return next((other for other in others if self._overlap(mark, other)), None)

    def tally(self) -> "Tally":
        """The counts for the model's record. They leave out whole vertebrae, which no model scores."""
        # Imported here so that `spinecad analyze` need not load SQLAlchemy.
        from storage.records.reviews import Tally

        accepted = [self.origin(mark) for mark in self.judged(Verdict.ACCEPTED) if not mark.is_whole_vertebra]
        reported = sum(
            self.origin(mark) is Origin.REPORTED for mark in self.lesions if not mark.is_whole_vertebra
        )
        return Tally(reported, *map(accepted.count, (Origin.REPORTED, Origin.CANDIDATE, Origin.ADDED)))

    def _on(self, series_index: int, lesion: Lesion) -> StudyLesion:
        document = self.document
        if len(document.series) > 1:
            findings = document.series[series_index].findings
            lesion = with_shared_level(lesion, findings, overruled=series_index in document.overruled)
        return replace(StudyLesion.on(series_index, lesion), also_seen=())

    def _overlap(self, one: StudyLesion, other: StudyLesion) -> bool:
        is_drawn = self.is_drawn(one) or self.is_drawn(other)
        if not is_drawn and self.origin(one) is self.origin(other) is Origin.REPORTED:
            return False  # The automatic result has both already.
        pairs = [
            (seen.outline, beside.outline)
            for seen in (one, *one.also_seen)
            for beside in other.on_series(seen.series_index)
        ]
        if pairs:
            return any(a.shared_voxels(b) > _MOST_SHARED * min(a.mask.sum(), b.mask.sum()) for a, b in pairs)
        return is_drawn and self._aligned(one).apart_mm(self._aligned(other)) is not None

    def _is_same(self, mark: StudyLesion, new: StudyLesion) -> bool:
        """Whether an added outline repeats a mark. One of quite another size may replace a poor outline."""
        verdict, size = self.verdicts.get(mark.number), new.outline.mask.sum()
        for seen in mark.on_series(new.series_index):
            # Inside an accepted lesion, a second outline would count the same bone twice.
            whole = size if verdict is Verdict.ACCEPTED else max(size, seen.outline.mask.sum())
            if seen.outline.shared_voxels(new.outline) > SAME_SHARE * whole:
                return True
        if mark.series_index == new.series_index:
            return False
        one, other = self._aligned(mark), self._aligned(new)
        stands = verdict is Verdict.ACCEPTED or (
            verdict is None and self.origin(mark) is not Origin.CANDIDATE
        )
        return (stands or one.is_alike_in_size(other)) and one.apart_mm(other) is not None

    def _aligned(self, lesion: StudyLesion) -> AlignedLesion:
        at = lesion.series_index
        return AlignedLesion(lesion, self.document.series[at].findings, self.document.alignments[at])


def _with(by_number: Mapping[int, _Value], number: int, value: _Value | None) -> dict[int, _Value]:
    others = {each: given for each, given in by_number.items() if each != number}
    return others if value is None else others | {number: value}
