"""Each lesion of a study once, however many of its series show it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from pipeline.findings import Change, Findings, Lesion
from pipeline.imaging.geometry import Floats
from pipeline.study.alignment import Alignment
from pipeline.study.spines import same_vertebrae

# How far a lesion may seem to move between two breath-holds, beyond what the vertebrae show.
SLACK_MM = 3
# Two outlines show one lesion if this share of the smaller lies on the larger, give or take the slack.
SAME_SHARE = 0.5
# Outlines of one lesion whose volumes differ by more than this factor are not equally good.
ALIKE_RATIO = 2


@dataclass(frozen=True)
class StudyLesion(Lesion):
    """A lesion of a study. Its centre, outline and measurements are those on one of the study's series."""

    series_index: int = 0
    also_seen: tuple["StudyLesion", ...] = ()
    """The same lesion as other series outline it."""

    @classmethod
    def on(cls, series_index: int, lesion: Lesion) -> "StudyLesion":
        return replace(cls(**vars(lesion)), series_index=series_index)

    def on_series(self, series_index: int) -> list["StudyLesion"]:
        """Its outlines on a series, each with this lesion's number. A series may see it in pieces."""
        seen = (self, *self.also_seen)
        return [replace(each, number=self.number) for each in seen if each.series_index == series_index]


def points_of(lesion: Lesion, findings: Findings) -> Floats:
    """The centres of a lesion's voxels, or only its own centre if the series' geometry is not known."""
    if findings.geometry is None:
        return np.array([lesion.centre_lps_mm], dtype=float)
    return lesion.outline.points_lps_mm(findings.geometry)


def slice_step_mm(findings: Findings) -> float:
    return findings.geometry.spacing_zyx_mm[0] if findings.geometry else 0


@dataclass(frozen=True, eq=False)
class AlignedLesion:
    """A lesion with what is needed to compare it with one on another series."""

    lesion: StudyLesion
    findings: Findings
    alignment: Alignment

    @cached_property
    def points_mm(self) -> Floats:
        """Its voxels in the first series' coordinates, thinned to at most one in each cube of 2 mm."""
        points = points_of(self.lesion, self.findings) + self.alignment.offset_lps_mm
        return points[np.unique(points // 2 @ (1, 2**12, 2**24), return_index=True)[1]]

    @cached_property
    def box_mm(self) -> Floats:
        return np.stack([self.points_mm.min(axis=0), self.points_mm.max(axis=0)])

    @property
    def volume_ml(self) -> float:
        return self.lesion.measurements.volume_ml

    @property
    def is_reported(self) -> bool:
        return self.lesion.is_reported(self.findings.threshold)

    @property
    def is_compared(self) -> bool:
        return bool(self.lesion.change and self.lesion.change.registration)

    @property
    def is_diffuse_vertebra(self) -> bool:
        """Whether it stands for a listed vertebra, by which it is matched rather than by its outline."""
        return self.lesion.diffuse and self.lesion.vertebra_index is not None

    @cached_property
    def is_cut(self) -> bool:
        """Whether it reaches an end of the stretch examined, and so may go on beyond it."""
        low, high = self.box_mm[:, 2] - self.alignment.offset_lps_mm[2]
        margin = slice_step_mm(self.findings) + 1
        return not any(
            start + margin < low and high < end - margin for start, end in self.findings.examined_z_mm
        )

    def is_alike_in_size(self, other: "AlignedLesion") -> bool:
        return max(self.volume_ml, other.volume_ml) <= ALIKE_RATIO * min(self.volume_ml, other.volume_ml)

    def apart_mm(self, other: "AlignedLesion") -> float | None:
        """How far the smaller outline lies from the larger on average; None unless they are one lesion."""
        if self.alignment.group != other.alignment.group:
            return None
        small, large = sorted((self, other), key=lambda each: each.volume_ml)
        slack_mm = SLACK_MM + max(slice_step_mm(self.findings), slice_step_mm(other.findings)) / 2
        moved = np.subtract(small.alignment.movement_lps_mm, large.alignment.movement_lps_mm)
        apart = []
        # The measured movement can be wrong, where one series misplaces a disc.
        for shift in (np.zeros(3), moved):
            low, high = small.box_mm + shift
            if np.all(low < large.box_mm[1] + slack_mm) and np.all(high > large.box_mm[0] - slack_mm):
                points = small.points_mm[:: len(small.points_mm) // 100 + 1] + shift
                distances = np.linalg.norm(points[:, None] - large.points_mm, axis=-1).min(axis=1)
                if np.mean(distances <= slack_mm) >= SAME_SHARE:
                    apart.append(float(distances.mean()))
        return min(apart, default=None)


def merge_lesions(series: Sequence[Findings], alignments: Sequence[Alignment]) -> list[StudyLesion]:
    """Each lesion once, with its best outline and its highest score. They are not yet numbered."""
    seen = [
        AlignedLesion(lesion, series[lesion.series_index], alignments[lesion.series_index])
        for lesion in _diffuse_once(series, alignments)
    ]
    matches: dict[AlignedLesion, dict[AlignedLesion, float]] = {each: {} for each in seen}
    poor = set()
    for one, other in combinations(seen, 2):
        apart = one.lesion.series_index != other.lesion.series_index
        apart &= not (one.is_diffuse_vertebra and other.is_diffuse_vertebra)
        if apart and (apart_mm := one.apart_mm(other)) is not None:
            matches[one][other] = matches[other][one] = apart_mm
            if not one.is_alike_in_size(other):
                poor.add(_poorer(one, other))

    def rank(each: AlignedLesion) -> tuple[bool, bool, bool, bool, float, int]:
        is_cut = bool(matches[each]) and each.is_cut
        return (
            not each.is_diffuse_vertebra,
            each in poor,
            not each.is_compared,
            is_cut,
            -each.volume_ml * is_cut,
            each.lesion.series_index,
        )

    kept: dict[AlignedLesion, list[StudyLesion]] = {}
    for each in sorted(seen, key=rank):
        if known := [other for other in matches[each] if other in kept]:
            kept[min(known, key=matches[each].__getitem__)].append(each.lesion)
        else:
            kept[each] = []
    return [_joined(best.lesion, others) for best, others in kept.items()]


def _diffuse_once(series: Sequence[Findings], alignments: Sequence[Alignment]) -> list[StudyLesion]:
    """All the series' lesions, with those of a vertebra that has diffuse sclerosis made into one."""
    lesions = [StudyLesion.on(at, lesion) for at, each in enumerate(series) for lesion in each.lesions]
    if len(series) == 1 or not any(lesion.diffuse for lesion in lesions):
        return lesions
    kept = [lesion for lesion in lesions if lesion.vertebra_index is None]
    for views in same_vertebrae(series, alignments):
        own = [each for view in views for each in lesions if (each.series_index, each.vertebra_index) == view]
        diffuse, focal = [each for each in own if each.diffuse], [each for each in own if not each.diffuse]
        # The diffuse outline may be a sliver at the end of its series, and another series show far more.
        best = series[views[0][0]]
        in_best_ml = sum(
            each.measurements.volume_ml
            for each in focal
            if each.series_index == views[0][0] and each.is_reported(best.threshold)
        )
        if diffuse and diffuse[0].measurements.volume_ml * ALIKE_RATIO >= in_best_ml:
            kept.append(_joined(diffuse[0], diffuse[1:]))
        else:
            kept += focal
    return kept


def _poorer(one: AlignedLesion, other: AlignedLesion) -> AlignedLesion:
    """The poorer of two outlines: the smaller, unless it is not cut and only it reaches the threshold."""
    small, large = sorted((one, other), key=lambda each: each.volume_ml)
    return large if small.is_reported and not large.is_reported and not small.is_cut else small


def _joined(best: StudyLesion, others: Sequence[StudyLesion]) -> StudyLesion:
    named = next((each.place for each in (best, *others) if each.place.level), best.place)
    return replace(
        best,
        score=max(each.score for each in (best, *others)),
        place=replace(best.place, level=named.level, region=named.region),
        change=_joined_change(best, others),
        also_seen=(*best.also_seen, *others),
    )


def _joined_change(best: StudyLesion, others: Sequence[StudyLesion]) -> Change | None:
    """The change of the best outline, whose series its registration and its volume belong to."""
    if best.change is None:
        return None
    changes = [each.change for each in (best, *others) if each.change]
    return replace(
        best.change,
        prior_number=next((each.prior_number for each in changes if each.prior_number is not None), None),
        marked_by_comparison=any(each.marked_by_comparison for each in changes),
    )


def with_shared_level(lesion: Lesion, findings: Findings, *, overruled: bool) -> Lesion:
    """The lesion with the name that its vertebra has in `findings`, after `share_levels`."""
    if lesion.vertebra_index is not None and lesion.vertebra_index < len(findings.vertebrae):
        vertebra = findings.vertebrae[lesion.vertebra_index]
        return replace(lesion, place=replace(lesion.place, level=vertebra.level, region=vertebra.region))
    return replace(lesion, place=replace(lesion.place, level=None, region=None)) if overruled else lesion


def head_to_feet(lesions: Iterable[StudyLesion], alignments: Sequence[Alignment]) -> list[StudyLesion]:
    """The focal lesions and then the diffuse, each from head to feet, so that the focal count from 1."""

    def position(lesion: StudyLesion) -> list[float]:
        return np.add(lesion.centre_lps_mm, alignments[lesion.series_index].offset_lps_mm).tolist()[::-1]

    return sorted(lesions, key=lambda lesion: (not lesion.diffuse, position(lesion)), reverse=True)


def numbered(lesions: Iterable[StudyLesion]) -> tuple[StudyLesion, ...]:
    return tuple(replace(lesion, number=number) for number, lesion in enumerate(lesions, 1))
