"""Times each step of a review, from upload to sign-off, on a small scan and a usual one."""

import statistics
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import httpx
from playwright.sync_api import Page

from benchmarks.inputs import Inputs, InputScan
from benchmarks.node_traffic import images_per_second
from benchmarks.table import Row
from benchmarks.timing import median_seconds, seconds
from tests.console import add_user, await_slices, browser_on, client_of, log_in, zipped
from tests.running_node import RunningNode
from tests.tiny_ct import tiny_series

KEYS = ["ArrowDown"] * 8 + ["ArrowUp"] * 8
# The time from a key press to the frame that shows the next slice, or null at the end of the scan.
_SCROLL = """async (key) => {
    const figure = document.getElementById("axial"), started = performance.now();
    document.dispatchEvent(new KeyboardEvent("keydown", { key }));
    if (figure.ariaBusy !== "true") return null;
    await new Promise((shown) => new MutationObserver(() => figure.ariaBusy === "false" && shown())
        .observe(figure, { attributes: true }));
    await new Promise(requestAnimationFrame);
    return performance.now() - started;
}"""


def rows(inputs: Inputs) -> Iterator[Row]:
    first, small, usual = inputs.expanded("hcc-009"), inputs.small(), inputs.with_lesions(60)
    with RunningNode(inputs.new_folder()) as node, browser_on(node) as page:
        client = client_of(node, add_user(node.database, "reader1"))
        log_in(page, "reader1")
        cold, few, many = (UploadedScan(node, client, scan) for scan in (first, small, usual))
        # The helper process, which outlines lesions, starts on first use.
        yield Row("Review page, the first since the node started", first.label, 1000 * cold.open(page), "ms")
        yield Row("Outlining a click straight after that", first.label, 1000 * cold.click(), "ms")
        few_s, many_s = few.review(page), many.review(page)
        for what, ours in many_s.items():
            yield Row(what, usual.label, 1000 * ours, "ms", small.label, 1000 * few_s[what], at_most=10)
        yield _reception(inputs, node, many)


class UploadedScan:
    """A scan that has been uploaded and analysed."""

    def __init__(self, node: RunningNode, client: httpx.Client, scan: InputScan) -> None:
        self._client, archive, answers = client, zipped(scan.files), []
        self._upload_s = seconds(lambda: answers.append(self._ask("POST", "/api/uploads", content=archive)))
        self._id = node.await_job(answers[0]["series_uids"][0]).id
        self._path = f"/api/jobs/{self._id}/review"
        # A click on normal bone is refused, so it goes to a mark. That is outlined like any other lesion.
        self._point = self._ask("GET", self._path)["marks"][0]["centre_lps_mm"]

    def review(self, page: Page) -> dict[str, float]:
        opened_s = self.open(page)
        return {
            "`POST /api/uploads`, a zip": self._upload_s,
            "Review page to its first slices": opened_s,
            # The spine is looked for while the page opens, so the click alone would show only the remainder.
            "The same, until a first click is outlined": opened_s + self.click(),
            "Outlining later clicks": statistics.median(self.click() for _ in range(5)),
            "From a key to the next slice on screen": self._scroll(page),
            "The same, zoomed out": self._scroll(page, zoom_first=True),
            "`GET` a slice": median_seconds(self.fetch_slice, rounds=15),
            "Signing off": (signed_s := self._sign_off()),
            # That request is answered once a worker has made the signed result.
            "The same, until the signed `findings.json`": signed_s
            + seconds(lambda: self._ask("GET", f"/api/jobs/{self._id}/findings")),
        }

    def open(self, page: Page) -> float:
        return seconds(lambda: (page.goto(f"/jobs/{self._id}/review"), await_slices(page)))

    def click(self) -> float:
        return self._change("POST", "/marks", point_lps_mm=self._point)

    def fetch_slice(self) -> None:
        place = dict(zip("xyz", self._point, strict=True))
        self._ask("GET", f"{self._path}/slice", params={"plane": "axial", **place})

    def _scroll(self, page: Page, *, zoom_first: bool = False) -> float:
        if zoom_first:
            page.keyboard.press("z")
            await_slices(page)
        return statistics.median(filter(None, (page.evaluate(_SCROLL, key) for key in KEYS))) / 1000

    def _sign_off(self) -> float:
        for mark in self._ask("GET", self._path)["marks"]:
            if mark["origin"] == "reported":
                self._change("PUT", f"/marks/{mark['number']}", verdict="accepted")
        return self._change("POST", "/sign-off")

    def _change(self, method: str, suffix: str, **body: object) -> float:
        body["version"] = self._ask("GET", self._path)["version"]
        return seconds(lambda: self._ask(method, self._path + suffix, json=body))

    def _ask(self, method: str, path: str, **options: Any) -> Any:
        return self._client.request(method, path, **options).raise_for_status().json()


def _reception(inputs: Inputs, node: RunningNode, case: UploadedScan) -> Row:
    def rate(*, scrolling: bool) -> float:
        # Not CT, so that no worker takes it up.
        series = tiny_series(inputs.new_folder(), 300, side=512, Modality="OT")
        with ThreadPoolExecutor(1) as pool:
            sending = pool.submit(images_per_second, node.port, series.files)
            while wait([sending], 0.05).not_done:
                if scrolling:
                    case.fetch_slice()
        node.await_job(series.uid, "skipped")
        return sending.result()

    turns = [(rate(scrolling=True), rate(scrolling=False)) for _ in range(3)]
    busy, idle = map(statistics.median, zip(*turns, strict=True))
    what = "Reception while slices are fetched 50 ms apart"
    return Row(what, "300 images of 512 x 512", busy, "images/s", "an idle console", idle)
