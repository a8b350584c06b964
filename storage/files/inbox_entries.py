"""What lies in the inbox: objects, and notes of losses and releases. Each kind has its own form of name."""

import re
from dataclasses import dataclass
from pathlib import Path

_SENDER_BYTES = 64
_NAME = re.compile(
    r"(\d{20})-(\w+)(?:-(?P<crc>[0-9a-f]{8})-(?P<sender>(?:[0-9a-f]{2})*)(?P<fetched>-fetched)?\.dcm"
    r"|\.(?P<note>loss|released))"
)


@dataclass(frozen=True)
class InboxEntry:
    path: Path
    time_ns: int
    transfer: str

    @property
    def name(self) -> str:
        """A name that no other entry of any inbox has."""
        return f"{self.time_ns}-{self.transfer}"


@dataclass(frozen=True)
class Arrival(InboxEntry):
    """A received object."""

    crc32: int
    sender: str
    fetched: bool = False
    """Whether the node asked for it."""


class LossNote(InboxEntry):
    """A note that an image was offered and not taken."""


class Release(InboxEntry):
    """A note that a transfer ended in good order."""


def stem(time_ns: int, transfer: str) -> str:
    """The start of an entry's file name. Names sort by time."""
    return f"{time_ns:020d}-{transfer}"


def object_suffix(crc32: int, sender: str, fetched: bool = False) -> str:
    return f"-{crc32:08x}-{sender.encode()[:_SENDER_BYTES].hex()}{'-fetched' * fetched}.dcm"


def is_object_name(name: str) -> bool:
    return name.endswith(".dcm") and _NAME.fullmatch(name) is not None


def parse_entry(folder: Path, name: str) -> InboxEntry | None:
    """The entry that has this file name, or None if the name is not that of an entry."""
    if not (parts := _NAME.fullmatch(name)):
        return None
    common = (folder / name, int(parts[1]), parts[2])
    if parts["note"]:
        return LossNote(*common) if parts["note"] == "loss" else Release(*common)
    sender = bytes.fromhex(parts["sender"]).decode(errors="ignore")
    return Arrival(*common, int(parts["crc"], 16), sender, bool(parts["fetched"]))
