"""Time and peak memory for a 3,000-slice series, beside a 300-slice one.

    python benchmarks/large_series.py FOLDER

FOLDER holds one CT series, the longer the better. It is interpolated to 3,000 uncompressed slices. The small
series is 300 of those from the upper half, so the large one has ten times the anatomy too.
Each runs in a process of its own, from files to written results, with the model already loaded.
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from dicom_node.ct_writer import write_ct_series
from dicom_node.reading.folder import find_series
from dicom_node.reading.scan import read_scan
from pipeline.geometry import Geometry
from pipeline.volume import Volume

SMALL, LARGE = 300, 3000
MOST_GB, MOST_RATIO = 3.0, 10.0


def write_large_series(source: Path, folder: Path) -> list[Path]:
    volume = read_scan(find_series(source).series[0].files).volume
    places = np.linspace(0, len(volume.hu) - 1, LARGE)
    hu = np.empty((LARGE, *volume.hu.shape[1:]), dtype=np.int16)
    for index, place in enumerate(places):
        below = min(int(place), len(volume.hu) - 2)
        hu[index] = np.rint((below + 1 - place) * volume.hu[below] + (place - below) * volume.hu[below + 1])
    old = volume.geometry
    step_mm = float(np.ptp(old.heights_mm)) / (LARGE - 1)
    positions = old.to_lps(np.outer(places, [1, 0, 0]))
    print(f"{hu.shape[1]} x {hu.shape[2]} pixels, slices {step_mm:.2f} mm apart")
    return write_ct_series(
        Volume(hu, Geometry(positions, old.row_step_lps_mm, old.column_step_lps_mm, step_mm)), folder
    )


def measure(paths: list[Path], out: Path) -> dict[str, float]:
    from dicom_node.analysis import analyse_series
    from dicom_node.results.folder import write_folder
    from pipeline.model import load_model

    model = load_model()
    wall, cpu = time.perf_counter(), time.process_time()
    analysis = analyse_series(paths, model)
    if analysis.findings.reason:
        raise RuntimeError(f"{len(paths)} slices were not analysed: {analysis.findings.reason}")
    write_folder(out, analysis.source, analysis.volume, analysis.findings)
    return {
        "spine mm": analysis.findings.examined_mm,
        "read s": analysis.findings.seconds["read"],
        "all s": time.perf_counter() - wall,
        "CPU s": time.process_time() - cpu,
        "peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9,
    }


def main(source: Path) -> bool:
    # A child inherits its parent's peak memory, so the parent must never hold the large volume.
    with (
        tempfile.TemporaryDirectory() as scratch,
        multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool,
    ):
        paths = pool.apply(write_large_series, (source, Path(scratch, "series")))
        start = LARGE * 3 // 5
        small, large = (
            pool.apply(measure, (some, Path(scratch, "out")))
            for some in (paths[start : start + SMALL], paths)
        )
    print(f"{'slices':>8}" + "".join(f"{name:>10}" for name in small))
    for count, figures in ((SMALL, small), (LARGE, large)):
        print(f"{count:>8}" + "".join(f"{value:>10.2f}" for value in figures.values()))
    ratio = large["all s"] / small["all s"]
    print(f"{ratio:.1f} x the time (limit {MOST_RATIO:g}), in {large['peak GB']:.2f} GB (limit {MOST_GB:g})")
    return ratio <= MOST_RATIO and large["peak GB"] <= MOST_GB


if __name__ == "__main__":
    sys.exit(0 if main(Path(sys.argv[1])) else 1)
