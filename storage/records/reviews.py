"""Readers' reviews: one for each automatic result that a reader has worked on."""

from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, Row, exists, func, insert, or_, select, update

from storage.clock import NOW
from storage.records import studies as study_rows
from storage.schema import results, reviews, series, studies


@dataclass(frozen=True)
class Tally:
    """The counts of a review's marks at sign-off."""

    reported: int
    """Lesions at or above the threshold."""
    accepted: int
    """Those of them that the reader accepted."""
    raised: int
    """Candidates under the threshold that the reader accepted."""
    added: int


@dataclass(frozen=True)
class RecordLine(Tally):
    """The summed tallies of one model, for one month or scanner."""

    model: str
    group: str
    """A month, as 2025-03, or a scanner."""
    cases: int


@dataclass(frozen=True)
class SignedCase:
    """A series as a reader last signed it off."""

    series_id: int
    series_uid: str
    patient_id: str
    study_uid: str
    result_id: int
    """The automatic result that the reader saw."""
    job_input: dict[str, Any]
    signed: dict[str, Any]
    """The marks of that result, which may lie on its other series too."""


HAS_UNSENT_CHANGES = (
    exists()
    .where(reviews.c.id == results.c.input["review_id"].as_integer(), reviews.c.unsent_changes)
    .correlate(results)
)
"""Whether a signed result's review has been changed since, so that it must be signed off again."""


def review_of(connection: Connection, result: Row) -> Row | None:
    """The review that started from this result, or that made it."""
    either = or_(reviews.c.result_id == result.id, reviews.c.id == result.input.get("review_id"))
    return connection.execute(select(reviews).where(either)).first()


def earlier_reviews(connection: Connection, result: Row) -> list[Row]:
    """The reviews of the study's earlier results that were analysed, latest first, with their inputs."""
    study_id = select(series.c.study_id).where(series.c.id == result.series_id).correlate(None)
    query = (
        select(*reviews.c["result_id", "draft"], *results.c["folder", "input"])
        .join_from(reviews, results, results.c.id == reviews.c.result_id)
        .join(series, series.c.id == reviews.c.series_id)
        .where(series.c.study_id == study_id.scalar_subquery())
        .where(results.c.id < result.id, results.c.outcome != "not_analysed")
    )
    return list(connection.execute(query.order_by(results.c.id.desc())))


def get_review(connection: Connection, review_id: int) -> Row:
    return connection.execute(select(reviews).filter_by(id=review_id)).one()


def save_draft(
    connection: Connection, result: Row, draft: dict[str, Any], *, unsent_changes: bool = False
) -> None:
    """Store the reader's marks, creating the review if need be. Call this with the study locked."""
    this = update(reviews).where(reviews.c.result_id == result.id).values(unsent_changes=unsent_changes)
    if not connection.execute(this.values(draft=draft, edits=reviews.c.edits + 1)).rowcount:
        connection.execute(
            insert(reviews).values(series_id=result.series_id, result_id=result.id, draft=draft, edits=1)
        )


def sign(
    connection: Connection,
    result: Row,
    *,
    reader: str,
    organisation: str,
    scanner: str,
    month: str,
    tally: Tally,
) -> None:
    """Store the review's present draft as its signed marks, and exempt the study from retention.

    Nothing more of the present result is sent, and the planner has the signed one built.
    """
    study_rows.touch(connection, result.series_id)
    study_rows.stop_delivery(connection, result.series_id)
    about = {
        "reader": reader,
        "organisation": organisation,
        "scanner": scanner,
        "month": month,
        "unsent_changes": False,
        **vars(tally),
    }
    connection.execute(
        update(reviews)
        .where(reviews.c.result_id == result.id)
        .values(signed=reviews.c.draft, signed_at=NOW, sign_offs=reviews.c.sign_offs + 1, **about)
    )
    study_id = select(series.c.study_id).where(series.c.id == result.series_id).scalar_subquery()
    connection.execute(update(studies).where(studies.c.id == study_id).values(keep=True))


def _analysed_and_signed() -> ColumnElement[bool]:
    return reviews.c.signed_at.is_not(None) & (results.c.outcome != "not_analysed")


def signed_cases(connection: Connection) -> list[SignedCase]:
    """Each series of a result that was signed off, with the last such review, in the order of series IDs."""
    signed = (
        select(reviews.c.result_id, reviews.c.signed, results.c.input)
        .join_from(reviews, results, results.c.id == reviews.c.result_id)
        .where(_analysed_and_signed())
    )
    last = {
        each["series_id"]: (row.result_id, each["job_input"], row.signed)
        for row in connection.execute(signed.order_by(reviews.c.id))
        for each in row.input["series"]
    }
    reviewed_studies = select(series.c.study_id).join(reviews).correlate(None)
    listed = (
        select(*series.c["id", "series_uid", "patient_id"], studies.c.study_uid)
        .join_from(series, studies)
        # A series with no images left has been moved to the study that it belongs to.
        .where(series.c.study_id.in_(reviewed_studies), series.c.instances > 0)
    )
    return [
        SignedCase(row.id, row.series_uid, row.patient_id, row.study_uid, *last[row.id])
        for row in connection.execute(listed.order_by(series.c.id))
        if row.id in last
    ]


def _superseded(connection: Connection) -> list[int]:
    """The signed reviews with a series that was signed off again in a later one, after a revision."""
    signed = (
        select(reviews.c.id)
        .join_from(reviews, results, results.c.id == reviews.c.result_id)
        .join(series, series.c.id == reviews.c.series_id)
        .where(_analysed_and_signed())
    )
    several = signed.with_only_columns(series.c.study_id).group_by(series.c.study_id).having(func.count() > 1)
    query = signed.add_columns(results.c.input).where(series.c.study_id.in_(several.correlate(None)))
    superseded, signed_later = [], set[int]()
    for row in connection.execute(query.order_by(reviews.c.id.desc())):
        covered = {each["series_id"] for each in row.input["series"]}
        if covered & signed_later:
            superseded.append(row.id)
        signed_later |= covered
    return superseded


def model_record(connection: Connection, by: Literal["month", "scanner"]) -> list[RecordLine]:
    """What readers made of each model's findings at each series' last sign-off. The latest come first."""
    group = reviews.c[by]
    with_images = select(series.c.study_id).where(series.c.instances > 0).correlate(None)
    sums = (func.sum(reviews.c[name]).label(name) for name in Tally.__annotations__)
    query = (
        select(*sums, results.c.model, group.label("group"), func.count().label("cases"))
        .join_from(reviews, results, results.c.id == reviews.c.result_id)
        .where(_analysed_and_signed(), reviews.c.id.not_in(_superseded(connection)))
        # A study whose images were all moved to the one that they belong to is counted there.
        .where(reviews.c.series_id.in_(select(series.c.id).where(series.c.study_id.in_(with_images))))
        .group_by(results.c.model, group)
        .order_by(func.max(reviews.c.signed_at).desc())
    )
    return [RecordLine(**row._asdict()) for row in connection.execute(query)]
