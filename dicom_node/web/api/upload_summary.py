"""The answer to an upload."""

from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sqlalchemy import Connection

from dicom_node.results.document.prior import written_date
from dicom_node.web.api.person_names import written_name
from storage.database import Database
from storage.records import instances

if TYPE_CHECKING:
    from dicom_node.intake.uploads import UploadOutcome
    from dicom_node.reading.headers.header import Header

_MAX_LISTED = 20


@dataclass(frozen=True)
class UploadedSeries:
    series_uid: str
    description: str
    taken: int
    already_here: int
    """How many of those the node had before, by their UIDs."""


@dataclass(frozen=True)
class UploadedStudy:
    study_uid: str
    patient: str
    study_date: str
    series: list[UploadedSeries]


@dataclass(frozen=True)
class UploadSummary:
    taken: int
    series_uids: list[str]
    passed_over: int
    """The number of files that are not DICOM objects."""
    failed: int
    reasons: list[str]
    """Why files failed, for the first 20 of them."""
    not_dicom: list[str]
    """Why files were passed over, for the first 20 of them."""
    studies: list[UploadedStudy]


def summarise(database: Database, outcome: "UploadOutcome", started_at: float) -> UploadSummary:
    """`started_at` is when the upload began, on this machine's clock."""
    by_study: dict[str, dict[str, list[Header]]] = defaultdict(lambda: defaultdict(list))
    for header in outcome.taken:
        by_study[header.study_uid][header.series_uid].append(header)
    with database.reading() as connection:
        studies = [_study(connection, list(series.values()), started_at) for series in by_study.values()]
    return UploadSummary(
        len(outcome.taken),
        list(dict.fromkeys(header.series_uid for header in outcome.taken)),
        len(outcome.passed_over),
        len(outcome.failed),
        [failure.why for failure in outcome.failed[:_MAX_LISTED]],
        outcome.passed_over[:_MAX_LISTED],
        studies,
    )


def _study(connection: Connection, series: list[list["Header"]], started_at: float) -> UploadedStudy:
    first = series[0][0]
    return UploadedStudy(
        first.study_uid,
        written_name(first.identity.patient_name) or first.identity.patient_id,
        written_date(first.study_date),
        [_series(connection, headers, started_at) for headers in series],
    )


def _series(connection: Connection, headers: list["Header"], started_at: float) -> UploadedSeries:
    first = headers[0]
    known = instances.uids_before(connection, first.series_uid, started_at)
    return UploadedSeries(
        first.series_uid,
        first.tags.get("SeriesDescription") or first.modality,
        len(headers),
        sum(header.sop_instance_uid in known for header in headers),
    )
