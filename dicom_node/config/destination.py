"""What every destination has, whatever its protocol: the choice of the results that it takes."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from dicom_node.config.table import ConfigTable


def _lower_case(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


AnyCase = BeforeValidator(_lower_case)

RoutedOutcome = Literal["findings", "no_findings", "not_analysed", "no_spine"]
"""A result's outcome, with "no_spine" in place of "not_analysed" for a scan of a head or a limb."""


class Destination(ConfigTable):
    outcomes: frozenset[Annotated[RoutedOutcome, AnyCase]] = Field(
        default=frozenset({"findings", "no_findings", "not_analysed"}), min_length=1
    )
    signed_only: bool = False
    withdraw: bool = True
    """Whether it is told when a result that it may hold is withdrawn."""

    @property
    def protocol(self) -> str | None:
        """How it is sent results, in the users' words, or None if it cannot be."""
        return None

    def wants_result(self, *, is_sender: bool) -> bool:
        """Whether it is on the route of a series that it sent, or of one that it did not."""
        return True
