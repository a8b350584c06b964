"""Ten times the slices, in a warm worker."""

from collections.abc import Iterator

from benchmarks.inputs import Inputs
from benchmarks.table import Row
from benchmarks.timing import new_process
from benchmarks.warm_worker import do_job, median_seconds_of

ROUNDS = 3
MOST_RATIO, MOST_GB = 8, 1.3


def rows(inputs: Inputs) -> Iterator[Row]:
    short, long = inputs.tenfold()
    with new_process() as worker:
        worker.submit(do_job, short.files).result()
        turns = [
            [worker.submit(do_job, scan.files).result() for scan in (short, long)] for _ in range(ROUNDS)
        ]
    few_s, many_s = map(median_seconds_of, zip(*turns, strict=True))
    yield Row("Ten times the slices", long.label, many_s, "s", "300 of them", few_s, MOST_RATIO)
    yield Row("That worker's peak memory", long.label, turns[-1][-1].peak_gb, "GB", at_most=MOST_GB)
