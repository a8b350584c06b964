import re

import pytest
from pydantic import ValidationError
from sqlalchemy import update
from typer.testing import CliRunner

from dicom_node.cli.main import app
from dicom_node.config.settings import WebSettings
from dicom_node.web.auth.account_rules import change_user, hash_password
from dicom_node.web.auth.logins import TRIES_FOR_A_NAME
from dicom_node.web.pages import administration, routes
from storage import schema
from tests.console import PASSWORD, TESTER
from tests.storage.rows import queue_series, table


def log_in(client, name="reader1", password=PASSWORD, path="/login", **headers):
    return client.post(path, data={"name": name, "password": password}, headers=headers)


def csrf(client):
    return {"X-CSRF-Token": re.search(r'csrf-token" content="(\w+)', client.get("/").text)[1]}


def test_nothing_but_health_and_metrics_answers_without_a_login(anonymous):
    for path, methods in anonymous.app.openapi()["paths"].items():
        for method in methods:
            status = anonymous.request(method, re.sub(r"{\w+}", "1", path)).status_code
            assert status == (200 if path in ("/healthz", "/metrics") else 401), (method, path)
    for route in (*routes.router.routes, *administration.router.routes):
        answer = anonymous.get(route.path.replace("{job_id}", "1"))
        assert answer.status_code == 401 or answer.headers["location"].startswith("/login"), route.path
    assert anonymous.get("/api/jobs", headers={"Authorization": "Bearer made-up"}).status_code == 401


def test_a_reader_cannot_administer(console, reader, administrator):
    job = queue_series(console.database)
    for path in ("/users", "/audit", "/api/users", "/api/audit", "/api/audit.csv"):
        assert (reader.get(path).status_code, administrator.get(path).status_code) == (403, 200)
    for path in (f"/api/jobs/{job}/retry", f"/api/jobs/{job}/resend", "/api/users"):
        assert reader.post(path, json={}).status_code == 403
    assert reader.patch("/api/users/reader1", json={"role": "administrator"}).status_code == 403
    own, other = administrator.get("/api/tokens").json()
    assert reader.get("/api/tokens").json() == [own]
    assert reader.delete(f"/api/tokens/{other['id']}").status_code == 400
    assert administrator.patch("/api/users/admin1", json={"enabled": False}).status_code == 409


def test_a_change_from_a_browser_needs_its_pages_token_and_origin(anonymous, reader):
    assert log_in(anonymous, Origin="http://elsewhere.example").status_code == 403
    cookie = log_in(anonymous, " Reader1").headers["set-cookie"]
    assert "HttpOnly" in cookie
    new = {"label": "script"}
    assert anonymous.post("/api/tokens", json=new).status_code == 403
    for foreign in ({"Sec-Fetch-Site": "same-site"}, {"Origin": "http://testserver:81"}, {"Origin": "null"}):
        assert anonymous.post("/api/tokens", json=new, headers=csrf(anonymous) | foreign).status_code == 403
    assert anonymous.post("/api/tokens", json=new, headers=csrf(anonymous)).status_code == 201
    assert reader.post("/api/tokens", json=new).status_code == 403


@pytest.mark.parametrize("end", ["logout", "password", "disabled", "expired"])
def test_a_session_ends(console, anonymous, reader, administrator, end):
    log_in(anonymous)
    cookies = dict(anonymous.cookies)
    assert anonymous.get("/api/jobs").status_code == 200
    if end == "logout":
        anonymous.post("/logout", headers=csrf(anonymous))
    elif end == "password":
        reader.post("/api/password", json={"old": PASSWORD, "new": PASSWORD[::-1]}).raise_for_status()
        assert reader.get("/api/jobs").status_code == 200
    elif end == "disabled":
        administrator.patch("/api/users/reader1", json={"enabled": False})
        assert (log_in(anonymous).status_code, reader.get("/api/jobs").status_code) == (403, 401)
    else:
        with console.database.writing() as connection:
            connection.execute(update(schema.credentials).values(expires_at=1))
    anonymous.cookies = cookies
    assert anonymous.get("/api/jobs").status_code == 401


def test_guessing_is_stopped_until_a_reset_which_also_ends_tokens(console, anonymous, reader, administrator):
    assert [log_in(anonymous, password="wrong").status_code for _ in range(TRIES_FOR_A_NAME)] == [403] * 5
    assert log_in(anonymous).status_code == 429
    assert log_in(anonymous, "admin1").status_code == 303
    trail = administrator.get("/api/audit?user=reader1").json()
    assert {each["action"] for each in trail} == {"failed to log in"}
    assert [each["detail"] for each in trail] == ["locked out by wrong passwords", *["wrong password"] * 5]

    # As `spinecad users change --password` does it, from another process.
    with console.database.writing() as connection:
        change_user(connection, TESTER, "reader1", password_hash=hash_password(PASSWORD[::-1]))
    assert log_in(anonymous, password=PASSWORD[::-1]).status_code == 303
    assert reader.get("/api/jobs").status_code == 401


def test_a_login_leads_only_to_this_site(anonymous, reader):
    assert anonymous.get("/jobs/3?a=b").headers["location"] == "/login?next=%2Fjobs%2F3"
    for wanted, given in (
        ("/jobs/3", "/jobs/3"),
        ("//other.example", "/"),
        ("/%5Cother.example", "/"),
        ("/%09/a", "/"),
    ):
        assert log_in(anonymous, path=f"/login?next={wanted}").headers["location"] == given


def test_no_secret_is_stored_or_said_back(console, anonymous, reader, administrator):
    log_in(anonymous)
    log_in(anonymous, name=PASSWORD)
    stored = repr([table(console.database, name) for name in ("users", "credentials", "audit")])
    secrets = [PASSWORD, *anonymous.cookies.values(), reader.headers["Authorization"].split()[1]]
    assert "$argon2id$" in stored
    assert not [secret for secret in secrets if secret in stored]
    refused = administrator.post("/api/users", json={"password": PASSWORD})
    assert (refused.status_code, refused.json()) == (422, {"detail": "name: Field required"})
    assert anonymous.post("/login", content=bytes(100_000)).status_code == 413


def test_beyond_loopback_needs_tls():
    with pytest.raises(ValidationError, match="needs a certificate"):
        WebSettings(host="0.0.0.0")


def test_the_command_line_manages_users_and_tokens(console, anonymous):
    def run(*words, typed=PASSWORD):
        return CliRunner().invoke(app, [*words, "--data", str(console.settings.data)], input=f"{typed}\n")

    assert "12 to" in run("users", "add", "ann", typed="short").output
    assert "a user name is" in run("users", "add", "a/b").output
    assert run("users", "add", "Ann").exit_code == 0
    assert "already" in run("users", "add", "ann").output
    run("users", "change", "ann", "--role", "administrator", "--password", typed=PASSWORD[::-1])
    assert run("users", "list").output.split() == ["ann", "administrator", "ann"]
    token = {"Authorization": f"Bearer {run('tokens', 'add', 'ann', '--days', '2').output.strip()}"}
    assert anonymous.get("/api/users", headers=token).status_code == 200
    run("tokens", "revoke", run("tokens", "list").output.split()[0])
    assert anonymous.get("/api/users", headers=token).status_code == 401
    assert log_in(anonymous, "ann", PASSWORD[::-1]).status_code == 303
