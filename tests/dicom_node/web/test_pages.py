import csv
import re
from dataclasses import replace

from storage import publishing
from storage.indexing import SeriesTags
from storage.queues import deliveries
from storage.records import results
from storage.records.studies import StudyTags
from tests.storage.rows import add, image, publish_next, queue_series

MARKUP = "<img src=x onerror=alert(1)>"


def jobs_on(answer):
    return [int(number) for number in re.findall(r'href="/jobs/(\d+)"', answer.raise_for_status().text)]


def test_every_page_opens_on_an_empty_node_and_names_no_other_host(administrator):
    for path in ("/", "/record", "/users", "/audit", "/account", "/docs", "/login"):
        answer = administrator.get(path).raise_for_status()
        assert "default-src 'self'" in answer.headers["content-security-policy"]
        for link in re.findall(r'(?:src|href)="([^"]*)"', answer.text):
            assert administrator.get(link).is_success and re.match("/[^/]|/$", link), link
    for path, status in (
        ("/jobs/9", 404),
        ("/jobs/9/review", 404),
        (f"/jobs/{10**30}", 422),
        ("/?since=x", 422),
        ("/?since=0202-03-01", 422),
    ):
        answer = administrator.get(path)
        assert (answer.status_code, "Back to the worklist" in answer.text) == (status, True)


def test_a_year_of_two_digits_gets_its_century_in_the_audit_trail_too(administrator):
    assert administrator.get("/api/audit?since=0025-01-01").raise_for_status().json()


def test_the_worklist_searches_and_pages(console, reader):
    for number, name in enumerate(("Müller^Anna", "Mull^Bo", "Other^100%"), 1):
        queue_series(
            console.database,
            f"1.{number}",
            study=StudyTags(f"2.{number}", "", name, f"A{number}", f"2025030{number}"),
        )
    publish_next(console.database)
    for query, found in {
        "": [3, 2, 1],
        "q=&state=&review=&since=&until=": [3, 2, 1],
        "q=anna+MULLER": [1],
        "q=a2": [2],
        "q=2.3": [3],
        "q=%25": [3],
        "state=delivering": [1],
        "review=open": [1],
        "review=signed": [],
        "since=2025-03-02": [3, 2],
        "since=0025-03-02&until=0025-03-02": [2],
        "since=0099-01-01": [3, 2, 1],
        "limit=2&offset=2": [1],
    }.items():
        assert jobs_on(reader.get(f"/?{query}")) == found, query
        assert [job["id"] for job in reader.get(f"/api/jobs?{query}").json()] == found
    assert 'name="offset" value="2"' in reader.get("/?limit=2").text
    for query in ("limit=1", "limit=2&offset=2", "offset=9"):
        assert reader.get(f"/api/jobs?{query}").headers["x-total-count"] == "3"


def test_an_administrator_resends_and_is_told_when_there_is_nothing_to_send(console, administrator):
    job = queue_series(console.database)
    assert "no result to send" in administrator.post(f"/api/jobs/{job}/resend").text
    publish_next(console.database)
    assert administrator.post(f"/api/jobs/{job}/resend", json={"to": ""}).json() == ["pacs"]
    assert administrator.get(f"/api/jobs/{job}").json()["history"][-1]["kind"] == "resend asked"
    assert administrator.get("/api/status").json()["peers"][0]["waiting"] == 1
    # The destination is no longer configured, so nothing would ever send it.
    assert re.findall(r"/api/jobs/1/(resend|cancel)", administrator.get("/jobs/1").text) == ["cancel"]
    assert administrator.post(f"/api/jobs/{job}/cancel").json() == ["pacs"]
    assert "nothing waiting" in administrator.post(f"/api/jobs/{job}/cancel").text


def test_series_of_one_study_that_name_two_patients_get_a_row_each(console, reader):
    for uid, patient in (("1.1", "Ann"), ("1.2", "Bo"), ("1.3", "Ann")):
        queue_series(console.database, uid, study=StudyTags("2.1", patient, patient))
    page = reader.get("/")
    assert (page.text.count('class="study"'), jobs_on(page)) == (2, [1, 3, 2])


def test_markup_and_formulas_in_a_header_stay_text(console, administrator):
    study = StudyTags("1.2", "=1+1", MARKUP, ' @x",\n-y')
    add(console.database, image(study=study, sender=MARKUP))
    add(console.database, replace(image("1.3"), series=SeriesTags("1.3", "CT", MARKUP)))
    for path in ("/", "/jobs/1", "/jobs/2", f'/?q=">{MARKUP}', "/audit"):
        page = administrator.get(path).text
        assert "&lt;img src=x" in page
        assert MARKUP not in page
    text = administrator.get("/api/jobs.csv").content.decode("utf-8-sig")
    _, row = csv.DictReader(text.splitlines(keepends=True))
    assert (row["patient_id"], row["patient_name"], row["accession"]) == ("'=1+1", MARKUP, "' @x\",\n-y")


def test_an_outcome_is_shown_with_its_caveat_and_the_levels_it_covers(console, reader):
    queue_series(console.database)
    publish_next(console.database, outcome="no_findings", lesions=0, caveat="see notes", examined="T10-L3")
    for path in ("/", "/jobs/1", "/api/jobs", "/api/jobs.csv"):
        page = reader.get(path).text
        assert "see notes" in page and "T10-L3" in page, path


def test_new_csv_columns_come_after_the_released_ones(reader):
    (columns,) = csv.reader(reader.get("/api/jobs.csv").content.decode("utf-8-sig").splitlines())
    assert ",".join(columns) == (
        "id,state,reason,outcome,lesions,caveat,instances,series_uid,study_uid,patient_id,patient_name,"
        "accession,study_date,modality,description,sender,received_at,model,result_id,signed_by,"
        "examined,missing_images,shares_result_with,diffuse_in,change,unsent_changes"
    )


def test_a_rejection_note_that_waits_or_was_refused_is_shown_with_its_reason(console, reader):
    database = console.database

    def shown():
        (reason,) = (job["reason"] for job in reader.get("/api/jobs").json())
        assert all(reason in reader.get(path).text for path in ("/", "/jobs/1", "/api/jobs.csv"))
        return reason

    queue_series(database)
    result_id = publish_next(database)
    delivery = deliveries.claim(database, "pacs", 60)
    with database.writing() as connection:
        deliveries.confirm_sending(connection, delivery, "9.1")
        deliveries.succeed(connection, delivery)
        publishing.withdraw(connection, results.get_result(connection, result_id), wrong_patient=False)
    assert shown() == "pacs still holds a withdrawn result: its withdrawal waits to be sent"
    note = deliveries.claim(database, "pacs", 60)
    with database.writing() as connection:
        deliveries.refuse(connection, note, "status A900", final=True)
    assert shown() == "pacs still holds a withdrawn result: status A900"
    assert [job["id"] for job in reader.get("/api/jobs?refused_by=pacs").json()] == [1]
    assert reader.get("/api/status").json()["peers"][0]["refused"] == 1
