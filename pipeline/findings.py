"""What the analysis of one scan says."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from pipeline.imaging.geometry import Floats, Geometry, Point
from pipeline.imaging.volume import Outline

Span = tuple[float, float]
Region = Literal["cervical", "thoracic", "lumbar", "sacral"]
Side = Literal["left", "right", "midline"]
Part = Literal["body", "posterior element"]
Site = Literal["body", "pedicle", "lamina", "spinous process", "transverse process", "sacral wing"]
Border = Literal["endplate", "joint"]
Pattern = Literal["focal", "diffuse"]


class Outcome(StrEnum):
    FINDINGS = "findings"
    NO_FINDINGS = "no_findings"
    NOT_ANALYSED = "not_analysed"


class ChangeKind(StrEnum):
    NEW = "new"
    LARGER = "larger"
    SMALLER = "smaller"
    UNCHANGED = "unchanged"
    NOT_COMPARED = "not_compared"


GROWING = (ChangeKind.NEW, ChangeKind.LARGER)


@dataclass(frozen=True)
class Measurements:
    """A lesion's size and attenuation, taken on the source's own voxels."""

    volume_ml: float
    mean_hu: float
    max_hu: float
    long_axis_mm: float
    short_axis_mm: float
    key_slice: int
    """The index of the slice on which the two diameters were taken."""
    possible_bone_island: bool
    craniocaudal_mm: float | None = None
    """None in results stored before it was measured."""


@dataclass(frozen=True)
class Place:
    """Where in the spine a lesion lies. `level` and `region` are None when they are not certain."""

    level: str | None
    region: Region | None
    side: Side
    part: Part
    site: Site | None = None
    """The part as a report names it. None in results stored before it was told."""
    borders: Border | None = None
    """What the lesion lies against, if that is a place where wear makes bone dense too."""
    reaches_back_wall: bool = False
    """Whether it reaches the back wall of the vertebral body."""


@dataclass(frozen=True)
class Registration:
    """Where one vertebra lies in the prior study: a rigid transform, true only near that vertebra."""

    prior_series: int
    """Which of the prior's series, by its index among those given to `compare`."""
    rotation: tuple[Point, Point, Point]
    translation_mm: Point

    @classmethod
    def of(cls, prior_series: int, rotation: ArrayLike, translation_mm: ArrayLike) -> "Registration":
        """From arrays or lists, rounded so that it is stored in few digits."""
        x, y, z, shift = map(
            tuple, np.vstack([np.reshape(rotation, (3, 3)), translation_mm]).round(7).tolist()
        )
        return cls(prior_series, (x, y, z), shift)

    def to_prior(self, lps_mm: ArrayLike) -> Floats:
        """(..., 3) points of this scan as points of that series."""
        return np.asarray(lps_mm, dtype=float) @ np.transpose(self.rotation) + self.translation_mm

    def from_prior(self, lps_mm: ArrayLike) -> Floats:
        return (np.asarray(lps_mm, dtype=float) - self.translation_mm) @ np.array(self.rotation)


SAME_PLACE = Registration.of(0, np.eye(3), np.zeros(3))


@dataclass(frozen=True)
class Change:
    """How a lesion has changed since the prior study, going by the pixels of both."""

    kind: ChangeKind
    prior_volume_ml: float | None = None
    """Comparable with the lesion's own `volume_ml`: that volume, times the ratio of then to now at matched
    resolution. So it may differ from what the prior's result said. 0 if new; None if not compared."""
    prior_number: int | None = None
    """The `number` of the prior's lesion that lies here, if one does."""
    registration: Registration | None = None
    """None if not compared."""
    reason: str | None = None
    """Why it was not compared: a phrase such as "outside the prior scan"."""
    marked_by_comparison: bool = False
    """Whether it is reported although its score is under the threshold: it is plainly new, or it was
    reported before and is followed."""
    rejected_before: bool = False
    """Whether it is unchanged from a mark that a reader rejected. Only a result document knows verdicts."""


@dataclass(frozen=True)
class ResolvedLesion:
    """A lesion that the prior reported, and whose place now looks normal."""

    prior_number: int
    prior_volume_ml: float
    centre_lps_mm: Point
    """Where it would lie in this scan. In a study's findings, that is the series `series_index`."""
    place: Place
    registration: Registration
    series_index: int = 0


@dataclass(frozen=True)
class Comparison:
    """What a comparison with a prior study says apart from each lesion's `change`."""

    refusal: str | None = None
    """Why the two were not compared: a phrase such as "the two scans show no vertebra in common". No lesion
    then has a `change`."""
    other_person: bool = False
    """Whether it was refused because the bones differ, rather than for want of bone to compare."""
    registrations: tuple[Registration | None, ...] = ()
    """For each of `Findings.vertebrae`; None for one that was not compared."""
    resolved: tuple[ResolvedLesion, ...] = ()
    remaining: tuple[int, ...] = ()
    """The numbers of the prior's lesions whose place is still sclerotic, marked now or not."""
    carried_levels: tuple[str, ...] = ()
    """The levels that this scan could not name, and that are named after the prior."""
    agreement: float = 0
    """How alike the two scans show the bone that agrees best: a correlation, 1 for the same pixels."""


@dataclass(frozen=True)
class Lesion:
    number: int
    score: float
    centre_lps_mm: Point
    """Always inside the outline."""
    outline: Outline
    """On the source's own voxels; never empty."""
    measurements: Measurements
    place: Place
    vertebra_index: int | None = None
    """Which of its scan's `Findings.vertebrae` it lies in; None if too little of that one is in view."""
    diffuse: bool = False
    """Whether it stands for all the sclerotic bone of one vertebra, in diffuse disease."""
    ivory: bool = False
    """Whether it is a focal lesion that fills its vertebra, and was found by that one's marrow."""
    change: Change | None = None
    """None with no prior, and where the comparison was refused."""

    def is_reported(self, threshold: float) -> bool:
        """Whether it is a finding, and not just a candidate that is kept for the reader."""
        return not self.score < threshold or bool(self.change and self.change.marked_by_comparison)

    @property
    def is_whole_vertebra(self) -> bool:
        """Such a lesion is found by a rule, so its score is no probability. It has no side and no part."""
        return self.diffuse or self.ivory


@dataclass(frozen=True)
class Candidate:
    """A 3D detection of tier 1. `score` is None where the committee dropped it."""

    centre_lps_mm: Point
    committee_score: float
    score: float | None
    view_scores: tuple[float, ...] = ()
    """The network's score for each random view, in the order drawn, before averaging and calibration."""


@dataclass(frozen=True)
class Vertebra:
    centre_lps_mm: Point
    level: str | None
    region: Region | None
    marrow_hu: float | None = None
    """The attenuation of the body's trabecular bone. None where it was not examined."""
    volume_ml: float | None = None
    """Of all the bone in which its lesions can lie. None where it was not examined."""


@dataclass(frozen=True)
class NotExamined:
    z_mm: Span
    reason: str


@dataclass(frozen=True)
class Findings:
    threshold: float
    model_version: str
    reason: str | None = None
    """Why the scan was not analysed; None when it was."""
    examined_z_mm: tuple[Span, ...] = ()
    not_examined: tuple[NotExamined, ...] = ()
    lesions: tuple[Lesion, ...] = ()
    """The candidates at or above the threshold, with vertebrae that are sclerotic as a whole in place of
    their fragments. Numbered from 1: the focal and then the diffuse, each from head to feet."""
    candidates: tuple[Candidate, ...] = ()
    detections: tuple[Candidate, ...] = field(default=(), compare=False, repr=False)
    """Tier 1's own answer, before the network's scores have joined any. Only evaluation reads it."""
    vertebrae: tuple[Vertebra, ...] = ()
    """From head to feet."""
    canal_lps_mm: tuple[Point, ...] = ()
    """The centre of the spinal canal on each examined section, from feet to head."""
    notes: tuple[str, ...] = ()
    """Sentences about the input that every result must state, such as lossy compression."""
    missing_images: tuple[str, ...] = ()
    """Sentences about images that were lost, refused or damaged. With any, the scan is incomplete."""
    seconds: dict[str, float] = field(default_factory=dict, compare=False)
    geometry: Geometry | None = field(default=None, compare=False, repr=False)
    """Where the voxels of the outlines lie in the patient."""
    neck_in_view: bool = False
    """Whether a whole cervical vertebra above C7 is in view. The neck is not examined."""
    examines_sacral_wings: bool = True
    """False in results stored by a version that left them out."""
    comparison: Comparison | None = None
    """None with no prior."""

    @property
    def outcome(self) -> Outcome:
        if self.reason is not None:
            return Outcome.NOT_ANALYSED
        return Outcome.FINDINGS if self.lesions else Outcome.NO_FINDINGS

    @property
    def pattern(self) -> Pattern | None:
        if not self.lesions:
            return None
        return "diffuse" if self.diffuse_lesions else "focal"

    @property
    def focal_lesions(self) -> tuple[Lesion, ...]:
        return tuple(lesion for lesion in self.lesions if not lesion.diffuse)

    @property
    def diffuse_lesions(self) -> tuple[Lesion, ...]:
        return tuple(lesion for lesion in self.lesions if lesion.diffuse)

    @property
    def total_volume_ml(self) -> float:
        return sum(lesion.measurements.volume_ml for lesion in self.lesions)

    @property
    def compared_volumes_ml(self) -> tuple[float, float] | None:
        """The total volume then and now, over the bone that both studies show. None if not compared."""
        if self.comparison is None or self.comparison.refusal:
            return None
        then_ml, now_ml = sum(each.prior_volume_ml for each in self.comparison.resolved), 0.0
        for lesion in self.lesions:
            if lesion.change and lesion.change.prior_volume_ml is not None:
                then_ml += lesion.change.prior_volume_ml
                now_ml += lesion.measurements.volume_ml
        return then_ml, now_ml

    @property
    def involved_percent(self) -> tuple[float | None, ...]:
        """The share of each of `vertebrae` that its lesions take up; None where it was not examined."""
        lesions_ml = [0.0] * len(self.vertebrae)
        for lesion in self.lesions:
            if lesion.vertebra_index is not None and lesion.vertebra_index < len(lesions_ml):
                lesions_ml[lesion.vertebra_index] += lesion.measurements.volume_ml
        return tuple(
            min(100.0, 100 * lesion_ml / vertebra.volume_ml) if vertebra.volume_ml else None
            for vertebra, lesion_ml in zip(self.vertebrae, lesions_ml, strict=True)
        )

    @property
    def examined_mm(self) -> float:
        return sum(high - low for low, high in self.examined_z_mm)
