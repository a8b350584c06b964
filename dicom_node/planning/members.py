"""All that a review needs to know of one series."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, Row

from dicom_node.choice_rules import ChoiceRules
from dicom_node.intake.indexer import UNREADABLE
from dicom_node.planning.completeness import Carriage, Completeness, Wholeness, assess
from dicom_node.reading.header import Header
from dicom_node.reading.notes import list_reasons
from dicom_node.reading.verdict import Kind, Verdict, judge_series
from storage import images, jobs, results


@dataclass(frozen=True, eq=False)
class Member:
    """A series that may be axial CT."""

    row: Row
    verdict: Verdict
    completeness: Completeness
    digest: str
    """Of its images."""
    held_because: str | None
    job: Row | None
    result: Row | None
    """What the job made."""
    published: Row | None
    """Its current result, which may be of fewer images."""

    @property
    def patient_id(self) -> str:
        return self.verdict.header.identity.patient_id

    @property
    def failure(self) -> str | None:
        """Why it could not be analysed, if it has been tried."""
        if self.job and self.job.set_aside:
            return str(self.job.error)
        return self.result.reason if self.result else None


def read_member(connection: Connection, study: Row, row: Row, rules: ChoiceRules) -> Member | str:
    """The series, or the reason for skipping it whatever else the study holds."""
    held = images.images_of(connection, row.id)
    if not held:
        return "its images came again in another study"
    if UNREADABLE in held[0].header:
        return list_reasons([image.header[UNREADABLE] for image in held])
    headers = [Header.model_validate(image.header) for image in held]
    verdict = judge_series(headers)
    if (
        reason := verdict.reason
        if verdict.kind is Kind.SKIPPED
        else rules.reason_to_skip(verdict.header.tags)
    ):
        return reason
    completeness = assess(headers, [Carriage(image.transfer, image.released) for image in held], verdict)
    held_because = _doubt_about_patient(headers, {image.identity for image in held}, study)
    if held_because:
        completeness = Completeness(Wholeness.INCOMPLETE, held_because)
    job = jobs.current_job(connection, row.id)
    return Member(
        row,
        verdict,
        completeness,
        hashlib.sha256("".join(image.sha256 for image in held).encode()).hexdigest(),
        held_because,
        job,
        results.get_result(connection, job.result_id) if job and job.result_id else None,
        results.current_result(connection, row.id),
    )


def _doubt_about_patient(headers: Sequence[Header], identities: set[str], study: Row) -> str | None:
    if identities & set(study.retired_identities):
        return "the study's patient details were corrected, but not in all of these images: send them again"
    if len({header.identity.patient_id for header in headers}) > 1:
        return "the images name more than one patient ID: correct them and send them again"
    return None
