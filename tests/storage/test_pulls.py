"""The queue of pulls, and the priorities that keep it behind live studies."""

from datetime import date

from storage import priorities, retention
from storage.queues import builds, fetches, jobs, priority, pulls
from storage.queues.pulls import Wanted
from tests.storage.rows import MODEL_CONFIG, pass_time, queue_series, table


def queue_with_priority(database, uid, level):
    series_id = queue_series(database, uid)
    with database.writing() as connection:
        priority.set_for_series(connection, series_id, level)
    return series_id


def test_work_is_taken_by_priority_and_a_backfills_build_waits_for_a_live_job(database):
    levels = (priorities.BACKFILL, priorities.LIVE, priorities.of_prior(priorities.LIVE), priorities.MOVED_UP)
    backfill, live, prior, moved_up = (
        queue_with_priority(database, f"1.{at}", each) for at, each in enumerate(levels)
    )
    with database.writing() as connection:
        for series_id in (backfill, live):
            builds.enqueue(connection, series_id, {}, [])
        assert priority.priorities_in_work(connection) == [priorities.BACKFILL]
    taken = []
    while work := builds.claim(database, 60, MODEL_CONFIG) or jobs.claim(database, MODEL_CONFIG, 60):
        taken.append((type(work).__name__, work.series_id))
    assert taken == [
        ("Job", moved_up),
        ("Build", live),
        ("Job", prior),
        ("Job", live),
        ("Build", backfill),
        ("Job", backfill),
    ]


def test_a_pull_goes_on_where_its_search_stopped_and_is_forgotten_only_when_it_has_ended(database):
    with database.writing() as connection:
        pulls.add(connection, "pacs", Wanted(first_date=date(2025, 1, 1)), deliver=True, user_name="ada")
    for found, until in ((["1.2", "1.1"], date(2025, 1, 31)), (["1.2", "1.3"], None)):
        pull = pulls.claim(database, 60)
        with database.writing() as connection:
            pulls.add_found(
                connection, pull, [("", uid, "P") for uid in found], searched_until=until, doubt=None
            )
    assert pull.searched_until == date(2025, 1, 31)
    for uid, fetched_before in (("1.1", 0), ("1.2", 1), ("1.3", 2)):
        pass_time(database, 100)
        retention.delete_old_requests(database, 50)
        fetch = fetches.claim(database, 60)
        with database.writing() as connection:
            (progress,) = pulls.progress(connection)
            fetches.finish(connection, fetch)
        assert (fetch.study_uid, progress.found, progress.fetched) == (uid, 3, fetched_before)
    pass_time(database, 100)
    retention.delete_old_requests(database, 50)
    assert table(database, "fetches") == table(database, "pulls") == []
