"""The worklist, its search and the job page in a browser."""

import re

from playwright.sync_api import expect

from storage.queues import deliveries
from storage.records.studies import StudyTags
from storage.states import Role
from tests.console import add_user, log_in, page_on
from tests.dicom_node.planning.bench import PACS
from tests.marked_study import ABDOMEN_MM, CHEST_MM, MarkedStudy
from tests.running_console import RunningConsole
from tests.storage.rows import publish_next, queue_series

LONG = "Wolfeschlegelsteinhausenbergerdorff" * 2
_OVERFLOWING = """() => [...document.querySelectorAll("body *")].filter(each => {
  const edge = (each.parentElement.closest("td, .card") ?? document.body).getBoundingClientRect().right;
  const isSpilt = each.clientWidth && each.scrollWidth > each.clientWidth + 1;
  return each.checkVisibility() && getComputedStyle(each).overflowX === "visible"
    && (isSpilt || each.getBoundingClientRect().right > edge + 1);
}).map(each => each.outerHTML.slice(0, 100))"""
_RAW_TEXT = re.compile(r"[a-z]_[a-z]|\^|upload:|\b1 (lesions|images)|\b0 lesions|[{}]|\bTrue\b|\bFalse\b")


def refuse_next(database, why):
    delivery = deliveries.claim(database, "pacs", 60)
    with database.writing() as connection:
        deliveries.refuse(connection, delivery, why, final=True)


def test_a_study_has_one_row_with_its_series_beneath(node, page, study):
    study.add_series(CHEST_MM, ["T9"], attributes={"SeriesDescription": "Chest"})
    study.add_series(ABDOMEN_MM, ["L2"], attributes={"SeriesDescription": "Abdomen"})
    study.add_series(
        (0, 5), attributes={"SeriesDescription": "Scout", "ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}
    )
    study.work()
    add_user(node.database, "reader1")
    log_in(page, "reader1")
    (row,) = page.locator("#jobs .study").all_inner_texts()
    assert ("2 lesions" in row, "delivering" in row, page.locator("#jobs .button").count()) == (True, True, 1)
    assert page.locator("#jobs li:visible").all_inner_texts() == [
        "Job 1\nChest · 30 images",
        "Job 2\nAbdomen · 30 images",
    ]

    # What the user has opened stays open when the list changes.
    page.get_by_text("1 series skipped").click()
    study.deliver()
    page.wait_for_selector("#jobs .study .done")
    assert page.get_by_text("a scout").is_visible()


def test_a_search_finds_names_as_they_are_typed_and_leaves_none_in_the_address(node, page):
    for number, (name, day) in enumerate((("O'Brien^Søren", "20250314"), ("Other^Ann", "20190101")), 1):
        queue_series(
            node.database, f"1.{number}", study=StudyTags(f"2.{number}", "", name, f"CT{number}0077", day)
        )
    add_user(node.database, "reader1")
    log_in(page, "reader1")
    addresses, names, box = [], page.locator("#jobs .study b"), page.get_by_role("searchbox")
    page.on("framenavigated", lambda frame: addresses.append(frame.url))

    for text, found in (
        ("obrien", "O'Brien, Søren"),
        ("2007", "Other, Ann"),
        ("obriensoren", "O'Brien, Søren"),
    ):
        box.fill(text)
        box.press("Enter")
        expect(names).to_have_text([found])
    page.get_by_role("link", name="Job 1").click()
    page.wait_for_selector("#job")
    page.go_back()
    expect(box).to_have_value("obriensoren")
    assert names.all_inner_texts() == ["O'Brien, Søren"]
    page.go_back()
    expect(names).to_have_text(["Other, Ann"])

    page.get_by_label("First study date").press_sequentially("030125")
    box.fill("")
    expect(page.get_by_label("First study date")).to_have_value("2025-03-01")
    assert names.all_inner_texts() == ["O'Brien, Søren"]

    page.goto("/?limit=1")
    page.get_by_role("button", name="Older", exact=True).click()
    expect(names).to_have_text(["O'Brien, Søren"])

    page.get_by_role("button", name="Log out").click()
    page.wait_for_url("**/login")
    assert addresses and not [address for address in addresses if "q=" in address]
    page.goto("/?q=obrien")
    assert page.url.endswith("/login")


def test_a_refused_result_shows_above_the_worklist_and_is_resent_or_cancelled(tmp_path, browser):
    peers = {"pacs": PACS, "archive": PACS | {"ae_title": "ARCHIVE", "signed_only": True}}
    with RunningConsole(tmp_path, peers=peers) as node, page_on(browser, node) as page:
        queue_series(node.database, "1.1")
        publish_next(node.database)
        refuse_next(node.database, "it takes no SEG")
        queue_series(node.database, "1.2")
        add_user(node.database, "admin1", Role.ADMINISTRATOR)
        log_in(page, "admin1")
        page.get_by_role("link", name="1 refused").click()
        page.wait_for_selector("text=has refused")
        (link,) = page.locator("#jobs li a").all()
        link.click()

        def offered(state):
            page.wait_for_selector(f"#destinations tr:has-text('pacs') span:text-is('{state}')")
            return page.locator("#destinations button").all_inner_texts()

        # Nothing is offered for the destination that takes only signed results.
        assert offered("refused") == ["Resend", "Cancel"]
        page.get_by_role("button", name="Resend").dblclick()
        assert offered("waiting") == ["Resend", "Cancel"]
        proxy_error = {"status": 502, "body": "<html>Bad Gateway</html>"}
        page.route("**/cancel", lambda route: route.fulfill(**proxy_error), times=1)
        page.get_by_role("button", name="Cancel").click()
        expect(page.locator("#message")).to_have_text("The node does not answer")
        page.get_by_role("button", name="Cancel").click()
        assert offered("cancelled") == ["Resend"]
        page.goto("/jobs/2")
        assert not page.get_by_role("button", name=re.compile("send|Cancel", re.IGNORECASE)).count()
        page.goto("/")
        assert "refused" not in page.inner_text("#glance")


def test_every_page_fits_a_small_screen_with_long_names_and_shows_no_raw_text(tmp_path, browser):
    peers = {"pacs": PACS, LONG[:32].lower(): PACS | {"ae_title": "ARCHIVE"}}
    with RunningConsole(tmp_path, peers=peers) as node, page_on(browser, node) as page:
        study = MarkedStudy(tmp_path)
        who = {"PatientName": f"{LONG[:50]}^Hubert", "PatientID": LONG[:64], "AccessionNumber": "W" * 16}
        study.add_series(
            CHEST_MM, attributes=who | {"SeriesDescription": LONG[:64], "StudyDescription": LONG[:64]}
        )
        study.work()
        refuse_next(node.database, LONG)
        queue_series(node.database, sender="upload:admin1")
        publish_next(node.database, lesions=1, reader=f"{LONG}^Ann")
        add_user(node.database, "admin1", Role.ADMINISTRATOR, f"{LONG[:50]}^Ann")
        page.set_viewport_size({"width": 1024, "height": 768})
        log_in(page, "admin1")
        page.set_input_files("#files", {"name": LONG * 3, "mimeType": "text/plain", "buffer": b"a note"})
        page.wait_for_selector(".upload[data-grade]")
        page.goto("/pulls")
        page.get_by_label("Patient ID").fill(LONG[:64])
        page.get_by_role("button", name="Pull").click()
        page.wait_for_selector("#pulls .state")
        for path in ("/", "/jobs/1", "/jobs/2", "/pulls", "/jobs/9", "/jobs/x", "/?state=x_y"):
            page.goto(path)
            assert page.evaluate(_OVERFLOWING) == [], path
            assert not _RAW_TEXT.search(page.inner_text("body")), path
