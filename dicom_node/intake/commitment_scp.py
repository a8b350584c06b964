"""Storage commitment on an accepted association: a sender's requests, and an archive's reports on results."""

from collections.abc import Callable
from functools import cache, partial
from io import BytesIO
from typing import Any

from pydicom import Dataset
from pynetdicom import build_context, evt
from pynetdicom.association import Association
from pynetdicom.dimse_primitives import N_EVENT_REPORT
from pynetdicom.dsutils import encode
from pynetdicom.presentation import PresentationContext

from dicom_node.config.settings import Settings
from dicom_node.intake.commitment_reports import CommitmentReports, Request
from dicom_node.intake.spool import IN_MEMORY_BYTES
from dicom_node.network import commitment
from dicom_node.network.commitment import PUSH_MODEL, PUSH_MODEL_INSTANCE, Failure
from dicom_node.network.presentation_contexts import RESULT_SYNTAXES, VERIFICATION
from dicom_node.network.pynetdicom_tuning import requests_from
from dicom_node.runtime.stores import open_stores

_SendRequest = Callable[[N_EVENT_REPORT, int], int | None]


class CommitmentScp:
    def __init__(self, settings: Settings) -> None:
        # The receiver needs neither the database nor the store for anything else.
        self._settings, self._stores = settings, cache(partial(open_stores, settings))
        self.reports = CommitmentReports(settings, self._stores)

    def serve(
        self, association: Association, sender: str, calling: str, contexts: list[PresentationContext]
    ) -> list[PresentationContext]:
        """Serve the peer if it is configured for commitment. Returns the contexts that it may use."""
        peers = self._settings.peers
        confirming = [
            name for name, peer in peers.items() if peer.confirm_results and peer.ae_title == calling
        ]
        may_ask = bool(self._settings.senders) and peers[sender].commit_images
        if self._settings.senders and not peers[sender].may_send:  # It was admitted only to report.
            contexts = [context for context in contexts if context.abstract_syntax == VERIFICATION]
        if not may_ask and not confirming:
            return contexts
        send_request = requests_from(association) if may_ask else None
        association.bind(evt.EVT_N_ACTION, self._on_request, [sender, send_request])
        association.bind(evt.EVT_N_EVENT_REPORT, self._on_report, [confirming])
        context = build_context(PUSH_MODEL, list(RESULT_SYNTAXES))
        context.scu_role = context.scp_role = True  # Whichever it proposes.
        return [*contexts, context]

    def _on_request(
        self, event: evt.Event, sender: str, send_request: _SendRequest | None
    ) -> tuple[int, None]:
        message: Any = event.request
        if send_request is None:
            return Failure.NOT_AUTHORISED, None
        if message.ActionTypeID != commitment.REQUEST:
            return Failure.NO_SUCH_ACTION, None
        if message.ActionInformation and len(message.ActionInformation.getvalue()) >= IN_MEMORY_BYTES:
            return Failure.RESOURCE_LIMITATION, None
        information = event.action_information
        request = Request(
            sender=sender,
            transaction_uid=commitment.transaction_of(information),
            references=commitment.references_in(information),
        )
        if not request.transaction_uid or not request.references:
            return Failure.INVALID_ARGUMENT_VALUE, None
        try:
            self.reports.add(request, partial(_report_here, send_request, event.context))
        except OSError:
            return Failure.RESOURCE_LIMITATION, None
        return 0, None

    def _on_report(self, event: evt.Event, confirming: list[str]) -> tuple[int, None]:
        if not confirming:
            return Failure.NOT_AUTHORISED, None
        return commitment.take_report(self._stores().database, confirming, event.event_information), None


def _report_here(send_request: _SendRequest, context: Any, event_type: int, report: Dataset) -> int | None:
    message: Any = N_EVENT_REPORT()
    message.MessageID, message.EventTypeID = 1, event_type
    message.AffectedSOPClassUID, message.AffectedSOPInstanceUID = PUSH_MODEL, PUSH_MODEL_INSTANCE
    message.EventInformation = BytesIO(encode(report, context.transfer_syntax.is_implicit_VR, True) or b"")
    return send_request(message, context.context_id)
