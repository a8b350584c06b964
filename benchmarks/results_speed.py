"""CPU seconds to build and encode a result's objects, by kind and by number of lesions.

python -m benchmarks.results_speed ../shared/ct/scans/nsclc-r01-001
"""

import sys
import time
from pathlib import Path

import numpy as np

from dicom_node.reading.scan import Scan, read_scan
from dicom_node.results.kinds import DEFAULT_KINDS, Kind
from dicom_node.results.objects import build_objects
from pipeline.findings import Findings
from tests.dicom_node.results.examples import ball, findings_of


def balls_of_12_mm(scan: Scan, count: int) -> Findings:
    slices, rows, columns = scan.volume.hu.shape
    heights = np.linspace(0.95 * slices, 0.05 * slices, count).astype(int)
    centres = [(z, round(0.65 * rows), columns // 2 + 20 * (z % 3 - 1)) for z in heights.tolist()]
    return findings_of(scan.volume, [ball(scan.volume, centre, 6) for centre in centres])


def seconds(scan: Scan, findings: Findings, kinds: frozenset[Kind]) -> float:
    """The least of three runs, as in a worker that has made a result before."""
    times = []
    for _ in range(3):
        started = time.process_time()
        for each in build_objects(scan.source, scan.volume, findings, kinds):
            each.encoded()
        times.append(time.process_time() - started)
    return min(times)


def main(folder: Path) -> None:
    scan = read_scan(sorted(folder.iterdir()))
    print("lesions", "default", *Kind, sep="\t")
    for count in (0, 2, 20, 200):
        findings = balls_of_12_mm(scan, count)
        choices = [DEFAULT_KINDS, *(frozenset({kind}) for kind in Kind)]
        print(count, *(f"{seconds(scan, findings, kinds):.2f}" for kinds in choices), sep="\t")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
