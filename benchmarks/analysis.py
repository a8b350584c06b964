"""A warm worker, from files to finished objects, beside SimpleITK reading the same files."""

import statistics
from collections.abc import Iterator

from benchmarks import floor
from benchmarks.inputs import Inputs
from benchmarks.table import Row
from benchmarks.timing import new_process, seconds
from benchmarks.warm_worker import do_job, median_seconds_of

WHAT = "Warm worker, files to finished objects"
MOST_RATIO, MOST_RATIO_WITH_DISEASE, MOST_GB = 3, 5, 0.7


def rows(inputs: Inputs) -> Iterator[Row]:
    usual, diseased = inputs.usual(), (inputs.with_lesions(60), inputs.with_diffuse_disease())
    with new_process() as worker:
        worker.submit(do_job, usual.files).result()
        for scan in (usual, *diseased):
            read = floor.reader_of(scan.folder)
            turns = [(worker.submit(do_job, scan.files).result(), seconds(read)) for _ in range(floor.ROUNDS)]
            jobs, floor_s = zip(*turns, strict=True)
            limit = MOST_RATIO if scan is usual else MOST_RATIO_WITH_DISEASE
            yield Row(
                WHAT, scan.label, median_seconds_of(jobs), "s", floor.NAME, statistics.median(floor_s), limit
            )
    yield Row("That worker's peak memory", "those three", jobs[-1].peak_gb, "GB", at_most=MOST_GB)
