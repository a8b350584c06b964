"""Working the review page in Chromium, as a reader does."""

import math
from contextlib import contextmanager

from tests.console import add_user, await_slices, log_in

_ON_OVERVIEW = "(svg, y) => new DOMPoint(20, y).matrixTransform(svg.getScreenCTM()).toJSON()"


def open_review(page, node, name="reader1", job=1, **user):
    add_user(node.database, name, **user)
    log_in(page, name)
    page.goto(f"/jobs/{job}/review")
    await_slices(page)


def await_saved(page):
    page.wait_for_selector("main:not(.busy):not(:has(.verdict:text-is('saving…')))")
    await_slices(page)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        await_saved(page)


def column(page, name):
    return page.locator(f"#marks .{name}").all_inner_texts()


def stored(page, job=1):
    return page.request.get(f"/api/jobs/{job}/review").json()


def middle_of(page, plane):
    box = page.locator(f"#{plane} canvas").bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def go_to_height(page, z_mm, job=1):
    """Through the overview, to the back of the vertebral body."""
    view = page.request.get(f"/api/jobs/{job}/review/scan").json()["overview"]
    y = (view["middle_yz_mm"][1] - z_mm) * view["pixels_per_mm"] + view["size"][1] / 2
    point = page.locator("#overview svg").evaluate(_ON_OVERVIEW, y)
    page.mouse.click(point["x"], point["y"])
    await_slices(page)


def click_point(page, point_lps_mm, job=1):
    """Go to a point's height, and click it in the axial view."""
    with page.expect_response("**/slice?plane=axial*") as answer:
        go_to_height(page, point_lps_mm[2], job)
    shown, box = answer.value.json(), page.locator("#axial canvas").bounding_box()
    pixels_per_mm = max(box["width"], box["height"]) / shown["size_mm"]
    middle = zip(middle_of(page, "axial"), point_lps_mm, shown["centre_lps_mm"], strict=False)
    page.mouse.click(*(pixel + (to - centre) * pixels_per_mm for pixel, to, centre in middle))
    await_saved(page)


def circle(radius, corners=12):
    angles = (math.tau * at / corners for at in range(corners))
    return [(radius * math.cos(angle), radius * math.sin(angle)) for angle in angles]


@contextmanager
def drawing_circle(page, plane, radius_pixels, above_pixels=0):
    """The button is let go at the end of the block."""
    x, y = middle_of(page, plane)
    first, *others = ((x + across, y - above_pixels + down) for across, down in circle(radius_pixels))
    page.mouse.move(*first)
    page.mouse.down()
    for corner in others:
        page.mouse.move(*corner)
    yield
    page.mouse.up()


def draw_circle(page, plane, radius_pixels, *, above_pixels=0):
    with drawing_circle(page, plane, radius_pixels, above_pixels):
        pass
    await_saved(page)
