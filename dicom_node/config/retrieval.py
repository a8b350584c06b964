"""The settings for priors, and for pulling studies from an archive."""

from pydantic import Field

from dicom_node.config.table import ConfigTable


class PriorSettings(ConfigTable):
    compare: bool = True
    archives: tuple[str, ...] = ()
    """The names of the peers that are asked for a prior, beside the node's own store."""
    wait_s: float = Field(default=60, ge=0)
    tries: int = Field(default=4, ge=1, le=20)
    revise_days: float = Field(default=30, ge=0)


class PullSettings(ConfigTable):
    pause_s: float = Field(default=1, ge=0)
    ahead: int = Field(default=4, ge=1)
