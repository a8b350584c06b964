"""The review page's three planes, and adding and mending outlines on them."""

from tests.console import await_slices
from tests.phantom_study import CANDIDATE, L2, REPORTED
from tests.review_page import (
    await_saved,
    click_point,
    column,
    draw_circle,
    drawing_circle,
    middle_of,
    open_review,
    press,
    stored,
)

PLANES = ("axial", "sagittal", "coronal")


def captions(page):
    await_slices(page)
    return [page.inner_text(f"#{plane} figcaption span") for plane in PLANES]


def test_the_planes_are_linked_and_a_plain_click_changes_nothing(node, page, phantom):
    phantom.analysed()
    open_review(page, node)
    press(page, "r", "ArrowLeft")
    version = stored(page)["version"]

    for at, plane in enumerate(PLANES):
        x, y = middle_of(page, plane)
        before = captions(page)
        page.mouse.click(x - 30 - 15 * at, y + 20 + 15 * at)
        clicked = captions(page)
        assert [old != new for old, new in zip(before, clicked, strict=True)] == [
            each != plane for each in PLANES
        ]
        page.mouse.wheel(0, 100)
        page.wait_for_selector(f"#{plane} figcaption span:not(:text-is('{clicked[at]}'))")
        assert [old != new for old, new in zip(clicked, captions(page), strict=True)] == [
            each == plane for each in PLANES
        ]

    page.click("#marks li.rejected")
    await_slices(page)
    page.mouse.click(*middle_of(page, "axial"))
    click_point(page, L2)
    assert (stored(page)["version"], column(page, "verdict")) == (version, ["rejected", ""])

    page.dblclick("#coronal canvas")
    assert [page.is_visible(f"#{plane}") for plane in PLANES] == [False, False, True]


def test_a_reader_adds_mends_and_removes_outlines_and_undoes_it_step_by_step(node, page, phantom):
    phantom.analysed()
    open_review(page, node)
    seen = []

    def step(action):
        seen.append(
            [*column(page, "site"), *column(page, "figures"), *column(page, "verdict"), stored(page)["marks"]]
        )
        action()
        await_saved(page)
        return stored(page)["marks"]

    def correct_level():
        page.keyboard.press("l")
        page.select_option("#new-level", "L1")
        page.click("#recount")

    first = stored(page)["marks"][0]["measurements"]["volume_ml"]
    grown = step(lambda: page.click("#grow"))[0]["measurements"]["volume_ml"]
    shrunk = step(lambda: page.keyboard.press("-"))[0]["measurements"]["volume_ml"]
    assert first < grown > shrunk and "outline changed" in column(page, "figures")[0]
    press(page, "d")
    redrawn = step(lambda: draw_circle(page, "axial", 80))[0]["measurements"]
    assert 19 < redrawn["long_axis_mm"] < 30
    assert step(lambda: page.keyboard.press("x"))[0]["measurements"]["volume_ml"] < shrunk
    press(page, "Escape")
    step(correct_level)
    assert [site[:2] for site in column(page, "site")] == ["L1", "L2"]
    assert page.inner_text("#examined") == "L1-L3"

    press(page, "n")
    *_, added = step(lambda: click_point(page, L2))
    assert (added["origin"], added["verdict"], added["place"]["level"]) == ("added", "accepted", "L3")
    assert page.get_attribute("#add", "aria-pressed") == "false"
    assert len(step(lambda: page.keyboard.press("Delete"))) == 2

    while seen:
        press(page, "u")
        assert [
            *column(page, "site"),
            *column(page, "figures"),
            *column(page, "verdict"),
            stored(page)["marks"],
        ] == seen.pop()
    assert page.is_disabled("#undo")


def test_a_lesion_is_not_accepted_both_as_added_and_as_a_candidate(node, page, phantom):
    phantom.analysed(REPORTED, CANDIDATE, CANDIDATE)
    open_review(page, node)
    press(page, "n")
    click_point(page, L2)
    assert [(mark["origin"], mark["verdict"], mark["mended"]) for mark in stored(page)["marks"][1:]] == [
        ("candidate", None, False),
        ("candidate", "accepted", True),
    ]

    # A small drawing inside the other candidate is a lesion of its own, until that is raised too.
    page.fill("#floor", "100")
    page.click("#marks li.candidate")
    await_slices(page)
    press(page, "n")
    draw_circle(page, "axial", 15)
    page.click("#marks li.candidate")
    await_slices(page)
    press(page, "a")
    assert "outline the same bone" in page.inner_text("#unsaved")
    assert column(page, "verdict") == ["", "candidate", "accepted", "accepted"]


def test_no_drawing_or_queued_step_is_dropped_without_a_word(node, page, phantom):
    phantom.analysed()
    open_review(page, node)
    held = []
    page.route("**/marks/1/outline", lambda route: held.append(route))

    # The answer to one step, and the slices with its outline, come in the middle of a drawing.
    press(page, "d")
    page.keyboard.press("+")
    with drawing_circle(page, "axial", 80):
        page.unroute_all()
        await_saved(page)
    await_saved(page)
    assert stored(page)["undo"].startswith("redrew lesion 1")

    # The key erases where its button says, whichever view the pointer has strayed to.
    page.mouse.move(*middle_of(page, "coronal"))
    assert "axial" in page.inner_text("#erase")
    with page.expect_request("**/marks/1/outline") as erasing:
        press(page, "x")
    assert erasing.value.post_data_json["how"]["plane"] == "axial"

    # There is nothing more to erase, and the step behind that one goes with it.
    page.route("**/marks/1/outline", lambda route: held.append(route))
    page.keyboard.press("x")
    page.keyboard.press("+")
    page.keyboard.press("n")
    await_slices(page)
    with drawing_circle(page, "axial", 15):
        pass
    assert "draw again" in page.inner_text("#message")
    page.unroute_all()
    await_saved(page)
    assert page.is_visible("#unsaved li:has-text('; grow lesion 1')")
    press(page, "u")
    assert page.is_hidden("#message")
