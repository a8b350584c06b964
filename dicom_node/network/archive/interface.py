"""What every kind of archive can do."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from dicom_node.network.query import Level, Matches


@dataclass(frozen=True)
class Retrieved:
    """An object as the archive sent it."""

    sop_class_uid: str
    sop_instance_uid: str
    transfer_syntax_uid: str
    content: bytes
    is_file: bool
    """False for a bare data set, which has no preamble and no File Meta Information."""


class Recipient(Protocol):
    def take(self, retrieved: Retrieved) -> None:
        """Keep an object. An error stops the retrieval, and is passed on."""

    def check(self) -> None:
        """Raise an error if the retrieval is to stop."""


class Archive(Protocol):
    """Its methods raise `NoAnswer`, or `Unreachable` if the archive seems to be away altogether."""

    def find(self, level: Level, keys: Mapping[str, str]) -> Matches:
        """Query by DICOM keywords. One with an empty value matches all, and is returned."""

    def retrieve(self, study_uid: str, series_uid: str, recipient: Recipient) -> None:
        """Get a whole series. With C-MOVE its objects go to the node's own port, and not to `recipient`."""
