"""A node with default settings works off a backlog, beside the same node confined to one core."""

import os
import statistics
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.inputs import UNCHANGED, Inputs, Scan
from benchmarks.node_traffic import await_logged, default_node, images_per_second, new_study, times
from benchmarks.table import Row
from tests.peers.dcmtk import StoreScp
from tests.peers.network import private_network
from tests.running_node import RunningNode, destination

SCANS, ROUNDS = 30, 5


def rows(inputs: Inputs) -> Iterator[Row]:
    scan, folder = inputs.expanded(UNCHANGED[0]), inputs.new_folder()
    with private_network(), StoreScp(folder / "pacs") as pacs:
        peers = {"pacs": destination(pacs)}
        with _on_cores(1):
            alone_s = _alone_s(scan, folder, peers)
        with _on_cores(2):
            with default_node(folder / "node", peers=peers, workers={"count": 0}) as node:
                idle = _receive(node, scan, folder, SCANS)
                node.wait_for(lambda: len(node.jobs(state="queued")) == SCANS)
            with default_node(folder / "node", peers=peers) as node:
                await_logged(node, "delivered", SCANS)
                took_s = times(node, "delivered")[-1] - times(node, "analysing")[0]
                assert all(job.lesions is not None for job in node.jobs())
                node.run("retry", "--state", "done")
                await_logged(node, "analysed", SCANS + 1)
                busy = _receive(node, scan, folder, ROUNDS)
                assert len(node.logged("analysed")) < 2 * SCANS, "the backlog ended too soon"
    what, alone = f"A backlog of {SCANS} scans on two cores", "one scan alone on one core"
    yield Row(what, scan.label, 60 * SCANS / took_s, "scans/min", alone, 60 / alone_s, at_least=1.8)
    yield Row("Reception during a backlog", scan.label, busy, "images/s", "with none", idle, at_least=0.5)


def _alone_s(scan: Scan, folder: Path, peers: dict[str, Any]) -> float:
    """From the start of its analysis to its delivery, as for the backlog; but by a worker that is warm."""
    with default_node(folder / "alone", peers=peers, wait={"whole_s": 0}) as node:
        for count in range(1, ROUNDS + 2):
            _receive(node, scan, folder, 1)
            await_logged(node, "delivered", count)
        spans = zip(times(node, "analysing"), times(node, "delivered"), strict=True)
        return statistics.median([end - start for start, end in spans][1:])


def _receive(node: RunningNode, scan: Scan, folder: Path, copies: int) -> float:
    rates = []
    for _ in range(copies):
        with new_study(scan, folder) as files:
            rates.append(images_per_second(node.port, files))
    return statistics.median(rates)


@contextmanager
def _on_cores(count: int) -> Iterator[None]:
    """Confine this thread, and the programs that it starts."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)
