from functools import partial

import pytest

from storage.queues import confirmations, deliveries, jobs
from storage.queues.leases import LeaseLost
from tests.storage.rows import MODEL_CONFIG, add, entries, image, pass_time, publish_next, queue_series, table


def claim(database, destination="pacs"):
    return deliveries.claim(database, destination, 60)


def requeue(database, series_id):
    with database.writing() as connection:
        jobs.enqueue(connection, series_id, "more images", {}, MODEL_CONFIG)


def test_each_destination_is_served_on_its_own(database):
    queue_series(database)
    publish_next(database, ["pacs", "viewer"])
    to_pacs, to_viewer = claim(database), claim(database, "viewer")
    with database.writing() as connection:
        to_pacs.sent.add("9.1")
        deliveries.postpone(connection, to_pacs, "it is down")
        deliveries.succeed(connection, to_viewer)
    assert [(entry.state, entry.reason) for entry in entries(database)] == [
        ("delivering", "pacs: it is down")
    ]
    pass_time(database, 1)
    assert claim(database).sent == {"9.1"}


def test_a_destination_that_is_down_is_tried_every_minute_for_ever(database):
    queue_series(database)
    publish_next(database)
    for _ in range(30):
        delivery = claim(database)
        with database.writing() as connection:
            deliveries.postpone(connection, delivery, "it is down")
        pass_time(database, 60)
    assert [event.kind for event in table(database, "events")].count("not sent yet") == 1


def test_a_refusal_is_final_after_some_tries_and_a_resend_starts_afresh(database):
    series_id = queue_series(database)
    result_id = publish_next(database)
    for _ in range(deliveries.MAX_REFUSALS):
        delivery = claim(database)
        with database.writing() as connection:
            delivery.sent.add("9.1")
            deliveries.refuse(connection, delivery, "status C000", final=False)
        pass_time(database, 60)
    assert (claim(database), entries(database)[0].state) == (None, "refused")
    with database.writing() as connection:
        deliveries.resend(connection, series_id, result_id, ["pacs"])
    assert claim(database).sent == set()


def test_a_late_image_stops_a_delivery_between_two_objects(database):
    queue_series(database)
    publish_next(database)
    delivery = claim(database)
    with database.writing() as connection:
        assert deliveries.confirm_sending(connection, delivery, "9.1")
    add(database, image(sop="2"))
    with database.writing() as connection:
        assert not deliveries.confirm_sending(connection, delivery, "9.2")
    assert claim(database) is None


def test_a_replacement_cancels_the_old_delivery_and_inherits_its_destinations(database):
    series_id = queue_series(database)
    old = publish_next(database)
    delivery = claim(database)
    requeue(database, series_id)
    new = publish_next(database, ["viewer"])
    with pytest.raises(LeaseLost), database.writing() as connection:
        deliveries.confirm_sending(connection, delivery, "9.1")
    states = [(row.result_id, row.destination, row.state) for row in table(database, "deliveries")]
    assert states == [(old, "pacs", "cancelled"), (new, "pacs", "open"), (new, "viewer", "open")]
    assert [row.replaced_by_id for row in table(database, "results")] == [new, None]


def test_a_rejection_note_follows_the_replacement_to_where_some_of_the_old_result_went(database):
    series_id = queue_series(database)
    old = publish_next(database, ["pacs", "viewer"])
    delivery = claim(database)
    with database.writing() as connection:
        deliveries.confirm_sending(connection, delivery, "9.1")
    requeue(database, series_id)
    new = publish_next(database)
    sent = {
        to: [
            (each.result_id, each.withdrawal, each.offered)
            for each in iter(partial(claim, database, to), None)
        ]
        for to in ("pacs", "viewer")
    }
    assert sent == {"pacs": [(new, False, set()), (old, True, {"9.1"})], "viewer": [(new, False, set())]}
    assert [row.exposed for row in table(database, "results")] == [True, False]


@pytest.mark.parametrize("overtakes", [False, True])
def test_a_commitment_report_makes_its_delivery_due_even_if_it_overtakes_the_response(database, overtakes):
    def report(destination):
        with database.writing() as connection:
            confirmations.record_report(connection, "1.2.3", [destination], ["9.1", "7.7"], "")

    queue_series(database)
    publish_next(database)
    delivery = claim(database)
    delivery.sent.update(["9.1", "9.2"])
    with database.writing() as connection:
        confirmations.set_transaction(connection, delivery, "1.2.3")
    report("pacs" if overtakes else "another")
    assert claim(database) is None
    with database.writing() as connection:
        confirmations.await_report(connection, delivery, 600, "")
    if not overtakes:
        assert claim(database) is None
        report("pacs")
    again = claim(database)
    assert (again.awaited_report, again.confirmed, again.unconfirmed) == (True, {"9.1"}, {"9.2"})
