"""The commands that need no node of the user's, each from a cold start, and the Python call."""

from collections.abc import Iterator
from functools import partial

import pipeline
from benchmarks import floor
from benchmarks.inputs import Inputs
from benchmarks.table import Row
from benchmarks.timing import medians, seconds, spinecad

MOST_COLD_RATIO = 7
MOST_COLD_RATIO_WITH_LESIONS = 16


def rows(inputs: Inputs) -> Iterator[Row]:
    usual, small, out = inputs.usual(), inputs.small(), inputs.new_folder()
    # Compiles whatever modules an installation would have compiled.
    spinecad("analyze", small.folder, "--out", out / "first")
    many = inputs.with_lesions(60)
    for scan, limit in ((usual, MOST_COLD_RATIO), (many, MOST_COLD_RATIO_WITH_LESIONS), (small, None)):
        analyze = partial(spinecad, "analyze", scan.folder, "--out", out / scan.folder.name)
        ours, theirs = medians(analyze, floor.reader_of(scan.folder), rounds=floor.ROUNDS)
        yield Row("`spinecad analyze`, cold", scan.label, ours, "s", floor.NAME, theirs, at_most=limit)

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
