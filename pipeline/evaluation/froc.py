"""Sensitivity against false positives, with intervals from a bootstrap over patients."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pipeline.evaluation.matching import FALSE, Matches
from pipeline.imaging.geometry import Floats

SPINE_MM = 400.0
"""False positives are given per this much examined spine, about one thoracolumbar spine."""

RESAMPLES = 1000
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class ScanScores:
    """One detector's scores in one scan. A score of -inf is never reported, at any threshold."""

    patient: str
    lesion_scores: Floats
    """The best score on each counted lesion; -inf where it was missed."""
    false_scores: Floats
    examined_mm: float
    """0 for a scan that was not analysed: its lesions are missed, and it does not lower false rates."""

    @classmethod
    def of(cls, patient: str, matches: Matches, scores: ArrayLike, examined_mm: float) -> "ScanScores":
        """Divide the findings' scores, in the order of `matches`, into lesion scores and false scores."""
        scores = np.asarray(scores, dtype=np.float64)
        best = matches.best_scores(scores)[matches.counted]
        return cls(patient, best, scores[matches.lesion == FALSE], examined_mm)


@dataclass(frozen=True, eq=False)
class Froc:
    """An FROC curve, with one point per threshold from +inf downward. Scores at the threshold are reported.

    The curve is never interpolated. A rate whose denominator is zero is NaN.
    """

    thresholds: Floats
    sensitivity: Floats
    false_per_400mm: Floats
    false_per_scan: Floats

    def sensitivity_at(self, false_positives: ArrayLike, *, per_scan: bool = False) -> Floats:
        """The best sensitivity with at most so many false positives per 400 mm; takes one rate or many."""
        return self.sensitivity[self._last_within(false_positives, per_scan)]

    def threshold_at(self, false_per_400mm: float) -> float:
        """The lowest threshold that keeps to a false-positive rate."""
        return float(self.thresholds[self._last_within(false_per_400mm, per_scan=False)])

    def false_at(self, sensitivity: float, *, per_scan: bool = False) -> float:
        """The fewest false positives per 400 mm that reach a sensitivity; inf if it is never reached."""
        rates = self.false_per_scan if per_scan else self.false_per_400mm
        return float(rates[self.sensitivity >= sensitivity - _ROUNDING].min(initial=np.inf))

    def at_threshold(self, threshold: float) -> tuple[float, float, float]:
        """Sensitivity, false positives per 400 mm, and false positives per scan."""
        at = np.count_nonzero(self.thresholds >= threshold) - 1
        return float(self.sensitivity[at]), float(self.false_per_400mm[at]), float(self.false_per_scan[at])

    def _last_within(self, false_positives: ArrayLike, per_scan: bool) -> NDArray[np.intp]:
        rates = self.false_per_scan if per_scan else self.false_per_400mm
        return np.maximum(np.searchsorted(rates, np.add(false_positives, _ROUNDING), side="right") - 1, 0)


def froc(scans: Sequence[ScanScores]) -> Froc:
    return weighted_frocs(scans)(np.ones(len(scans)))


def bootstrap(scans: Sequence[ScanScores], statistic: Callable[[Froc], ArrayLike]) -> Floats:
    """(2, ...): the 95% interval of a statistic of the curve, which may be one number or an array."""
    weighted = weighted_frocs(scans)
    weights = patient_resamples([scan.patient for scan in scans])
    return interval([np.asarray(statistic(weighted(each))) for each in weights])


def patient_resamples(patients: Sequence[str]) -> NDArray[np.int64]:
    """(RESAMPLES, len(patients)): how often each item counts when patients are drawn with replacement.

    Items of one patient go together, since they are not independent. The seed is fixed.
    """
    names, patient_of = np.unique(patients, return_inverse=True)
    even = np.full(len(names), 1 / len(names))
    return np.random.default_rng(0).multinomial(len(names), even, RESAMPLES)[:, patient_of]


def interval(values: ArrayLike) -> Floats:
    """(2, ...): the central 95% along the first axis, leaving out NaN, as from a resample with no lesion."""
    ordered = np.sort(np.asarray(values, dtype=np.float64), axis=0)
    last = np.maximum(np.count_nonzero(~np.isnan(ordered), axis=0) - 1, 0)
    ranks = np.stack([np.floor(0.025 * last), np.ceil(0.975 * last)]).astype(np.intp)
    return np.take_along_axis(ordered, ranks, axis=0)


def weighted_frocs(scans: Sequence[ScanScores]) -> Callable[[NDArray], Froc]:
    """Return a function that gives the curve for any weighting of the scans, sorting the scores only once."""
    parts = [part for scan in scans for part in (scan.lesion_scores, scan.false_scores)]
    scores = np.concatenate([np.empty(0), *parts])
    scan_of, is_false = np.divmod(np.repeat(np.arange(len(parts)), [len(part) for part in parts]), 2)
    reported = scores > -np.inf
    scan_of, is_false = scan_of[reported], is_false[reported]
    negated, point_of = np.unique(-scores[reported], return_inverse=True)
    thresholds = np.r_[np.inf, -negated]
    lesions = np.array([len(scan.lesion_scores) for scan in scans])
    examined_mm = np.array([scan.examined_mm for scan in scans])

    def weighted(weights: NDArray) -> Froc:
        found, false = (
            np.bincount(point_of + 1, weights[scan_of] * kind, len(thresholds)).cumsum()
            for kind in (1 - is_false, is_false)
        )
        return Froc(
            thresholds,
            sensitivity=found / (weights @ lesions or np.nan),
            false_per_400mm=false * SPINE_MM / (weights @ examined_mm or np.nan),
            false_per_scan=false / (weights @ (examined_mm > 0) or np.nan),
        )

    return weighted
