"""Asking an archive to confirm, by storage commitment, that it keeps what it was sent."""

import threading
import time

from pydicom.uid import generate_uid
from pynetdicom import evt

from dicom_node.config.peers import Peer
from dicom_node.config.settings import Settings
from dicom_node.delivery.statuses import status_reply
from dicom_node.delivery.transport import Answer, Reply
from dicom_node.network import commitment
from dicom_node.network.association import accepted_classes, associate
from dicom_node.network.commitment import PUSH_MODEL, PUSH_MODEL_INSTANCE, Reference
from dicom_node.results.stored import objects_of
from dicom_node.runtime.stores import Stores
from storage.queues import confirmations
from storage.queues.deliveries import Delivery

SAME_ASSOCIATION_S = 2.0
"""How long the association stays open for the report. After that the archive must open one of its own."""
_POLL_S = 0.05


def request_commitment(settings: Settings, stores: Stores, peer: Peer, delivery: Delivery) -> Reply | None:
    """Ask about the delivery's unconfirmed objects. None means that the archive is to report on them."""
    database, transaction_uid = stores.database, generate_uid(None)
    objects = [
        each for each in objects_of(stores, delivery.result_id)[1] if each.sop_uid in delivery.unconfirmed
    ]
    request = commitment.build_request(
        transaction_uid, [Reference(each.sop_class_uid, each.sop_uid) for each in objects]
    )
    answering: list[threading.Thread] = []

    def on_report(event: evt.Event) -> tuple[int, None]:
        answering.append(threading.current_thread())
        return commitment.take_report(database, [delivery.destination], event.event_information), None

    def is_reported() -> bool:
        with database.reading() as connection:
            return confirmations.is_reported(connection, delivery)

    with associate(settings, peer, [PUSH_MODEL]) as association:
        if PUSH_MODEL not in accepted_classes(association):
            return Reply(Answer.NOT_ACCEPTED, "it does not accept storage commitment")
        with database.writing() as connection:
            confirmations.set_transaction(connection, delivery, transaction_uid)
        association.bind(evt.EVT_N_EVENT_REPORT, on_report)
        status = None
        if association.is_established:
            response, _ = association.send_n_action(
                request, commitment.REQUEST, PUSH_MODEL, PUSH_MODEL_INSTANCE
            )
            status = response.get("Status")
        ends_at = time.monotonic() + SAME_ASSOCIATION_S
        while status == 0 and association.is_established and time.monotonic() < ends_at and not is_reported():
            time.sleep(_POLL_S)
        for thread in answering:  # pynetdicom answers a report from a thread of its own.
            thread.join()
    if status == 0:
        return None
    with database.writing() as connection:
        confirmations.set_transaction(connection, delivery, None)
    if status is None:
        return Reply(Answer.CUT_OFF, "the association broke off at the request for storage commitment")
    reply = status_reply("request for storage commitment", status)
    return reply if reply.answer is Answer.BUSY else Reply(Answer.REFUSED, reply.remark)


def end_commitment(stores: Stores, delivery: Delivery) -> Reply | None:
    """Act on a report, or on the lack of one: what is not confirmed is to be sent again. None if all is."""
    count, report = len(delivery.unconfirmed), delivery.commitment_report
    delivery.sent.intersection_update(delivery.confirmed)
    with stores.database.writing() as connection:
        confirmations.set_transaction(connection, delivery, None)
    why = "no report came" if report is None else report or "its report leaves them out"
    return Reply(Answer.REFUSED, f"it did not confirm {count} of the objects: {why}") if count else None
