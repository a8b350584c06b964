"""Logging in, users, tokens and the audit trail in a browser."""

from storage.states import Role
from tests.console import (
    PASSWORD,
    add_user,
    client_of,
    log_in,
)


def test_an_administrator_adds_a_user_who_makes_a_token(node, page):
    add_user(node.database, "admin1", Role.ADMINISTRATOR)
    log_in(page, "admin1")
    page.goto("/users")
    page.get_by_label("User name").fill("reader1")
    page.get_by_label("Full name, for").fill("<b>Reader</b>")
    page.get_by_label("Password, of").fill(PASSWORD)
    page.get_by_role("button", name="Add").click()
    page.wait_for_selector("td:has-text('reader1')")
    page.get_by_role("button", name="Log out").click()
    page.wait_for_url("**/login*")

    log_in(page, "reader1")
    page.get_by_role("link", name="<b>Reader</b>").click()
    page.get_by_label("What it is for").fill("a script")
    page.get_by_role("button", name="Make a token").click()
    script = client_of(node, {"Authorization": f"Bearer {page.wait_for_selector('#token').inner_text()}"})
    assert script.get("/api/jobs").json() == []
    page.get_by_role("button", name="Revoke").click()
    page.wait_for_selector("text=There are none")
    assert script.get("/api/jobs").status_code == 401
