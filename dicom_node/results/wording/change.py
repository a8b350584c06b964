"""What has changed since the prior, in words. None of them names a category of response."""

from collections import Counter
from collections.abc import Sequence

from dicom_node.results.document.prior import name_prior, written_date
from dicom_node.results.document.result_document import ResultDocument
from dicom_node.results.document.trend import volume_trend
from dicom_node.results.wording.levels import compared_levels, vertebra_rows
from dicom_node.results.wording.text import counted, joined_by_and, listed, millilitres, sentence
from pipeline.findings import GROWING, ChangeKind, Findings, Lesion, ResolvedLesion

HEALING = "Healing under treatment can also add sclerosis; no response category is assigned."


def change_word(kind: ChangeKind) -> str:
    return kind.replace("_", " ")


def count_changes(lesions: Sequence[Lesion]) -> dict[ChangeKind, int]:
    """How many lesions there are of each kind that occurs, starting with the new."""
    counts = Counter(lesion.change.kind for lesion in lesions if lesion.change)
    return {kind: counts[kind] for kind in ChangeKind if counts[kind]}


def has_grown(lesion: Lesion) -> bool:
    return lesion.change is not None and lesion.change.kind in GROWING


def resolved_lesions(findings: Findings) -> tuple[ResolvedLesion, ...]:
    return findings.comparison.resolved if findings.comparison else ()


def prior_date(document: ResultDocument) -> str:
    """What follows "since": the prior's date, if it has one."""
    return (document.prior and written_date(document.prior.study_date)) or "the prior scan"


def change_summary(document: ResultDocument, findings: Findings | None = None) -> str | None:
    """Such as "2 new, 1 larger, 4 unchanged since 2026-03-01". None if there is no comparison.

    `findings` replaces the document's own, to count only some of its lesions.
    """
    if document.prior is None:
        return None
    earlier = None if findings else earlier_left_out(document)
    findings = findings or document.findings
    compared, left_out = change_counts(findings)
    if not (findings.lesions or compared):
        compared = "none new" + f" in {compared_levels(findings)}" * _is_compared_in_part(findings)
    if not compared:
        return listed(f"{left_out} with {name_prior(document.prior.study_date)}", earlier, between="; ")
    return listed(f"{compared} since {prior_date(document)}", listed(left_out, earlier), between="; ")


def _is_compared_in_part(findings: Findings) -> bool:
    left_out = any(row.left_out_of_comparison for row in vertebra_rows(findings))
    return bool(left_out or findings.not_examined or findings.missing_images)


def earlier_left_out(document: ResultDocument) -> str:
    """Such as "2 earlier lesions not compared". Those still there are counted only if nothing is marked."""
    unseen, remaining = earlier_lesions_left(document)
    left = {"not compared": unseen, "still there": [] if document.lesions else remaining}
    return listed(
        *(f"{counted(len(each), 'earlier lesion')} {state}" for state, each in left.items() if each)
    )


def change_counts(findings: Findings) -> tuple[str, str]:
    """What was compared, such as "2 new, 1 resolved", and what was not. Either may be empty."""
    focal, diffuse = count_changes(findings.focal_lesions), count_changes(findings.diffuse_lesions)
    left_focal, left_diffuse = (each.pop(ChangeKind.NOT_COMPARED, 0) for each in (focal, diffuse))
    counts = [f"{count} {kind}" for kind, count in focal.items()]
    if resolved := resolved_lesions(findings):
        counts.append(f"{len(resolved)} resolved")
    left_out = [str(left_focal) + " focal" * bool(findings.diffuse_lesions)] * bool(left_focal)
    said = listed(*counts)
    if findings.diffuse_lesions:
        of_diffuse = f"diffuse sclerosis {_direction(diffuse)}" if diffuse else None
        said = listed(of_diffuse, said and f"focal: {said}", between="; ")
    if left_diffuse:
        left_out.append(counted(left_diffuse, "vertebra") if diffuse else "diffuse sclerosis")
    return said, f"{joined_by_and(left_out)} not compared" if left_out else ""


def _direction(counts: dict[ChangeKind, int]) -> str:
    more, less = any(kind in counts for kind in GROWING), ChangeKind.SMALLER in counts
    if more:
        return "partly increased, partly decreased" if less else "increased"
    return "decreased" if less else "unchanged"


def earlier_lesions_left(document: ResultDocument) -> tuple[list[int], list[int]]:
    """The prior's lesions that no mark continues and that are not resolved, by their numbers there.

    First come those that were not compared, and then those whose place is still sclerotic.
    """
    comparison = document.findings.comparison
    if document.prior is None or comparison is None:
        return [], []
    # A mark that the reader rejected has been accounted for too.
    marks = (*document.lesions, *(mark for mark in document.proposals if mark.number in document.verdicts))
    known = {mark.change.prior_number for mark in marks if mark.change}
    known |= {each.prior_number for each in comparison.resolved}
    left = [number for number in document.prior.lesions if number not in known]
    remaining = [number for number in left if number in comparison.remaining]
    return [number for number in left if number not in remaining], remaining


def earlier_number(document: ResultDocument, lesion: Lesion | ResolvedLesion) -> int | None:
    """The lesion's number in the prior's result, if there is such a result and it reported the lesion."""
    known = lesion if isinstance(lesion, ResolvedLesion) else lesion.change
    return known.prior_number if known and document.prior and document.prior.has_result else None


def was_lesion(document: ResultDocument, lesion: Lesion | ResolvedLesion) -> str | None:
    number = earlier_number(document, lesion)
    return f"was lesion {number}" if number else None


def lesion_change(document: ResultDocument, lesion: Lesion) -> str | None:
    """Such as "larger, from 1.2 to 2.8 ml; was lesion 3". None if there is no comparison."""
    change = lesion.change
    if change is None:
        return None
    said = change_word(change.kind)
    if change.kind is ChangeKind.NOT_COMPARED:
        said = listed(said, change.reason, between=": ")
    elif change.kind in (ChangeKind.LARGER, ChangeKind.SMALLER):
        said += f", {volume_change(lesion)}"
    return listed(said, None if lesion.diffuse else was_lesion(document, lesion), between="; ")


def volume_change(lesion: Lesion) -> str:
    assert lesion.change and lesion.change.prior_volume_ml is not None
    return _from_to(lesion.change.prior_volume_ml, lesion.measurements.volume_ml)


def _from_to(then_ml: float, now_ml: float) -> str:
    then, now = millilitres(then_ml), millilitres(now_ml)
    return f"from {then} to {now} ml" if then != now else f"from {then_ml:.2f} to {now_ml:.2f} ml"


def total_millilitres(volume_ml: float) -> str:
    return millilitres(volume_ml) if volume_ml else "0"


def trend_sentence(document: ResultDocument) -> str | None:
    """The total volume in each scan. None if there never was any."""
    trend = volume_trend(document)
    if not any(each.volume_ml for each in trend):
        return None
    *earlier, now = trend
    dates = [written_date(each.study_date) for each in earlier]
    totals = [
        f"{total_millilitres(each.volume_ml)} ml {f'on {date}' if date else 'before'}"
        for each, date in zip(earlier, dates, strict=True)
    ]
    return (
        f"Total volume over the same vertebrae: {listed(*totals)}, {total_millilitres(now.volume_ml)} ml now."
    )


def compared(document: ResultDocument) -> str | None:
    """A sentence that says which vertebrae were compared with what."""
    comparison = document.findings.comparison
    if document.prior is None or comparison is None:
        return None
    levels = compared_levels(document.findings)
    named = " Levels are named as in that scan." * bool(comparison.carried_levels)
    return f"Compared with {name_prior(document.prior.study_date)}: {levels}.{named}"


def not_compared_notice(document: ResultDocument) -> str | None:
    if document.not_compared is None:
        return None
    check = " Check the patient's identity in both." * document.prior_is_other_person
    return sentence(f"NOT COMPARED: {document.not_compared}") + check
