"""What the index is told of a received object."""

from dataclasses import dataclass
from typing import Any

from storage.records.studies import StudyTags


@dataclass(frozen=True)
class SeriesTags:
    series_uid: str
    modality: str = ""
    description: str = ""


@dataclass(frozen=True)
class Instance:
    """A received object that is in the file store."""

    study: StudyTags
    series: SeriesTags
    sop_uid: str
    sha256: str
    file: str
    identity: str
    """Equal for images that name the same patient and study."""
    header: dict[str, Any]
    sender: str
    transfer: str
    arrived_at: float = 0.0
    """Seconds since 1970, on the receiver's clock."""
    is_ct: bool = True
    damaged: bool = False
    released: bool = False
    """Whether its transfer is already known to have ended in good order."""
    fetched: bool = False
    """Whether it came in answer to the node's own request, as far as its transfer shows."""


@dataclass(frozen=True)
class SecondCopy:
    """A received file that repeats a stored version. It replaces the stored file, in case that is damaged."""

    file: str
    stored_file: str
    lost_id: int | None = None
    """The stored instance's ID, if it is marked as lost."""
