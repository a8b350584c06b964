"""Publishing a result to the destinations that take it."""

from collections.abc import Sequence

from sqlalchemy import Connection, Row

from dicom_node.config.destination import Destination, RoutedOutcome
from dicom_node.config.settings import Settings
from dicom_node.planning.body_part import plainly_has_no_spine
from dicom_node.planning.series_state import SeriesState
from storage import publishing


def route_result(
    connection: Connection,
    settings: Settings,
    result: Row,
    series: Sequence[SeriesState],
    replaces: Sequence[Row],
) -> None:
    """Publish the result of these series, in place of the results that it replaces."""
    outcome, destinations = _routed_outcome(result, series), settings.destinations
    is_unsigned = result.reader is None

    def why_unwanted(name: str) -> str | None:
        # One that has left the configuration, as with --send-to, may come back.
        if outcome in destinations.get(name, Destination()).outcomes:
            return None
        if outcome == "no_spine":
            return "the scan is of a head or a limb, and shows no spine"
        return f"it does not take the outcome {outcome}"

    publishing.publish(
        connection,
        result,
        {name for each in series for name in settings.route(each.row.sender)},
        replaces,
        await_sign_off=settings.review.hold and is_unsigned,
        why_unwanted=why_unwanted,
        wanting_signature={name for name, to in destinations.items() if to.signed_only and is_unsigned},
    )


def _routed_outcome(result: Row, series: Sequence[SeriesState]) -> RoutedOutcome:
    # The images that are missing may be those of a chest.
    is_whole = not result.missing_images
    if result.outcome == "not_analysed" and is_whole and all(map(plainly_has_no_spine, series)):
        return "no_spine"
    return result.outcome
