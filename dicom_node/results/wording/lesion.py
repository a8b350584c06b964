"""One lesion in words: its name, its site, its figures and what is remarked of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from dicom_node.results.document.findings_codec import score_of
from dicom_node.results.document.result_document import name_series
from dicom_node.results.result import Result
from dicom_node.results.wording.change import change_word, lesion_change
from dicom_node.results.wording.levels import REGION_NAMES, involved_levels
from dicom_node.results.wording.text import (
    capitalised,
    joined_by_and,
    listed,
    millilitres,
    percent,
    plain,
    share,
)
from pipeline.findings import Findings, Lesion, Place, ResolvedLesion
from pipeline.study.lesions import StudyLesion

_MOST_NUMBERED = 4
"""A remark on more lesions than this gives their levels, and leaves their numbers to the table."""


@dataclass(frozen=True)
class Remark:
    label: str
    """A few words, for a list or a legend."""
    sign: str
    """What stands for it in a table."""
    of_one: str
    of_several: str


_POSTERIOR_WALL = Remark(
    "reaches posterior wall", "\N{DAGGER}", "reaches the posterior wall", "reach the posterior wall"
)
_WEAR = "where degenerative change can look similar"
_BORDERS = {
    "endplate": Remark(
        "at an endplate", "\N{DOUBLE DAGGER}", f"lies at an endplate, {_WEAR}", f"lie at an endplate, {_WEAR}"
    ),
    "joint": Remark(
        "at a joint", "\N{SECTION SIGN}", f"lies at a joint, {_WEAR}", f"lie at a joint, {_WEAR}"
    ),
}
_EITHER_BORDER = replace(_BORDERS["joint"], of_several=f"lie at an endplate or a joint, {_WEAR}")
_BONE_ISLAND = Remark(
    "bone island?",
    "*",
    "is small and dense throughout, like a bone island",
    "are small and dense throughout, like bone islands",
)
# Results stored without a craniocaudal size set the flag by attenuation alone, even by the maximum.
_DENSE = Remark(
    "bone island?", "*", "is dense enough to be a bone island", "are dense enough to be bone islands"
)
_REJECTED = Remark(
    "rejected before",
    "\N{PILCROW SIGN}",
    "was rejected by a reader before and has not changed",
    "were rejected by a reader before and have not changed",
)
_BY_COMPARISON = Remark(
    "found by comparison",
    "\N{GREEK CAPITAL LETTER DELTA}",
    "was found only by comparing the two scans",
    "were found only by comparing the two scans",
)
_OF_CHANGE = (_REJECTED, _BY_COMPARISON)


def remarks(lesion: Lesion) -> list[Remark]:
    """What is remarked of a lesion. A whole sclerotic vertebra reaches every wall, which is not said."""
    change = lesion.change
    of_change = [_REJECTED] if change and change.rejected_before else []
    if change and change.marked_by_comparison and change.prior_number is None:
        of_change.append(_BY_COMPARISON)
    if lesion.is_whole_vertebra:
        return of_change
    place, measured = lesion.place, lesion.measurements
    said = [_POSTERIOR_WALL] * place.reaches_back_wall
    if place.borders:
        said.append(_BORDERS[place.borders])
    if measured.possible_bone_island:
        said.append(_DENSE if measured.craniocaudal_mm is None else _BONE_ISLAND)
    return said + of_change


def lesions_by_remark(lesions: Sequence[Lesion]) -> dict[Remark, list[Lesion]]:
    """Each remark that is made, with the lesions that it is about. Endplates and joints share one."""
    order = [_POSTERIOR_WALL, _EITHER_BORDER, *_BORDERS.values(), _BONE_ISLAND, _DENSE, *_OF_CHANGE]
    about = {remark: [lesion for lesion in lesions if remark in remarks(lesion)] for remark in order}
    if all(about[remark] for remark in _BORDERS.values()):
        either = about.pop(_BORDERS["endplate"]) + about.pop(_BORDERS["joint"])
        about[_EITHER_BORDER] = sorted(either, key=lambda lesion: lesion.number)
    return {remark: found for remark, found in about.items() if found}


def level(place: Place) -> str:
    return place.level or REGION_NAMES.get(place.region, "level uncertain")


def side_and_part(lesion: Lesion) -> str:
    """Such as "left pedicle". A spinous process has no side, and neither has a whole vertebra."""
    if lesion.is_whole_vertebra:
        return "diffuse sclerosis" if lesion.diffuse else "ivory vertebra"
    return _side_and_part(lesion.place)


def _side_and_part(place: Place) -> str:
    return place.site if place.site == "spinous process" else f"{place.side} {place.site or place.part}"


def site(lesion: Lesion) -> str:
    """A lesion's site in words, such as "T12, left body" or "T12, diffuse sclerosis"."""
    place = lesion.place
    if place.site == "sacral wing" and not place.level and not lesion.is_whole_vertebra:
        return side_and_part(lesion)
    return f"{level(place)}, {side_and_part(lesion)}"


def resolved_site(lesion: ResolvedLesion) -> str:
    return f"{level(lesion.place)}, {_side_and_part(lesion.place)}"


def lesion_name(lesion: Lesion) -> str:
    """What every object calls it. No two lesions of a result share a name."""
    if not lesion.diffuse:
        return f"Lesion {lesion.number}"
    unnamed = listed(lesion.place.region, f"vertebra, mark {lesion.number}", between=" ")
    return f"Diffuse sclerosis: {lesion.place.level or unnamed}"


def lesion_label(lesion: Lesion) -> str:
    """A lesion's name and site, in at most 64 characters."""
    if lesion.diffuse:
        return lesion_name(lesion)
    place = lesion.place
    known = place.level or (place.site != "sacral wing" and place.region) or ""
    flag = f", {_BONE_ISLAND.label}" if lesion.measurements.possible_bone_island else ""
    change = f" ({change_word(lesion.change.kind)})" if lesion.change else ""
    return plain(f"{lesion_name(lesion)}{change}: {known} {side_and_part(lesion)}{flag}")


def lesion_image(result: Result, lesion: StudyLesion) -> str:
    images = result.images_of(lesion)
    return f"{name_series([images.series_number])}, {images.name(lesion.measurements.key_slice)}"


def described(result: Result, lesion: StudyLesion) -> str:
    return f"{site(lesion)}, {size(lesion)} ({lesion_image(result, lesion)})"


def diameters(lesion: Lesion) -> str:
    """Long axis by short axis by craniocaudal size, where that is known; without the unit."""
    return " x ".join(map(str, _whole_mm(lesion)))


def size(lesion: Lesion) -> str:
    long_mm, short_mm, *craniocaudal_mm = _whole_mm(lesion)
    return listed(f"{long_mm} x {short_mm} mm", *(f"{mm} mm craniocaudal" for mm in craniocaudal_mm))


def _whole_mm(lesion: Lesion) -> list[int]:
    measured = lesion.measurements
    sizes_mm = measured.long_axis_mm, measured.short_axis_mm, measured.craniocaudal_mm
    # Halves go up, as in the console. Five slices of 2.5 mm are common, and `round` would give 12.
    return [max(1, int(mm + 0.5)) for mm in sizes_mm if mm is not None]


def lesion_figures(findings: Findings, lesion: Lesion) -> str:
    measured, score = lesion.measurements, score_of(lesion)
    volume, mean = f"{millilitres(measured.volume_ml)} ml", f"mean {measured.mean_hu:.0f} HU"
    if lesion.diffuse:
        involved = None if lesion.vertebra_index is None else findings.involved_percent[lesion.vertebra_index]
        return listed(None if involved is None else f"{share(involved)} of the vertebra", volume, mean)
    certainty = "added by the reader" if score is None else f"probability {percent(score)}"
    maximum = f"maximum {measured.max_hu:.0f} HU"
    return listed(size(lesion), volume, mean, maximum, certainty if has_probability(lesion) else None)


def has_probability(lesion: Lesion) -> bool:
    """False where a rule or the comparison made the mark, so that its score says nothing of it."""
    return not (lesion.is_whole_vertebra or (lesion.change and lesion.change.marked_by_comparison))


def probability(lesion: Lesion) -> str:
    """For a table's column."""
    if not has_probability(lesion):
        return "-"
    return "added" if score_of(lesion) is None else percent(lesion.score)


def remarks_on_it(lesion: Lesion) -> str | None:
    """The remarks as sentences that follow one about this lesion."""
    subjects = (_POSTERIOR_WALL, *_BORDERS.values()), (_BONE_ISLAND, _DENSE), _OF_CHANGE
    sentences = [[remark.of_one for remark in remarks(lesion) if remark in each] for each in subjects]
    return " ".join(f"It {' and '.join(said)}." for said in sentences if said) or None


def lesion_sentence(result: Result, lesion: StudyLesion) -> str:
    """All that is known of a lesion."""
    name = lesion_name(lesion) if lesion.diffuse else f"{lesion_name(lesion)}: {site(lesion)}"
    stated = f"{name} ({lesion_image(result, lesion)}), {lesion_figures(result.findings, lesion)}."
    change = lesion_change(result.document, lesion)
    return listed(stated, change and f"{capitalised(change)}.", remarks_on_it(lesion), between=" ")


def remark_sentences(lesions: Sequence[Lesion]) -> Iterator[str]:
    """Yield a sentence for each remark that is made, which names the lesions that it is about."""
    for remark, about in lesions_by_remark(lesions).items():
        if len(about) > _MOST_NUMBERED:
            yield f"{len(about)} lesions, {involved_levels(about)}, {remark.of_several}."
        else:
            names = joined_by_and(map(number_and_level, about))
            yield (
                f"Lesion {names} {remark.of_one}."
                if len(about) == 1
                else f"Lesions {names} {remark.of_several}."
            )


def number_and_level(lesion: Lesion) -> str:
    known = lesion.place.level or lesion.place.region
    return f"{lesion.number} ({known})" if known else str(lesion.number)
