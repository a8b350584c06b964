"""From the last image acknowledged to the last result delivered, on an idle node.

Sender and PACS are dcmtk's, as installed. The analysis is that of a warm worker outside the node.
"""

import time
from collections.abc import Iterator

from benchmarks.inputs import Inputs
from benchmarks.node_traffic import (
    AS_INSTALLED,
    await_logged,
    default_node,
    images_per_second,
    new_study,
    times,
)
from benchmarks.table import Row
from benchmarks.timing import new_process
from benchmarks.warm_worker import do_job, median_seconds_of
from dicom_node.config.settings import WaitSettings
from tests.peers.dcmtk import StoreScp
from tests.peers.network import private_network
from tests.running_node import destination

WHAT = "Last image acknowledged to last result delivered"
PEER = "the longer of analysis and wait, plus 1 s"


def rows(inputs: Inputs) -> Iterator[Row]:
    usual, small, sixty, folder = inputs.usual(), inputs.small(), inputs.with_lesions(60), inputs.new_folder()
    # With no wait, nothing hides what the node adds to the analysis.
    cases = {WaitSettings().whole_s: (usual, small, sixty), 0: (usual, small)}
    with (
        new_process() as worker,
        private_network(),
        StoreScp(folder / "pacs", environment=AS_INSTALLED) as pacs,
    ):
        worker.submit(do_job, small.files).result()
        analysis_s = {
            scan: median_seconds_of([worker.submit(do_job, scan.files).result() for _ in range(3)])
            for scan in (usual, small, sixty)
        }
        for wait_s, scans in cases.items():
            settings = {"peers": {"pacs": destination(pacs)}, "wait": {"whole_s": wait_s}}
            with default_node(folder / f"node-{wait_s}", **settings) as node:
                for count, scan in enumerate(scans, 1):
                    with new_study(scan, folder) as files:
                        images_per_second(node.port, files)
                        acknowledged = time.time()
                        await_logged(node, "delivered", count)
                    (job, *_), delivered = node.jobs(), times(node, "delivered")[-1]
                    assert (job.state, job.instances) == ("done", len(files)) and job.lesions is not None
                    what = f"{WHAT}, wait of {wait_s:g} s{', first scan of a new node' * (count == 1)}"
                    allowed_s = max(analysis_s[scan], wait_s) + 1
                    yield Row(what, scan.label, delivered - acknowledged, "s", PEER, allowed_s, at_most=1)
