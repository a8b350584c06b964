"""Letting an idle association sleep.

pynetdicom polls each association from two threads, a thousand times a second. A few dozen idle ones would
leave a sender that is at work almost none of the process's time.
"""

import select
import ssl
from contextlib import suppress
from typing import Any

from pynetdicom import evt
from pynetdicom.pdu import A_ASSOCIATE_AC, P_DATA_TF

_DOZE_S = 0.25


def doze_until_spoken_to(event: evt.Event) -> None:
    """For an acceptor's EVT_PDU_SENT, which runs in the thread that reads: the peer speaks next."""
    association = event.assoc
    transport: Any = association.dul.socket
    link = transport.socket
    if not isinstance(event.pdu, A_ASSOCIATE_AC | P_DATA_TF) or (
        isinstance(link, ssl.SSLSocket) and link.pending()
    ):
        return
    # The other thread stops at this, as it does while pynetdicom itself awaits a response.
    awake = association._reactor_checkpoint
    with suppress(OSError, ValueError, TypeError):  # The socket was closed meanwhile.
        while association.dul.to_provider_queue.empty() and not select.select([link], [], [], _DOZE_S)[0]:
            # One turn for each doze, in case it has work in hand.
            awake.set()
            awake.clear()
    awake.set()
