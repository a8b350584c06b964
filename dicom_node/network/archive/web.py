"""An archive that is asked by QIDO-RS, and sends by WADO-RS."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from typing import Any

import requests
from dicomweb_client import DICOMwebClient
from pydicom import Dataset
from pydicom.datadict import keyword_dict
from pydicom.uid import DeflatedExplicitVRLittleEndian

from dicom_node.config.settings import Settings
from dicom_node.config.web_server import WebServer
from dicom_node.network.archive.interface import Recipient, Retrieved
from dicom_node.network.association import Unreachable
from dicom_node.network.dicomweb import describe_failure, open_dicomweb
from dicom_node.network.query import Level, Matches, NoAnswer
from dicom_node.reading.headers.attributes import Attributes

PAGE = 500
_AS_STORED = (("application/dicom", "*"),)
_NOT_AS_STORED = (400, 406, 415)
# These say nothing about the request itself.
_AWAY = (401, 429, 502, 503)


@contextmanager
def open_web_archive(settings: Settings, server: WebServer) -> Iterator["WebArchive"]:
    with open_dicomweb(settings, server) as client:
        yield WebArchive(server, client)


@dataclass(frozen=True)
class WebArchive:
    server: WebServer
    client: DICOMwebClient

    def find(self, level: Level, keys: Mapping[str, str]) -> Matches:
        uid_keyword = "StudyInstanceUID" if level == "STUDY" else "SeriesInstanceUID"
        found: dict[str, dict[str, str]] = {}
        offset = 0
        # A server may give shorter pages than were asked for, or the first page again and again.
        with self._errors_explained(may_be_away=True):
            while page := [_texts(match, keys) for match in self._page(level, keys, offset)]:
                new = {match[uid_keyword]: match for match in page if match[uid_keyword] not in found}
                if not new:
                    break
                found |= new
                offset += len(page)
        return Matches(list(found.values()))

    def retrieve(self, study_uid: str, series_uid: str, recipient: Recipient) -> None:
        for retrieved in self._objects(study_uid, series_uid):
            recipient.take(retrieved)

    def _page(self, level: Level, keys: Mapping[str, str], offset: int) -> list[dict[str, Any]]:
        filters = {keyword: value for keyword, value in keys.items() if value}
        asked: dict[str, Any] = {"limit": PAGE, "offset": offset or None, "search_filters": filters}
        asked["fields"] = [keyword for keyword in keys if keyword not in filters]
        if level == "STUDY":
            return self.client.search_for_studies(**asked)
        return self.client.search_for_series(filters.pop("StudyInstanceUID"), **asked)

    def _objects(self, study_uid: str, series_uid: str) -> Iterator[Retrieved]:
        with self._errors_explained(may_be_away=False):
            try:
                datasets = self.client.iter_series(study_uid, series_uid, _AS_STORED)
            except requests.HTTPError as error:
                if error.response is None or error.response.status_code not in _NOT_AS_STORED:
                    raise
                datasets = self.client.iter_series(study_uid, series_uid)
            yield from map(_retrieved, datasets)

    @contextmanager
    def _errors_explained(self, *, may_be_away: bool) -> Iterator[None]:
        try:
            yield
        except requests.RequestException as error:
            status = error.response.status_code if error.response is not None else None
            is_away = may_be_away and (isinstance(error, requests.ConnectionError) or status in _AWAY)
            raise (Unreachable if is_away else NoAnswer)(describe_failure(self.server, error)) from None
        except Exception:  # The client and pydicom raise many types on what is not DICOMweb.
            raise NoAnswer(f"{self.server} gave an answer that cannot be read") from None


def _texts(match: Mapping[str, Any], keys: Mapping[str, str]) -> dict[str, str]:
    """The attributes of a match in DICOM JSON (PS3.18 F.2), as C-FIND would give them."""
    values = {keyword: match.get(f"{keyword_dict[keyword]:08X}", {}).get("Value") or () for keyword in keys}
    return {
        keyword: "\\".join(str(value).strip("\0 ") for value in each if value is not None)
        for keyword, each in values.items()
    }


def _retrieved(dataset: Dataset) -> Retrieved:
    parsed: Any = dataset
    text = Attributes([dataset.file_meta], ["ascii"]).text
    syntax, file = text("TransferSyntaxUID"), parsed.buffer
    if syntax == DeflatedExplicitVRLittleEndian:  # pydicom has kept only the inflated data set.
        dataset.save_as(file := BytesIO())
    uids = text("MediaStorageSOPClassUID"), text("MediaStorageSOPInstanceUID"), syntax
    return Retrieved(*uids, file.getvalue(), is_file=True)
