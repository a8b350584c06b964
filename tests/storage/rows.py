"""Rows for tests, put in through the storage package's own functions."""

from dataclasses import replace
from itertools import count

from sqlalchemy import select, update

from storage import indexing, publishing, schema, worklist
from storage.indexing import Instance, SeriesTags
from storage.queues import jobs
from storage.queues.jobs import ModelConfig
from storage.records import results, studies
from storage.records.results import NewResult, StoredObject
from storage.records.studies import Choice, SeriesPlan, StudyTags

MODEL_CONFIG = ModelConfig("model-1", "{}")
OBJECTS = (StoredObject("sr", "sr.dcm", "1.2", "9.1"), StoredObject("seg", "seg.dcm", "1.3", "9.2"))
_ARCHIVE_QUEUES = (schema.prior_queries, schema.pulls, schema.fetches)
_numbers = count()


def image(series="1.1", sop="1", *, content="a", study=None, **fields):
    tags = study if isinstance(study, StudyTags) else StudyTags(study or f"study-{series}")
    key = f"images/{next(_numbers)}.dcm"
    return replace(
        Instance(tags, SeriesTags(series), sop, sop + content, key, "who", {}, "CT1", "t1"), **fields
    )


def add(database, *new):
    with database.writing() as connection:
        return indexing.add_instances(connection, new, 0)


def queue_series(database, uid="1.1", **fields):
    """A settled, chosen series with an open job. Returns its ID."""
    add(database, image(uid, **{"transfer": f"t-{uid}"} | fields))
    with database.writing() as connection:
        row = connection.execute(select(schema.series).where(schema.series.c.series_uid == uid)).one()
        studies.record_plan(connection, row, SeriesPlan(Choice.CHOSEN))
        studies.schedule(connection, row.study_id, None)
        jobs.enqueue(connection, row.id, "digest", {"instance_ids": []}, MODEL_CONFIG)
    return row.id


def result(series_id, **fields):
    made_from = {"series": [{"series_id": series_id, "job_input": {"instance_ids": []}}], "patient_id": "P"}
    new = NewResult(made_from, "{}", f"results/{next(_numbers)}/", OBJECTS, MODEL_CONFIG.model, "findings", 2)
    return replace(new, **fields)


def publish_next(database, destinations=("pacs",), *, await_sign_off=False, **fields):
    """Finish the next job, and publish a result in place of its series' last one. Returns the result's ID."""
    job = jobs.claim(database, MODEL_CONFIG, 60)
    with database.writing() as connection:
        jobs.finish(connection, job, "{}")
        row = connection.execute(select(schema.series).where(schema.series.c.id == job.series_id)).one()
        old = list(filter(results.is_current, results.results_of(connection, row.study_id)))
        new = results.get_result(connection, results.add_result(connection, row.id, result(row.id, **fields)))
        publishing.publish(connection, new, destinations, old, await_sign_off=await_sign_off)
        studies.record_plan(connection, row, SeriesPlan(Choice.CHOSEN, deliverable=True, result_id=new.id))
        studies.schedule(connection, row.study_id, None)
    return new.id


def pass_time(database, seconds):
    """Make everything that is due, or was changed, that much older."""
    with database.writing() as connection:
        for column in (
            schema.jobs.c.due_at,
            schema.builds.c.due_at,
            schema.deliveries.c.due_at,
            schema.trash.c.due_at,
            schema.losses.c.noted_at,
            schema.studies.c.changed_at,
            schema.studies.c.plan_at,
            schema.studies.c.restored_at,
            schema.studies.c.counted_at,
            schema.series.c.last_image_at,
            schema.series.c.other_objects_since,
            schema.progress.c.at,
            schema.studies.c.awaits_prior_since,
            schema.fetches.c.moved_until,
            *(each.c[name] for each in _ARCHIVE_QUEUES for name in ("due_at", "created_at", "ended_at")),
        ):
            connection.execute(update(column.table).values({column: column - seconds}))


def entries(database, **search):
    with database.reading() as connection:
        return worklist.find(connection, worklist.Search(**search))


def table(database, name):
    with database.reading() as connection:
        found = schema.metadata.tables[name]
        return connection.execute(select(found).order_by(*found.primary_key)).all()
