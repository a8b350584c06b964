"""The text to paste into a report: a short impression, and then one line of technique and coverage."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from dicom_node.results.result import Result
from dicom_node.results.wording import change_impression
from dicom_node.results.wording.change import change_summary, compared, not_compared_notice, prior_date
from dicom_node.results.wording.coverage import examined, scope
from dicom_node.results.wording.lesion import (
    described,
    lesion_name,
    remark_sentences,
    remarks_on_it,
)
from dicom_node.results.wording.levels import covered_levels, involved_levels, vertebra_rows, without_slivers
from dicom_node.results.wording.outcome import INCOMPLETE, focal_count, input_notes, shortfalls
from dicom_node.results.wording.text import listed, millilitres, sentence
from pipeline.findings import ChangeKind, Lesion, Outcome

OTHER_CAUSES = (
    "Besides metastases, its causes include renal osteodystrophy, "
    "myelofibrosis, mastocytosis and treatment effect."
)
_SOFTWARE = "(spinecad, research use only)"
_MOST_DESCRIBED = 3
"""Of more focal lesions than this, only the largest is described."""


def report_text(result: Result) -> str:
    """Lines that are separated by "\\n". The last gives the technique and the coverage."""
    findings = result.findings
    warning = f"{INCOMPLETE}: " if findings.missing_images else ""
    if findings.outcome is Outcome.NOT_ANALYSED:
        failed = f"Automated analysis {_SOFTWARE} of the spine was not performed: {findings.reason}"
        return warning + " ".join(map(sentence, [failed, *findings.missing_images]))
    if findings.lesions:
        lines = [*_diffuse(result), *_focal(result)]
    else:
        part = "part" if findings.not_examined or findings.missing_images else "spine"
        levels = covered_levels(findings, in_prose=True)[0]
        lines = [f"No sclerotic lesion found in the {part} examined ({levels})."]
    lines += filter(None, [*change_impression.closing(result), not_compared_notice(result.document)])
    return warning + "\n".join([*lines, _technique(result)])


def _technique(result: Result) -> str:
    method = f"Technique: automated analysis {_SOFTWARE}{', reviewed by a reader' * bool(result.sign_off)}."
    covered = [examined(result), *shortfalls(result), scope(result.findings, "lytic lesions")]
    covered.insert(1, compared(result.document) or "")
    return listed(method, *covered, *input_notes(result), between=" ")


def _diffuse(result: Result) -> Iterator[str]:
    findings = result.findings
    if not (lesions := without_slivers(findings.diffuse_lesions)):
        return
    rows, indices = vertebra_rows(findings), {lesion.vertebra_index for lesion in lesions}
    involved = [row for row in rows if row.index in indices]
    found = f"Diffuse sclerosis {involved_levels(lesions)}"
    if len(involved) == len(lesions):  # Otherwise some of it lies in vertebrae that are not in the table.
        found += f", involving {_some_of(len(involved), len(rows))} examined"
    shares = _span([max(1, row.involved_percent) for row in involved], "%")
    marrow = _span([hu for row in involved if (hu := row.vertebra.marrow_hu) is not None], " HU")
    of_each = shares and f"{shares} of {'that vertebra' if len(lesions) == 1 else 'each'}"
    extent = f"It takes up {listed(of_each, _total(findings.diffuse_lesions))}"
    yield f"{found}. {listed(extent, marrow and f'the marrow measures {marrow}', between='; ')}."
    yield from change_impression.diffuse_change(result)
    yield OTHER_CAUSES


def _some_of(count: int, vertebrae: int) -> str:
    if count < vertebrae:
        return f"{count} of the {vertebrae} vertebrae"
    return {1: "the one vertebra", 2: "both vertebrae"}.get(count, f"all {count} vertebrae")


def _span(values: Sequence[float], unit: str) -> str | None:
    ends = dict.fromkeys(f"{end(values):.0f}" for end in (min, max) if values)
    return " to ".join(ends) + unit if ends else None


def _focal(result: Result) -> Iterator[str]:
    findings, lesions = result.findings, [lesion for lesion in result.lesions if not lesion.diffuse]
    count = f"{'Also ' * (findings.pattern == 'diffuse')}{focal_count(findings)}"
    change = lesions[0].change if lesions else None
    if len(lesions) == 1 and change and change.kind in (ChangeKind.NEW, ChangeKind.UNCHANGED):
        stated = (
            f"{count}, {change.kind} since {prior_date(result.document)}: {described(result, lesions[0])}."
        )
        yield listed(stated, remarks_on_it(lesions[0]), between=" ")
    elif change:
        focal = replace(findings, lesions=tuple(lesions), comparison=None)  # Without the resolved.
        yield f"{count}, {involved_levels(lesions)}: {change_summary(result.document, focal)}."
        yield from change_impression.focal_changes(result)
    elif len(lesions) == 1:
        yield listed(f"{count}: {described(result, lesions[0])}.", remarks_on_it(lesions[0]), between=" ")
    elif lesions:
        yield f"{count}, {involved_levels(lesions)}; {_total(lesions)}."
        if len(lesions) <= _MOST_DESCRIBED:
            for lesion in lesions:
                stated = f"{lesion_name(lesion)}: {described(result, lesion)}."
                yield listed(stated, remarks_on_it(lesion), between=" ")
        else:
            largest = max(lesions, key=lambda lesion: lesion.measurements.volume_ml)
            yield f"The largest is {lesion_name(largest).lower()}: {described(result, largest)}."
            yield from remark_sentences(lesions)


def _total(lesions: Sequence[Lesion]) -> str:
    return f"{millilitres(sum(lesion.measurements.volume_ml for lesion in lesions))} ml in all"
