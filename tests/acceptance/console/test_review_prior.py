"""The review page on a result that was compared with a prior, of which the node has no images."""

from dataclasses import replace

from dicom_node.reading.stored import read_stored
from dicom_node.results.inputs import ResultInput
from dicom_node.results.pictures.canvas import BLUE
from dicom_node.results.stored import document_of
from storage.records import results
from tests.console import await_slices
from tests.dicom_node.results.comparisons import compared_document
from tests.dicom_node.results.examples import ball
from tests.marked_study import CHEST_MM
from tests.review_page import open_review

MIDDLE = "it => [...it.getContext('2d').getImageData(it.width / 2, it.height / 2, 1, 1).data.slice(0, 3)]"
OFF_SCREEN = """all => all.filter(it => {
    const box = it.getBoundingClientRect();
    return box.right > innerWidth || box.bottom > innerHeight;
}).map(it => it.outerHTML)"""
LONG_NAMES = {"PatientName": f"{'W' * 35}^{'M' * 25}", "PatientID": "9" * 64, "SeriesDescription": "W" * 64}
SOFT_TISSUE = {"RescaleIntercept": 1050}


def compare_by_hand(study):
    """The prior does not show T8, and had a dense lesion in T10."""
    with study.database.reading() as connection:
        result = results.result_of_series(connection, 1)
    scan = read_stored(study.stores, ResultInput.model_validate(result.input).series[0].job_input)
    then = replace(scan.volume, hu=scan.volume.hu.copy())
    ball(then, (15, 8, 8), 10, 900)
    findings = document_of(study.stores, result.id).findings
    changes = "not_compared unchanged! new"
    document = compared_document(scan, findings, changes, then_hu=then.hu, resolved=[2], left_out=[0])
    with study.database.writing() as connection:
        results.set_document(connection, result.id, document.encode())


def test_a_reader_sees_then_and_now_side_by_side_and_signs_off_the_change(node, page, study):
    study.add_series(CHEST_MM, ["T8", "T9", "T12"], attributes=SOFT_TISSUE | LONG_NAMES)
    study.work()
    compare_by_hand(study)
    page.set_viewport_size({"width": 1024, "height": 700})
    open_review(page, node)
    assert not page.locator("main :is(button, figure, aside, h1):visible").evaluate_all(OFF_SCREEN)
    then, now = (page.locator(each).bounding_box() for each in ("#axial-prior", "#axial"))
    assert (then["y"], then["x"] < now["x"], now["width"] > 200) == (now["y"], True, True)
    assert page.locator("main > header .dim").bounding_box()["width"] > 100
    assert page.inner_text("#change") == "1 new, 1 unchanged, 1 resolved since 2026-03-01; 1 not compared"
    assert page.locator("#marks .change").all_inner_texts() == [
        "New",
        "Unchanged",
        "Not compared: outside the prior scan",
        "Resolved; was lesion 1",
    ]
    assert "rejected before" in page.inner_text("#marks li:nth-child(2)")

    page.click("#marks .resolved")
    await_slices(page)
    for plane in ("axial", "sagittal", "coronal"):
        then, now, difference = (
            page.locator(f"#{plane}{kind} canvas").evaluate(MIDDLE) for kind in ("-prior", "", "-difference")
        )
        assert (then[0] > 200, now[0] < 100, tuple(difference)) == (True, True, BLUE)
    assert page.is_hidden("#axial-prior .fault")
    page.click("#marks li:nth-child(3)")
    page.wait_for_selector("#axial-prior :text('Not compared here')")

    page.keyboard.press("p")
    assert page.is_hidden("#axial-prior")
    for key in "ara":
        await_slices(page)
        page.keyboard.press(key)
    page.wait_for_selector("#change:text-is('1 unchanged, 1 resolved since 2026-03-01; 1 not compared')")
    page.click("#sign")
    page.wait_for_selector("#signed.good")
    study.work()
    signed = page.request.get("/api/jobs/1/findings").json()
    page.goto("/")
    assert page.inner_text("#jobs .change") == "1 unchanged, 1 resolved since 2026-03-01; 1 not compared"
    assert "2 possible sclerotic lesions: 1 unchanged, 1 resolved since 2026-03-01" in signed["headline"]
