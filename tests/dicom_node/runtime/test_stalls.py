import os
import time

import pytest

from dicom_node.config.settings import Settings
from dicom_node.intake import indexer
from dicom_node.runtime.stalls import Work, find_stalls
from dicom_node.runtime.stores import open_stores
from storage.queues import builds, deliveries, jobs, leases, workers
from storage.queues.jobs import ModelConfig
from storage.records import studies
from tests.storage.empty_database import create_tables
from tests.storage.rows import MODEL_CONFIG, add, image, pass_time, publish_next, queue_series
from tests.tiny_ct import tiny_series

HOUR_S = 3600


@pytest.fixture(params=["sqlite", "postgresql"])
def stores(request, tmp_path):
    url = request.getfixturevalue("postgresql").new_database() if request.param == "postgresql" else None
    stores = open_stores(Settings(data=tmp_path / "data", database=url, limits={"min_free_gb": 0}))
    create_tables(stores.database)
    yield stores
    stores.database.close()


def stalls(stores):
    with stores.database.reading() as connection:
        return {stall.work: stall.detail for stall in find_stalls(Settings(), stores.inbox, connection)}


def start_worker(database, model=MODEL_CONFIG):
    with database.writing() as connection:
        workers.register(connection, "worker", model.model, model.settings)


def test_a_node_with_nothing_to_do_has_not_stalled_however_long_it_was_idle(stores):
    assert stalls(stores) == {}
    queue_series(stores.database)
    publish_next(stores.database, [])
    pass_time(stores.database, HOUR_S)
    assert stalls(stores) == {}


def test_old_images_in_the_inbox_are_a_stall_unless_indexing_moves(stores, tmp_path, monkeypatch):
    inbox = stores.inbox
    for file in tiny_series(tmp_path / "ct").files:
        inbox.put([file.read_bytes()], sender="CT1", transfer="t1")
    assert stalls(stores) == {}
    for arrival in inbox.waiting()[0]:
        arrival.path.rename(inbox.folder / f"{arrival.time_ns - HOUR_S * 10**9:020d}{arrival.path.name[20:]}")
    assert "(6 waiting, the oldest 60 min)" in stalls(stores)[Work.INDEXING]

    monkeypatch.setattr(indexer, "CT_BATCH", 2)
    assert indexer.Indexer(inbox, stores.database, stores.files, ct=True).step()
    assert stalls(stores) == {}
    for path in inbox.folder.iterdir():
        os.utime(path, (time.time() - HOUR_S,) * 2)
    assert "(4 waiting" in stalls(stores)[Work.INDEXING]


def test_overdue_studies_are_a_stall_unless_planning_moves(stores):
    add(stores.database, image("1"), image("2"))
    assert stalls(stores) == {}
    pass_time(stores.database, HOUR_S)
    assert list(stalls(stores)) == [Work.PLANNING]
    with stores.database.writing() as connection:
        studies.schedule(connection, studies.due_for_planning(connection)[0], None)
    assert stalls(stores) == {}


def test_a_study_whose_planning_fails_is_a_stall_although_it_is_never_overdue(stores):
    add(stores.database, image("1"))
    with stores.database.writing() as connection:
        studies.record_planning_failure(connection, 1, 60, "planning failed")
    assert stalls(stores) == {Work.PLANNING: "planning fails for 1 of the studies: see the node's log"}


def test_jobs_are_a_stall_unless_a_worker_takes_them_or_is_busy(stores):
    database = stores.database
    for uid in "123":
        queue_series(database, uid)
    assert stalls(stores) == {}
    pass_time(database, HOUR_S)
    start_worker(database)
    assert stalls(stores)[Work.ANALYSIS].startswith("no worker is taking work (3 waiting")
    job = jobs.claim(database, MODEL_CONFIG, 20)
    assert stalls(stores) == {}
    pass_time(database, 600)
    assert list(stalls(stores)) == [Work.ANALYSIS]
    leases.renew(database, job.lease, 20)
    assert stalls(stores) == {}

    start_worker(database, ModelConfig("another", "{}"))
    assert stalls(stores)[Work.ANALYSIS].startswith("no worker has the model and threshold")


def test_a_build_that_nobody_takes_is_a_stall(stores):
    queue_series(stores.database)
    result_id = publish_next(stores.database, [])
    with stores.database.writing() as connection:
        builds.enqueue_repair(connection, result_id)
    pass_time(stores.database, HOUR_S)
    assert list(stalls(stores)) == [Work.ANALYSIS]


def test_deliveries_are_a_stall_only_where_none_is_tried(stores):
    database = stores.database
    for uid in "12":
        queue_series(database, uid)
        publish_next(database, ["down", "forgotten"])
    in_doubt = queue_series(database, "3")
    publish_next(database, ["kept back"])
    with database.writing() as connection:
        studies.stop_delivery(connection, in_doubt)
    pass_time(database, HOUR_S)
    tried = deliveries.claim(database, "down", 20)
    with database.writing() as connection:
        deliveries.postpone(connection, tried, "connection refused")
    pass_time(database, leases.MAX_BACKOFF_S + 70)
    with database.reading() as connection:
        (stall,) = find_stalls(Settings(), stores.inbox, connection)
    assert stall.detail.startswith("nothing is trying to send to forgotten (2 waiting")
