"""Why a step of a review cannot be taken."""


class ReviewError(Exception):
    """The message is fit for the reader."""
