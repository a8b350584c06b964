"""Durable reception from dcmtk's storescu, beside Orthanc, up to the last acknowledgement.

Both sync each image before they acknowledge it. Orthanc indexes it first too; the node does so meanwhile.
"""

import os
import statistics
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from benchmarks.inputs import Inputs
from benchmarks.node_traffic import default_node, images_per_second, new_study
from benchmarks.table import Row
from tests.peers.dcmtk import NO_DELAY
from tests.peers.network import private_network
from tests.peers.orthanc import Orthanc

ROUNDS = 7
LEAST_RATIOS = {1: 2, 4: 1.5}
"""By the number of associations."""
PDU_BYTES = (16384, 131072)
"""Orthanc's default and its largest. Which is faster varies, so each row takes the better."""
TRIAL_IMAGES = 48


def rows(inputs: Inputs) -> Iterator[Row]:
    scan, folder = inputs.usual(), inputs.new_folder()
    with private_network(), ExitStack() as stack:
        node = stack.enter_context(default_node(folder / "node", workers={"count": 0}))
        orthancs = [
            stack.enter_context(Orthanc(folder / f"{size}", MaximumPduLength=size, SyncStorageArea=True))
            for size in PDU_BYTES
        ]
        for associations, least in LEAST_RATIOS.items():
            how = (associations, NO_DELAY)
            with new_study(scan, folder) as files:
                trials = {each: images_per_second(each.port, files[:TRIAL_IMAGES], *how) for each in orthancs}
            orthanc, ours, theirs = max(trials, key=trials.get), [], []
            for _ in range(ROUNDS):
                before = len(node.jobs())
                with new_study(scan, folder) as files:
                    _free_page_cache(node.data)
                    ours.append(images_per_second(node.port, files, *how))
                    node.wait_for(lambda: not any((node.data / "inbox").glob("*.dcm")))
                    _free_page_cache(orthanc.log.parent)
                    theirs.append(images_per_second(orthanc.port, files, *how))
                assert [job.instances for job in node.jobs()] == [len(files)] * (before + 1)
            yield Row(
                f"Durable reception, `storescu` with `TCP_NODELAY=1`, {associations} at once",
                scan.label,
                statistics.median(ours),
                "images/s",
                "tuned Orthanc",
                statistics.median(theirs),
                at_least=least,
            )


def _free_page_cache(folder: Path) -> None:
    """A virtual machine is slow to touch memory for the first time. That would fall on whoever ran out."""
    for path in filter(Path.is_file, folder.glob("store/*/*/*")):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
