import re

from sqlalchemy import event, insert, select, update

from storage import schema
from storage.clock import NOW
from storage.database import Database, sqlite_url
from storage.files import trash
from storage.files.store import FolderStore
from storage.queues import builds, deliveries, jobs
from storage.records import image_counts, studies
from storage.records.studies import Choice, SeriesPlan
from storage.retention import delete_finished, delete_other_objects, delete_stray_losses
from tests.storage.rows import MODEL_CONFIG, add, entries, image, pass_time, publish_next, queue_series, table


def test_only_old_studies_with_nothing_left_to_do_are_deleted(database, tmp_path):
    for name in ("delivered", "refused", "waiting"):
        queue_series(database, name)
        publish_next(database, [name])
    taken, refused = (deliveries.claim(database, name, 60) for name in ("delivered", "refused"))
    with database.writing() as connection:
        deliveries.succeed(connection, taken)
        deliveries.refuse(connection, refused, "no", final=True)
    for name in ("silent", "kept"):
        queue_series(database, name)
        publish_next(database, [])
    with database.writing() as connection:
        connection.execute(update(schema.studies).filter_by(study_uid="study-kept").values(keep=True))
    add(database, image("receiving"))
    pass_time(database, 100)
    queue_series(database, "recent")
    publish_next(database, [])
    queue_series(database, "queued")
    store = FolderStore(tmp_path / "store")
    (source := tmp_path / "file").touch()

    def named_files():
        folders = {row.folder + "sr.dcm" for row in table(database, "results")}
        return folders | {row.file for row in table(database, "instances")}

    store.put(dict.fromkeys(named_files(), source))

    assert delete_finished(database, 50) == 2
    trash.empty(database, store)
    left = {"refused", "waiting", "kept", "receiving", "recent", "queued"}
    assert {entry.series_uid for entry in entries(database)} == left
    assert {str(path.relative_to(store.root)) for path in store.root.rglob("*.dcm")} == named_files()
    pass_time(database, 100)
    assert delete_finished(database, 50) == 1


def skip(database, uid, *, other_objects, **fields):
    add(database, image(uid, **{"transfer": f"t-{uid}"} | fields))
    with database.writing() as connection:
        row = connection.execute(select(schema.series).filter_by(series_uid=uid)).one()
        studies.note_other_objects(connection, row, other_objects)
        studies.record_plan(connection, row, SeriesPlan(Choice.SKIPPED, "a reason"))
        studies.schedule(connection, row.study_id, None)


def test_only_the_files_of_old_other_objects_are_deleted_and_their_rows_stay(database):
    skip(database, "scout", other_objects=True)
    skip(database, "passed over", other_objects=False)
    skip(database, "still coming", other_objects=True)
    pass_time(database, 100)
    skip(database, "still coming", other_objects=True, sop="2")
    skip(database, "recent", other_objects=True)
    scout, *others = (row.file for row in table(database, "instances"))

    assert delete_other_objects(database, 50) == 1
    assert [row.file for row in table(database, "instances")] == ["", *others]
    assert [row.key for row in table(database, "trash")] == [scout]
    assert [entry.instances for entry in entries(database, series_uid="scout", state="skipped")] == [1]
    assert delete_other_objects(database, 50) == 0

    assert delete_finished(database, 50) == 2
    assert {row.key for row in table(database, "trash")} == {scout, others[0]}


def test_a_study_stays_while_a_rejection_note_or_a_repair_is_outstanding(database):
    series_id = queue_series(database, "withdrawn")
    publish_next(database)
    with database.writing() as connection:
        connection.execute(update(schema.deliveries).values(offered=["9.1"]))
        jobs.enqueue(connection, series_id, "other images", {}, MODEL_CONFIG)
    publish_next(database)
    replacement = deliveries.claim(database, "pacs", 60)
    queue_series(database, "damaged")
    result_id = publish_next(database, [])
    with database.writing() as connection:
        deliveries.succeed(connection, replacement)
        builds.enqueue_repair(connection, result_id)
    pass_time(database, 100)
    assert delete_finished(database, 50) == 0

    note = deliveries.claim(database, "pacs", 60)
    with database.writing() as connection:
        deliveries.succeed(connection, note)
        connection.execute(schema.builds.delete())
    assert delete_finished(database, 50) == 2


def test_a_loss_stays_as_long_as_the_study_that_it_bears_on(database):
    def lose(name, study_uid, transfer):
        values = {"cause": "refused", "arrived_at": 0, "noted_at": NOW, "transfer": transfer}
        with database.writing() as connection:
            connection.execute(insert(schema.losses).values(name=name, study_uid=study_uid, **values))

    def left_after_deleting():
        delete_stray_losses(database, 50)
        return {row.name for row in table(database, "losses")}

    skip(database, "1.1", other_objects=False, study="here", transfer="t1")
    lose("by study", "here", "t0")
    lose("by transfer", "", "t1")
    lose("of no study", "never came", "t2")
    lose("of nothing known", "", "t2")
    pass_time(database, 100)
    lose("recent", "may yet come", "t3")
    assert left_after_deleting() == {"by study", "by transfer", "recent"}
    assert delete_finished(database, 50) == 1
    assert left_after_deleting() == {"recent"}


def test_with_nothing_due_sqlite_reads_no_large_table_whole(tmp_path):
    database, statements = Database(sqlite_url(tmp_path / "a.sqlite")), []
    database.migrate()
    event.listen(database.engine, "before_cursor_execute", lambda *call: statements.append(call[2:4]))
    for task in (delete_finished, delete_other_objects, delete_stray_losses):
        task(database, 50)
    with database.reading() as connection:
        image_counts.arriving_ct(connection)
        studies.count_faults(connection)
        studies.faults(connection, 1)
        steps = [
            step.detail
            for statement, parameters in list(statements)
            for step in connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {statement}", parameters)
        ]
    partial = "USING (COVERING )?INDEX ix_(series_last_image_at|series_fault|jobs_model_\\w+_due_at)$"
    scans = {step.split()[1] for step in steps if step.startswith("SCAN") and not re.search(partial, step)}
    assert scans <= {"builds", "losses"}
