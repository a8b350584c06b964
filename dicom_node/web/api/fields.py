"""The kinds of value that the API's routes read from addresses and forms."""

from datetime import date
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator
from pydantic_core import PydanticCustomError

MAX_ID = 2**62
EmptyAsNone = BeforeValidator(lambda value: None if value == "" else value)
"""Reads the empty string, which a form sends for an empty field, as None."""


def with_century(day: date) -> date:
    """A browser's date field sends a year that was typed as 25 as the year 25."""
    if day.year >= 1000:
        return day
    if day.year >= 100:
        raise PydanticCustomError("year", "write the year with four digits")
    latest = date.today().year + 1
    return day.replace(year=latest - (latest - day.year) % 100)


Day = Annotated[Annotated[date, AfterValidator(with_century)] | None, EmptyAsNone]
"""A date from a form. A year of two digits is the latest such year, up to next year."""
