import csv

from tests.storage.rows import queue_series


def trail(administrator, **search):
    entries = administrator.get("/api/audit", params=search).raise_for_status().json()
    return [(each["user_name"], each["action"], each["detail"]) for each in reversed(entries)]


def test_who_saw_and_changed_a_job_is_recorded_once(console, reader, administrator):
    job = queue_series(console.database)
    for path in (f"/jobs/{job}", f"/api/jobs/{job}"):
        reader.get(path).raise_for_status()
    administrator.post(f"/api/jobs/{job}/retry").raise_for_status()
    expected = [("reader1", "looked at a job", ""), ("admin1", "retried", "")]
    assert trail(administrator, job=job) == trail(administrator, study="study-1.1") == expected
    rows = list(csv.DictReader(administrator.get(f"/api/audit.csv?job={job}").text.splitlines()))
    assert [row["action"] for row in rows] == ["retried", "looked at a job"]
    assert [each[1:] for each in trail(administrator, user="Admin1")[1:]] == [
        ("read the audit trail", f"job {job}"),
        ("read the audit trail", "study study-1.1"),
        ("exported the audit trail", f"job {job}"),
    ]


def test_refused_attempts_are_recorded_without_secrets_or_file_names(
    console, anonymous, reader, administrator
):
    job = queue_series(console.database)
    for _ in range(2):
        reader.post(f"/api/jobs/{job}/retry")
        anonymous.get("/api/jobs", headers={"Authorization": "Bearer made-up"})
    reader.get("/audit")
    reader.post("/api/uploads", files={"files": ("Quixote.txt", b"a note")})
    stow = {"Content-Type": "multipart/related; boundary=edge"}
    reader.post("/dicomweb/studies", content=b"--edge\r\n\r\na note\r\n--edge--\r\n", headers=stow)
    administrator.patch("/api/users/nobody", json={"enabled": False})
    # Neither is an attempt at something forbidden.
    anonymous.get("/")
    reader.get("/api/jobs/99")
    assert trail(administrator, refused=True) == [
        ("reader1", "was refused", "retry: only an administrator may do this"),
        ("", "failed to log in", "a token that is unknown, expired or revoked"),
        ("reader1", "was refused", "open audit page: only an administrator may do this"),
        ("reader1", "was refused", "upload: it cannot be read"),
        ("reader1", "was refused", "store instances: none of its objects can be stored"),
        ("admin1", "was refused", "change user nobody: there is no user named 'nobody'"),
    ]
    assert len(trail(administrator, refused=True, study="study-1.1")) == 1


def test_a_change_to_a_user_says_what_it_was_before(reader, administrator):
    unchanged = {"full_name": "reader1", "role": "reader", "enabled": True}
    for change in ({}, {"full_name": "Doe^Jo", "role": "administrator", "enabled": False}):
        administrator.patch("/api/users/reader1", json=unchanged | change).raise_for_status()
    said = (
        'full name from "reader1" to "Doe^Jo", role from reader to administrator, disabled, 1 token revoked'
    )
    assert trail(administrator, user="admin1") == [("admin1", "changed a user", f"reader1: {said}")]
