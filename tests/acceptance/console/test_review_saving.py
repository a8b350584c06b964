"""The review page judges only what it has drawn, and neither loses work nor pretends to save it."""

import pytest
from playwright.sync_api import Route

from tests.console import await_slices, page_on
from tests.marked_study import CHEST_MM
from tests.review_page import await_saved, column, middle_of, open_review, press, stored

SLICES = "**/review/slice?*"


@pytest.fixture
def series(study):
    """Three lesions, of which the reader sees the first. The lowest image has not come yet."""
    series = study.add_series(CHEST_MM, ["T8", "T10", "T12"], late=1)
    study.work()
    return series


@pytest.fixture(autouse=True)
def _opened(series, node, page):
    open_review(page, node)


def verdicts(page):
    return [mark["verdict"] for mark in stored(page)["marks"]]


def test_a_lesion_is_judged_only_once_it_is_drawn(node, page):
    page.dblclick("#accept", delay=150)
    await_saved(page)
    assert verdicts(page) == ["accepted", None, None]
    # As a second click that comes just after the next lesion has been drawn.
    page.dispatch_event("#accept:enabled", "click", {"detail": 2})

    # One route throughout, so that no request slips by while interception is turned off and on again.
    held = []
    network = held.append
    page.route(SLICES, lambda route: network(route))
    page.keyboard.press("ArrowRight")
    page.wait_for_selector("#axial.overdue")
    page.keyboard.press("r")
    assert page.is_disabled("#reject")
    node.wait_for(lambda: page.evaluate("true") and len(held) == 3)
    network = Route.continue_
    for route in held:
        route.continue_()
    await_slices(page)

    network = Route.abort
    page.keyboard.press("ArrowLeft")
    page.wait_for_selector("#coronal :text('The node does not answer')")
    page.keyboard.press("a")
    network = Route.continue_
    page.wait_for_selector("#accept:enabled")  # The slices are asked for again by themselves.
    assert verdicts(page) == ["accepted", None, None]


def test_saving_a_verdict_does_not_hold_up_the_next(node, page):
    held = []
    page.route("**/review/marks/1", lambda route: held.append(route))
    page.keyboard.press("a")
    await_slices(page)
    page.route(SLICES, lambda route: None)  # If the slices are asked for again, they never come.
    node.wait_for(lambda: page.evaluate("true") and held)
    held[0].continue_()
    page.wait_for_selector("#marks .verdict:text-is('accepted')")
    assert page.is_enabled("#reject")


def test_a_lesion_that_was_dragged_out_of_sight_is_not_judged(page):
    press(page, "e")
    x, y = middle_of(page, "axial")
    page.mouse.move(x, y - 200)
    page.mouse.down()
    page.mouse.move(x, y + 250)
    page.mouse.up()
    await_slices(page)
    press(page, "r", "a")
    assert verdicts(page) == ["accepted", None, None]


def test_a_verdict_whose_answer_is_lost_is_shown_as_unsaved_and_taken_once(page):
    def lose_the_answer(route):
        route.fetch()
        route.abort()

    page.route("**/review/marks/1", lose_the_answer)
    page.keyboard.press("r")
    page.wait_for_selector("#offline:has-text('Not saved yet: reject lesion 1 (T8, left body)')")
    page.wait_for_selector("#accept:enabled")
    page.keyboard.press("a")
    assert column(page, "verdict") == ["saving…", "saving…", ""]
    page.unroute_all()
    await_saved(page)
    assert (page.is_hidden("#offline"), page.is_hidden("#unsaved")) == (True, True)
    assert (verdicts(page), stored(page)["version"][-2:]) == (["rejected", "accepted", None], ".2")


def test_a_clash_says_what_was_not_saved_and_who_changed_what(node, page, browser):
    with page_on(browser, node) as other:
        open_review(other, node, "reader2", full_name="Second^Reader")
        press(other, "r")

    held = []
    page.route("**/review/marks/1", lambda route: held.append(route))
    for _ in range(3):
        page.wait_for_selector("#accept:enabled")
        page.keyboard.press("a")
    page.click("#sign")
    assert page.inner_text("#sign") == "Signing off…"
    page.unroute_all()
    assert page.wait_for_selector("#unsaved li").inner_text() == (
        "Not saved: accept lesion 1 (T8, left body); accept lesion 2 (T10, left body); "
        "accept lesion 3 (T12, left body); sign off. "
        "The review was changed elsewhere: Reader Second rejected lesion 1 (T8, left body)."
    )
    assert (column(page, "verdict"), page.inner_text("#sign")) == (["rejected", "", ""], "Sign off")
    assert page.is_disabled("#undo")

    press(page, "a", "a")
    page.click("#sign")
    page.wait_for_selector("#signed.good")
    assert verdicts(page) == ["rejected", "accepted", "accepted"]
    assert page.is_visible("#unsaved")


def test_verdicts_outlast_a_late_image_and_once_signed_are_numbered_as_in_the_archive(page, study, series):
    press(page, "r", "a")
    study.send(series.files[:1])
    study.work()
    page.keyboard.press("a")
    assert page.wait_for_selector("#unsaved li").inner_text() == (
        "Not saved: accept lesion 3 (T12, left body). "
        "The study has been analysed again, and has a new result."
    )
    assert page.is_disabled("#accept")
    page.get_by_role("button", name="Open the new result").click()
    assert "Carried over: the work on 2 marks." in page.wait_for_selector("#carried-over").inner_text()
    await_slices(page)
    assert column(page, "verdict") == ["rejected", "accepted", ""]

    press(page, "a")
    assert column(page, "number") == ["1", "2", "3"]
    page.click("#sign")
    page.wait_for_selector("#signed.good")
    study.work()
    signed = page.request.get("/api/jobs/1/findings").json()["lesions"]
    rows = list(zip(column(page, "number"), column(page, "site"), strict=True))
    assert rows[:2] == [(str(each["number"]), f"{each['level']}, left body") for each in signed]
    assert rows[2] == ("\N{EN DASH}", "T8, left body")

    press(page, "r")
    assert (column(page, "number")[:2], page.get_attribute("#signed", "class")) == (["1", "2"], "warn")
    page.goto("/?review=open")
    assert "Changed since sign-off" in page.inner_text("#jobs")
