"""`spinecad analyze` on one scan from a cold start, beside SimpleITK reading the same files."""

from collections.abc import Iterator

from benchmarks import floor
from benchmarks.inputs import Inputs
from benchmarks.table import Row
from benchmarks.timing import medians, spinecad

MOST_RATIO = 7


def rows(inputs: Inputs) -> Iterator[Row]:
    scan = inputs.usual()

    def analyze() -> None:
        # Into a new folder, since a scan that an earlier run finished would be skipped.
        spinecad("analyze", scan.folder, "--out", inputs.new_folder())

    analyze()  # Compiles whatever modules an installation would have compiled.
    ours, theirs = medians(analyze, floor.reader_of(scan.folder), rounds=floor.ROUNDS)
    yield Row("`spinecad analyze`, cold", scan.label, ours, "s", floor.NAME, theirs, at_most=MOST_RATIO)
