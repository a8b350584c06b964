from storage import retention
from storage.queues import deliveries
from storage.records import accounts, results, review_steps, reviews
from storage.records.accounts import User
from storage.records.review_steps import Step
from storage.records.reviews import RecordLine, Tally
from storage.states import Role
from tests.storage.rows import MODEL_CONFIG, entries, publish_next, queue_series, result, table


def sign(database, uid, scanner="Acme", **fields):
    queue_series(database, uid, **fields)
    result_id = publish_next(database)
    with database.writing() as connection:
        sign_result(connection, result_id, scanner, Tally(2, 1, 0, 1))


def sign_result(connection, result_id, scanner, tally):
    row = results.get_result(connection, result_id)
    reviews.save_draft(connection, row, {"said": 1})
    reviews.sign(
        connection,
        row,
        reader="Reader^Test",
        organisation="Here",
        scanner=scanner,
        month="2025-03",
        tally=tally,
    )
    reviews.save_draft(connection, row, {"said": 2})


def test_the_record_and_the_cases_rest_on_what_was_signed(database):
    for uid, scanner in (("1", "Acme"), ("2", "Acme"), ("3", "Other")):
        sign(database, uid, scanner)
    with database.reading() as connection:
        assert reviews.model_record(connection, "month") == [
            RecordLine(6, 3, 0, 3, MODEL_CONFIG.model, "2025-03", 3)
        ]
        assert {line.group: line.cases for line in reviews.model_record(connection, "scanner")} == {
            "Acme": 2,
            "Other": 1,
        }
        assert [row.signed for row in reviews.signed_cases(connection)] == [{"said": 1}] * 3
    assert all(study.keep for study in table(database, "studies"))


def test_a_series_that_is_signed_again_after_a_revision_counts_as_last_signed(database):
    sign(database, "1", study="both")
    sign(database, "2", study="both")
    with database.writing() as connection:
        revision = results.add_result(connection, 1, result(1))
        sign_result(connection, revision, "Acme", Tally(5, 5, 0, 0))
        assert reviews.model_record(connection, "scanner") == [
            RecordLine(7, 6, 0, 1, MODEL_CONFIG.model, "Acme", 2)
        ]


def test_an_undo_passes_over_steps_that_were_undone_or_cannot_be(database):
    sign(database, "1")
    steps = [Step(edit, "ann", "Ann", "did it") for edit in (1, 2, 3)]
    (review,) = table(database, "reviews")
    with database.writing() as connection:
        for step, draft in zip(steps, ({"said": 0}, {"said": 1}, None), strict=True):
            review_steps.add(connection, review.id, step, draft)
        assert review_steps.steps_of(connection, review.id) == (tuple(steps), steps[1])
        assert review_steps.undo(connection, review.id, steps[1]) == {"said": 1}
        assert review_steps.steps_of(connection, review.id)[1] == steps[0]
        assert reviews.earlier_reviews(connection, results.get_result(connection, review.result_id)) == []


def test_a_sign_off_stops_the_delivery_of_the_automatic_result(database):
    sign(database, "1")
    assert deliveries.claim(database, "pacs", 60) is None


def test_an_unsigned_result_is_sent_only_when_it_is_released(database):
    job = queue_series(database)
    result_id = publish_next(database, await_sign_off=True)
    assert (entries(database)[0].state, deliveries.claim(database, "pacs", 60)) == ("unsigned", None)
    assert retention.delete_finished(database, -1) == 0
    with database.writing() as connection:
        deliveries.resend(connection, job, result_id, ["pacs"])
    assert deliveries.claim(database, "pacs", 60).result_id == result_id


def test_a_secret_stands_for_its_user_only_as_what_it_is_and_while_it_lasts(database):
    user = User("ann", "Ann", Role.READER, enabled=True)
    with database.writing() as connection:
        accounts.add_user(connection, user, "hash")
        token, spent = (accounts.issue(connection, "ann", "token", lasts_s) for lasts_s in (None, -1))
        asked = (("token", token), ("session", token), ("token", spent))
        assert [accounts.user_with(connection, *each) for each in asked] == [user, None, None]
