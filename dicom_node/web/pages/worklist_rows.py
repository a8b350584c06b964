"""The worklist's rows: one for each study, with its series beneath."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from storage.states import State
from storage.worklist import Entry, Study

_MOST_PRESSING_FIRST = (
    *(State.FAILED, State.REFUSED, State.HELD),
    *(State.RUNNING, State.RECEIVING, State.QUEUED, State.UNSIGNED, State.DELIVERING),
    *(State.DONE, State.PRIOR, State.SKIPPED),
)


@dataclass(frozen=True)
class StudyRow:
    description: str
    entries: list[Entry]

    @property
    def lead(self) -> Entry:
        """The series that gives the row its patient, its result if there is one, and its link."""
        return min(self.entries, key=lambda entry: (entry.result_id is None, _urgency(entry)))

    @property
    def state(self) -> State:
        return min(self.entries, key=_urgency).state

    @property
    def listed(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.state is not State.SKIPPED] or self.entries

    @property
    def folded(self) -> list[Entry]:
        """The skipped series, unless there are no others: then their reasons are what the user looks for."""
        return [entry for entry in self.entries if entry not in self.listed]


def study_rows(study: Study) -> Iterator[StudyRow]:
    """One row, unless the study's series name several patients or have several results."""
    of_patient = defaultdict(list)
    for entry in study.entries:
        of_patient[entry.patient_id].append(entry)
    for entries in of_patient.values():
        first_result_id = next((entry.result_id for entry in entries if entry.result_id), None)
        of_result = defaultdict(list)
        for entry in entries:
            of_result[entry.result_id or first_result_id].append(entry)
        yield from (StudyRow(study.description, each) for each in of_result.values())


def _urgency(entry: Entry) -> int:
    return _MOST_PRESSING_FIRST.index(entry.state)
