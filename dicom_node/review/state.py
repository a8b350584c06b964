"""A review as it stands: the study's automatic result, its series, the reader's marks and steps."""

from dataclasses import dataclass
from functools import cached_property

from sqlalchemy import Row

from dicom_node.reading.job_input import JobInput
from dicom_node.results import wording
from dicom_node.results.document.marks import Marks, Origin
from dicom_node.results.document.result_document import ResultDocument
from dicom_node.results.wording.text import person_in_prose
from pipeline.study.lesions import StudyLesion
from storage.records.review_steps import Step

_MOST_STEPS_NAMED = 12


@dataclass(frozen=True)
class ReviewedSeries:
    series_id: int
    description: str
    job_input: JobInput


@dataclass(frozen=True, eq=False)
class Review:
    result: Row
    """The result of the analysis, even if a signed result has replaced it."""
    series: tuple[ReviewedSeries, ...]
    """In the order of the document's series."""
    marks: Marks
    row: Row | None
    """None until the reader has changed something."""
    steps: tuple[Step, ...] = ()
    last_standing: Step | None = None
    """The step that an undo would take back."""

    @property
    def document(self) -> ResultDocument:
        return self.marks.document

    @property
    def version(self) -> str:
        return version_of(self.result, self.row)

    @property
    def signed_by(self) -> str | None:
        return self.row.reader if self.row and self.row.signed_at else None

    @property
    def is_signed(self) -> bool:
        """Whether the review is signed off and has not been changed since."""
        # Both are encoded afresh, since the signed marks may be stored in an earlier format.
        return self._signed is not None and self._signed.encode() == self.marks.encode()

    @property
    def carried_over(self) -> str | None:
        """What became of the work on an earlier result, until this one is signed off."""
        return (
            next((step.what for step in self.steps if not step.user_name and not self.signed_by), "") or None
        )

    @cached_property
    def result_numbers(self) -> dict[int, int]:
        """The lesions' numbers in the latest result, automatic or signed, by the numbers of their marks."""
        if (signed := self._signed) is None:
            return {lesion.number: lesion.number for lesion in self.document.lesions}

        def is_same(number: int) -> bool:
            # An added lesion may have been removed since, and another have taken its number.
            then, now = signed.outlined[number], self.marks.outlined.get(number)
            return number <= len(self.document.proposals) or bool(
                now and now.outline.shared_voxels(then.outline)
            )

        return {number: lesion.number for number, lesion in signed.as_reported.items() if is_same(number)}

    def name(self, mark: StudyLesion) -> str:
        """Such as "lesion 2 (T9, left body)", as the page and the PACS number it."""
        if mark.diffuse:
            return f"the diffuse sclerosis in {mark.place.level or 'an unnamed vertebra'}"
        kinds = {
            Origin.REPORTED: "the mark",
            Origin.CANDIDATE: "the candidate",
            Origin.ADDED: "an added lesion",
        }
        number = self.result_numbers.get(mark.number)
        return f"{f'lesion {number}' if number else kinds[self.marks.origin(mark)]} ({wording.site(mark)})"

    def changes_since(self, version: str) -> str:
        """Who has changed what since an earlier version, in a sentence."""
        result_id, _, edits = version.partition(".")
        if result_id != str(self.result.id):
            return "the study has been analysed again, and has a new result"
        seen = int(edits) if edits.isdecimal() and len(edits) < 10 else 0
        steps = [told(step) for step in self.steps if step.edit > seen and step.user_name]
        if (more := len(steps) - _MOST_STEPS_NAMED) > 0:
            steps[:more] = [f"{more} earlier steps"]
        return ": ".join(filter(None, ["the review was changed elsewhere", "; ".join(steps)]))

    def index_of(self, series_id: int) -> int:
        """The place of a series in `series`, and in the document."""
        return [each.series_id for each in self.series].index(series_id)

    @cached_property
    def _signed(self) -> Marks | None:
        return Marks.decode(self.document, self.row.signed) if self.row and self.row.signed_at else None


def told(step: Step) -> str:
    return f"{person_in_prose(step.reader)} {step.what}"


def version_of(result: Row, review: Row | None) -> str:
    return f"{result.id}.{review.edits if review else 0}"
