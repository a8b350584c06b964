"""The review page in a browser: from a mark to a verified result."""

from dataclasses import replace

import numpy as np
from pydicom.uid import generate_uid
from typer.testing import CliRunner

from dicom_node.cli.main import app
from pipeline.imaging.volume import Volume
from pipeline.simulation.phantom import make_phantom
from tests.console import (
    PASSWORD,
    add_user,
    await_slices,
    client_of,
    drop,
    log_in,
    page_on,
)
from tests.dicom_node.results.examples import tracking_uids_in
from tests.dicom_node.results.validators import dciodvfy_errors
from tests.marked_study import CHEST_MM
from tests.peers import dcmtk
from tests.running_node import RunningNode, destination
from tests.shared_ct import SHARED_CT, needs_shared_ct
from tests.tiny_ct import covered, current_reports, write_series


def withdrawn_by(note):
    return set().union(*covered(note).values())


def click_vertebra(page, job, findings):
    """Through the overview to the vertebra furthest from every mark, and there on its body."""
    marked = np.array([lesion["centre_lps_mm"][2] for lesion in findings["lesions"]])
    heights = [vertebra["centre_lps_mm"][2] for vertebra in findings["vertebrae"][1:-1]]
    z = max(heights, key=lambda z: np.abs(marked - z).min())
    view = page.request.get(f"/api/jobs/{job}/review/scan").json()["overview"]
    y = (view["middle_yz_mm"][1] - z) * view["pixels_per_mm"] + view["size"][1] / 2
    on_screen = "(svg, y) => new DOMPoint(20, y).matrixTransform(svg.getScreenCTM()).toJSON()"
    point = page.locator("#overview svg").evaluate(on_screen, y)
    page.mouse.click(point["x"], point["y"])
    await_slices(page)
    box = page.locator("#axial canvas").bounding_box()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2 - 30)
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

        page.keyboard.press("r")
        for _ in before["lesions"][1:]:
            page.keyboard.press("a")
        z = click_vertebra(page, 1, before)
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
    revised = [each for each in pacs.datasets() if "REVISED" in each.SeriesDescription]
    (note,) = pacs.datasets("KO")
    replaced = [each for each in pacs.datasets() if each.SOPInstanceUID in withdrawn_by(note)]
    assert first in replaced and len(pacs.files()) == len(replaced) + len(revised) + 1
    assert {each.Modality for each in revised} == {each.Modality for each in replaced} >= {"SR", "SEG"}
    (segmentation,) = (each for each in revised if each.Modality == "SEG")
    assert len(segmentation.SegmentSequence) == len(kept) + 1
    assert any(each.SOPClassUID.name == "Secondary Capture Image Storage" for each in revised)
    assert not [error for each in revised for error in dciodvfy_errors(each.filename)]


def part_of(scan, slices, folder, **attributes):
    geometry = replace(scan.volume.geometry, positions_lps_mm=scan.volume.geometry.positions_lps_mm[slices])
    return write_series(Volume(scan.volume.hu[slices], geometry), folder, **attributes)


def test_a_reader_reviews_an_overlapping_chest_and_abdomen_as_one_study(tmp_path, pacs, browser):
    study = {"StudyInstanceUID": generate_uid(), "FrameOfReferenceUID": generate_uid()}
    # Of the phantom's three lesions, the middle one lies in slices 45 to 49, and so on both series.
    chest, abdomen = (
        part_of(
            make_phantom(slice_mm=4, seed=number),
            slices,
            tmp_path / name,
            SeriesNumber=number,
            SeriesDescription=name,
            **study,
        )
        for number, name, slices in ((2, "Chest", slice(35, None)), (3, "Abdomen", slice(58)))
    )
    # At this threshold the model reports those three and nothing else.
    with (
        RunningNode(tmp_path / "node", peers={"pacs": destination(pacs)}, threshold=0.99) as node,
        page_on(browser, node) as page,
    ):
        client = client_of(node, add_user(node.database, "reader1"))
        dcmtk.push(node.port, chest.files + abdomen.files)
        upper, lower = node.await_job(chest.uid).id, node.await_job(abdomen.uid).id
        before = client.get(f"/api/jobs/{lower}/findings").json()

        def marks(origin="reported"):
            review = client.get(f"/api/jobs/{upper}/review").json()
            return [mark for mark in review["marks"] if mark["origin"] == origin]

        def on_screen():
            await_slices(page)
            return int(page.get_attribute("#series [aria-pressed=true]", "data-job"))

        assert [{each["job"] for each in (mark, *mark["also_seen"])} for mark in marks()] == [
            {upper},
            {upper, lower},
            {lower},
        ]
        log_in(page, "reader1")
        page.goto(f"/jobs/{lower}/review")
        assert on_screen() == upper
        assert page.locator("#marks .number").all_inner_texts() == ["1", "2", "3"]

        # On the other series a key gives no verdict, but brings the mark back.
        page.keyboard.press("s")
        assert (on_screen(), page.is_disabled("#accept")) == (lower, True)
        page.keyboard.press("r")
        assert (on_screen(), page.is_disabled("#accept")) == (upper, False)
        page.keyboard.press("a")
        assert on_screen() == marks()[1]["job"]

        # Nor can a mark be judged while the slices of its series are still on their way.
        page.click("#marks li:has-text('series 2')")
        assert on_screen() == upper
        held = []
        page.route(f"**/api/jobs/{lower}/review/slice?*", lambda route: held.append(route))
        page.click("#marks li >> nth=2")
        page.keyboard.press("r")
        assert page.is_disabled("#reject")
        node.wait_for(lambda: page.evaluate("true") and len(held) == 2)
        page.unroute_all()
        assert on_screen() == lower
        page.keyboard.press("a")
        assert on_screen() == marks()[1]["job"]
        page.keyboard.press("a")
        page.wait_for_selector("#summary:has-text('3 accepted, 0 rejected')")

        page.click(f"#series [data-job='{lower}']")
        assert on_screen() == lower
        z = click_vertebra(page, lower, before)
        page.wait_for_selector("#marks li.accepted:has-text('added'):has-text('series 3')")
        assert [mark["job"] for mark in marks("added")] == [lower]
        page.click("#sign")
        page.wait_for_selector("#signed.good")
        after = client.get(f"/api/jobs/{upper}/findings").json()
        node.wait_for(lambda: len(node.jobs(state="done", signed=True)) == 2)

    (added,) = (lesion for lesion in after["lesions"] if lesion["score"] is None)
    assert (len(after["lesions"]), abs(added["centre_lps_mm"][2] - z) < 12) == (4, True)
    (report,) = current_reports(pacs.datasets("SR"))
    assert (report.VerificationFlag, set(covered(report)) >= {chest.uid, abdomen.uid}) == ("VERIFIED", True)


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
    page.click("#vertebrae summary")
    await_slices(page)
    page.keyboard.press("r")
    page.wait_for_selector("#vertebrae tr:not(.warn):has-text('T12')")
    assert page.locator("#vertebrae .warn td:first-child").all_inner_texts() == diffuse
    assert page.inner_text("#sign") == "Sign off with diffuse sclerosis"
    page.click("#sign")
    page.wait_for_selector("#signed.good")
