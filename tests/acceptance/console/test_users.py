"""The login, Users, Account, Audit, Model and API pages in a browser."""

import time

import pytest
from playwright.sync_api import expect

from storage.states import Role
from tests.console import PASSWORD, add_user, client_of, log_in, sign_off, zipped
from tests.marked_study import ABDOMEN_MM, CHEST_MM
from tests.tiny_ct import PATIENT, tiny_series

NEW_PASSWORD = "another long password"
LONG_USER, LONG_NAME = "w" * 48, "Wolfeschlegelsteinhausenbergerdorff" + "W" * 20 + "^Hubert"


@pytest.fixture
def other_administrator(node, page):
    """A script's client. The page is that of admin1."""
    add_user(node.database, "admin1", Role.ADMINISTRATOR)
    log_in(page, "admin1")
    with client_of(node, add_user(node.database, "admin2", Role.ADMINISTRATOR)) as client:
        yield client


def type_password(form, label, first, second):
    form.get_by_label(label).fill(first)
    form.get_by_label("The same again").fill(second)


def test_a_save_sends_only_what_was_edited_drops_nothing_and_is_confirmed(node, page, other_administrator):
    add_user(node.database, "bob", Role.ADMINISTRATOR)
    page.goto("/users")
    adding, dialog = page.locator("#add-user"), page.get_by_role("dialog")
    adding.get_by_label("User name").fill("reader1")
    page.get_by_label("Change bob").click()
    other_administrator.patch("/api/users/bob", json={"enabled": False, "role": "reader"}).raise_for_status()
    dialog.get_by_label("Full name").fill("Builder^Bob")
    dialog.get_by_role("button", name="Save").click()
    expect(page.locator("#message")).to_contain_text("Saved bob: new full name")
    expect(page.locator("tr:has-text('Builder, Bob') td")).to_have_text(
        ["bob", "Builder, Bob", "reader", "local", "disabled", "Change"]
    )

    adding.get_by_label("Full name").fill("<b>Reader</b>")
    type_password(adding, "Password, of", PASSWORD, PASSWORD + "!")
    adding.get_by_role("button", name="Add").click()
    expect(adding.get_by_role("alert")).to_have_text("The two passwords differ.")
    adding.get_by_label("The same again").fill(PASSWORD)
    adding.get_by_role("button", name="Add").click()
    expect(page.locator("tr:has-text('reader1')")).to_contain_text("<b>Reader</b>")


def test_a_reset_ends_tokens_and_a_double_click_makes_one(node, page, other_administrator):
    script = client_of(node, add_user(node.database, "reader2"))
    page.goto("/users")
    page.get_by_label("Change reader2").click()
    type_password(page.get_by_role("dialog"), "New password", NEW_PASSWORD, NEW_PASSWORD)
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#message")).to_contain_text("new password, sessions and tokens ended")
    assert script.get("/api/jobs").status_code == 401
    page.get_by_role("button", name="Log out").click()
    page.wait_for_url("**/login*")

    log_in(page, "reader2", NEW_PASSWORD)
    page.goto("/account")
    page.get_by_label("What it is for").fill("a script")
    page.get_by_role("button", name="Make a token").dblclick()
    script = client_of(node, {"Authorization": f"Bearer {page.wait_for_selector('#token').inner_text()}"})
    assert [token["label"] for token in script.get("/api/tokens").json()] == ["a script"]
    page.get_by_role("button", name="Revoke").click()
    page.wait_for_selector("text=There are none")
    assert script.get("/api/jobs").status_code == 401

    page.get_by_label("Present password").fill(NEW_PASSWORD)
    type_password(page, "New password", PASSWORD, PASSWORD)
    page.get_by_role("button", name="Change it").click()
    page.wait_for_selector("text=Your password is changed")


def test_the_api_page_uploads_a_form_and_the_audit_page_finds_the_uploader(
    page, other_administrator, tmp_path
):
    files = tiny_series(tmp_path / "ct", 3).files
    (tmp_path / "study.zip").write_bytes(zipped(files))
    page.goto("/docs")
    page.locator("[data-path='/api/uploads']").click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_label("Request content type").select_option("multipart/form-data")
    page.locator("input[type=file]").set_input_files(tmp_path / "study.zip")
    with page.expect_response("**/api/uploads") as upload:
        page.get_by_role("button", name="Execute").click()
    assert "multipart/form-data" in upload.value.request.headers["content-type"]
    assert upload.value.json()["taken"] == 3

    page.goto("/audit")
    page.get_by_label("Patient's name").fill("alonso quixote")
    page.get_by_label("Accession").fill(PATIENT["AccessionNumber"][2:])
    page.get_by_label("First day").fill(time.strftime("%Y-%m-%d", time.localtime(time.time() - 3600)))
    page.get_by_role("button", name="Search").click()
    expect(page.locator(".audit td")).to_contain_text(
        [time.strftime(" %Z"), "admin1", "uploaded 3 objects", "Quixote, Alonso", ""]
    )
    expect(page.locator(".audit tbody")).to_have_count(1)
    assert "quixote" not in page.url and "accession" not in page.url
    page.get_by_role("link", name="Users").click()
    page.wait_for_selector("#users")
    page.go_back()
    expect(page.get_by_label("Patient's name")).to_have_value("alonso quixote")
    expect(page.locator(".audit tbody")).to_have_count(1)
    page.goto("/audit?limit=1&patient=quixote")
    page.get_by_role("button", name="Older").click()
    page.wait_for_selector("text=No entry matches")
    assert "before=" in page.url and "quixote" not in page.url


def test_a_study_signed_twice_counts_once_and_long_names_fit_1024_pixels(node, page, study):
    script = client_of(node, add_user(node.database, LONG_USER, Role.ADMINISTRATOR, LONG_NAME))
    long = {
        "PatientName": LONG_NAME,
        "PatientID": "W" * 64,
        "AccessionNumber": "W" * 16,
        "Manufacturer": "W" * 64,
    }
    for range_mm, lesion in ((CHEST_MM, "T9"), (ABDOMEN_MM, "L2")):
        study.add_series(range_mm, [lesion], attributes=long)
        study.work()
        sign_off(script, 1)
        study.build()
    page.set_viewport_size({"width": 1024, "height": 700})
    log_in(page, LONG_USER)
    page.goto("/record")
    expect(page.locator(".record").first.locator("td.n")).to_have_text(["1", "2", "2", "0.0", "0", "0"])

    spilling = """() => [...document.querySelectorAll("html, main :is(td, th, .card)")]
        .filter((each) => each.scrollWidth > each.clientWidth + 1)
        .map((each) => each.outerHTML.slice(0, 100))"""
    for path in ("/record", "/audit", "/account", "/docs", "/login", "/users"):
        page.goto(path)
        if path == "/users":
            page.get_by_label(f"Change {LONG_USER}").click()
        assert page.evaluate(spilling) == [], path
