"""A patient's earlier CT studies, in the node or in an archive, and whether each can serve as a prior yet."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlalchemy import Connection, Row

from dicom_node.network.archive.search import FoundStudy
from dicom_node.reading.headers.header import Identity
from dicom_node.reading.job_input import JobInput
from dicom_node.results.inputs import ResultInput, SeriesInput
from storage.queues import jobs
from storage.records import priors, results
from storage.records.studies import Choice


@dataclass(frozen=True)
class EarlierStudy:
    uid: str
    date: str
    identity: Identity
    series: Sequence[Row] = ()
    """Its CT series in the node, each with its study's `priority`."""
    query: Row | None = None
    """The query whose answer lists it."""


@dataclass(frozen=True)
class Ready:
    series: tuple[SeriesInput, ...]
    result_id: int | None


@dataclass(frozen=True)
class Coming:
    archive: str | None = None
    """None if it is in the node, and not yet analysed."""
    is_failing: bool = False
    was_fetched: bool = False
    """Whether an archive has sent it, so that only its analysis is awaited."""


@dataclass(frozen=True)
class Unusable:
    why: str | None = None
    """A clause such as "its images were lost". None for a scan with no spine, which nobody would miss."""


def earlier_studies(
    connection: Connection, study: Row, patient_id: str, before_date: str, queries: Sequence[Row]
) -> list[EarlierStudy]:
    """The studies with this patient ID, the latest first, and within a day the one with most images here."""
    by_uid = {}
    for rows in priors.earlier_ct(connection, study.id, patient_id, before_date):
        row = min(rows, key=lambda each: each.choice != Choice.CHOSEN)
        identity = Identity.model_validate(priors.any_header(connection, row.id).get("identity", {}))
        by_uid[row.study_uid] = EarlierStudy(row.study_uid, row.study_date, identity, rows)
    for query in queries:
        for found in map(FoundStudy.model_validate, query.answer):
            known = by_uid.get(
                found.study_uid, EarlierStudy(found.study_uid, found.study_date, found.identity)
            )
            by_uid[found.study_uid] = replace(known, query=known.query or query)
    by_uid.pop(study.study_uid, None)

    def rank(earlier: EarlierStudy) -> tuple[str, int, str]:
        return earlier.date, sum(row.instances for row in earlier.series), earlier.uid

    return sorted(by_uid.values(), key=rank, reverse=True)


def state_in_node(connection: Connection, series: Sequence[Row]) -> Ready | Coming | Unusable:
    """How far the node has come with a study that it holds. This rests on that study's own plan."""
    chosen = [row for row in series if row.choice == Choice.CHOSEN]
    if any(row.fault for row in chosen or series):
        return Unusable("the node could not read or analyse it")
    if any(row.choice == Choice.PENDING or not row.settled for row in series):
        return Coming()
    if not chosen:
        is_held = any(row.choice == Choice.HELD for row in series)
        return Unusable("its patient is in doubt" if is_held else None)
    if not all(row.deliverable for row in chosen):
        return Coming()
    # Results of format 1 are one for each series, and then the longest series is taken.
    chosen.sort(key=lambda row: -row.instances)
    own_jobs = [jobs.current_job(connection, row.id) for row in chosen]
    job, unusable = own_jobs[0], Unusable("it could not be analysed")
    if job and job.reason and not job.unreadable:
        return Unusable()
    if chosen[0].result_id:
        result = results.get_result(connection, chosen[0].result_id)
        made_from = ResultInput.model_validate(result.input).series
        return unusable if result.outcome == "not_analysed" else Ready(made_from, result.id)
    inputs = tuple(
        SeriesInput(series_id=job.series_id, job_input=JobInput(**job.input), job_id=job.id, run=job.run)
        for job in own_jobs
        if job and job.has_findings and not job.reason
    )
    return Ready(inputs, None) if inputs else unusable
