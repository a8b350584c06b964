"""The states and roles that users see. Apart from the queries, so that naming them imports no SQL."""

from enum import StrEnum


class State(StrEnum):
    RECEIVING = "receiving"
    QUEUED = "queued"
    RUNNING = "running"
    UNSIGNED = "unsigned"
    DELIVERING = "delivering"
    DONE = "done"
    SKIPPED = "skipped"
    HELD = "held"
    REFUSED = "refused"
    FAILED = "failed"


class Role(StrEnum):
    READER = "reader"
    ADMINISTRATOR = "administrator"
