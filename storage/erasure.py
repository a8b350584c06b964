"""Deleting a patient's rows. `dicom_node.service.maintenance.erase` decides whose they are."""

import json
from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import Connection, Row, Text, cast, delete, exists, select, update

from storage.clock import NOW
from storage.files import trash
from storage.indexing import series_rows
from storage.records import events
from storage.records import results as result_rows
from storage.records import studies as study_rows
from storage.records.studies import StudyTags
from storage.schema import (
    builds,
    deliveries,
    fetches,
    instances,
    jobs,
    losses,
    prior_queries,
    pulls,
    results,
    series,
    studies,
)
from storage.schema import events as event_rows


@dataclass(frozen=True)
class Deleted:
    series_ids: list[int]
    """The series that were deleted, or that lost images."""
    results: int
    destinations: set[str]
    """Those that may hold some of the results."""


def studies_naming(connection: Connection, patient_id: str) -> set[str]:
    """The UIDs of the studies in which some version of an instance has this ID. Reads every header."""
    # A search of the text, as PostgreSQL cannot look into JSON that holds a NUL.
    naming = cast(instances.c.header, Text).contains(
        f'"patient_id": {json.dumps(patient_id)}', autoescape=True
    )
    query = select(studies.c.study_uid).select_from(instances.join(series).join(studies)).where(naming)
    return set(connection.scalars(query.distinct()))


def instances_in(connection: Connection, study_uids: Collection[str]) -> list[Row]:
    """Every version of every instance of these studies, with the UIDs of its study and series."""
    query = select(instances, studies.c.study_uid, series.c.series_uid, series.c.study_id)
    query = query.select_from(instances.join(series).join(studies)).where(studies.c.study_uid.in_(study_uids))
    return list(connection.execute(query.order_by(instances.c.id)))


def studies_with_series(connection: Connection, series_uids: Collection[str]) -> set[str]:
    query = select(studies.c.study_uid).join(series).where(series.c.series_uid.in_(series_uids))
    return set(connection.scalars(query))


def studies_compared_with(connection: Connection, study_uids: Collection[str]) -> set[str]:
    query = select(studies.c.study_uid).select_from(results.join(series).join(studies))
    return set(connection.scalars(query.where(results.c.prior_study_uid.in_(study_uids))))


def studies_starting(connection: Connection, prefix: str) -> set[str]:
    return set(connection.scalars(select(studies.c.study_uid).where(studies.c.study_uid.startswith(prefix))))


def lock(connection: Connection, study_uids: Collection[str]) -> dict[int, str]:
    """Lock the studies that exist, and return their UIDs by ID."""
    query = select(*studies.c["id", "study_uid"]).where(studies.c.study_uid.in_(study_uids))
    return dict(connection.execute(query.order_by(studies.c.id).with_for_update()).all())


def is_building(connection: Connection, study_ids: Collection[int]) -> bool:
    """Whether a worker may be writing a result of these studies to the store."""
    claimed = (builds.c.series_id == series.c.id, builds.c.claimed, builds.c.due_at > NOW)
    return bool(connection.scalar(select(exists().where(series.c.study_id.in_(study_ids), *claimed))))


def delete_instances(connection: Connection, study_id: int, instance_rows: Collection[Row]) -> Deleted | None:
    """Delete from a locked study these instances, and all that was made from them. None if it has neither.

    The study goes too if nothing is left of it. Instances of other studies count only as its results' priors.
    Files go to the trash. A job or a delivery that is under way finds that it has lost its lease.
    """
    ids = {row.id for row in instance_rows}
    doomed = [row for row in instance_rows if row.study_id == study_id]
    for row in doomed:
        connection.execute(delete(instances).filter_by(id=row.id))
    empty = (series.c.study_id == study_id, ~exists().where(instances.c.series_id == series.c.id))
    emptied = connection.scalars(select(series.c.id).where(*empty)).all()
    made = [
        row
        for row in result_rows.results_of(connection, study_id)
        if row.series_id in emptied or _images_of(row) & ids
    ]
    if not (series_ids := sorted({row.series_id for row in (*doomed, *made)})):
        return None
    sent = select(*deliveries.c["destination", "offered", "state"])
    sent = sent.where(deliveries.c.result_id.in_([row.id for row in made]))
    destinations = {row.destination for row in connection.execute(sent) if row.offered or row.state == "sent"}
    trash.discard(connection, [row.file for row in doomed] + [row.folder for row in made])
    trash.hasten(connection, series_ids)
    for row in made:
        connection.execute(delete(results).filter_by(id=row.id))
    connection.execute(delete(series).where(*empty))
    if study_rows.series_of(connection, study_id):
        _mend(connection, study_id, doomed, {row.id for row in made})
    else:
        connection.execute(delete(studies).filter_by(id=study_id))
    return Deleted(series_ids, len(made), destinations)


def relabel(connection: Connection, instance: Row, tags: StudyTags) -> None:
    """List a series and its study under what one of its instances says."""
    study_rows.list_under(connection, instance.series_id, tags)
    connection.execute(update(studies).filter_by(id=instance.study_id).values(description=tags.description))


def delete_losses(connection: Connection, study_uids: Collection[str], names: Collection[str]) -> None:
    """Forget the losses of these studies, and of these inbox entries, that bear on no study that is left."""
    no_study = ~exists().where(studies.c.study_uid == losses.c.study_uid)
    theirs = losses.c.study_uid.in_(study_uids) | losses.c.name.in_(names)
    connection.execute(delete(losses).where(theirs, no_study))


def delete_requests(
    connection: Connection,
    patient_id: str,
    study_uids: Collection[str],
    accessions: Collection[str],
    *,
    id_is_shared: bool,
) -> list[Row]:
    """Delete the requests to archives that name the patient, and return the pulls and fetches among them.

    Call this after deleting the studies. Requests name no issuer, so if the ID is also another patient's,
    those that brought a study which is still here stay.
    """
    fetched_by_id, pulled_by_id = fetches.c.patient_id == patient_id, pulls.c.patient_id == patient_id
    not_here = ~exists().where(studies.c.study_uid == fetches.c.study_uid)
    their_fetches = (fetched_by_id | fetches.c.study_uid.in_(study_uids)) & not_here
    if not id_is_shared:
        their_fetches |= fetched_by_id
    gone = connection.execute(delete(fetches).where(their_fetches).returning(fetches)).all()

    found_them = pulls.c.id.in_({row.pull_id for row in gone} - {None}) | pulls.c.accession.in_(accessions)
    by_accession = found_them & (pulls.c.accession != "")
    their_pulls = (pulled_by_id | by_accession) & ~exists().where(fetches.c.pull_id == pulls.c.id)
    if not id_is_shared:
        their_pulls |= pulled_by_id
        connection.execute(delete(prior_queries).filter_by(patient_id=patient_id))
    return [*gone, *connection.execute(delete(pulls).where(their_pulls).returning(pulls))]


def _images_of(result: Row) -> set[int]:
    read = [*result.input["series"], *(result.input.get("prior") or {}).get("series", ())]
    return {image for each in read for image in each["job_input"]["instance_ids"]}


def _mend(connection: Connection, study_id: int, gone: Collection[Row], result_ids: set[int]) -> None:
    """Have what is left of a study, which is another patient's, name nothing that is gone."""
    ids, left = {row.id for row in gone}, study_rows.series_of(connection, study_id)
    in_study = [row.id for row in left]
    # The planner asks again for the builds that are still wanted.
    connection.execute(delete(builds).where(builds.c.series_id.in_(in_study), builds.c.result_id.is_(None)))
    for job in connection.execute(select(*jobs.c["id", "input"]).where(jobs.c.series_id.in_(in_study))).all():
        if ids.intersection(job.input["instance_ids"]):
            connection.execute(delete(jobs).filter_by(id=job.id))
    for result in result_rows.results_of(connection, study_id):
        earlier = [each for each in result.input.get("earlier_ids", ()) if each not in result_ids]
        result_rows.confirm(connection, result, result.input | {"earlier_ids": earlier})
    for row in left:
        own = [each for each in gone if each.series_id == row.id]
        if own:
            # Its history may quote the patient.
            connection.execute(delete(event_rows).filter_by(series_id=row.id))
            events.record(connection, row.id, "erased", "another patient's images, and the history so far")
        if row.result_id in result_ids or any(each.current for each in own):
            series_rows.unsettle(connection, row.id)
    retired = connection.execute(select(studies.c.retired_identities).filter_by(id=study_id)).scalar_one()
    retired = sorted(set(retired) - {row.identity for row in gone})
    study = update(studies).filter_by(id=study_id)
    connection.execute(study.values(retired_identities=retired, refused_priors={}, plan_at=NOW))
