"""Durable reception beside Orthanc: images a second from dcmtk's storescu, 512 x 512, uncompressed.

python -m benchmarks.node_reception [--rounds 3]
"""

import argparse
import shutil
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.peers import dcmtk
from tests.peers.network import private_network
from tests.peers.orthanc import Orthanc
from tests.running_node import RunningNode
from tests.tiny_ct import Series, tiny_series

SLICES = 300
CLIENTS = {"as installed": {}, "TCP_NODELAY=1": dcmtk.NO_DELAY}
CASES = [(client, associations) for client in CLIENTS for associations in (1, 4)] + [("as installed", 50)]


def images_per_second(port: int, series: Series, client: str, associations: int) -> float | None:
    """None if any image was not taken."""
    shares = [series.files[first::associations] for first in range(associations)]
    started = time.perf_counter()
    with ThreadPoolExecutor(associations) as pool:
        runs = list(pool.map(lambda share: dcmtk.storescu(port, share, environment=CLIENTS[client]), shares))
    seconds = time.perf_counter() - started
    return None if any(run.returncode for run in runs) else len(series.files) / seconds


def measure(
    folder: Path, node: RunningNode, orthanc: Orthanc, client: str, associations: int
) -> list[float | None]:
    series = tiny_series(folder / "ct", SLICES, side=512)
    ours = images_per_second(node.port, series, client, associations)
    node.wait_for(lambda: [job.instances for job in node.jobs(series_uid=series.uid)] == [SLICES])
    theirs = images_per_second(orthanc.port, series, client, associations)
    shutil.rmtree(folder / "ct")
    return [ours, theirs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as temporary, private_network():
        folder = Path(temporary)
        with (
            RunningNode(folder / "node", workers={"count": 0}) as node,
            Orthanc(folder / "orthanc", MaximumPduLength=131072, SyncStorageArea=True) as orthanc,
        ):
            node.wait_for(lambda: node.get("/healthz").is_success)
            print("| storescu | Associations | spinecad | Orthanc | Ratio |\n| --- | --- | --- | --- | --- |")
            for case in CASES:
                rates = zip(*(measure(folder, node, orthanc, *case) for _ in range(rounds)), strict=True)
                ours, theirs = (statistics.median(rate or 0 for rate in each) for each in rates)
                ratio = f"{ours / theirs:.1f}" if theirs else "Orthanc refused some"
                print(f"| {case[0]} | {case[1]} | {ours:.0f} | {theirs:.0f} | {ratio} |", flush=True)


if __name__ == "__main__":
    main()
