"""What the dispatcher needs from a protocol. `protocols.py` says which transport a destination has."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from storage.records.results import StoredObject


class Answer(Enum):
    STORED = auto()
    BUSY = auto()
    """Tried again without end."""
    REFUSED = auto()
    """Tried again a few times."""
    NOT_ACCEPTED = auto()
    """The destination does not take this class of object, so it is not tried again."""
    CUT_OFF = auto()
    """It may hold the object. Like REFUSED if it has taken others of the result, and else like BUSY."""
    TURNED_AWAY = auto()
    """Like CUT_OFF, but before the object was sent."""


@dataclass(frozen=True)
class Reply:
    """What a destination said to one object."""

    answer: Answer
    remark: str = ""
    """For the history and the log, so without patient data. Empty for plain success."""


Send = Callable[[StoredObject, Path], Reply]
Connect = Callable[[Sequence[StoredObject]], AbstractContextManager[Send]]
"""Connects in order to send these objects. It or `Send` raises `Unreachable` if nothing can be sent."""
