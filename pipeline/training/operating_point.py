"""Calibrate a model's probability, and choose its threshold, on patients that it was not trained on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sklearn.linear_model import LogisticRegression

from pipeline.evaluation.froc import ScanScores, froc
from pipeline.evaluation.matching import FALSE, IGNORED
from pipeline.model.folder import Model
from pipeline.model.info import ModelInfo
from pipeline.stages.second_opinion import score_logit
from pipeline.training.validation import ValidationScan

# In a spine that has other lesions, readers tolerate about one false mark.
FALSE_PER_400MM = 1
# Under 0.5 a mark is more likely false than true. The cap stops one unlabelled lesion from raising the
# threshold so far that nothing is reported.
THRESHOLD_LIMITS = (0.5, 0.9)
# The share of patients without lesions who may get a false mark.
FALSELY_MARKED_SHARE = 0.1
# What may be taken off the logit of a lone candidate. Real lesions score lower than simulated ones, so with
# more, solitary metastases are missed although validation shows almost no loss.
BURDEN_GAINS = np.arange(0, 1.01, 0.1).round(1).tolist()


def set_operating_point(model: Model, scans: Sequence[ValidationScan]) -> Model:
    """Calibration and threshold suit a spine with many lesions. The burden's gain quietens the others."""
    untouched = [scan for scan in scans if scan.untouched]
    slope, offset = _platt_scaling(scans)
    info = model.info.model_copy(update={"calibration": (slope, offset), "burden_gain": 0.0})
    threshold = choose_threshold([scan.scores(info) for scan in untouched])
    for gain in BURDEN_GAINS:
        changes = {
            "calibration": (slope, round(offset - gain, 4)),
            "burden_gain": gain,
            "threshold": threshold,
        }
        info = info.model_copy(update=changes)
        if _is_quiet(info, untouched):
            break
    return replace(model, info=info)


def set_fold_operating_points(models: Sequence[Model], scored: Sequence[list[ValidationScan]]) -> list[Model]:
    """Give each fold's model an operating point from the other folds' patients, scored by their models."""
    return [
        set_operating_point(model, [scan for scans in scored if scans is not own for scan in scans])
        for model, own in zip(models, scored, strict=True)
    ]


def _platt_scaling(scans: Sequence[ValidationScan]) -> tuple[float, float]:
    lesion = np.concatenate([scan.matches.lesion for scan in scans])
    logits = score_logit(np.concatenate([scan.mean_scores for scan in scans]))[lesion != IGNORED]
    true = lesion[lesion != IGNORED] != FALSE
    if 0 < true.sum() < len(true):
        fit = LogisticRegression().fit(logits[:, None], true)
        if fit.coef_.item() > 0:  # anything else would reverse the ranking
            return round(fit.coef_.item(), 4), round(fit.intercept_.item(), 4)
    return 1, 0


def choose_threshold(scans: Sequence[ScanScores]) -> float:
    """The lowest threshold, in hundredths, at which the false marks are within `FALSE_PER_400MM`."""
    curve = froc(scans)
    excluded = curve.thresholds[curve.false_per_400mm > FALSE_PER_400MM].max(initial=0)
    return float(np.clip((np.floor(100 * excluded) + 1) / 100, *THRESHOLD_LIMITS))


def marked_patients(info: ModelInfo, scans: Sequence[ValidationScan]) -> set[str]:
    """The patients who get a false mark before any lesion is simulated."""
    untouched = [scan.scores(info) for scan in scans if scan.untouched]
    return {each.patient for each in untouched if (each.false_scores >= info.threshold).any()}


def _is_quiet(info: ModelInfo, untouched: Sequence[ValidationScan]) -> bool:
    """Whether a new patient's chance of a false mark is within `FALSELY_MARKED_SHARE`, or none is marked.

    If k of n patients are marked, that chance is about (k + 1) / (n + 1).
    """
    marked, patients = len(marked_patients(info, untouched)), len({scan.patient for scan in untouched})
    return not marked or (marked + 1) / (patients + 1) <= FALSELY_MARKED_SHARE
