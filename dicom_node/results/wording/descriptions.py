"""The outcome in few words, for study lists, worklists and description fields."""

from collections.abc import Iterator

from dicom_node.results.document.result_document import FINDINGS_LOST, ResultDocument
from dicom_node.results.result import Result
from dicom_node.results.wording.change import (
    change_counts,
    change_summary,
    count_changes,
    earlier_left_out,
)
from dicom_node.results.wording.levels import covered_levels, diffuse_levels
from dicom_node.results.wording.outcome import INCOMPLETE
from dicom_node.results.wording.text import LONG_STRING, counted, listed
from pipeline.findings import GROWING, Findings, Outcome


def brief(findings: Findings) -> str:
    """The outcome in a word or two, without any caveat."""
    if findings.outcome is Outcome.NOT_ANALYSED:
        return "NOT ANALYSED"
    if findings.pattern == "diffuse":
        return "diffuse sclerosis"
    return counted(len(findings.lesions), "lesion") if findings.lesions else "none found"


def brief_caveat(findings: Findings) -> str | None:
    """The warning that a list shows beside the outcome, if any."""
    return listed(INCOMPLETE if findings.missing_images else None, _qualifier(findings)) or None


def brief_change(document: ResultDocument) -> str | None:
    """What a list says of the comparison with a prior. None if no earlier CT is known."""
    if document.not_compared:
        return "not compared" + ": the earlier scan may be another person's" * document.prior_is_other_person
    return change_summary(document)


def _qualifier(findings: Findings) -> str | None:
    if findings.outcome is Outcome.NOT_ANALYSED:
        return None
    return "part unexamined" if findings.not_examined else "see notes" if findings.notes else None


def series_description(result: Result, kind_name: str) -> str:
    """What a study list shows. What matters most comes first, since lists cut descriptions short."""
    return _first_that_fits(
        f"{lead}spinecad: {outcome}{kind} RESEARCH"
        for lead in _leads(result, " ")
        for outcome in _outcomes(result.document)
        for kind in (f" ({kind_name})", "")
    )


def stamp(result: Result) -> str:
    """The outcome and the research warning, for short description fields."""
    return _first_that_fits(
        f"{lead}spinecad: {outcome}. Research{only}"
        for lead in _leads(result, ". ")
        for outcome in _outcomes(result.document)
        for only in (" only", "")
    )


def withdrawal_description(findings: Findings, *, wrong_patient: bool) -> str:
    """What a study list shows of a rejection note. It names the result, as several may be listed."""
    named = "result" if findings.reason == FINDINGS_LOST else f'result "{brief(findings)}"'
    what = "result, WRONG PATIENT" if wrong_patient else named
    return f"WITHDRAWN: spinecad {what} RESEARCH"


def _leads(result: Result, after_each: str) -> Iterator[str]:
    """Yield the words that come first. Where there is no room for both, SIGNED stands for REVISED too."""
    words = ["SIGNED"] * bool(result.sign_off) + [INCOMPLETE] * bool(result.findings.missing_images)
    for lead in (["REVISED"] * bool(result.revision) + words, words):
        yield "".join(word + after_each for word in lead)


def _outcomes(document: ResultDocument) -> Iterator[str]:
    """Yield the outcome with its change or its levels, and its caveat, in ever fewer characters."""
    findings = document.findings
    for outcome in (*_changes(document), *_with_levels(findings)):
        yield listed(outcome, _qualifier(findings))
        if findings.missing_images:  # INCOMPLETE is the stronger warning, so the other can give way.
            yield outcome


def _changes(document: ResultDocument) -> Iterator[str]:
    """Yield what has changed. No form calls some lesions unchanged and leaves out the others."""
    findings = document.findings
    if document.not_compared and findings.lesions:
        yield f"{brief(findings)}, not compared"
    if document.prior is None:
        return
    counts, left_out = change_counts(findings)
    see_report = "see report" * bool(earlier_left_out(document))
    if findings.lesions and not counts:
        yield f"{brief(findings)}, not compared"
    elif findings.lesions:
        yield from (change_summary(document) or "", listed(counts, left_out, see_report))
        grown = [
            f"{count} {kind}"
            for kind, count in count_changes(findings.focal_lesions).items()
            if kind in GROWING
        ]
        while grown:
            yield listed(brief(findings), *grown) + " focal" * (findings.pattern == "diffuse")
            grown.pop()
    elif said := listed(counts, see_report):
        yield from (f"{outcome}, {said}" for outcome in _with_levels(findings))


def _with_levels(findings: Findings) -> Iterator[str]:
    names = (
        covered_levels(findings) if findings.outcome is Outcome.NO_FINDINGS else [diffuse_levels(findings)]
    )
    wheres = [f"{word} {levels}" for levels in names if levels for word in (" in", "")]
    for where in [*wheres, ""]:
        yield brief(findings) + where


def _first_that_fits(texts: Iterator[str]) -> str:
    return next(text for text in texts if len(text) <= LONG_STRING)
