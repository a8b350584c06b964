"""What a result is made from. The planner decides it under the study's lock, and a worker follows it."""

from typing import Any

from pydantic import BaseModel

from dicom_node.reading.job_input import JobInput


class SeriesInput(BaseModel, frozen=True):
    series_id: int
    job_input: JobInput
    job_id: int | None = None
    run: int = 0
    """Which run of that job, as `retry` runs the same job again."""
    reason: str | None = None
    """Why the series cannot be analysed. It then has no job."""


class MissingImages(BaseModel, frozen=True):
    """Something that the node knows of images that it has not examined."""

    series_uid: str
    """Empty if the series is not known."""
    sentence: str


class PriorInput(BaseModel, frozen=True):
    """The earlier study to compare with."""

    study_uid: str
    study_date: str
    series: tuple[SeriesInput, ...]
    result_id: int | None
    """Its current result. A study that was fetched only as a prior has none, but has its jobs' findings."""
    images_of_both: str
    """A digest of the images of the two studies, under which a refusal to compare them is recorded."""


class NotCompared(BaseModel, frozen=True):
    """Why an earlier scan is not the prior."""

    reason: str
    other_person: bool = False
    """Whether its bones differ."""
    other_details: bool = False
    """Whether it has the patient's ID, but another issuer, birth date or sex."""

    @property
    def may_be_misfiled(self) -> bool:
        return self.other_person or self.other_details


class ResultInput(BaseModel, frozen=True):
    series: tuple[SeriesInput, ...]
    """Best first. A result that says "not analysed" has one."""
    patient_id: str
    identities: tuple[str, ...]
    """The distinct values of `instances.identity` among its images."""
    model: str
    missing: tuple[MissingImages, ...] = ()
    prior: PriorInput | None = None
    not_compared: NotCompared | None = None
    """With a `prior`, this is about a later scan that was passed over."""
    review_id: int | None = None
    sign_offs: int = 0
    """With `review_id`: which sign-off of that review the result states."""
    earlier_ids: tuple[int, ...] = ()
    """The results that it revises: all earlier ones that a destination may hold, oldest first."""
    revision_reason: str = ""
    standing_id: int | None = None
    """The current result, which stays if the new one would say the same."""

    @property
    def images(self) -> dict[int, tuple[int, ...]]:
        """The IDs of its instances, by series ID."""
        return {each.series_id: each.job_input.instance_ids for each in self.series}

    def stored(self) -> dict[str, Any]:
        return self.model_dump(mode="json")
