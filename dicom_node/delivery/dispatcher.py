"""Sending stored results to one destination."""

import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import structlog

from dicom_node.config.destination import Destination
from dicom_node.config.peers import Peer
from dicom_node.config.settings import Settings
from dicom_node.delivery.commitment import end_commitment, request_commitment
from dicom_node.delivery.contents import DamagedResult
from dicom_node.delivery.messages import KeptBack, NotItsTurn
from dicom_node.delivery.protocols import Protocol, protocol_of
from dicom_node.delivery.transport import Answer, Reply, Send
from dicom_node.network.association import Unreachable
from dicom_node.runtime.heartbeat import heartbeat
from dicom_node.runtime.logs import log_fault
from dicom_node.runtime.outages import outage
from dicom_node.runtime.stores import Stores
from storage.queues import confirmations, deliveries
from storage.queues.deliveries import Delivery
from storage.queues.leases import LeaseLost, backoff_s
from storage.records.results import StoredObject

log = structlog.get_logger()

_MOST_BREAKS = 2
"""Once so many objects of a kind have broken the connection, the others of it wait for the next try."""
_BREAKS = (Answer.CUT_OFF, Answer.TURNED_AWAY)


class Dispatcher:
    """Works through the delivery queue of one destination. It sends only while `may_send` is set."""

    def __init__(
        self, destination: str, settings: Settings, stores: Stores, may_send: threading.Event
    ) -> None:
        self._destination, self._settings, self._stores = destination, settings, stores
        self._may_send = may_send
        self._database, self._lease_s = stores.database, settings.workers.lease_s
        self._times_unreachable, self._next_try_at = 0, 0.0
        self._last_resend_at: float | None = None

    def step(self) -> bool:
        """Try the delivery that has waited longest. Returns False if there is none."""
        if not self._may_send.is_set() or self._is_backing_off():
            return False
        delivery = deliveries.claim(self._database, self._destination, self._lease_s)
        if delivery is None:
            return False
        replies: list[Reply] = []
        with suppress(LeaseLost), heartbeat(self._database, delivery.lease, self._lease_s):
            try:
                awaits_report = self._try(delivery, replies)
                self._times_unreachable = 0
            except LeaseLost:
                raise
            except NotItsTurn:
                with self._database.writing() as connection:
                    deliveries.let_others_go_first(connection, delivery)
                return True
            except KeptBack as error:
                awaits_report = False
                replies.append(Reply(Answer.NOT_ACCEPTED, str(error)))
            except Exception as error:
                awaits_report = False
                replies.append(Reply(Answer.BUSY, self._note_failure(delivery, error)))
            (self._await_report if awaits_report else self._record)(delivery, replies)
        return True

    def _is_backing_off(self) -> bool:
        """A destination that is down gets one try per back-off, and one for each resend that is asked for."""
        if time.monotonic() >= self._next_try_at:
            return False
        with self._database.reading() as connection:
            seen, self._last_resend_at = (
                self._last_resend_at,
                deliveries.last_resend_at(connection, self._destination),
            )
        if self._last_resend_at == seen:
            return True
        self._next_try_at = 0.0
        return False

    def _try(self, delivery: Delivery, replies: list[Reply]) -> bool:
        """Add to the delivery and `replies` on the way. Returns True if a report is now awaited."""
        if delivery.awaited_report and (unconfirmed := end_commitment(self._stores, delivery)):
            replies.append(unconfirmed)
            return False
        to = self._configured()
        self._send(protocol_of(self._settings, self._stores, to), delivery, replies)
        # An archive that follows a rejection note may hide it too, and then could not confirm it.
        if isinstance(to, Peer) and to.confirm_results and delivery.unconfirmed and not delivery.withdrawal:
            if (refusal := request_commitment(self._settings, self._stores, to, delivery)) is None:
                return True
            replies.append(refusal)
        return False

    def _send(self, protocol: Protocol, delivery: Delivery, replies: list[Reply]) -> None:
        """Send what the destination lacks. An object that breaks the connection holds up no other."""
        breaks: Counter[str] = Counter()
        with protocol.contents(delivery) as files:
            while files := {each: path for each, path in files.items() if breaks[each.kind] < _MOST_BREAKS}:
                with protocol.connect(list(files)) as send:
                    for stored in list(files):
                        replies.append(reply := self._offer(send, delivery, stored, files.pop(stored)))
                        if reply.answer in _BREAKS:
                            breaks[stored.kind] += 1
                            break

    def _offer(self, send: Send, delivery: Delivery, stored: StoredObject, path: Path) -> Reply:
        # The note is not itself among the objects that it withdraws.
        offer = None if delivery.withdrawal or stored.sop_uid in delivery.offered else stored.sop_uid
        with self._database.writing(sync=offer is not None) as connection:
            may_be_sent = deliveries.confirm_sending(connection, delivery, offer)
        if not may_be_sent:
            raise LeaseLost
        try:
            reply = send(stored, path)
        except Unreachable:
            delivery.offered.discard(offer)
            raise
        if reply.answer is Answer.STORED:
            delivery.sent.add(stored.sop_uid)
        elif reply.answer is not Answer.CUT_OFF:
            delivery.offered.discard(offer)
        return reply

    def _configured(self) -> Destination:
        if not self._settings.deliver:
            raise Unreachable("delivery is switched off (deliver = false)")
        if self._destination not in self._settings.destinations:
            raise Unreachable("no destination of this name is in the configuration")
        return self._settings.destinations[self._destination]

    def _note_failure(self, delivery: Delivery, error: Exception) -> str:
        """Back off or log, as the error calls for. Returns it in words that hold no patient data."""
        if isinstance(error, Unreachable):
            self._times_unreachable += 1
            self._next_try_at = time.monotonic() + backoff_s(self._times_unreachable)
        if isinstance(error, Unreachable | DamagedResult):
            return str(error)
        if not outage(error):
            log_fault("delivery failed", error, job=delivery.series_id)
        return outage(error) or f"{type(error).__name__} on our side"

    def _await_report(self, delivery: Delivery, replies: list[Reply]) -> None:
        wait_s = self._settings.limits.commitment_s
        with self._database.writing() as connection:
            confirmations.await_report(connection, delivery, wait_s, _remarks(replies, *Answer))

    def _record(self, delivery: Delivery, replies: list[Reply]) -> None:
        # Where other objects get through, it is the object that breaks the connection, and not an outage.
        passing, lasting = ((), _BREAKS) if delivery.sent else (_BREAKS, ())
        busy, refused = _remarks(replies, Answer.BUSY, *passing), _remarks(replies, Answer.REFUSED, *lasting)
        why = "; ".join(filter(None, [busy, refused, _remarks(replies, Answer.NOT_ACCEPTED)]))
        with self._database.writing() as connection:
            if busy:
                deliveries.postpone(connection, delivery, why)
            elif why:
                deliveries.refuse(connection, delivery, why, final=not refused)
            else:
                deliveries.succeed(connection, delivery, _remarks(replies, Answer.STORED))
        about = {"job": delivery.series_id, "to": self._destination, "objects": len(delivery.sent)}
        if why:
            log.warning("not delivered", **about, why=why)
        else:
            log.info("delivered", **about)


def _remarks(replies: list[Reply], *answers: Answer) -> str:
    return "; ".join(sorted({each.remark for each in replies if each.answer in answers} - {""}))
