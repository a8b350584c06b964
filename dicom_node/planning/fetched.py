"""What its fetches say of a study: whether all of it has come, and whether its result is sent."""

from dataclasses import dataclass

from sqlalchemy import Connection, Row

from dicom_node.results.inputs import MissingImages
from storage.queues import fetches
from storage.records.studies import Origin

_LOOK_AGAIN_S = 30.0
_NOT_ALL = MissingImages(series_uid="", sentence="Not all of the study could be fetched from the archive.")


@dataclass(frozen=True)
class Fetched:
    """The defaults are those of a study that was sent."""

    ends_at: float = 0.0
    """No earlier than this has all of it come."""
    is_whole: bool = False
    """Whether the archive has sent all that it lists."""
    missing: tuple[MissingImages, ...] = ()
    deliver: bool = True
    was_only_stored: bool = False
    """Whether a pull that sends no results had fetched it before it was sent."""


def read_fetched(connection: Connection, study: Row, now: float) -> Fetched:
    # A fetch that still waits, or was cancelled before its turn, has no say.
    tried = [
        row
        for row in fetches.fetches_of(connection, study.study_uid)
        if row.started or row.claimed or row.state == "done"
    ]
    if study.origin not in (Origin.PRIOR, Origin.PULLED):
        return Fetched(was_only_stored=any(row.pull_id and not row.deliver for row in tried))
    deliver = any(row.deliver for row in tried)
    if any(row.state == "open" and (row.started or row.claimed) for row in tried):
        return Fetched(now + _LOOK_AGAIN_S, deliver=deliver)
    ended = [row for row in tried if row.state == "done" or (row.started and row.ended_at)]
    last = max(ended, key=lambda row: row.ended_at, default=None)
    if last is None:
        return Fetched(deliver=deliver)
    is_whole = last.state == "done"
    return Fetched(last.ended_at, is_whole, () if is_whole else (_NOT_ALL,), deliver)
