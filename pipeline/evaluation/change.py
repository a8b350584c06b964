"""Measuring how well change is judged, on the patients who have two scans."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice

import numpy as np

from pipeline.cascade import find_lesions
from pipeline.cases import Case, LabelledScan, OnProgress
from pipeline.comparison import AnalysedScan, compare
from pipeline.evaluation.change_calls import (
    RIGHT_CALLS,
    UNMARKED,
    LesionCall,
    other_marks,
    pair_labels,
    score_lesions,
)
from pipeline.evaluation.metrics import Metrics
from pipeline.findings import ChangeKind
from pipeline.model.folder import Model
from pipeline.simulation.draws import Draws
from pipeline.simulation.lesion_pairs import ScanPair, SharedSites, insert_lesion_pairs

# The simulator draws a third of its lesions under this contrast.
FAINT_HU = 250


@dataclass(frozen=True)
class PairResult:
    patient: str
    case: str
    prior: str
    draw: int | None
    """None for the two scans as they are."""
    refusal: str | None
    lesions: tuple[LesionCall, ...]
    other_marks: tuple[ChangeKind, ...]


def evaluate_change(
    cases: Sequence[Case],
    model: Model,
    draws: Draws,
    on_progress: OnProgress = lambda phase, done, total: None,
) -> list[PairResult]:
    """Compare each patient's first two scans both ways round, as they are and with each draw."""
    by_patient = groupby(sorted(cases, key=lambda case: case.patient), key=lambda case: case.patient)
    patients = [own for _, group in by_patient if len(own := list(group)) > 1]
    results: list[PairResult] = []
    for done, own in enumerate(patients):
        on_progress("Comparing", done, len(patients))
        # Scans that were stored with simulated lesions are copies of one scan.
        loaded = ((case, case.load()) for case in own)
        two = list(islice((each for each in loaded if not any(one.simulated for one in each[1].lesions)), 2))
        if len(two) == 2:
            one, other = ((case, scan, _analysed(scan, model)) for case, scan in two)
            results += [*_one_way(one, other, model, draws), *_one_way(other, one, model, draws)]
    on_progress("Comparing", len(patients), len(patients))
    return results


_Side = tuple[Case, LabelledScan, AnalysedScan]


def _one_way(later: _Side, earlier: _Side, model: Model, draws: Draws) -> Iterator[PairResult]:
    (case, scan, now), (prior_case, prior, then) = later, earlier

    def result(draw: int | None, scans: ScanPair, now: AnalysedScan, then: AnalysedScan) -> PairResult:
        compared = compare(now, [then])
        refusal = compared.comparison.refusal if compared.comparison else None
        calls, others = score_lesions(scans, compared, then.findings), other_marks(scans.scan, compared)
        return PairResult(
            case.patient, case.name, prior_case.name, draw, refusal, tuple(calls), tuple(others)
        )

    untouched = ScanPair(scan, prior)
    if now.findings.reason or then.findings.reason or not (scan.lesions or draws.per_scan):
        yield result(None, untouched, now, then)
        return
    shared = SharedSites.of(scan.volume, now.anatomy, then.anatomy)
    yield result(None, replace(untouched, pairs=tuple(pair_labels(scan, prior, shared))), now, then)
    for number in range(1, draws.per_scan + 1):
        seed = draws.seed_for(case, number)
        drawn = insert_lesion_pairs(untouched, shared, seed=seed, count=draws.lesions, styles=draws.styles)
        yield result(number, drawn, _analysed(drawn.scan, model), _analysed(drawn.prior, model))


def _analysed(scan: LabelledScan, model: Model) -> AnalysedScan:
    return AnalysedScan(scan.volume, find_lesions(scan.volume, model, facts=scan.facts))


def change_metrics(results: Sequence[PairResult]) -> Metrics | None:
    """None if no patient has two scans."""
    if not results:
        return None
    real = [each for each in results if each.draw is None]
    simulated = [each for each in results if each.draw is not None]
    return {
        "patients": len({each.patient for each in results}),
        "refused": [
            {"case": each.case, "prior": each.prior, "draw": each.draw, "reason": each.refusal}
            for each in results
            if each.refusal
        ],
        "real": _calls(real),
        "simulated": _calls(simulated) if simulated else None,
    }


def _calls(results: Sequence[PairResult]) -> Metrics:
    lesions = [lesion for each in results for lesion in each.lesions]
    faint = [each for each in lesions if each.course == "new" and (each.contrast_hu or FAINT_HU) < FAINT_HU]
    return {
        "comparisons": len(results),
        "other_marks": dict(Counter(str(kind) for each in results for kind in each.other_marks)),
        "courses": {
            course: _course(own, right)
            for course, right in RIGHT_CALLS.items()
            if (own := [each for each in lesions if each.course == course])
        },
        "faint_new": {
            "lesions": len(faint),
            "marked_alone": sum(each.marked_alone for each in faint),
            "marked_with_prior": sum(each.call != UNMARKED for each in faint),
        },
    }


def _course(lesions: Sequence[LesionCall], right: str) -> Metrics:
    ratios = [each.ratio for each in lesions if each.ratio]
    return {
        "lesions": len(lesions),
        "marked": sum(each.call != UNMARKED for each in lesions),
        "right": sum(each.call == right for each in lesions),
        "calls": dict(Counter(each.call for each in lesions)),
        "volume_ratio": np.percentile(ratios, (2.5, 50, 97.5)).tolist() if ratios else None,
    }
