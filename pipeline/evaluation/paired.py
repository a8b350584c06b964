"""The difference between two models on the same scans, with an interval from resampling patients in pairs."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from pipeline.evaluation.froc import SPINE_MM, interval, patient_resamples, weighted_frocs
from pipeline.evaluation.metrics import FALSE_RATES, Metrics, estimate, found_count, resampled_ratios
from pipeline.evaluation.scan_results import KINDS, Evaluation, ScanResult
from pipeline.imaging.geometry import Floats

Results = Sequence[ScanResult]
Statistic = Callable[[Results], Floats]
"""Gives its value on the scans as they are, and then on each resample of their patients."""


def paired_metrics(model: Evaluation, against: Evaluation) -> Metrics:
    """Both must have scored the same scans and draws, in the same order."""
    pairs = list(zip(model.results, against.results, strict=True))
    metrics: Metrics = {"models": against.models}
    for kind in KINDS:
        own = [pair for pair in pairs if pair[0].kind == kind]
        metrics[kind] = _detection(*zip(*own, strict=True)) if any(one.lesions for one, _ in own) else None
    untouched = [pair for pair in pairs if pair[0].is_untouched]
    metrics["untouched"] = _untouched(*zip(*untouched, strict=True)) if untouched else None
    return metrics


def _detection(model: Results, against: Results) -> Metrics:
    difference = partial(_difference, model, against)
    found, found_against = (
        np.array([lesion.is_found for result in results for lesion in result.lesions])
        for results in (model, against)
    )
    return {
        "found_only_by_model": int(np.sum(found & ~found_against)),
        "found_only_by_against": int(np.sum(found_against & ~found)),
        "sensitivity": difference(_sensitivity),
        "false_per_400mm": difference(_false_per_400mm),
        "sensitivity_at_false_per_400mm": {
            f"{rate:g}": difference(partial(_sensitivity_at, rate)) for rate in FALSE_RATES
        },
    }


def _untouched(model: Results, against: Results) -> Metrics:
    return {
        "false_per_400mm": _difference(model, against, _false_per_400mm),
        "patients_with_no_false_mark": _difference(model, against, _share_with_no_false_mark),
    }


def _difference(model: Results, against: Results, statistic: Statistic) -> Metrics:
    """The same patients give the same resamples, so each resample's difference is a paired one."""
    patients, ours, theirs = [result.patient for result in model], statistic(model), statistic(against)
    differences = ours - theirs
    return {
        "model": float(ours[0]),
        "against": float(theirs[0]),
        "difference": estimate(differences[0], interval(differences[1:]), patients),
    }


def _sensitivity(results: Results) -> Floats:
    return resampled_ratios(
        results, [found_count(each.lesions) for each in results], [len(each.lesions) for each in results]
    )


def _false_per_400mm(results: Results) -> Floats:
    lengths = [each.cascade.examined_mm / SPINE_MM for each in results]
    return resampled_ratios(results, [len(each.false_marks) for each in results], lengths)


def _sensitivity_at(false_per_400mm: float, results: Results) -> Floats:
    curve = weighted_frocs([each.cascade for each in results])
    weights = [np.ones(len(results)), *patient_resamples([each.patient for each in results])]
    return np.array([curve(each).sensitivity_at(false_per_400mm) for each in weights])


def _share_with_no_false_mark(results: Results) -> Floats:
    analysed = {each.patient for each in results if each.reason is None}
    unmarked = analysed - {each.patient for each in results if each.false_marks}
    one_each = list({each.patient: each for each in results}.values())
    return resampled_ratios(
        one_each,
        [each.patient in unmarked for each in one_each],
        [each.patient in analysed for each in one_each],
    )
