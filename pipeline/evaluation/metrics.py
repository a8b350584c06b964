"""Accuracy metrics with their intervals, from scan results, as plain data for JSON."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pipeline.evaluation.froc import SPINE_MM, Froc, ScanScores, bootstrap, froc, interval, patient_resamples
from pipeline.evaluation.scan_results import VIEW_COUNTS, Fate, LesionResult, ScanResult
from pipeline.imaging.geometry import Floats

Metrics = dict[str, Any]

FALSE_RATES = (0.25, 0.5, 1, 2, 3, 4)
_CURVE_RATES = 2 ** np.arange(-4, 8.01, 0.125)
_ROC_RATES = np.linspace(0, 1, 101)
# With fewer patients a bootstrap interval is misleadingly narrow, so none is given.
_MIN_PATIENTS = 5

_SIZES_ML = (1, 3, 10)
_CONTRASTS_HU = (150, 250, 500)
_THICKNESSES_MM = (1.5, 2.75, 4)


def detection_metrics(results: Sequence[ScanResult]) -> Metrics:
    """The metrics of scans whose lesions are all real or all simulated. There must be at least one."""
    counts = [len(result.lesions) for result in results]
    tier_1, cascade = [result.tier_1 for result in results], [result.cascade for result in results]
    fates = Counter(lesion.fate for result in results for lesion in result.lesions)
    return {
        **_totals(results),
        "lesions": sum(counts),
        "lesions_too_small_to_count": sum(result.too_small for result in results),
        "kept_by_tier_1": {
            "detected": _ratio(results, [np.isfinite(scan.lesion_scores).sum() for scan in tier_1], counts),
            "after_committee": _ratio(
                results, [np.isfinite(scan.lesion_scores).sum() for scan in cascade], counts
            ),
        },
        "tier_1": _tier(tier_1),
        "cascade": _tier(cascade),
        "at_threshold": {
            "sensitivity": _ratio(results, [found_count(result.lesions) for result in results], counts),
            "fragments": sum(result.fragments for result in results),
            **_marks(results),
        },
        "fates": {fate.value: fates[fate] for fate in Fate},
        "outlines": _outlines(results),
        "by": _strata(results),
        "views": _views([result for result in results if result.by_views]),
    }


def untouched_metrics(results: Sequence[ScanResult]) -> Metrics:
    """The false-mark metrics of scans that have no lesion, real or simulated."""
    analysed = [result for result in results if result.reason is None]
    marked = {result.patient for result in analysed if result.false_marks}
    one_each = list({result.patient: result for result in analysed}.values())
    unmarked = [result.patient not in marked for result in one_each]
    return {
        **_totals(results),
        **_marks(results),
        "patients_with_no_false_mark": _ratio(one_each, unmarked, [1] * len(one_each)) if one_each else None,
    }


def _totals(results: Sequence[ScanResult]) -> Metrics:
    return {
        "patients": len({result.patient for result in results}),
        "scans": len(results),
        "scans_not_analysed": sum(result.reason is not None for result in results),
        "examined_mm": sum(result.cascade.examined_mm for result in results),
    }


def _marks(results: Sequence[ScanResult]) -> Metrics:
    false = [len(result.false_marks) for result in results]
    return {
        "false_marks": sum(false),
        "false_per_400mm": _ratio(
            results, false, [result.cascade.examined_mm / SPINE_MM for result in results]
        ),
        "false_per_scan": _ratio(results, false, [result.reason is None for result in results]),
        "marks_counted_neither_way": sum(result.ignored_marks for result in results),
    }


def _tier(scans: Sequence[ScanScores]) -> Metrics:
    def at_rates(per_scan: bool) -> Metrics:
        found = _measure(scans, lambda curve: curve.sensitivity_at(FALSE_RATES, per_scan=per_scan))
        return {f"{rate:g}": {key: found[key][at] for key in found} for at, rate in enumerate(FALSE_RATES)}

    return {
        "sensitivity_at_false_per_400mm": at_rates(per_scan=False),
        "sensitivity_at_false_per_scan": at_rates(per_scan=True),
        "at_80_percent_sensitivity": {
            "false_per_400mm": _measure(scans, lambda curve: curve.false_at(0.8)),
            "false_per_scan": _measure(scans, lambda curve: curve.false_at(0.8, per_scan=True)),
        },
        "auc": _measure(scans, _auc),
        "froc": {
            "false_per_400mm": _CURVE_RATES.tolist(),
            "sensitivity": _measure(scans, lambda curve: curve.sensitivity_at(_CURVE_RATES)),
        },
        "roc": {
            "false_positive_rate": _ROC_RATES.tolist(),
            "true_positive_rate": _measure(scans, lambda curve: np.interp(_ROC_RATES, *_roc(curve))),
        },
    }


def _roc(curve: Froc) -> tuple[Floats, Floats]:
    """The ROC of the detections that a tier scored, which is its FROC with both axes scaled to end at 1."""
    false, found = curve.false_per_400mm, curve.sensitivity
    return false / (false[-1] or np.nan), found / (found[-1] or np.nan)


def _auc(curve: Froc) -> float:
    false, found = _roc(curve)
    return float(np.trapezoid(found, false)) if len(false) > 1 else np.nan


def _views(results: Sequence[ScanResult]) -> Metrics | None:
    if not results:
        return None
    scans = {count: [result.by_views[count] for result in results] for count in VIEW_COUNTS}
    return {
        "scans": len(results),
        "lesions": sum(len(result.lesions) for result in results),
        "by_count": [
            {
                "views": count,
                "auc": _measure(each, _auc),
                "sensitivity_at_1_false_per_400mm": _measure(each, lambda curve: curve.sensitivity_at(1)),
            }
            for count, each in scans.items()
        ],
    }


def _outlines(results: Sequence[ScanResult]) -> Metrics | None:
    outlined = [
        (result.patient, lesion.dice, lesion.volume_error)
        for result in results
        for lesion in result.lesions
        if lesion.dice is not None
    ]
    if not outlined:
        return None
    patients, dice, errors = zip(*outlined, strict=True)
    weights = patient_resamples(patients)

    def median(values: ArrayLike) -> Metrics:
        resampled = [np.median(np.repeat(values, each)) for each in weights]
        return estimate(np.median(np.asarray(values)), interval(resampled), patients)

    return {
        "lesions": len(outlined),
        "median_dice": median(dice),
        "median_volume_error": median(np.abs(errors)),
        "median_volume_bias": median(errors),
    }


def _strata(results: Sequence[ScanResult]) -> Metrics:
    """Sensitivity by size, contrast, site, style and slice thickness, where the lesions have these."""
    groupings: dict[str, Callable[[ScanResult, LesionResult], tuple[int, str | None]]] = {
        "size": lambda _, lesion: _band(lesion.volume_ml, _SIZES_ML, "ml"),
        "contrast": lambda _, lesion: _band(lesion.contrast_hu, _CONTRASTS_HU, "HU"),
        "site": lambda _, lesion: (0, lesion.site),
        "style": lambda _, lesion: (0, lesion.style),
        "slice_thickness": lambda result, _: _band(result.thickness_mm, _THICKNESSES_MM, "mm"),
    }
    at_one_false = froc([result.cascade for result in results]).threshold_at(1)
    strata = {}
    for name, group_of in groupings.items():
        groups = defaultdict(lambda: [[] for _ in results])  # type: ignore[var-annotated]
        for at, result in enumerate(results):
            for lesion in result.lesions:
                if (group := group_of(result, lesion))[1] is not None:
                    groups[group][at].append(lesion)
        if groups:
            strata[name] = {
                group[1]: _stratum(results, groups[group], at_one_false) for group in sorted(groups)
            }
    return strata


def _stratum(
    results: Sequence[ScanResult], lesions: list[list[LesionResult]], at_one_false: float
) -> Metrics:
    results = [result for result, each in zip(results, lesions, strict=True) if each]
    lesions = [each for each in lesions if each]
    counts = [len(each) for each in lesions]
    scores = [np.array([lesion.score for lesion in each]) for each in lesions]
    return {
        "lesions": sum(counts),
        "kept_by_tier_1": _ratio(results, [np.isfinite(each).sum() for each in scores], counts),
        "sensitivity_at_threshold": _ratio(results, [found_count(each) for each in lesions], counts),
        "sensitivity_at_1_false_per_400mm": _ratio(
            results, [(each >= at_one_false).sum() for each in scores], counts
        ),
    }


def _band(value: float, edges: Sequence[float], unit: str) -> tuple[int, str]:
    at = int(np.searchsorted(edges, round(value, 6), side="right"))
    if at == 0:
        return at, f"under {edges[0]} {unit}"
    if at == len(edges):
        return at, f"{edges[-1]} {unit} or more"
    return at, f"{edges[at - 1]} to {edges[at]} {unit}"


def found_count(lesions: Sequence[LesionResult]) -> int:
    return sum(lesion.is_found for lesion in lesions)


def _measure(scans: Sequence[ScanScores], statistic: Callable[[Froc], ArrayLike]) -> Metrics:
    return estimate(statistic(froc(scans)), bootstrap(scans, statistic), [scan.patient for scan in scans])


def _ratio(results: Sequence[ScanResult], numerators: ArrayLike, denominators: ArrayLike) -> Metrics:
    """The sum of the numerators over the sum of the denominators, one of each per scan, with its interval."""
    ratios = resampled_ratios(results, numerators, denominators)
    return estimate(ratios[0], interval(ratios[1:]), [result.patient for result in results])


def resampled_ratios(results: Sequence[ScanResult], numerators: ArrayLike, denominators: ArrayLike) -> Floats:
    """That ratio on the scans as they are, and then on each resample of their patients."""
    weights = np.vstack([np.ones(len(results)), patient_resamples([result.patient for result in results])])
    totals = weights @ np.asarray(denominators)
    return weights @ np.asarray(numerators) / np.where(totals > 0, totals, np.nan)


def estimate(value: ArrayLike, low_high: Floats, patients: Sequence[str]) -> Metrics:
    low, high = low_high if len(set(patients)) >= _MIN_PATIENTS else low_high * np.nan
    return {"value": np.asarray(value).tolist(), "low": low.tolist(), "high": high.tolist()}
