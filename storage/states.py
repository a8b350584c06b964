"""The states and roles that users see. They have their own module, so that using them loads no SQLAlchemy."""

from enum import StrEnum


class State(StrEnum):
    RECEIVING = "receiving"
    QUEUED = "queued"
    RUNNING = "running"
    UNSIGNED = "unsigned"
    DELIVERING = "delivering"
    DONE = "done"
    SKIPPED = "skipped"
    PRIOR = "prior"
    HELD = "held"
    REFUSED = "refused"
    FAILED = "failed"


class Role(StrEnum):
    READER = "reader"
    ADMINISTRATOR = "administrator"
