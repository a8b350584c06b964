"""The review page in a browser: from a mark to a verified result."""

import numpy as np
import pydicom
from typer.testing import CliRunner

from dicom_node.cli.main import app
from tests.console import (
    PASSWORD,
    add_user,
    await_slices,
    drop,
    log_in,
    page_on,
)
from tests.dicom_node.results.examples import tracking_uids_in
from tests.dicom_node.results.validators import dciodvfy_errors
from tests.marked_study import CHEST_MM
from tests.phantom_study import L2
from tests.review_page import (
    await_saved,
    click_point,
    column,
    draw_circle,
    go_to_height,
    open_review,
    press,
    stored,
)
from tests.running_node import RunningNode, destination
from tests.shared_ct import SHARED_CT, needs_shared_ct
from tests.tiny_ct import covered, current_reports


def withdrawn_by(note):
    return set().union(*covered(note).values())


def draw_in_a_vertebra(page, findings):
    """Add a lesion to the body of the vertebra furthest from every mark. Returns its height."""
    marked = np.array([lesion["centre_lps_mm"][2] for lesion in findings["lesions"]])
    heights = [vertebra["centre_lps_mm"][2] for vertebra in findings["vertebrae"][1:-1]]
    z = max(heights, key=lambda z: np.abs(marked - z).min())
    go_to_height(page, z)
    press(page, "n")
    draw_circle(page, "axial", 20, above_pixels=30)
    return z


@needs_shared_ct
def test_a_reader_corrects_an_uploaded_scan_and_the_archive_gets_the_revision(tmp_path, pacs, browser):
    with (
        RunningNode(tmp_path / "node", peers={"pacs": destination(pacs)}, threshold=0.2) as node,
        page_on(browser, node) as page,
    ):
        page.goto("/")
        assert "spinecad users add" in page.inner_text("main")
        node.wait_for(lambda: node.logged("nobody can log in yet"))
        command = ["users", "add", "reader1", "--full-name", "Reader^Test", "--data", str(node.data)]
        assert CliRunner().invoke(app, command, input=f"{PASSWORD}\n").exit_code == 0
        log_in(page, "reader1")

        drop(page, SHARED_CT / "scans" / "hcc-009")
        page.wait_for_selector(".state.done")
        (first,) = pacs.datasets("SR")
        before = page.request.get("/api/jobs/1/findings").json()
        page.get_by_role("link", name="Review", exact=True).click()
        await_slices(page)
        assert page.is_disabled("#sign")
        shown = page.inner_text("#axial figcaption")
        page.keyboard.press("ArrowUp")
        await_slices(page)
        assert page.inner_text("#axial figcaption") != shown

        press(page, "r", *"a" * len(before["lesions"][1:]))
        z = draw_in_a_vertebra(page, before)
        page.wait_for_selector("#marks li.accepted:has-text('added')")
        page.click("#sign")
        page.wait_for_selector("#signed.good")
        node.wait_for(lambda: node.jobs(state="done", signed=True))
        after = page.request.get("/api/jobs/1/findings").json()
        page.goto("/docs")
        page.wait_for_selector("[data-path='/dicomweb/studies']")

    assert (before["signed_by"], after["signed_by"]) == (None, "Reader^Test")
    (added,) = (lesion for lesion in after["lesions"] if lesion["score"] is None)
    assert abs(added["centre_lps_mm"][2] - z) < 12
    kept = [lesion["tracking_uid"] for lesion in before["lesions"][1:]]
    (report,) = current_reports(pacs.datasets("SR"))
    assert tracking_uids_in(report) == {*kept, added["tracking_uid"]}
    assert added["tracking_uid"] not in tracking_uids_in(first)
    assert (first.VerificationFlag, report.VerificationFlag) == ("UNVERIFIED", "VERIFIED")
    assert report.VerifyingObserverSequence[0].VerifyingObserverName == "Reader^Test"
    revised = [each for each in pacs.datasets() if each.SeriesDescription.startswith("REVISED SIGNED")]
    (note,) = pacs.datasets("KO")
    replaced = [each for each in pacs.datasets() if each.SOPInstanceUID in withdrawn_by(note)]
    assert first in replaced and len(pacs.files()) == len(replaced) + len(revised) + 1
    assert {each.Modality for each in revised} == {each.Modality for each in replaced} >= {"SR", "SEG"}
    (segmentation,) = (each for each in revised if each.Modality == "SEG")
    assert len(segmentation.SegmentSequence) == len(kept) + 1
    assert any(each.SOPClassUID.name == "Secondary Capture Image Storage" for each in revised)
    assert not [error for each in revised for error in dciodvfy_errors(each.filename)]


def test_a_reader_reviews_an_overlapping_chest_and_abdomen_as_one_study(node, page, phantom):
    # Both series show the lesion in L1. Only the lower shows the one in L2, which is missed.
    upper, lower = phantom.write(slice(8, None)), phantom.write(slice(20))
    phantom.send(upper.files + lower.files)
    phantom.work()
    open_review(page, node, job=2)

    def on_screen():
        await_slices(page)
        return int(page.get_attribute("#series [aria-pressed=true]", "data-job"))

    marks = stored(page)["marks"]
    assert [{each["job"] for each in (mark, *mark["also_seen"])} for mark in marks] == [{1}, {1, 2}]
    assert (on_screen(), column(page, "number")) == (1, ["1", "2"])

    # On the other series a key gives no verdict, but brings the mark back.
    page.keyboard.press("s")
    assert (on_screen(), page.is_disabled("#accept"), page.is_disabled("#grow")) == (2, True, True)
    page.keyboard.press("r")
    assert (on_screen(), page.is_disabled("#accept")) == (1, False)
    press(page, "a")
    assert on_screen() == marks[1]["job"]
    press(page, "a")
    assert page.inner_text("#summary") == "2 accepted, 0 rejected"

    page.click("#series [data-job='2']")
    assert on_screen() == 2
    press(page, "n")
    click_point(page, L2, job=2)
    page.wait_for_selector("#marks li.accepted:has-text('added'):has-text('series 2')")
    page.click("#sign")
    page.wait_for_selector("#signed.good")
    phantom.work()
    after = page.request.get("/api/jobs/1/findings").json()
    assert [(each["score"] is None, each["series_uid"]) for each in after["lesions"]][::2] == [
        (False, upper.uid),
        (True, lower.uid),
    ]
    report = pydicom.dcmread(phantom.stores.files.root / phantom.current.folder / "sr.dcm")
    assert (report.VerificationFlag, set(covered(report)) >= {upper.uid, lower.uid}) == ("VERIFIED", True)


def test_the_review_page_says_what_is_missing(node, page, study):
    study.add_series(CHEST_MM, missing_images=("12 images were refused.",))
    study.work()
    add_user(node.database, "reader1")
    log_in(page, "reader1")
    study.stored_images(1)[7].unlink()
    page.goto("/jobs/1/review")
    await_slices(page)
    assert page.get_by_role("alert").inner_text().startswith("INCOMPLETE. 12 images were refused.")
    assert page.inner_text("#summary") == "Incomplete: no lesion found in T8-T12, but images are missing"
    assert "missing or damaged" in page.inner_text("#axial")
    assert not page.locator("#series").count()


def test_a_reader_judges_diffuse_sclerosis_as_one_finding(node, page, study):
    diffuse = ["T8", "T9", "T10"]
    study.add_series(CHEST_MM, [*diffuse, "T12"], diffuse=diffuse, neck_in_view=True)
    study.work()
    add_user(node.database, "reader1")
    log_in(page, "reader1")
    assert "Diffuse sclerosis in T8-T10" in page.inner_text("#jobs")
    page.goto("/jobs/1/review")
    await_slices(page)
    assert page.inner_text("#scope").endswith("The neck above C7, ribs and pelvic bones are not assessed.")
    page.click("#accept-diffuse")
    await_slices(page)
    assert (
        page.inner_text("#summary") == "4 of 4 to judge"
    )  # It has only brought a diffuse vertebra into view.
    page.click("#accept-diffuse")
    await_saved(page)
    page.click("#vertebrae summary")
    await_slices(page)
    page.keyboard.press("r")
    page.wait_for_selector("#vertebrae tr:not(.warn):has-text('T12')")
    assert page.locator("#vertebrae .warn td:first-child").all_inner_texts() == diffuse
    assert page.inner_text("#sign") == "Sign off with diffuse sclerosis"
    page.click("#sign")
    page.wait_for_selector("#signed.good")
