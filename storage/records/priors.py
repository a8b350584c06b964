"""The stored studies that may be a study's prior, and what is kept of its search for one."""

from collections import defaultdict
from dataclasses import asdict, dataclass
from typing import Any

from sqlalchemy import Connection, Row, delete, select, update

from storage.records import events
from storage.records.studies import PRIOR_WITHIN_STUDIES
from storage.schema import instances, prior_queries, series, studies


@dataclass(frozen=True)
class Refusal:
    """Why a comparison of two studies gave nothing."""

    images: str
    """A digest of the images of both. With other images they are compared again."""
    reason: str
    other_person: bool = False


def earlier_ct(connection: Connection, study_id: int, patient_id: str, before_date: str) -> list[list[Row]]:
    """The CT series of the patient ID's latest other studies, with `study_uid` and `priority`."""
    query = (
        select(series, *studies.c["study_uid", "priority"])
        .join(studies)
        .where(series.c.patient_id == patient_id, series.c.study_id != study_id)
        .where(series.c.has_ct, series.c.instances > 0)
        .where(series.c.study_date != "", series.c.study_date < before_date)
    )
    by_study = defaultdict(list)
    for row in connection.execute(query.order_by(series.c.study_date.desc(), series.c.id)):
        by_study[row.study_id].append(row)
    return list(by_study.values())[:PRIOR_WITHIN_STUDIES]


def any_header(connection: Connection, series_id: int) -> dict[str, Any]:
    query = select(instances.c.header).where(instances.c.series_id == series_id, instances.c.current)
    return connection.execute(query.order_by(instances.c.damaged, instances.c.id).limit(1)).scalar_one()


def refusals_of(study: Row) -> dict[str, Refusal]:
    """By the UID of the earlier study."""
    return {uid: Refusal(**fields) for uid, fields in study.refused_priors.items()}


def add_refusal(connection: Connection, series_id: int, prior_uid: str, refusal: Refusal) -> None:
    """Call this with the study of the series locked."""
    query = select(*studies.c["id", "refused_priors"]).join(series).where(series.c.id == series_id)
    study_id, before = connection.execute(query).one()
    refused = before | {prior_uid: asdict(refusal)}
    connection.execute(update(studies).filter_by(id=study_id).values(refused_priors=refused))
    events.record(connection, series_id, "prior refused", refusal.reason)


def forget_search(connection: Connection, series_id: int) -> None:
    """Have the archives asked again for the prior of this series' study, and refused ones tried again."""
    study_id = select(series.c.study_id).filter_by(id=series_id).scalar_subquery()
    connection.execute(update(studies).filter_by(id=study_id).values(refused_priors={}))
    connection.execute(delete(prior_queries).filter_by(study_id=study_id))


def note_search(connection: Connection, study: Row, *, seeks: bool, awaits_since: float | None) -> None:
    if (seeks, awaits_since) != (study.seeks_prior, study.awaits_prior_since):
        values = {"seeks_prior": seeks, "awaits_prior_since": awaits_since}
        connection.execute(update(studies).filter_by(id=study.id).values(values))
