"""Sending stored results to one destination."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import structlog

from dicom_node.config.peers import Peer
from dicom_node.config.settings import Settings
from dicom_node.delivery import c_store
from dicom_node.delivery.contents import DamagedResult, files_to_send
from dicom_node.delivery.transport import Answer, Reply, Transport
from dicom_node.network.association import Unreachable
from dicom_node.runtime.logs import log_fault
from dicom_node.runtime.loops import repeat_in_thread
from dicom_node.runtime.outages import outage
from dicom_node.runtime.stores import Stores
from storage.queues import deliveries, leases
from storage.queues.deliveries import Delivery
from storage.queues.leases import LeaseLost, backoff_s

log = structlog.get_logger()


class Dispatcher:
    """Works through the delivery queue of one destination. It sends only while `may_send` is set."""

    def __init__(
        self,
        destination: str,
        settings: Settings,
        stores: Stores,
        may_send: threading.Event,
        transport: Transport = c_store.connect,
    ) -> None:
        self._destination, self._settings, self._stores = destination, settings, stores
        self._may_send, self._transport = may_send, transport
        self._database, self._lease_s = stores.database, settings.workers.lease_s
        self._times_unreachable, self._next_try_at = 0, 0.0

    def step(self) -> bool:
        """Try the delivery that has waited longest. Returns False if there is none."""
        # A destination that is down gets one try per back-off, however many results wait for it.
        if time.monotonic() < self._next_try_at or not self._may_send.is_set():
            return False
        delivery = deliveries.claim(self._database, self._destination, self._lease_s)
        if delivery is None:
            return False
        replies: list[Reply] = []
        with suppress(LeaseLost), self._heartbeat(delivery):
            try:
                self._send(delivery, replies)
                self._times_unreachable = 0
            except LeaseLost:
                raise
            except DamagedResult as error:
                replies.append(Reply(Answer.BUSY, str(error)))
            except Unreachable as error:
                replies.append(Reply(Answer.BUSY, str(error)))
                self._times_unreachable += 1
                self._next_try_at = time.monotonic() + backoff_s(self._times_unreachable)
            except Exception as error:
                if not outage(error):
                    log_fault("delivery failed", error, job=delivery.series_id)
                replies.append(Reply(Answer.BUSY, outage(error) or f"{type(error).__name__} on our side"))
            self._record(delivery, replies)
        return True

    def _send(self, delivery: Delivery, replies: list[Reply]) -> None:
        """Send what the destination does not have yet, adding to the delivery and `replies` on the way."""
        peer = self._peer()
        with files_to_send(self._stores, delivery, peer) as files:
            if not files:
                return
            with self._transport(self._settings, peer, list(files)) as send:
                for stored, path in files.items():
                    # The note is not itself among the objects that it withdraws.
                    offer = (
                        None if delivery.withdrawal or stored.sop_uid in delivery.offered else stored.sop_uid
                    )
                    with self._database.writing(sync=offer is not None) as connection:
                        confirmed = deliveries.confirm_sending(connection, delivery, offer)
                    if not confirmed:
                        raise LeaseLost
                    replies.append(reply := send(stored, path))
                    if reply.answer is Answer.CUT_OFF:
                        return
                    if reply.answer is Answer.STORED:
                        delivery.sent.add(stored.sop_uid)
                    elif offer:
                        delivery.offered.remove(offer)

    def _peer(self) -> Peer:
        if not self._settings.deliver:
            raise Unreachable("delivery is switched off (deliver = false)")
        if self._destination not in self._settings.peers_with_port:
            raise Unreachable("no peer of this name has a port in the configuration")
        return self._settings.peers_with_port[self._destination]

    def _record(self, delivery: Delivery, replies: list[Reply]) -> None:
        def remarks(*answers: Answer) -> str:
            return "; ".join(sorted({each.remark for each in replies if each.answer in answers} - {""}))

        busy, refused = remarks(Answer.BUSY, Answer.CUT_OFF), remarks(Answer.REFUSED)
        why = "; ".join(filter(None, [busy, refused, remarks(Answer.NOT_ACCEPTED)]))
        with self._database.writing() as connection:
            if busy:
                deliveries.postpone(connection, delivery, why)
            elif why:
                deliveries.refuse(connection, delivery, why, final=not refused)
            else:
                deliveries.succeed(connection, delivery, remarks(Answer.STORED))
        about = {"job": delivery.series_id, "to": self._destination, "objects": len(delivery.sent)}
        if why:
            log.warning("not delivered", **about, why=why)
        else:
            log.info("delivered", **about)

    @contextmanager
    def _heartbeat(self, delivery: Delivery) -> Iterator[None]:
        def renew() -> None:
            with suppress(LeaseLost):
                leases.renew(self._database, delivery.lease, self._lease_s)

        done = threading.Event()
        repeat_in_thread("heartbeat", renew, done, self._lease_s / 4)
        try:
            yield
        finally:
            done.set()
