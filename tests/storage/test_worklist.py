from datetime import date

from sqlalchemy import MetaData

from storage import worklist
from storage.records.studies import StudyTags
from tests.storage.old_schema import insert_row, upgrade
from tests.storage.rows import entries, publish_next, queue_series, table


def test_a_name_is_found_as_it_is_typed_also_in_rows_that_were_stored_before_the_upgrade(empty_database):
    database = empty_database
    upgrade(database, "0002")
    stored = ("p-1 o'brien søren", "2 hoffmann adam", "3 smith-jones łucja", "4 o brien anna=山田 太郎")
    tables = MetaData()
    with database.writing() as connection:
        tables.reflect(connection)
        for number, words in enumerate(stored, 1):
            insert_row(connection, tables.tables["studies"], id=number, study_uid=f"9.{number}")
            row = {"series_uid": str(number), "patient_words": words, "accession": f"Ct-{number * 1111}"}
            insert_row(
                connection, tables.tables["series"], id=number, study_id=number, choice="skipped", **row
            )
        for detail in (
            "6, no_findings: 0 lesions",
            "7, findings: 1 lesions, see notes",
            "8, not_analysed: no spine",
        ):
            insert_row(connection, tables.tables["events"], series_id=1, kind="result", detail=detail)
    database.migrate()

    for text, found in {
        "obrien": "41",
        "O\u2019Brien^Søren": "1",
        "soren": "1",
        "obriensoren": "1",
        "HoffmannAdam": "2",
        "anna": "4",
        "smithjones lucja": "3",
        "山田太郎": "4",
        "p1": "1",
        "222": "2",
        "ct-33": "3",
        "obrien 44": "4",
        "9.2": "2",
        "(.": "",
    }.items():
        assert "".join(entry.series_uid for entry in entries(database, text=text)) == found, text
    assert not entries(database, patient="222")
    assert [event.detail for event in table(database, "events")] == [
        "result 6: no lesion found",
        "result 7: 1 lesion, see notes",
        "result 8: not analysed: no spine",
    ]


def test_studies_are_paged_whole(database):
    for uid, study in (("1", "a"), ("2", "b"), ("3", "a"), ("4", "c")):
        queue_series(database, uid, study=study)

    def found(offset=0, **search):
        with database.reading() as connection:
            page = worklist.find_studies(connection, worklist.Search(**search), limit=2, offset=offset)
            total = worklist.count_studies(connection, worklist.Search(**search))
        return ["".join(entry.series_uid for entry in study.entries) for study in page], total

    assert (found(), found(offset=2), found(text="3")) == ((["4", "2"], 3), (["13"], 3), (["13"], 1))


def test_search(database):
    queue_series(database, "1", study=StudyTags("a", "P-100", "MÜLLER^JÜRGEN", "ACC1", "20250314"))
    publish_next(database, [])
    queue_series(database, "2", study=StudyTags("b", "P_200", "O'Neill^Ann", "ACC12", "20250401"))
    queue_series(database, "3")

    def found(**search):
        return "".join(entry.series_uid for entry in entries(database, **search))

    assert found() == "321"
    assert found(patient="jurgen Müller") == found(patient="müller, j") == found(patient="p-100") == "1"
    assert found(patient="o'neill") == found(patient="p_") == "2"
    assert found(patient="%") == ""
    assert found(accession=" acc1") == "1"
    assert found(first_date=date(2025, 3, 15)) == "2"
    assert found(last_date=date(2025, 3, 14)) == "1"
    assert (found(state="done"), found(state="queued"), found(model="other")) == ("1", "32", "")
    with database.reading() as connection:
        assert [
            entry.series_uid for entry in worklist.find(connection, worklist.Search(), limit=1, offset=1)
        ] == ["2"]
        assert worklist.count(connection, worklist.Search(state="queued")) == 2
        assert {state: n for state, n in worklist.count_by_state(connection).items() if n} == {
            "done": 1,
            "queued": 2,
        }


def test_a_job_that_no_worker_can_take_says_so(database):
    queue_series(database)
    assert entries(database)[0].reason == "no worker with model model-1 and these settings is running"
