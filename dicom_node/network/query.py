"""The Study Root C-FIND SCU, and asking a peer which series a study has and how many images are in each."""

import math
import re
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from pydicom import Dataset
from pydicom.charset import convert_encodings, python_encoding
from pydicom.config import IGNORE
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import DataElement
from pynetdicom.association import Association

from dicom_node.config.peers import Peer
from dicom_node.config.settings import Settings
from dicom_node.network.association import Unreachable, accepted_classes, associate
from dicom_node.reading.headers.attributes import Attributes

STUDY_ROOT_FIND = "1.2.840.10008.5.1.4.1.2.2.1"
ANSWER_S = 5.0
"""The time that a peer has to connect, to accept the association, and to list the series."""

PENDING = (0xFF00, 0xFF01)  # PS3.4 C.4.1.1.4
UID = re.compile(r"[0-9.]{1,64}")
"""Anything else could be a wildcard or a list, and match other studies (PS3.4 C.2.2.2)."""
_COUNT = re.compile(r"\+?0*[1-9][0-9]{0,5}")

Level = Literal["STUDY", "SERIES"]


class NoAnswer(Exception):
    """The peer did not answer the request in full. The message holds no patient data."""


@dataclass(frozen=True)
class Matches:
    found: list[dict[str, str]]
    """The text of each key that was asked for, by keyword."""
    cut_short: str | None = None
    """What the peer said, if it did not end with success."""


@dataclass(frozen=True)
class SeriesCount:
    series_uid: str
    modality: str
    """Empty if the peer does not say."""
    instances: int
    """0 if the peer gives no believable count."""


def count_instances(settings: Settings, peer: Peer, study_uid: str) -> list[SeriesCount]:
    """The series of a study for which the peer gives a believable count. Raises `NoAnswer`."""
    if not UID.fullmatch(study_uid):
        return []
    limits = {name: min(ANSWER_S, getattr(settings.limits, name)) for name in ("handshake_s", "reply_s")}
    with_short_limits = settings.model_copy(update={"limits": settings.limits.model_copy(update=limits)})
    try:
        with associate(with_short_limits, peer, [STUDY_ROOT_FIND]) as association:
            if STUDY_ROOT_FIND not in accepted_classes(association):
                raise NoAnswer(f"{peer} does not accept Study Root C-FIND")
            matches = find(association, peer, "SERIES", series_keys(study_uid), ANSWER_S)
    except Unreachable as error:
        raise NoAnswer(str(error)) from error
    if matches.cut_short:
        raise NoAnswer(matches.cut_short)
    return [each for each in series_counts(matches.found, study_uid) if each.instances]


def series_keys(study_uid: str) -> dict[str, str]:
    returned = ("SeriesInstanceUID", "Modality", "NumberOfSeriesRelatedInstances")
    return {"StudyInstanceUID": study_uid, **dict.fromkeys(returned, "")}


def series_counts(found: Iterable[Mapping[str, str]], study_uid: str) -> list[SeriesCount]:
    """The matches of `series_keys`."""
    return [
        SeriesCount(
            match["SeriesInstanceUID"],
            match["Modality"].upper(),
            int(count) if _COUNT.fullmatch(count := match["NumberOfSeriesRelatedInstances"]) else 0,
        )
        for match in found
        if match["StudyInstanceUID"] in ("", study_uid) and UID.fullmatch(match["SeriesInstanceUID"])
    ]


def identifier(level: Level, keys: Mapping[str, str]) -> Dataset:
    dataset = Dataset()
    dataset.QueryRetrieveLevel = level
    if not "".join(keys.values()).isascii():
        dataset.SpecificCharacterSet = "ISO_IR 192"
    for keyword, value in keys.items():
        dataset.add(DataElement(keyword, dictionary_VR(keyword), value or None, validation_mode=IGNORE))
    return dataset


def find(
    association: Association, peer: Peer, level: Level, keys: Mapping[str, str], within_s: float = math.inf
) -> Matches:
    """Send one C-FIND. Raises `NoAnswer` if no final response comes."""
    deadline, code, found = time.monotonic() + within_s, None, []
    request = identifier(level, keys)
    for status, match in (
        association.send_c_find(request, STUDY_ROOT_FIND) if association.is_established else ()
    ):
        code = status.get("Status")
        if code in PENDING and time.monotonic() > deadline:
            association.abort()
            raise NoAnswer(f"{peer} took more than {within_s:g} s to answer C-FIND")
        if code in PENDING and match is not None:
            found.append(_texts(match, keys))
    if code is None:
        raise NoAnswer(f"{peer} did not answer C-FIND: it may not allow queries from this AE title")
    return Matches(found, f"{peer} answered C-FIND with status {code:04X}" if code else None)


def _texts(match: Dataset, keywords: Iterable[str]) -> dict[str, str]:
    terms = Attributes([match], ["ascii"]).text("SpecificCharacterSet").split("\\")
    values = Attributes([match], convert_encodings(terms if set(terms) <= python_encoding.keys() else None))
    return {keyword: values.text(keyword) for keyword in keywords}
