"""What every table of the configuration file has in common."""

from pydantic import BaseModel, ConfigDict


class ConfigTable(BaseModel):
    """A table of the configuration file."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
