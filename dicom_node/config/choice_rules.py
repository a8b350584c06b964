"""The tag rules with which a site changes the choice of series."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

_ImageTag = Literal[
    "BodyPartExamined",
    "ContrastBolusAgent",
    "ConvolutionKernel",
    "ImageType",
    "InstitutionName",
    "KVP",
    "Manufacturer",
    "ManufacturerModelName",
    "PatientAge",
    "PatientPosition",
    "ProtocolName",
    "ReconstructionDiameter",
    "SeriesDescription",
    "SeriesNumber",
    "SliceThickness",
    "StationName",
    "StudyDescription",
]
# Those of the order are looked for in the image itself, and in each item of its Request Attributes Sequence.
_OrderTextTag = Literal[
    "AdmittingDiagnosesDescription",
    "InstitutionalDepartmentName",
    "PerformedProcedureStepDescription",
    "ReasonForTheRequestedProcedure",
    "RequestedProcedureDescription",
    "RequestingService",
    "ScheduledProcedureStepDescription",
]
_OrderCodeTag = Literal[
    "PerformedProtocolCodeSequence",
    "ProcedureCodeSequence",
    "ReasonForRequestedProcedureCodeSequence",
    "RequestedProcedureCodeSequence",
    "ScheduledProtocolCodeSequence",
]
RuleTag = Literal[_ImageTag, _OrderTextTag, _OrderCodeTag, "RequestAttributesSequence"]
IMAGE_TAGS, ORDER_TEXT_TAGS, ORDER_CODE_TAGS = map(get_args, (_ImageTag, _OrderTextTag, _OrderCodeTag))
REQUEST_TAG = "RequestAttributesSequence"
"""In a rule it stands for all of the order's attributes that are in it."""
RULE_TAGS: tuple[RuleTag, ...] = get_args(RuleTag)


class Range(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    min: float = float("-inf")
    max: float = float("inf")


def _normalise_rule(rule: Any) -> Any:
    if not isinstance(rule, Mapping):
        return rule
    keywords = {keyword.lower(): keyword for keyword in RULE_TAGS}
    return {keywords.get(str(key).lower(), key): _condition(value) for key, value in rule.items()}


def _condition(value: Any) -> Any:
    if isinstance(value, Mapping):
        return Range.model_validate(value)
    if isinstance(value, int | float):
        return Range(min=value, max=value)
    if isinstance(value, str):
        try:
            re.compile(value)
        except re.error as error:
            raise ValueError(f"{value!r} is not a regular expression: {error}") from error
    return value


Rule = Annotated[dict[RuleTag, str | Range], BeforeValidator(_normalise_rule), Field(min_length=1)]
"""Maps DICOM keywords to a regular expression, a number or a range. A series must meet all of them."""


class ChoiceRules(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    only: tuple[Rule, ...] = ()
    """If any are given, a series must match one of them."""
    skip: tuple[Rule, ...] = ()
    """A series that matches any of them is skipped."""
    prefer: tuple[Rule, ...] = ()
    """A series that matches an earlier rule is chosen over one that does not."""
    every_series: bool = False
    """Analyse every eligible series, not only the best one for each part of the spine."""

    def reason_to_skip(self, tags: Mapping[str, str]) -> str | None:
        for number, rule in enumerate(self.skip, 1):
            if _matches(rule, tags):
                return f"matches 'skip' rule {number} ({', '.join(rule)})"
        if self.only and not any(_matches(rule, tags) for rule in self.only):
            return "matches no 'only' rule"
        return None

    def preference(self, tags: Mapping[str, str]) -> int:
        """The index of the first `prefer` rule that matches, or their count if none. Lower is better."""
        return next((at for at, rule in enumerate(self.prefer) if _matches(rule, tags)), len(self.prefer))


def _matches(rule: Rule, tags: Mapping[str, str]) -> bool:
    return all(_is_met(condition, tags.get(keyword, "")) for keyword, condition in rule.items())


def _is_met(condition: str | Range, value: str) -> bool:
    if isinstance(condition, str):
        return re.search(condition, value, re.IGNORECASE | re.MULTILINE) is not None
    number = _number(value)
    return number is not None and condition.min <= number <= condition.max


def _number(value: str) -> float | None:
    """The number in a tag's value, or None. An age string, such as 018M, is converted to years."""
    per_year = {"D": 365.25, "W": 52.18, "M": 12, "Y": 1}.get(value[-1:])
    try:
        return float(value[:-1]) / per_year if per_year else float(value.replace(",", "."))
    except ValueError:
        return None
