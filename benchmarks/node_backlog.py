"""A node with default settings works off a backlog, beside the same node confined to one core.

On both sides, each worker's first scan is left out, and the time is from the start of analysis to delivery.
"""

import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.inputs import UNCHANGED, Inputs, InputScan
from benchmarks.node_traffic import await_logged, default_node, images_per_second, new_study, times
from benchmarks.table import Row
from benchmarks.timing import on_cores
from tests.peers.dcmtk import StoreScp
from tests.peers.network import private_network
from tests.running_node import RunningNode, destination

SCANS, ROUNDS, WORKERS = 30, 5, 2


def rows(inputs: Inputs) -> Iterator[Row]:
    scan, folder = inputs.expanded(UNCHANGED[0]), inputs.new_folder()
    with private_network(), StoreScp(folder / "pacs") as pacs:
        # The wait has no part in either figure, and would only make the run longer.
        settings = {"peers": {"pacs": destination(pacs)}, "wait": {"whole_s": 0}}
        with on_cores(1):
            alone_s = _alone_s(scan, folder, settings)
        with on_cores(WORKERS):
            with default_node(folder / "node", **settings, workers={"count": 0}) as node:
                _receive(node, scan, folder, WORKERS + SCANS)
                node.wait_for(lambda: len(node.jobs(state="queued")) == WORKERS + SCANS)
            with default_node(folder / "node", **settings) as node:
                await_logged(node, "delivered", WORKERS + SCANS)
                took_s = times(node, "delivered")[-1] - times(node, "analysing")[WORKERS]
                assert all(job.lesions is not None for job in node.jobs())
                idle = _receive_when_idle(node, scan, folder, ROUNDS)
                analysed = len(node.logged("analysed"))
                node.run("retry", "--state", "done")
                await_logged(node, "analysed", analysed + 1)
                busy = _receive(node, scan, folder, ROUNDS)
                assert len(node.logged("analysed")) < analysed + SCANS, "the backlog ended too soon"
    what, alone = f"A backlog of {SCANS} scans on two cores", "one scan alone on one core"
    yield Row(what, scan.label, 60 * SCANS / took_s, "scans/min", alone, 60 / alone_s, at_least=1.8)
    yield Row("Reception during a backlog", scan.label, busy, "images/s", "with none", idle, at_least=0.5)


def _alone_s(scan: InputScan, folder: Path, settings: dict[str, Any]) -> float:
    with default_node(folder / "alone", **settings) as node:
        _receive_when_idle(node, scan, folder, 1 + ROUNDS)
        spans = zip(times(node, "analysing"), times(node, "delivered"), strict=True)
        return statistics.median([end - start for start, end in spans][1:])


def _receive_when_idle(node: RunningNode, scan: InputScan, folder: Path, copies: int) -> float:
    rates, before = [], len(node.logged("delivered"))
    for count in range(1, copies + 1):
        rates.append(_receive(node, scan, folder, 1))
        await_logged(node, "delivered", before + count)
    return statistics.median(rates)


def _receive(node: RunningNode, scan: InputScan, folder: Path, copies: int) -> float:
    rates = []
    for _ in range(copies):
        with new_study(scan, folder) as files:
            rates.append(images_per_second(node.port, files))
    return statistics.median(rates)
