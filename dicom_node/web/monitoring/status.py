"""The state of the node's workers, disk and peers, as shown above the worklist."""

from dataclasses import dataclass

from dicom_node.runtime.stalls import Stall, find_stalls
from dicom_node.web.console import Console
from dicom_node.web.monitoring.health import why_unhealthy
from storage import worklist
from storage.queues.workers import live_workers
from storage.records.studies import count_faults


@dataclass(frozen=True)
class PeerStatus:
    name: str
    address: str | None
    """None if the peer was removed from the configuration while results still wait for it."""
    sends: bool
    waiting: int
    error: str | None
    protocol: str | None
    """How it is sent results, if it can be."""
    refused: int
    """How many results and withdrawals it has refused, until they are resent or cancelled."""


@dataclass(frozen=True)
class WorkerStatus:
    name: str
    model: str


@dataclass(frozen=True)
class NodeStatus:
    ae_title: str
    trouble: str | None
    """Why the node cannot receive images, or None if it can."""
    disk_free_bytes: int
    disk_reserve_bytes: int
    holds_until_signed: bool
    workers: list[WorkerStatus]
    peers: list[PeerStatus]
    stalls: list[Stall]
    set_aside: int
    """How many files of the inbox could not be indexed."""
    faults: int
    """How many series have a fault that needs the administrator."""


def node_status(console: Console) -> NodeStatus:
    settings, inbox = console.settings, console.stores.inbox
    with console.database.reading() as connection:
        waiting = {name: count for name, (count, _) in worklist.waiting_deliveries(connection).items()}
        errors, refused = worklist.delivery_errors(connection), worklist.refused_deliveries(connection)
        workers = [WorkerStatus(row.name, row.model) for row in live_workers(connection)]
        stalls, faults = find_stalls(settings, inbox, connection), count_faults(connection)
    peers = []
    for name, peer in (dict.fromkeys(waiting | refused) | settings.peers | settings.destinations).items():
        address, protocol = (str(peer), peer.protocol) if peer else (None, None)
        sends = name in settings.senders
        queue = (waiting.get(name, 0), errors.get(name))
        peers.append(PeerStatus(name, address, sends, *queue, protocol, refused.get(name, 0)))
    return NodeStatus(
        settings.ae_title,
        why_unhealthy(inbox, console.process_statuses),
        inbox.free_bytes(),
        int(inbox.reserve_bytes),
        settings.review.hold,
        workers,
        peers,
        stalls,
        len(inbox.set_aside_names()),
        faults,
    )
