"""The states that users see. Apart from `worklist`, so that naming them imports no SQL."""

from enum import StrEnum


class State(StrEnum):
    RECEIVING = "receiving"
    QUEUED = "queued"
    RUNNING = "running"
    DELIVERING = "delivering"
    DONE = "done"
    SKIPPED = "skipped"
    HELD = "held"
    REFUSED = "refused"
    FAILED = "failed"
