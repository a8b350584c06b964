"""Where a warm worker's time and memory go, and the time of a cold start and of receiving an image.

Times are processor time, which other work on the machine disturbs less than it does the clock.
"""

import argparse
import resource
from collections.abc import Sequence

import psutil

from benchmarks.inputs import HELD_OUT, Inputs, InputScan, add_input_arguments, inputs_of
from benchmarks.markdown import print_heading, print_row
from benchmarks.node_reception import PDU_BYTES
from benchmarks.node_traffic import default_node, images_per_second, new_study
from benchmarks.timing import new_process, peak_gb, python
from benchmarks.warm_worker import Job, do_job
from dicom_node.runtime.process_settings import stop_threads_spinning
from tests.peers.dcmtk import NO_DELAY
from tests.peers.network import private_network
from tests.peers.orthanc import Orthanc

STEPS = {
    "Reading": ("read",),
    "Spine": ("spine",),
    "Detection": ("subsegments", "merge", "level_set", "features", "committee"),
    "Networks": ("views", "cnn"),
    "Outlines and measurements": ("outlines", "vertebrae"),
    "Objects": ("objects",),
}
IMPORTS = {"All that an analysis needs": "dicom_node.cohort.preload", "torch alone": "torch"}
ASSOCIATIONS = 4


def print_analysis(inputs: Inputs) -> None:
    short, long = inputs.tenfold()
    scans = {
        "usual": inputs.usual(),
        "60 lesions": inputs.with_lesions(60),
        "diffuse": inputs.with_diffuse_disease(),
        HELD_OUT: inputs.expanded(HELD_OUT),
        "300 of 3,000": short,
        "3,000": long,
    }
    jobs, warm_gb = zip(*(_in_new_worker(inputs.small(), scan) for scan in scans.values()), strict=True)
    print_heading("Seconds (serial)", *scans)
    for step, stages in (*STEPS.items(), ("All", tuple(jobs[0].stages))):
        sums = (sum(job.stages[stage] for stage in stages) for job in jobs)
        print_row(step, *(f"{cpu_s:.2f} ({serial_s:.2f})" for cpu_s, serial_s in sums))
    print_row("Peak GB with 35 slices", *(f"{gb:.2f}" for gb in warm_gb))
    print_row("GB of the scan's pixels", *(f"{job.pixels_gb:.2f}" for job in jobs))
    print_row("Peak GB", *(f"{job.peak_gb:.2f}" for job in jobs))


def _in_new_worker(small: InputScan, scan: InputScan) -> tuple[Job, float]:
    with new_process() as worker:
        worker.submit(do_job, small.files).result()
        warm_gb = worker.submit(peak_gb).result()
        worker.submit(do_job, scan.files).result()
        return worker.submit(do_job, scan.files).result(), warm_gb


def print_imports() -> None:
    def import_seconds(module: str) -> float:
        before = _cpu_seconds([])[0]
        python("-c", f"import gc, os; gc.disable(); import {module}; os._exit(0)")
        return _cpu_seconds([])[0] - before

    # The first of two may have to compile.
    seconds = [min(import_seconds(module) for _ in range(2)) for module in IMPORTS.values()]
    print_heading("Importing", *IMPORTS)
    print_row("Seconds, all serial", *(f"{each:.2f}" for each in seconds))


def print_reception(inputs: Inputs) -> None:
    scan, folder = inputs.usual(), inputs.new_folder()
    with (
        private_network(),
        default_node(folder / "node", workers={"count": 0}) as node,
        Orthanc(folder / "orthanc", MaximumPduLength=max(PDU_BYTES), SyncStorageArea=True) as orthanc,
        new_study(scan, folder) as files,
    ):
        processes = [
            *node.children("receiver"),
            *node.children("coordinator"),
            psutil.Process(orthanc.process.pid),
        ]
        before = _cpu_seconds(processes)
        for port in (node.port, orthanc.port):
            images_per_second(port, files, ASSOCIATIONS, NO_DELAY)
            node.wait_for(lambda: not any((node.data / "inbox").glob("*.dcm")))
        used = [after - start for start, after in zip(before, _cpu_seconds(processes), strict=True)]
    used[-1] /= 2  # storescu has sent each image twice.
    print_heading("Reception", "Receiver", "Coordinator", "Orthanc", "`storescu`")
    print_row("ms for an image", *(f"{1000 * seconds / len(files):.1f}" for seconds in used))


def _cpu_seconds(processes: Sequence[psutil.Process]) -> list[float]:
    """Of each process, and last of all the children of this one that have ended."""
    ended = resource.getrusage(resource.RUSAGE_CHILDREN)
    return [*(sum(each.cpu_times()[:2]) for each in processes), ended.ru_utime + ended.ru_stime]


if __name__ == "__main__":
    stop_threads_spinning()
    parser = argparse.ArgumentParser(prog="python -m benchmarks.profile", description=__doc__)
    add_input_arguments(parser)
    with inputs_of(parser.parse_args()) as given:
        print_analysis(given)
        print_imports()
        print_reception(given)
