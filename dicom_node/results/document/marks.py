"""The marks of a review, and the reader's verdicts on them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING

from dicom_node.results.document.findings_codec import Json, lesion_to_json, study_lesion_from_json
from dicom_node.results.document.result_document import FORMAT_VERSION, ResultDocument, SignOff, Verdict
from pipeline.findings import Lesion
from pipeline.study.lesions import SAME_SHARE, AlignedLesion, StudyLesion, with_shared_level

if TYPE_CHECKING:
    from storage.records.reviews import Tally

__all__ = ["Marks", "Origin", "Verdict"]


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

    @classmethod
    def decode(cls, document: ResultDocument, stored: Json | None) -> "Marks":
        """The marks as stored by `encode`. With None, those of the document, which has verdicts if signed."""
        if stored is None:
            return cls(document, document.added, document.verdicts)
        verdicts = {int(number): Verdict(verdict) for number, verdict in stored["verdicts"].items()}
        return cls(document, tuple(map(study_lesion_from_json, stored["added"])), verdicts)

    def encode(self) -> Json:
        return {
            "format_version": FORMAT_VERSION,
            "verdicts": {str(number): verdict.value for number, verdict in self.verdicts.items()},
            "added": [lesion_to_json(lesion) for lesion in self.added],
        }

    @property
    def lesions(self) -> tuple[StudyLesion, ...]:
        """Every mark once. Its outline is on `document.series[mark.series_index]`."""
        return self.document.proposals + self.added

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
        return replace(self.document, added=self.added, verdicts=verdicts, sign_off=SignOff("", ""))

    def with_verdict(self, number: int, verdict: Verdict | None) -> "Marks":
        others = {each: given for each, given in self.verdicts.items() if each != number}
        return replace(self, verdicts=others | ({number: verdict} if verdict else {}))

    def with_added(self, clicked: Lesion, series_index: int = 0) -> tuple["Marks", int]:
        """Add and accept a lesion, or accept the mark that it repeats. Returns the marks and its number."""
        document = self.document
        if len(document.series) > 1:
            findings = document.series[series_index].findings
            clicked = with_shared_level(clicked, findings, overruled=series_index in document.overruled)
        new = StudyLesion.on(series_index, clicked)
        for mark in (*self.judged(Verdict.ACCEPTED), *self.judged(None), *self.judged(Verdict.REJECTED)):
            if self._is_same(mark, new):
                return self.with_verdict(mark.number, Verdict.ACCEPTED), mark.number
        number = len(self.lesions) + 1
        grown = replace(self, added=(*self.added, replace(new, number=number)))
        return grown.with_verdict(number, Verdict.ACCEPTED), number

    def tally(self) -> "Tally":
        """The counts for the model's record. They leave out whole vertebrae, which no model scores."""
        # Imported here so that `spinecad analyze` need not load SQLAlchemy.
        from storage.records.reviews import Tally

        accepted = [self.origin(mark) for mark in self.judged(Verdict.ACCEPTED) if not mark.is_whole_vertebra]
        reported = sum(
            self.origin(mark) is Origin.REPORTED for mark in self.lesions if not mark.is_whole_vertebra
        )
        return Tally(reported, *map(accepted.count, (Origin.REPORTED, Origin.CANDIDATE, Origin.ADDED)))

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
