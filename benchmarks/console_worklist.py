"""The worklist in Chromium and through the API, with 10,000 finished jobs and with ten times as many."""

import statistics
from collections.abc import Iterator
from functools import partial

from playwright.sync_api import Page

from benchmarks.inputs import Inputs
from benchmarks.node_queue import add_jobs
from benchmarks.table import Row
from benchmarks.timing import median_seconds
from tests.console import add_user, browser_on, client_of, log_in
from tests.running_node import RunningNode

FEW, MANY = 10_000, 100_000
ROUNDS = 7
PAGES = {"first page": "/", "searched for a patient": "/?q=4711", "those to review": "/?review=open"}


def rows(inputs: Inputs) -> Iterator[Row]:
    few, many = (_milliseconds(inputs, count) for count in (FEW, MANY))
    for what, ours in many.items():
        yield Row(what, f"{MANY:,} jobs", ours, "ms", f"{FEW:,} jobs", few[what], at_most=MANY / FEW)


def _milliseconds(inputs: Inputs, count: int) -> dict[str, float]:
    with RunningNode(inputs.new_folder(), workers={"count": 0}) as node:
        add_jobs(node.database, 1, count, finished=True)
        client = client_of(node, add_user(node.database, "reader1"))
        with browser_on(node) as page:
            log_in(page, "reader1")
            times = {f"Worklist in Chromium, {name}": _opened_ms(page, path) for name, path in PAGES.items()}
        for path, rounds in (("/api/jobs", ROUNDS), ("/api/jobs.csv", 3)):
            fetch = partial(lambda path: client.get(path).raise_for_status(), path)
            times[f"`GET {path}`"] = 1000 * median_seconds(fetch, rounds=rounds)
    return times


def _opened_ms(page: Page, path: str) -> float:
    def once() -> float:
        page.goto(path)
        return page.evaluate("performance.getEntriesByType('navigation')[0].domContentLoadedEventEnd")

    return statistics.median(once() for _ in range(ROUNDS))
