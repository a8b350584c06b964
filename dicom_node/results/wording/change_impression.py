"""The impression of a result that was compared with a prior: what has changed comes first."""

from collections.abc import Iterator, Sequence

from dicom_node.results.result import Result
from dicom_node.results.wording.change import (
    HEALING,
    change_word,
    count_changes,
    earlier_lesions_left,
    has_grown,
    prior_date,
    resolved_lesions,
    trend_sentence,
    volume_change,
)
from dicom_node.results.wording.lesion import (
    described,
    number_and_level,
    remark_sentences,
    resolved_site,
)
from dicom_node.results.wording.levels import involved_levels, without_slivers
from dicom_node.results.wording.text import capitalised, counted, joined_by_and, listed, millilitres
from pipeline.findings import ChangeKind, Lesion
from pipeline.study.lesions import StudyLesion

_MOST_DESCRIBED = 4
"""Lesions are described one by one, a whole kind of change at a time, while there are no more than this."""
_MOST_NAMED = 4
"""More lesions than this in one sentence are given by their levels alone."""


def diffuse_change(result: Result) -> Iterator[str]:
    numbers = {lesion.number for lesion in without_slivers(result.findings.diffuse_lesions)}
    lesions = [lesion for lesion in result.lesions if lesion.number in numbers]
    words = {ChangeKind.LARGER: "more extensive", ChangeKind.SMALLER: "less extensive"}
    said = [
        f"{words.get(kind, change_word(kind))} {involved_levels(_of_kind(lesions, kind))}"
        for kind in count_changes(lesions)
    ]
    if said:
        yield f"Since {prior_date(result.document)} it is {listed(*said, between='; ')}."


def focal_changes(result: Result) -> Iterator[str]:
    """Yield a line for each lesion that is described, one for each other kind of change, and the remarks."""
    lesions = [lesion for lesion in result.lesions if not lesion.diffuse]
    shown = 0
    for kind in count_changes(lesions):
        group, lead = _of_kind(lesions, kind), capitalised(change_word(kind))
        # Beside lesions that have changed, the unchanged are only named.
        is_aside = kind is ChangeKind.UNCHANGED and shown > 0
        if not is_aside and (shown + len(group) <= _MOST_DESCRIBED or len(group) == 1):
            shown += len(group)
            yield from (f"{lead}: lesion {each.number}, {_described(result, each)}." for each in group)
            continue
        shown += len(group) * (not is_aside)
        line = f"{lead}: {_named(group)}."
        if not is_aside:
            largest = max(group, key=lambda lesion: lesion.measurements.volume_ml)
            line += f" The largest is lesion {largest.number}, {_described(result, largest)}."
        yield line
    yield from remark_sentences(lesions)


def closing(result: Result) -> Iterator[str]:
    """Yield what became of the prior's other lesions, the trend in total volume, and the caveat."""
    document, prior = result.document, result.document.prior
    if prior is None:
        return
    resolved = resolved_lesions(result.findings)
    if len(resolved) > _MOST_NAMED:
        yield f"Resolved: {len(resolved)} earlier lesions, {involved_levels(resolved)}."
    elif resolved:
        sites = [f"{resolved_site(each)}, {millilitres(each.prior_volume_ml)} ml" for each in resolved]
        if prior.has_result:
            names = (f"{each.prior_number} ({site})" for each, site in zip(resolved, sites, strict=True))
            yield f"Resolved: earlier lesion{'s' * (len(resolved) > 1)} {joined_by_and(names)}."
        else:
            yield f"Resolved: {counted(len(resolved), 'earlier lesion')} ({'; '.join(sites)})."
    leads = "Not compared on this scan", "Still there, but not marked separately on this scan"
    for lead, numbers in zip(leads, earlier_lesions_left(document), strict=True):
        if numbers:
            where = involved_levels([prior.lesions[number] for number in numbers])
            yield f"{lead}: {counted(len(numbers), 'earlier lesion')} {where}."
    if trend := trend_sentence(document):
        yield trend
    if any(map(has_grown, result.lesions)):
        yield HEALING


def _of_kind(lesions: Sequence[StudyLesion], kind: ChangeKind) -> list[StudyLesion]:
    return [lesion for lesion in lesions if lesion.change and lesion.change.kind is kind]


def _described(result: Result, lesion: StudyLesion) -> str:
    assert lesion.change
    has_changed_size = lesion.change.kind in (ChangeKind.LARGER, ChangeKind.SMALLER)
    aside = volume_change(lesion) if has_changed_size else lesion.change.reason
    return listed(described(result, lesion), aside, between="; ")


def _named(lesions: Sequence[Lesion]) -> str:
    if len(lesions) > _MOST_NAMED:
        return f"{len(lesions)} lesions, {involved_levels(lesions)}"
    return f"lesion{'s' * (len(lesions) > 1)} {joined_by_and(map(number_and_level, lesions))}"
