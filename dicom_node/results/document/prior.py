"""What a compared result keeps of its prior study, so that it never needs that study again."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

from pydantic import TypeAdapter

from dicom_node.results.document.findings_codec import Json
from dicom_node.results.document.prior_spine import PriorSpine
from pipeline.findings import Place
from pipeline.imaging.geometry import Point


@dataclass(frozen=True)
class PriorLesion:
    """A lesion that the prior's result reported."""

    tracking_uid: str
    place: Place
    series_index: int
    centre_lps_mm: Point
    """On that series of the prior."""


_LESIONS = TypeAdapter(dict[int, PriorLesion])


@dataclass(frozen=True, eq=False)
class Prior:
    study_uid: str
    study_date: str
    """YYYYMMDD, or empty."""
    lesions: Mapping[int, PriorLesion]
    """By their numbers in the prior's result."""
    spines: tuple[PriorSpine | None, ...]
    """By `Registration.prior_series`. None for a series with which nothing was compared."""
    earlier_dates: Sequence[str] = ()
    """The dates of the studies with which the prior was compared in its turn, oldest first."""
    volumes_ml: Sequence[Sequence[float]] = ()
    """For each of this study's vertebrae, the volume of its lesions as the prior's result had it: on as many
    of the latest `earlier_dates` as showed that vertebra, and last in the prior itself. Empty if unknown."""
    has_result: bool = True
    """False for a study that was only fetched. Nobody has seen the numbers of its lesions."""

    def to_json(self) -> Json:
        return vars(self) | {
            "lesions": {number: asdict(lesion) for number, lesion in self.lesions.items()},
            "spines": [spine and spine.to_json() for spine in self.spines],
        }

    @classmethod
    def from_json(cls, stored: Json) -> "Prior":
        lesions = _LESIONS.validate_python(stored["lesions"])
        spines = tuple(spine and PriorSpine.from_json(spine) for spine in stored["spines"])
        decoded: Json = {"lesions": lesions, "spines": spines}
        return cls(**stored | decoded)


def written_date(date: str) -> str:
    """A DICOM date as 2026-03-01."""
    return f"{date[:4]}-{date[4:6]}-{date[6:]}" if len(date) == 8 else date


def name_prior(study_date: str) -> str:
    return f"the CT of {written_date(study_date)}" if study_date else "the prior CT"


def why_not_used(study_date: str, because: str) -> str:
    """The phrase that says why an earlier scan is not the prior."""
    return f"{name_prior(study_date)} was not used, as {because}"
