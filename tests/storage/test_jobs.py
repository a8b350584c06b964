import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import event

from storage.queues import builds, failures, jobs, leases
from storage.queues.jobs import ModelConfig
from storage.queues.leases import LeaseLost, backoff_s
from tests.storage.rows import (
    MODEL_CONFIG,
    add,
    entries,
    image,
    pass_time,
    queue_series,
    table,
)


def claim(database):
    return jobs.claim(database, MODEL_CONFIG, 60)


def finish(database, job, findings="{}", reason=None):
    with database.writing() as connection:
        jobs.finish(connection, job, findings, reason)
        return builds.claim_after(connection, job.lease, job.series_id, 60)


def fail(database, job):
    with database.writing() as connection:
        failures.fail(connection, job.lease, "it crashed", 3)


def test_jobs_are_claimed_oldest_first_and_only_with_their_own_model(database):
    first, second = queue_series(database, "1"), queue_series(database, "2")
    assert jobs.claim(database, ModelConfig("another", "{}"), 60) is None
    assert [claim(database).series_id, claim(database).series_id, claim(database)] == [first, second, None]


def test_workers_that_claim_at_once_never_share_a_job(database):
    queued = [queue_series(database, str(number)) for number in range(30)]
    with ThreadPoolExecutor(4) as pool:
        shares = pool.map(lambda _: list(iter(lambda: claim(database), None)), range(4))
    assert sorted(job.series_id for share in shares for job in share) == queued


def test_a_lease_that_runs_out_passes_on_and_fences_its_old_holder(database):
    queue_series(database)
    old = claim(database)
    pass_time(database, 50)
    leases.renew(database, old.lease, 60)
    pass_time(database, 50)
    assert claim(database) is None
    pass_time(database, 11)
    new = claim(database)
    for act in (finish, fail, lambda _, job: leases.renew(database, job.lease, 60)):
        with pytest.raises(LeaseLost):
            act(database, old)
    finish(database, new)
    assert [row.state for row in table(database, "jobs")] == ["done"]


def test_leases_that_run_out_never_set_a_job_aside(database):
    queue_series(database)
    for _ in range(20):
        assert claim(database).failures == 0
        pass_time(database, 61)


def test_a_job_that_keeps_failing_is_set_aside_and_blocks_nothing(database):
    queue_series(database, "bad")
    fail(database, claim(database))
    sound = queue_series(database, "sound")
    job = claim(database)
    assert job.series_id == sound
    finish(database, job)
    for _ in range(2):
        pass_time(database, 60)
        fail(database, claim(database))
    pass_time(database, 600)
    assert claim(database) is None
    assert [(entry.series_uid, entry.reason) for entry in entries(database, state="failed")] == [
        ("bad", "the analysis failed 3 times: it crashed")
    ]


def test_a_late_image_takes_the_job_from_its_worker(database):
    queue_series(database)
    job = claim(database)
    add(database, image(sop="2"))
    with pytest.raises(LeaseLost):
        leases.check(database, job.lease)


def test_running_again_reuses_the_job_and_outdates_its_findings(database):
    series_id = queue_series(database)
    finish(database, job := claim(database), "first")
    with database.writing() as connection:
        jobs.retry(connection, series_id)
        jobs.enqueue(connection, series_id, "digest", {}, MODEL_CONFIG)
    finish(database, claim(database), "second")
    with database.reading() as connection:
        assert jobs.findings_of(connection, job.lease.id, 1) == "second"
        with pytest.raises(LeaseLost):
            jobs.findings_of(connection, job.lease.id, 0)


def queue_build(database):
    """A build that waits for the jobs of two series of one study."""
    first, _ = (queue_series(database, uid, study="study") for uid in "12")
    with database.writing() as connection:
        builds.enqueue(connection, first, {}, [row.id for row in table(database, "jobs")])


def test_a_build_goes_to_the_worker_that_finishes_its_last_job(database):
    queue_build(database)
    assert finish(database, claim(database)) is None
    assert builds.claim(database, 60) is None
    build = finish(database, claim(database))
    assert builds.claim(database, 60) is None
    pass_time(database, 61)
    taken_over = builds.claim(database, 60)
    with pytest.raises(LeaseLost), database.writing() as connection:
        builds.finish(connection, build)
    with database.writing() as connection:
        builds.finish(connection, taken_over)
    assert table(database, "builds") == []


def test_nothing_is_built_from_a_job_that_analysed_nothing(database):
    queue_build(database)
    finish(database, claim(database), reason="no spine")
    assert (finish(database, claim(database)), builds.claim(database, 60)) == (None, None)


def test_a_build_that_keeps_failing_sets_its_jobs_aside(database):
    queue_build(database)
    finish(database, claim(database))
    fail(database, finish(database, claim(database)))
    for _ in range(2):
        pass_time(database, 60)
        fail(database, builds.claim(database, 60))
    assert {(entry.state, entry.reason) for entry in entries(database)} == {
        ("failed", "making the result failed 3 times: it crashed")
    }


def test_back_off_doubles_up_to_a_minute():
    assert [backoff_s(failures) for failures in (1, 2, 3, 6, 7, 10**6)] == [1, 2, 4, 32, 60, 60]


def test_a_claim_reads_only_the_index_of_open_jobs(database):
    queue_series(database)
    statements = []
    event.listen(database.engine, "before_cursor_execute", lambda *call: statements.append(call[2:4]))
    claim(database)
    statement, parameters = statements[0]
    with database.reading() as connection:
        if not database.file:
            connection.exec_driver_sql("SET enable_seqscan = off")
        explain = "EXPLAIN QUERY PLAN " if database.file else "EXPLAIN "
        assert "ix_jobs_model_settings_priority_due_at" in str(
            connection.exec_driver_sql(explain + statement, parameters).all()
        )


@pytest.mark.parametrize("seed", range(3))
def test_whatever_workers_do_only_the_newest_claim_of_a_job_can_end_it(database, seed):
    rng = random.Random(seed)
    series_ids = [queue_series(database, str(number)) for number in range(4)]
    claims, holder, finished = [], {}, {}
    for step in range(120):
        action = rng.choice(["claim", "claim", "finish", "fail", "give back", "expire", "requeue"])
        if action == "claim" and (job := claim(database)):
            claims.append(job)
            holder[job.series_id] = job
        elif action == "expire":
            pass_time(database, 61)
        elif action == "requeue":
            series_id = rng.choice(series_ids)
            holder.pop(series_id, None)
            finished.pop(series_id, None)
            with database.writing() as connection:
                jobs.enqueue(connection, series_id, rng.choice("ab"), {}, MODEL_CONFIG)
        elif action != "claim" and claims:
            job = rng.choice(claims[-4:])
            try:
                with database.writing() as connection:
                    if action == "finish":
                        jobs.finish(connection, job, str(step))
                        finished[job.series_id] = str(step)
                    elif action == "fail":
                        failures.fail(connection, job.lease, "it crashed", 100)
                    else:
                        failures.requeue(connection, job.lease, "stopped")
            except LeaseLost:
                assert holder.get(job.series_id) is not job
            else:
                assert holder.pop(job.series_id) is job
    assert {row.series_id: row.findings for row in table(database, "jobs") if row.findings} == finished
    pass_time(database, 61)
    while job := claim(database):
        finish(database, job)
    ends = sorted((row.series_id, row.state) for row in table(database, "jobs") if row.current)
    assert ends == [(series_id, "done") for series_id in series_ids]
