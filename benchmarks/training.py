"""A short training run through every phase. The whole one takes too long to repeat with each table."""

from collections.abc import Iterator
from functools import partial

from benchmarks.inputs import SPLIT, Inputs
from benchmarks.table import Row
from benchmarks.timing import seconds, spinecad

SHORT = ("--rounds", 1, "--steps", 500)


def rows(inputs: Inputs) -> Iterator[Row]:
    if inputs.scans:
        train = partial(
            spinecad, "train", inputs.scans, "--split", SPLIT, "--out", inputs.new_folder(), *SHORT
        )
        yield Row(f"`spinecad train {' '.join(map(str, SHORT))}`, cold", "the public split", seconds(train))
