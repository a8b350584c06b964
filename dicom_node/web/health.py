"""Whether the node can take images. For that it needs neither its peers nor its database."""

import os

from dicom_node.intake.inbox import Inbox
from dicom_node.service.vitals import RECEIVER, Vitals


def why_unhealthy(inbox: Inbox, board: list[Vitals]) -> str | None:
    if not board[RECEIVER].serving:
        return "the receiver is starting or stopping"
    if not os.access(inbox.folder, os.W_OK):
        return "the inbox cannot be written to"
    if not inbox.has_room():
        return "the disk is nearly full"
    return None
