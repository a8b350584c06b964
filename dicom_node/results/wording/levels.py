"""Naming vertebrae in few words: those that were examined, and those that are involved."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress, groupby

from dicom_node.results.document.prior import PriorLesion
from dicom_node.results.wording.text import counted, joined_by_and
from pipeline.findings import Findings, Lesion, Place, ResolvedLesion, Vertebra
from pipeline.study.alignment import LEVELS, REGIONS

REGION_NAMES: dict[str | None, str] = {
    "cervical": "cervical spine",
    "thoracic": "thoracic spine",
    "lumbar": "lumbar spine",
    "sacral": "sacrum",
}
_MOST_RANGES = 3


def covered_levels(findings: Findings, *, in_prose: bool = False) -> list[str]:
    """Names for what was examined, the fullest first: such as "T1-T9, L1-L5", "parts of T1-L5", "380 mm".

    A vertebra counts if its centre was examined. A range never runs across a stretch that was not.
    """

    def name(vertebra: Vertebra) -> str:
        in_full = in_prose or vertebra.region == "sacral"
        return vertebra.level or (REGION_NAMES.get(vertebra.region) if in_full else vertebra.region) or ""

    def span(run: Sequence[Vertebra]) -> str:
        return (" to " if in_prose else "-").join(dict.fromkeys([name(run[0]), name(run[-1])]))

    runs = [
        [each for each in findings.vertebrae if low <= each.centre_lps_mm[2] <= high and name(each)]
        for low, high in sorted(findings.examined_z_mm, reverse=True)
    ]
    runs = [run for run in runs if run]
    vertebrae = [vertebra for run in runs for vertebra in run]
    length = f"{findings.examined_mm:.0f} mm"
    if not any(vertebra.level for vertebra in vertebrae):
        # A region's name alone would suggest that all of it was examined.
        regions = " and ".join(dict.fromkeys(str(vertebra.region) for vertebra in vertebrae))
        return [f"{length} of {regions} spine" if regions else f"{length} of spine", length]
    ranges = list(dict.fromkeys(map(span, runs)))
    names = [", ".join(ranges)] if len(ranges) == len(runs) <= _MOST_RANGES else []
    named = span([vertebra for vertebra in vertebrae if vertebra.level])
    return [*names, named if len(runs) == 1 else f"parts of {named}", length]


def levels_examined(findings: Findings) -> str | None:
    """What was examined, such as "T10-L3" or "240 mm of thoracic spine"; None if nothing was."""
    return covered_levels(findings)[0] if findings.examined_z_mm else None


def involved_levels(lesions: Sequence[Lesion | ResolvedLesion | PriorLesion]) -> str:
    """Every level that holds one of the lesions, such as "in T3, T7 to T9 and the sacrum"."""
    places = [lesion.place for lesion in lesions]
    names = _ranges(places, " to ")
    if unnamed := [place for place in places if not _is_named(place)]:
        levels = "level" if len(unnamed) == 1 else "levels"
        regions = [region for region in REGION_NAMES if any(place.region == region for place in unnamed)]
        if all(place.region for place in unnamed):
            names.append(f"the {joined_by_and(map(str, regions))} spine ({levels} uncertain)")
        else:
            names.append(f"{'a vertebra' if len(unnamed) == 1 else 'vertebrae'} of uncertain level")
    is_one_range = len(names) == 1 and " to " in names[0]
    return f"{'at every level from' if is_one_range else 'in'} {joined_by_and(names)}"


def without_slivers(lesions: Sequence[Lesion]) -> Sequence[Lesion]:
    """Diffuse lesions, without those in the nameless sliver of a vertebra that most scans end in."""
    return [each for each in lesions if each.vertebra_index is not None or each.place.level] or lesions


def diffuse_levels(findings: Findings, *, in_prose: bool = False) -> str | None:
    """Where sclerosis is diffuse, short enough for a title: such as "T1-L5", or else "14 vertebrae"."""
    if not (places := [lesion.place for lesion in without_slivers(findings.diffuse_lesions)]):
        return None
    return _in_few_words(places, in_prose=in_prose)


def compared_levels(findings: Findings) -> str:
    """The vertebrae that were compared with the prior: such as "T10 to L3", or else "6 vertebrae"."""
    registrations = findings.comparison.registrations if findings.comparison else ()
    return _in_few_words(list(compress(findings.vertebrae, registrations)), in_prose=True)


def _in_few_words(places: Sequence[Place | Vertebra], *, in_prose: bool) -> str:
    ranges = _ranges(places, " to " if in_prose else "-")
    if not 0 < len(ranges) <= _MOST_RANGES or not all(map(_is_named, places)):
        return counted(len(places), "vertebra")
    return (joined_by_and(ranges) if in_prose else ", ".join(ranges)).replace("the ", "")


def _is_named(place: Place | Vertebra) -> bool:
    return bool(place.level) or place.region == "sacral"


def _ranges(places: Sequence[Place | Vertebra], between: str) -> list[str]:
    """The named levels from head to feet. Three or more in a row become a range."""
    names = {LEVELS.index(place.level): place.level for place in places if place.level}
    if any(place.region == "sacral" and not place.level for place in places):
        top = REGIONS.index("sacral")
        names = {number: name for number, name in names.items() if number < top} | {top: "the sacrum"}
    ranges = []
    for _, numbered in groupby(enumerate(sorted(names)), key=lambda each: each[1] - each[0]):
        run = [names[number] for _, number in numbered]
        ranges += run if len(run) < 3 else [f"{run[0]}{between}{run[-1]}"]
    return ranges


@dataclass(frozen=True)
class VertebraRow:
    """A line of the table of vertebrae."""

    index: int
    """In `Findings.vertebrae`."""
    name: str
    """Its level, or else its region, or "?"."""
    vertebra: Vertebra
    involved_percent: float
    left_out_of_comparison: bool


def vertebra_rows(findings: Findings) -> list[VertebraRow]:
    """The vertebrae that were examined and measured, from head to feet."""
    comparison = findings.comparison
    left_out = {at for at, each in enumerate(comparison.registrations if comparison else ()) if each is None}
    return [
        VertebraRow(at, vertebra.level or vertebra.region or "?", vertebra, involved, at in left_out)
        for at, (vertebra, involved) in enumerate(
            zip(findings.vertebrae, findings.involved_percent, strict=True)
        )
        if involved is not None
    ]
