"""The console's speed: the worklist with 100,000 jobs, a slice in Chromium, and reception meanwhile.

python -m benchmarks.console [--scan FOLDER]
"""

import argparse
import statistics
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

from playwright.sync_api import Page

from benchmarks.node_queue import FINISHED, add_finished, milliseconds
from benchmarks.node_reception import SLICES, images_per_second
from pipeline.phantom import make_phantom
from tests.console import add_user, await_slices, browser_on, client_of, log_in, zipped
from tests.running_node import RunningNode
from tests.tiny_ct import tiny_series, write_series

REPEATS = 15
ROUNDS = 5
# From a key to the frame that shows the next slice.
_SCROLL = """async (key) => {
    const figure = document.getElementById("axial"), started = performance.now();
    document.dispatchEvent(new KeyboardEvent("keydown", { key }));
    await new Promise((shown) => new MutationObserver(() => figure.ariaBusy === "false" && shown())
        .observe(figure, { attributes: true }));
    await new Promise(requestAnimationFrame);
    return performance.now() - started;
}"""


def row(name: str, times_ms: list[float]) -> None:
    print(f"| {name} | {statistics.median(times_ms):.0f} | {max(times_ms):.0f} |", flush=True)


def opened_ms(page: Page, path: str) -> float:
    page.goto(path)
    return page.evaluate("performance.getEntriesByType('navigation')[0].domContentLoadedEventEnd")


def in_browser(node: RunningNode, job_id: int, outlined: Callable[[], object]) -> None:
    with browser_on(node) as page:
        log_in(page, "reader1")
        for name, query in (("first page", ""), ("a patient", "q=4711"), ("to review", "review=open")):
            row(
                f"Worklist of {FINISHED:,} jobs, {name}",
                [opened_ms(page, f"/?{query}") for _ in range(REPEATS)],
            )
        opening = lambda: (page.goto(f"/jobs/{job_id}/review"), await_slices(page))  # noqa: E731
        row("Review page to its first slices, first opening", [milliseconds(opening)])
        row("First click outlined, straight after that", [milliseconds(outlined)])
        row("Later clicks", [milliseconds(outlined) for _ in range(5)])
        row("Review page, opened again", [milliseconds(opening) for _ in range(3)])
        for name in ("Key to next slice on screen", "The same, zoomed out"):
            row(
                name,
                [page.evaluate(_SCROLL, key) for key in ("ArrowUp", "ArrowDown") for _ in range(REPEATS)],
            )
            page.keyboard.press("z")
            await_slices(page)


def reception_rate(node: RunningNode, folder: Path, meanwhile: Callable[[], object]) -> float:
    # Not CT, so that no worker takes it up.
    series, stop = tiny_series(folder, SLICES, side=512, Modality="OT"), threading.Event()

    def keep_on() -> None:
        while not stop.wait(0.05):
            meanwhile()

    threading.Thread(target=keep_on, daemon=True).start()
    rate = images_per_second(node.port, series, "as installed", 1)
    stop.set()
    node.await_job(series.uid, "skipped")
    return rate or 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scan", type=Path, help="a folder with one series; by default the phantom")
    scan = parser.parse_args().scan
    with (
        tempfile.TemporaryDirectory() as temporary,
        RunningNode(Path(temporary), workers={"nice": 5}) as node,
    ):
        folder, client = Path(temporary), client_of(node, add_user(node.database, "reader1"))
        files = sorted(scan.iterdir()) if scan else write_series(make_phantom().volume, folder / "ct").files
        job = node.await_job(client.post("/api/uploads", content=zipped(files)).json()["series_uids"][0])
        add_finished(node.database, FINISHED)
        path, vertebrae = (
            f"/api/jobs/{job.id}/review",
            client.get(f"/api/jobs/{job.id}/findings").json()["vertebrae"],
        )
        point = vertebrae[len(vertebrae) // 2]["centre_lps_mm"]

        def outlined() -> None:
            click = {"version": client.get(path).json()["version"], "point_lps_mm": point}
            client.post(f"{path}/marks", json=click).raise_for_status()

        def scroll() -> None:
            client.get(
                f"{path}/slice", params={"plane": "axial", **dict(zip("xyz", point, strict=True))}
            ).raise_for_status()

        print("| What | Median, ms | Slowest, ms |\n| --- | --- | --- |")
        in_browser(node, job.id, outlined)
        users = {"nobody uses the console": lambda: time.sleep(1), "slices are fetched 50 ms apart": scroll}
        rounds = [
            [reception_rate(node, folder / "sent", user) for user in users.values()] for _ in range(ROUNDS)
        ]
        for name, rates in zip(users, zip(*rounds, strict=True), strict=True):
            print(f"Reception while {name}: {statistics.median(rates):.0f} images a second")


if __name__ == "__main__":
    main()
