"""How a machine's workers share its cores: a lone analysis gets them all, and in a backlog each its own."""

import torch

from dicom_node.runtime.shared_status import ProcessStatus
from dicom_node.runtime.thread_counts import use_threads
from pipeline.imaging.cores import cores


class CoreShare:
    def __init__(self, process_statuses: list[ProcessStatus]) -> None:
        # torch heeds OMP_NUM_THREADS, but not a container's quota.
        self._process_statuses, self._cores = process_statuses, min(cores(), torch.get_num_threads())

    def set_threads(self) -> None:
        """Set this process's threads for the next stage."""
        busy = sum(each.lease is not None for each in self._process_statuses)
        use_threads(max(1, self._cores // max(1, busy)))
