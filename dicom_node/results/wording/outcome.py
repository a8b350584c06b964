"""A result's outcome: its title, the notices that qualify it, and the headline that holds them all."""

from dicom_node.results.document.result_document import ResultDocument, name_series
from dicom_node.results.result import Result
from dicom_node.results.wording.change import (
    HEALING,
    change_summary,
    compared,
    has_grown,
    not_compared_notice,
)
from dicom_node.results.wording.coverage import not_examined, scope
from dicom_node.results.wording.levels import covered_levels, diffuse_levels
from dicom_node.results.wording.text import counted, listed, long_string, person_in_prose, sentence
from pipeline.findings import Findings, Outcome

DISCLAIMER = "Research use only, not for diagnosis. Lytic lesions are not assessed."
INCOMPLETE = "INCOMPLETE"
_MOST_STRETCHES = 3


def algorithm_version(result: Result) -> str:
    return long_string(f"{result.document.software_version}, model {result.findings.model_version}")


def title(findings: Findings) -> str:
    if findings.outcome is Outcome.NOT_ANALYSED:
        outcome = "NOT ANALYSED"
    elif findings.pattern == "diffuse":
        focal = f", and {focal_count(findings)}" if findings.focal_lesions else ""
        outcome = f"Diffuse sclerosis in {diffuse_levels(findings, in_prose=True)}{focal}"
    elif findings.lesions:
        outcome = focal_count(findings)
    elif findings.not_examined or findings.missing_images:
        outcome = f"No sclerotic lesion found in the part examined ({covered_levels(findings)[0]})"
    else:
        outcome = f"No sclerotic lesion found in {covered_levels(findings)[0]}"
    return f"{INCOMPLETE}: {outcome}" if findings.missing_images else outcome


def title_with_change(document: ResultDocument) -> str:
    between = ": " if document.findings.pattern == "focal" else "; "
    return listed(title(document.findings), change_summary(document), between=between)


def focal_count(findings: Findings) -> str:
    kind = "focal" if findings.pattern == "diffuse" else "sclerotic"
    return counted(len(findings.focal_lesions), f"possible {kind} lesion")


def revision_notice(result: Result) -> str | None:
    if result.revision is None:
        return None
    number, reason = result.revision.number, sentence(result.revision.reason)
    replaced = name_series(result.revision.series_numbers)
    return f"REVISED (revision {number}): {reason} This replaces earlier results on {replaced}."


def sign_off_notice(result: Result) -> str | None:
    if result.sign_off is None:
        return None
    return sentence(
        f"Signed off by {person_in_prose(result.sign_off.reader)}, {result.sign_off.organisation}"
    )


def shortfalls(result: Result) -> list[str]:
    """Sentences about what should have been examined and was not. Only these are shown in red."""
    findings = result.findings
    lines = [sentence(text) for text in findings.missing_images]
    if findings.reason is not None:
        lines.append(sentence(f"Reason: {findings.reason}"))
        lines.append("This scan has not been checked for lesions.")
    elif findings.not_examined:
        lines.append(not_examined(result, most_stretches=_MOST_STRETCHES))
    return list(dict.fromkeys(lines))


def input_notes(result: Result) -> list[str]:
    """Sentences about the input, such as lossy compression, that are not among the shortfalls."""
    findings = result.findings
    return [sentence(note) for note in all_notes(findings) if note not in findings.missing_images]


def all_notes(findings: Findings) -> list[str]:
    return list(dict.fromkeys([*findings.missing_images, *findings.notes]))


def headline(result: Result) -> str:
    findings, document = result.findings, result.document
    lines = [revision_notice(result), f"{title_with_change(document)}."]
    lines += [HEALING] * any(map(has_grown, findings.lesions))
    lines += [*shortfalls(result), not_compared_notice(document), *input_notes(result)]
    if findings.lesions:  # Otherwise the title names the levels.
        lines.append(f"Examined: {covered_levels(findings, in_prose=True)[0]}.")
    if findings.reason is None:
        lines += [compared(document), scope(findings)]
    return listed(*lines, DISCLAIMER, between=" ")
