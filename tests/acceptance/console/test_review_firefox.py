"""A reader's whole job in Firefox."""

from itertools import pairwise

from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

from tests.console import PASSWORD, add_user, client_of
from tests.peers.firefox import firefox
from tests.phantom_study import CANDIDATE, REPORTED
from tests.review_page import circle

IDLE = "main:not(.busy):not(:has(.view[aria-busy=true]))"
MIDDLE = """const it = arguments[0];
    return it.getContext("2d").getImageData(it.width / 2, it.height / 2, 1, 1).data[0];"""


def test_a_reader_logs_in_judges_mends_adds_and_signs_off(node, phantom):
    phantom.analysed(REPORTED, REPORTED, CANDIDATE)
    client = client_of(node, add_user(node.database, "reader1"))
    with firefox() as browser:

        def find(selector):
            return WebDriverWait(browser, 180, 0.05).until(
                lambda _: browser.find_element(By.CSS_SELECTOR, selector)
            )

        def do(actions):
            actions.perform()
            find(IDLE)

        def hands():
            return ActionChains(browser, duration=0)

        def press(*keys):
            for key in keys:
                do(hands().send_keys(key))

        browser.get(f"http://127.0.0.1:{node.web_port}/")
        find("[name=name]").send_keys("reader1")
        find("[name=password]").send_keys(PASSWORD, Keys.ENTER)
        find("#jobs a[href$='/review']").click()
        find("#accept:enabled")
        axial, sagittal, coronal = (find(f"#{plane} canvas") for plane in ("axial", "sagittal", "coronal"))
        assert all(browser.execute_script(MIDDLE, canvas) > 120 for canvas in (axial, sagittal, coronal))

        shown = find("#axial figcaption").text
        do(hands().scroll_from_origin(ScrollOrigin.from_element(axial), 0, 100))
        WebDriverWait(browser, 180, 0.05).until(lambda _: find("#axial figcaption").text != shown)
        do(hands().double_click(find("#reject:enabled")))
        assert find("#summary").text == "1 of 2 to judge"

        press("+", "+", "u", "d")
        corners = [(round(x), round(y)) for x, y in circle(90)]
        drawing = hands().move_to_element_with_offset(axial, *corners[0]).click_and_hold()
        for (x, y), (to_x, to_y) in pairwise(corners):
            drawing.move_by_offset(to_x - x, to_y - y)
        do(drawing.release())
        press(Keys.ESCAPE, "l")
        Select(find("#new-level")).select_by_visible_text("T12")
        do(hands().click(find("#recount")))
        press("a")

        # The candidate shows where the missed lesion is, and is hidden again before the click.
        find("#floor").send_keys(Keys.END)
        do(hands().click(find("#marks li.candidate")))
        find("#floor").send_keys(Keys.HOME)
        press("n")
        do(hands().click(coronal))
        find("#sign:enabled").click()
        find("#signed.good")

    phantom.work()
    mended, raised = client.get("/api/jobs/1/findings").json()["lesions"]
    assert (mended["level"], mended["long_axis_mm"] > 21, raised["level"], raised["score"]) == (
        "T12",
        True,
        "L1",
        CANDIDATE,
    )
