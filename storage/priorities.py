"""Which study's work goes first. As with `nice`, the lower number does."""

MOVED_UP = -10
LIVE = 0
"""A study that was sent to the node."""
BULK = 10
"""A study that was pulled by its patient or accession number."""
BACKFILL = 20
"""A study that was pulled by its date alone, or is one of many that are to be analysed again."""


def of_prior(priority: int) -> int:
    """The priority of a study's prior: just ahead of that study's kind, which has already had its turn."""
    return priority if priority % 2 else priority - 1
