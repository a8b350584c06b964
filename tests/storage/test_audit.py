import time
from datetime import date, datetime
from itertools import cycle

import pytest
from sqlalchemy import MetaData, update

from storage import retention, schema
from storage.records import audit, audit_erasure
from storage.records.audit import Actor, Search
from storage.records.studies import StudyTags
from tests.storage.old_schema import insert_row, upgrade
from tests.storage.rows import publish_next, queue_series

ANN = Actor("ann", "::1")
QUIXOTE = StudyTags("1.2.3", "ID-1", "Quixote^Alonso", "ACC-100")
OBRIEN = StudyTags("1.2.34", "ID-2", "O'Brien^Søren", "ACC-200")


@pytest.fixture
def trail(database):
    """Entries 1 and 2 are the upload of two studies, and 3 and 4 a look at each."""
    with database.writing() as connection:
        audit.record_upload(connection, Actor("bob", "::1"), [QUIXOTE, OBRIEN, QUIXOTE])
    for uid, study in (("1", QUIXOTE), ("2", OBRIEN)):
        job = queue_series(database, uid, study=study)
        publish_next(database, ())
        with database.writing() as connection:
            connection.execute(update(schema.series).filter_by(id=job).values(listed_as(study)))
            audit.record(connection, ANN, "looked", job)
    return database


def listed_as(study):
    return {name: getattr(study, name) for name in ("patient_id", "patient_name", "accession")}


def found(database, **search):
    with database.reading() as connection:
        return [entry.id for entry in audit.entries(connection, Search(**search), 9)]


def test_a_study_and_its_uploader_are_found_before_and_after_retention(trail):
    for _ in range(2):
        for search in ({"study": "1.2.3"}, {"patient": "alonso QUIX"}, {"accession": "cc-1"}, {"job": 1}):
            assert found(trail, **search) == [3, 1], search
        assert found(trail, patient="obrien soren", user="bob") == [2]
        assert found(trail, patient="id-2", before=4) == [2]
        assert found(trail, accession="%") == found(trail, patient="^") == []
        retention.delete_finished(trail, -1)
    with trail.reading() as connection:
        entries = audit.entries(connection, Search(), 9)
        assert (entries[-1].detail, audit.held_jobs(connection, entries)) == ("2 objects", set())


def test_uploads_from_before_the_upgrade_are_found(empty_database):
    upgrade(empty_database, "0002")
    with empty_database.writing() as connection:
        (old := MetaData()).reflect(connection)
        insert_row(connection, old.tables["studies"], id=1, study_uid="1.2.3")
        insert_row(
            connection, old.tables["series"], id=1, study_id=1, choice="skipped", patient_words="quixote"
        )
        for uids in ("1.2.3", "1.2.34", "1.2.3, 1.2.34"):
            insert_row(connection, old.tables["audit"], action="uploaded", detail=f"12 objects {uids}")
    empty_database.migrate()
    assert (found(empty_database, study="1.2.3"), found(empty_database, patient="quixote")) == ([3, 1], [1])
    assert found(empty_database, job=1) == [1]


def test_a_day_is_that_of_the_nodes_time_zone(trail, monkeypatch):
    with trail.writing() as connection:
        for number, at in enumerate(("01T23:59", "02T00:00", "02T23:59", "03T00:00"), 1):
            moment = datetime.fromisoformat(f"2026-03-{at}+09:00").timestamp()
            connection.execute(update(schema.audit).filter_by(id=number).values(at=moment))
    with monkeypatch.context() as tokyo:
        tokyo.setenv("TZ", "JST-9")
        time.tzset()
        that_day = found(trail, since=date(2026, 3, 2), until=date(2026, 3, 2))
    time.tzset()
    assert that_day == [3, 2]


def test_forgetting_a_patient_blanks_the_searches_that_name_them(trail):
    theirs = [
        '"obrien"',
        "q obrien, state done",
        "patient Søren O'BRIEN",
        '"obriensoren"',
        "pull 1 from pacs: patient ID-2",
        '"acc-200"',
    ]
    others = ['"soren"', '"quixote"', "patient ID-22", "state failed"]
    retention.delete_finished(trail, -1)
    with trail.writing() as connection:
        for action, detail in zip(cycle(audit.SEARCHES), theirs + others):
            audit.record(connection, Actor("eve", "::1"), action, detail=detail)
        assert audit_erasure.forget_patient(connection, "ID-2", []) == 2 + len(theirs)
        left = [entry.detail for entry in reversed(audit.entries(connection, Search(user="eve"), 99))]
    assert left == [audit_erasure.ERASED_SEARCH] * len(theirs) + others


@pytest.mark.parametrize("patient_id", ["1", "01", "patient"])
def test_forgetting_a_patient_spares_what_only_looks_like_their_id(database, patient_id):
    others = ["pull 1 from pacs: patient 7, date 2025-01-01", "patient smith, job 1", '"smith", offset 1']
    with database.writing() as connection:
        for detail in others:
            audit.record(connection, ANN, audit.PULLED, detail=detail)
        own = f"pull 2 from pacs: patient {patient_id}"
        audit.record(connection, ANN, audit.PULLED, detail=own, study=StudyTags("", patient_id))
        assert audit_erasure.forget_patient(connection, patient_id, []) == 1
        left = [(entry.detail, entry.patient_id) for entry in audit.entries(connection, Search(), 9)]
    assert left == [(detail, "") for detail in (audit_erasure.ERASED_SEARCH, *reversed(others))]


def test_forgetting_a_patient_spares_another_with_the_same_id_or_study(trail):
    with trail.writing() as connection:
        misfiled = StudyTags(OBRIEN.study_uid, "ID-1", "Other^Issuer", "ACC-300")
        audit.record_upload(connection, ANN, [misfiled])
        assert audit_erasure.forget_patient(connection, "ID-1", [OBRIEN.study_uid]) == 1
    assert (found(trail, patient="issuer"), found(trail, accession="ACC")) == ([], [4, 3, 2, 1])
