"""`spinecad analyze` on a cohort on two cores, against a warm worker that takes the same scans on one."""

import os
import shutil
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from benchmarks.inputs import Inputs
from benchmarks.table import Row
from benchmarks.timing import new_process, on_cores, seconds, spinecad
from benchmarks.warm_worker import do_job

COHORT_SCANS = 30
LEAST_COHORT_RATIO = 1.8


def rows(inputs: Inputs) -> Iterator[Row]:
    scans, cohort = [inputs.usual(), *inputs.others()], inputs.new_folder()
    folders = [cohort / f"case-{number:02d}" for number in range(COHORT_SCANS)]
    for number, folder in enumerate(folders):
        shutil.copytree(scans[number % len(scans)].folder, folder, copy_function=os.symlink)
    with on_cores(1), new_process() as worker:
        theirs = worker.submit(_warm_seconds, folders).result()
    with on_cores(2):
        ours = seconds(partial(spinecad, "analyze", cohort, "--out", inputs.new_folder()))
    yield Row(
        "`spinecad analyze`, a cohort on two cores, cold",
        f"{COHORT_SCANS} scans: copies of {', '.join(scan.name for scan in scans)}",
        60 * COHORT_SCANS / ours,
        "scans/min",
        "a warm worker on one core",
        60 * COHORT_SCANS / theirs,
        at_least=LEAST_COHORT_RATIO,
    )


def _warm_seconds(folders: Sequence[Path]) -> float:
    jobs = [sorted(folder.iterdir()) for folder in folders]
    do_job(jobs[0])
    return sum(do_job(files).seconds for files in jobs)
