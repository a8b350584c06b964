"""What each kind of destination is sent, and by which transport."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import NamedTuple

from dicom_node.config.destination import Destination
from dicom_node.config.message_destinations import Hl7Listener, Webhook
from dicom_node.config.peers import Peer
from dicom_node.config.settings import Settings
from dicom_node.delivery import c_store, mllp, oru, stow_rs, webhook
from dicom_node.delivery.contents import Files, files_to_send
from dicom_node.delivery.messages import message_to_send
from dicom_node.delivery.transport import Connect
from dicom_node.runtime.stores import Stores
from storage.queues.deliveries import Delivery


class Protocol(NamedTuple):
    contents: Callable[[Delivery], AbstractContextManager[Files]]
    connect: Connect


def protocol_of(settings: Settings, stores: Stores, to: Destination) -> Protocol:
    if isinstance(to, Hl7Listener):
        message = partial(message_to_send, stores, to, partial(oru.encode, settings.ae_title, to))
        return Protocol(message, partial(mllp.connect, settings, to))
    if isinstance(to, Webhook):
        return Protocol(
            partial(message_to_send, stores, to, webhook.encode), partial(webhook.connect, settings, to)
        )
    assert isinstance(to, Peer)
    objects = partial(files_to_send, stores, peer=to)
    if to.stow_server:
        return Protocol(objects, partial(stow_rs.connect, settings, to.stow_server))
    return Protocol(objects, partial(c_store.connect, settings, to))
