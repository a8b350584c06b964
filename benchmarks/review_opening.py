"""Times a review's page to its first slices: when it is first opened, and when it is opened again."""

import statistics
from collections.abc import Iterator

from benchmarks.console_review import UploadedScan
from benchmarks.inputs import Inputs
from benchmarks.table import Row
from tests.console import add_user, browser_on, client_of, log_in
from tests.running_node import RunningNode


def rows(inputs: Inputs) -> Iterator[Row]:
    scan = inputs.with_lesions(60)
    with RunningNode(inputs.new_folder()) as node, browser_on(node) as page:
        client = client_of(node, add_user(node.database, "reader1"))
        log_in(page, "reader1")
        timed, earlier = (UploadedScan(node, client, each) for each in (scan, inputs.small()))
        # The reader has been through another review, so the browser and the console have loaded their code.
        earlier.open(page)
        earlier.click()
        first_ms = 1000 * timed.open(page)
        timed.click()  # Waits until the spine is found, which would slow the openings that follow.
        again_ms = 1000 * statistics.median(timed.open(page) for _ in range(3))
    what = "Review page to its first slices, first opening"
    yield Row(what, scan.label, first_ms, "ms", "the same page opened again", again_ms, at_most=2)
