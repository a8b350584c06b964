"""The Python call, and the commands for research and the demo, each from a cold start."""

from collections.abc import Iterator
from functools import partial

import pipeline
from benchmarks import floor
from benchmarks.inputs import Inputs
from benchmarks.table import Row
from benchmarks.timing import medians, seconds, spinecad


def rows(inputs: Inputs) -> Iterator[Row]:
    usual, small, out = inputs.usual(), inputs.small(), inputs.new_folder()
    read = floor.reader_of(usual.folder)
    call = partial(pipeline.analyze, read())
    call()
    ours, theirs = medians(call, read, rounds=floor.ROUNDS)
    yield Row("`pipeline.analyze(image)`, warm", usual.label, ours, "s", floor.NAME, theirs)

    simulate = partial(spinecad, "simulate", small.folder, "--lesions", 6, "--out", out / "simulated")
    yield Row("`spinecad simulate --lesions 6`, cold", small.label, seconds(simulate))
    evaluate = partial(spinecad, "evaluate", "--allow-seen", out / "simulated", "--out", out / "report")
    yield Row("`spinecad evaluate`, cold, with its plots", "what that wrote", seconds(evaluate))
    yield Row("`spinecad demo`", "the phantom", seconds(partial(spinecad, "demo")))
