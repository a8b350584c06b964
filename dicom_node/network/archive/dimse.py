"""An archive that is asked by C-FIND, and sends by C-MOVE or C-GET."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pydicom import Dataset, uid
from pynetdicom import evt
from pynetdicom.association import Association

from dicom_node.config.peers import Peer
from dicom_node.config.settings import Settings
from dicom_node.network.archive.interface import Recipient, Retrieved
from dicom_node.network.association import accepted_classes, associate
from dicom_node.network.query import PENDING, STUDY_ROOT_FIND, Level, Matches, NoAnswer, find, identifier
from dicom_node.reading.formats import CT_SOP_CLASSES

STUDY_ROOT_MOVE = "1.2.840.10008.5.1.4.1.2.2.2"
STUDY_ROOT_GET = "1.2.840.10008.5.1.4.1.2.2.3"
TAKEN_BY_GET = (*CT_SOP_CLASSES, uid.SecondaryCaptureImageStorage, uid.RawDataStorage)
"""CT, and what scanners put into a series of modality CT beside it."""
SILENCE_S = 300.0
"""How long an archive may say nothing during a retrieval. It need not report a C-MOVE's progress."""

_OUT_OF_RESOURCES = 0xA700
_SOME_HAD_TROUBLE = 0xB000  # PS3.4 C.4.2.1.5: failures, or mere warnings.
_HINTS = {
    0xA702: "it could not send to the node",
    0xA801: "it does not know the node's AE title as a destination",
}


@contextmanager
def open_dimse_archive(settings: Settings, peer: Peer) -> Iterator["DimseArchive"]:
    by_get = peer.retrieval == "c-get"
    services = {
        STUDY_ROOT_FIND: "C-FIND",
        STUDY_ROOT_GET if by_get else STUDY_ROOT_MOVE: peer.retrieval.upper(),
    }
    with associate(settings, peer, services, to_receive=TAKEN_BY_GET if by_get else ()) as association:
        for sop_class in sorted(services.keys() - accepted_classes(association)):
            raise NoAnswer(f"{peer} does not accept Study Root {services[sop_class]}")
        yield DimseArchive(settings, peer, association)


@dataclass(frozen=True)
class DimseArchive:
    settings: Settings
    peer: Peer
    association: Association

    def find(self, level: Level, keys: Mapping[str, str]) -> Matches:
        self.association.dimse_timeout = self.settings.limits.reply_s
        return find(self.association, self.peer, level, keys)

    def retrieve(self, study_uid: str, series_uid: str, recipient: Recipient) -> None:
        errors: list[Exception] = []

        def on_store(event: evt.Event) -> int:
            request: Any = event.request
            uids = request.AffectedSOPClassUID, request.AffectedSOPInstanceUID, event.context.transfer_syntax
            try:
                recipient.take(Retrieved(*uids, request.DataSet.getvalue(), is_file=False))
            except Exception as error:  # pynetdicom would swallow it.
                errors.append(error)
                return _OUT_OF_RESOURCES
            return 0

        status = Dataset()
        self.association.bind(evt.EVT_C_STORE, on_store)
        try:
            for status, _ in self._request(study_uid, series_uid):
                if errors:
                    raise errors[0]
                if status.get("Status") in PENDING:
                    recipient.check()
        except BaseException:
            self.association.abort()
            raise
        if why := _why_incomplete(status):
            raise NoAnswer(f"{self.peer} did not complete a {self.peer.retrieval.upper()}: {why}")

    def _request(self, study_uid: str, series_uid: str) -> Iterator[tuple[Dataset, Any]]:
        if not self.association.is_established:
            return iter([])
        self.association.dimse_timeout = max(SILENCE_S, self.settings.limits.reply_s)
        wanted = identifier("SERIES", {"StudyInstanceUID": study_uid, "SeriesInstanceUID": series_uid})
        if self.peer.retrieval == "c-get":
            return self.association.send_c_get(wanted, STUDY_ROOT_GET)
        return self.association.send_c_move(wanted, self.settings.ae_title, STUDY_ROOT_MOVE)


def _why_incomplete(status: Dataset) -> str | None:
    code, failed = status.get("Status"), status.get("NumberOfFailedSuboperations")
    if code is None:
        return "it broke off, or did not answer in time"
    if code in (0, _SOME_HAD_TROUBLE):
        is_whole = not failed and (code == 0 or failed == 0)
        return None if is_whole else f"{failed or 'some'} of the series' images were not sent"
    return f"status {code:04X}" + (f", {_HINTS[code]}" if code in _HINTS else "")
