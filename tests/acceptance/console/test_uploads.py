"""Uploads in a browser: what the page says of each, and for how long."""

import pytest

from storage.records import accounts
from tests.console import add_user, drop, log_in, protected, zipped
from tests.dicom_node.planning.bench import INCOMPLETE_S
from tests.storage.rows import table
from tests.tiny_ct import tiny_series


@pytest.fixture(autouse=True)
def _logged_in(node, page):
    add_user(node.database, "reader1")
    log_in(page, "reader1")


def cards(page, *grades):
    """The text of each card, newest first, once there are these."""
    shown = (
        "grades => [...document.querySelectorAll('.upload')].map(card => card.dataset.grade) + '' === grades"
    )
    page.wait_for_function(shown, arg=",".join(grades))
    return page.locator(".upload").all_inner_texts()


def test_each_outcome_stays_until_it_is_dismissed_and_links_to_its_job(tmp_path, node, page, study):
    folder = tmp_path / 'Søren "CT"; 1'
    series = tiny_series(folder, PatientName="O'Brien^Søren", SeriesDescription="Chest")
    for file in series.files[:2]:
        file.write_bytes(b"")
    (folder / "röntgen.zip").write_bytes(protected(zipped(series.files)))
    drop(page, folder)
    (first,) = cards(page, "warn")
    assert "Took 4 DICOM files" in first and "already here" not in first
    assert f"{folder.name}/00001.dcm is empty" in first
    assert f"{folder.name}/röntgen.zip is protected by a password" in first

    # The link waits for the series to be indexed.
    page.get_by_role("link", name="Chest").click()
    page.wait_for_selector("#waiting")
    study.send([])
    study.wait(INCOMPLETE_S)
    page.wait_for_url("**/jobs/1")
    node.await_job(series.uid, "queued", instances=4)
    assert [row.series_uid for row in table(node.database, "losses")] == [series.uid] * 2

    page.get_by_role("link", name="Worklist").click()
    page.set_input_files("#files", series.files[2:])
    second, still = cards(page, "good", "warn")
    assert ("This study was already here" in second, still) == (True, first)
    page.get_by_role("button", name="Dismiss").first.click()
    page.reload()
    assert cards(page, "warn") == [first]

    # The cards name patients, so they go also when the session ends by itself.
    with node.database.writing() as connection:
        accounts.revoke_all(connection, "reader1", "session")
    page.wait_for_url("**/login")
    assert page.evaluate("sessionStorage.length") == 0


def test_a_network_drop_wipes_no_failure_and_what_it_cut_off_can_be_sent_again(tmp_path, page):
    page.set_input_files("#files", {"name": "photo.jpg", "mimeType": "image/jpeg", "buffer": b"JFIF"})
    (refused,) = cards(page, "bad")
    assert "photo.jpg is not a DICOM file" in refused and "Try again" not in refused

    page.context.set_offline(True)
    page.set_input_files("#files", tiny_series(tmp_path / "ct", 2).files)
    page.wait_for_selector("#message:has-text('out of date')")
    page.context.set_offline(False)
    page.wait_for_selector("#message", state="hidden")
    cut_off, still = cards(page, "bad", "bad")
    assert ("Cut off" in cut_off, still) == (True, refused)
    page.get_by_role("button", name="Try again").click()
    assert "Took 2 DICOM files" in cards(page, "good", "bad")[0]


def test_an_upload_that_is_cancelled_or_left_says_so(tmp_path, page):
    page.route("**/api/uploads", lambda _: None)
    page.set_input_files("#files", tiny_series(tmp_path / "ct", 1).files)
    page.get_by_role("button", name="Cancel").click()
    assert "Cancelled" in cards(page, "bad")[0]
    page.get_by_role("button", name="Try again").click()
    with page.expect_event("dialog") as asked:
        page.on("dialog", lambda dialog: dialog.accept())
        page.reload()
    assert asked.value.type == "beforeunload"
    assert "The page was left" in cards(page, "bad")[0]
