"""Backing up a node's data, restoring it, and erasing a patient from it."""


class Refused(Exception):
    """Nothing was done. The message gives the remedy."""
