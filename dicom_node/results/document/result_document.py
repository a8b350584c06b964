"""The result document: all that a study's result says. Its objects and its JSON are drawn from it."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from enum import StrEnum
from functools import cache, cached_property
from importlib.metadata import version
from itertools import combinations
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import numpy as np
from numpy.typing import ArrayLike

from dicom_node.config.object_kinds import ObjectKind
from dicom_node.reading.headers.character_set import attributes_of
from dicom_node.reading.source import Source
from dicom_node.results.document import findings_codec as codec
from dicom_node.results.document.patient_and_study import StudyAttributes, identity_of
from dicom_node.results.document.prior import Prior
from dicom_node.results.document.uids import uid_from
from pipeline.findings import ChangeKind, Findings, Lesion, NotExamined, Outcome, ResolvedLesion
from pipeline.imaging.geometry import Floats
from pipeline.lesions.bone_island import is_widespread, without_bone_island_flag
from pipeline.study.alignment import Alignment, may_overlap
from pipeline.study.lesions import SLACK_MM, StudyLesion, head_to_feet, numbered, points_of, slice_step_mm
from pipeline.study.spines import merge_spines, merged_vertebra_indices

if TYPE_CHECKING:
    from storage.records.results import StoredObject

FORMAT_VERSION = 2
FINDINGS_LOST = "its stored findings are damaged"
"""The reason in the document of a format 1 result of which only the patient and the UIDs could be read."""


@cache
def software_version() -> str:
    return version("spinecad")


class Verdict(StrEnum):
    ACCEPTED = "accepted"
    REJECTED = "rejected"


@dataclass(frozen=True, eq=False)
class SeriesFindings:
    series_uid: str
    series_number: int | None
    frame_of_reference_uid: str
    """Empty if the series has none."""
    findings: Findings

    @classmethod
    def of(cls, source: Source, findings: Findings) -> "SeriesFindings":
        header = attributes_of(source.dataset)
        series_uid, frame_uid = header.text("SeriesInstanceUID"), header.text("FrameOfReferenceUID")
        return cls(series_uid, header.integer("SeriesNumber"), frame_uid, findings)


@dataclass(frozen=True)
class SignOff:
    """The reader who signed a result off. With it the SR is verified and final."""

    reader: str
    """As "Family^Given" or in plain words."""
    organisation: str


@dataclass(frozen=True)
class Revision:
    """Says that a result replaces earlier ones, which an archive may still hold."""

    number: int
    """1 for the first replacement."""
    reason: str
    """A phrase such as "more images arrived"."""
    series_numbers: Sequence[int | None] = ()
    """The numbers of the series that the earlier results were made from."""
    marked_series_uids: Sequence[str] = ()
    """The series on which an earlier result outlined a lesion."""
    reports: Sequence[Sequence[str]] = ()
    """The study, series and SOP Instance UID of each earlier SR, oldest first."""


@dataclass(frozen=True, eq=False)
class ResultDocument:
    study: StudyAttributes
    series: tuple[SeriesFindings, ...]
    """Best first. Their vertebrae have the names that the series share; their lesions are in `proposals`."""
    alignments: tuple[Alignment, ...]
    proposals: tuple[StudyLesion, ...]
    """The reported lesions as `in_reading_order` gives them, then the others, most probable first."""
    overruled: tuple[int, ...] = ()
    """The indices of the series whose count of the vertebrae was dropped, as another contradicts it."""
    missing_from_study: tuple[str, ...] = ()
    """Sentences about lost, refused or damaged images, beside those in each series' findings."""
    prior: Prior | None = None
    """The study that it was compared with. Every mark then has a `change`, and `findings` a `comparison`."""
    not_compared: str | None = None
    """Why there is no `prior` although there may be an earlier CT: a phrase such as "the archive did not
    answer in time". None if no earlier CT is known."""
    prior_is_other_person: bool = False
    """Whether `not_compared` is because the earlier CT shows another person's bones."""
    added: tuple[StudyLesion, ...] = ()
    """The lesions that the reader added, numbered on from the proposals."""
    verdicts: Mapping[int, Verdict] = field(default_factory=dict)
    """By the number in `proposals` or `added`."""
    sign_off: SignOff | None = None
    revision: Revision | None = None
    tracking_uids: Mapping[int, str] = field(default_factory=dict)
    """By the number in `lesions`."""
    uid_seed: str = field(default_factory=lambda: uuid4().hex)
    recorded_uids: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The series and SOP Instance UID of each file of a format 1 result, whose UIDs came from no seed."""
    created_at: datetime = field(default_factory=lambda: datetime.now().astimezone())
    software_version: str = field(default_factory=software_version)

    @cached_property
    def lesions(self) -> tuple[StudyLesion, ...]:
        """What is reported, as `in_study` gives it. After a sign-off, what the reader accepted."""
        if self.sign_off is None:
            return self.in_study(lesion for lesion in self.proposals if lesion.is_reported(self.threshold))
        marks = self.proposals + self.added
        accepted = [mark for mark in marks if self.verdicts.get(mark.number) is Verdict.ACCEPTED]
        if is_widespread(accepted, len(accepted)):  # The reader may have added to them.
            accepted = list(map(without_bone_island_flag, accepted))
        return self.in_study(numbered(in_reading_order(accepted, self.alignments)))

    def in_study(self, marks: Iterable[StudyLesion]) -> tuple[StudyLesion, ...]:
        """The marks with a `vertebra_index` into the study's vertebrae, in place of their own series'."""
        merged = merged_vertebra_indices([each.findings for each in self.series], self.alignments)

        def index(mark: StudyLesion) -> int | None:
            seen = [(each.series_index, each.vertebra_index) for each in (mark, *mark.also_seen)]
            return next((merged[at, own] for at, own in seen if own is not None), None)

        return tuple(replace(mark, vertebra_index=index(mark)) for mark in marks)

    @cached_property
    def findings(self) -> Findings:
        """The study's findings, in the first series' coordinates. Each lesion keeps its own series'."""
        spine = merge_spines([each.findings for each in self.series], self.alignments)
        if comparison := spine.comparison:  # What a reader has marked again is not resolved.
            marked = [each.prior_number for each in comparison.resolved if self._is_marked(each)]
            resolved = tuple(each for each in comparison.resolved if each.prior_number not in marked)
            comparison = replace(comparison, resolved=resolved, remaining=(*comparison.remaining, *marked))
            spine = replace(spine, comparison=comparison)
        return replace(spine, lesions=self.lesions, notes=self.notes, missing_images=self.missing_images)

    def nearest_vertebra(self, series_index: int, point_lps_mm: ArrayLike) -> int:
        """The index of the study's vertebra whose centre is nearest to a point of one series."""
        centres = np.array([each.centre_lps_mm for each in self.findings.vertebrae])
        point = np.add(point_lps_mm, self.alignments[series_index].offset_lps_mm)
        return int(np.linalg.norm(centres - point, axis=1).argmin())

    @property
    def outcome(self) -> Outcome:
        return self.findings.outcome

    @property
    def reason(self) -> str | None:
        return self.series[0].findings.reason

    @property
    def threshold(self) -> float:
        return self.series[0].findings.threshold

    @property
    def model_version(self) -> str:
        return self.series[0].findings.model_version

    @property
    def not_examined(self) -> tuple[NotExamined, ...]:
        return self.findings.not_examined

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self._of_each_series(lambda findings: findings.notes), *self._notes_on_merging())

    @property
    def missing_images(self) -> tuple[str, ...]:
        """Sentences about all images that are known to be missing. With any, the result is incomplete."""
        of_series = self._of_each_series(lambda findings: findings.missing_images)
        return tuple(dict.fromkeys([*of_series, *self.missing_from_study]))

    def sop_uid(self, name: str) -> str:
        """The SOP Instance UID of the result's file of this name."""
        return self.recorded_uids[name][1] if name in self.recorded_uids else uid_from(self.uid_seed, name)

    def series_uid(self, kind: ObjectKind, series_index: int = 0) -> str:
        """The UID of the result's series of one kind. A SEG or GSPS has one for each source series."""
        stems = ("summary", "lesion") if kind is ObjectKind.PICTURES else (kind.value,)
        recorded = (uids[0] for name, uids in self.recorded_uids.items() if name.startswith(stems))
        return next(recorded, uid_from(self.uid_seed, "series", kind.value, series_index))

    def says_the_same_as(self, other: "ResultDocument") -> bool:
        """Whether both say the same of the same patient, whatever their UIDs, times and order of series."""
        return self._said() == other._said()

    def encode(self) -> str:
        stored = {name: getattr(self, name) for name in self.__dataclass_fields__}
        stored |= {
            "format_version": FORMAT_VERSION,
            "series": [
                vars(each) | {"findings": codec.findings_to_json(each.findings)} for each in self.series
            ],
            "alignments": [asdict(each) for each in self.alignments],
            "proposals": [codec.lesion_to_json(lesion) for lesion in self.proposals],
            "added": [codec.lesion_to_json(lesion) for lesion in self.added],
            "prior": self.prior and self.prior.to_json(),
            "sign_off": self.sign_off and asdict(self.sign_off),
            "revision": self.revision and asdict(self.revision),
            "created_at": self.created_at.isoformat(),
        }
        return codec.dump(stored)

    @classmethod
    def decode(cls, text: str) -> "ResultDocument":
        stored = json.loads(text)
        if (format_version := stored["format_version"]) != FORMAT_VERSION:
            raise ValueError(
                f"a result document of format {format_version} needs a later version of spinecad"
            )
        return cls(
            stored["study"],
            series=tuple(
                SeriesFindings(**each | {"findings": codec.findings_from_json(each["findings"])})
                for each in stored["series"]
            ),
            alignments=tuple(
                Alignment(each["group"], tuple(each["offset_lps_mm"]), tuple(each["movement_lps_mm"]))
                for each in stored["alignments"]
            ),
            proposals=tuple(map(codec.study_lesion_from_json, stored["proposals"])),
            overruled=tuple(stored["overruled"]),
            missing_from_study=tuple(stored["missing_from_study"]),
            prior=Prior.from_json(stored["prior"]) if stored.get("prior") else None,
            not_compared=stored.get("not_compared"),
            prior_is_other_person=stored.get("prior_is_other_person", False),
            added=tuple(map(codec.study_lesion_from_json, stored["added"])),
            verdicts={int(number): Verdict(verdict) for number, verdict in stored["verdicts"].items()},
            sign_off=stored["sign_off"] and SignOff(**stored["sign_off"]),
            revision=stored["revision"] and Revision(**stored["revision"]),
            tracking_uids={int(number): uid for number, uid in stored["tracking_uids"].items()},
            uid_seed=stored["uid_seed"],
            recorded_uids=stored["recorded_uids"],
            created_at=datetime.fromisoformat(stored["created_at"]),
            software_version=stored["software_version"],
        )

    def _is_marked(self, resolved: ResolvedLesion) -> bool:
        own = self.alignments[resolved.series_index]
        for lesion in self.lesions:
            other, findings = self.alignments[lesion.series_index], self.series[lesion.series_index].findings
            centre = np.add(resolved.centre_lps_mm, own.offset_lps_mm) - other.offset_lps_mm
            if own.group == other.group and lies_at(lesion, findings, centre):
                return True
        return False

    def _of_each_series(self, sentences_of: Callable[[Findings], Sequence[str]]) -> list[str]:
        """The sentences of all the series. With several series, each starts by naming those it applies to."""
        if len(self.series) == 1:
            return list(sentences_of(self.series[0].findings))
        numbers: dict[str, list[int | None]] = {}
        for each in self.series:
            for text in sentences_of(each.findings):
                numbers.setdefault(text, []).append(each.series_number)
        return [f"{name_series(own).capitalize()}: {text}" for text, own in numbers.items()]

    def _notes_on_merging(self) -> list[str]:
        notes = []
        if self.overruled:
            names = name_series([self.series[at].series_number for at in self.overruled])
            notes.append(f"The series count the vertebrae differently, so the count of {names} is not used.")
        for one, other in combinations(sorted({lesion.series_index for lesion in self.lesions}), 2):
            pair = self.series[one], self.series[other]
            apart = self.alignments[one].group != self.alignments[other].group
            if apart and may_overlap(pair[0].findings, pair[1].findings):
                names = name_series([each.series_number for each in pair]).capitalize()
                notes.append(f"{names} could not be aligned and may overlap: a lesion may be listed twice.")
        return notes

    def _said(self) -> tuple[Any, ...]:
        series = {}
        for at, each in enumerate(self.series):
            found = each.findings
            lesions = {
                (seen.centre_lps_mm, seen.measurements, seen.place, seen.diffuse, *_judged(lesion))
                for lesion in self.lesions
                for seen in lesion.on_series(at)
            }
            series[each.series_uid] = (
                (each.series_number, found.model_version, found.threshold, found.reason),
                (found.notes, found.missing_images, found.examined_z_mm, found.not_examined),
                found.neck_in_view,
                ([(vertebra.level, vertebra.region) for vertebra in found.vertebrae], lesions),
            )
        prior, comparison = self.prior, self.findings.comparison
        compared = (
            prior and (prior.study_uid, prior.study_date, prior.lesions, list(prior.earlier_dates)),
            comparison and [each.prior_number for each in comparison.resolved],
            self.not_compared,
        )
        missing = set(self.missing_from_study)
        return identity_of(self.study), series, len(self.lesions), missing, compared, self.sign_off


@dataclass(frozen=True, eq=False)
class EarlierResult:
    document: ResultDocument
    objects: Sequence["StoredObject"]


def in_reading_order(lesions: Iterable[StudyLesion], alignments: Sequence[Alignment]) -> list[StudyLesion]:
    """As `head_to_feet`, but compared focal lesions go by their change first, starting with the new."""

    def rank(lesion: StudyLesion) -> tuple[bool, int]:
        change = None if lesion.diffuse else lesion.change
        return lesion.diffuse, list(ChangeKind).index(change.kind) if change else 0

    return sorted(head_to_feet(lesions, alignments), key=rank)


def lies_at(lesion: Lesion, findings: Findings, point_lps_mm: Floats) -> bool:
    """Whether a lesion's outline comes as near to a point of its series as two scans can be aligned."""
    away_mm = np.linalg.norm(points_of(lesion, findings) - point_lps_mm, axis=1).min()
    return bool(away_mm <= max(SLACK_MM, slice_step_mm(findings)))


def _judged(lesion: StudyLesion) -> tuple[Any, ...]:
    change = lesion.change
    return codec.score_of(lesion), change and (change.kind, change.prior_number, change.rejected_before)


def name_series(numbers: Sequence[int | None]) -> str:
    """Name series by their numbers, such as "series 2" or "series 2, 3 and 5"."""
    known = [str(number) for number in sorted({number for number in numbers if number is not None})]
    if not known:
        return "unnumbered series"
    *others, last = known + ["unnumbered series"] * (None in numbers)
    return f"series {', '.join(others)} and {last}" if others else f"series {last}"
