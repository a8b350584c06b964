"""Calibrate a model's probability, and choose its threshold, on patients that it was not trained on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.linear_model import LogisticRegression

from pipeline.cascade import find_lesions
from pipeline.cases import LabelledScan
from pipeline.evaluation.froc import Froc, ScanScores, froc
from pipeline.evaluation.matching import FALSE, IGNORED, Matches, match_findings
from pipeline.geometry import Floats
from pipeline.model import Model, score_logit

# Half of the one false mark per spine that readers bear, since a few patients say little about the next one.
FALSE_PER_400MM = 0.5
# However clean the validation patients are, a mark is never less likely true than false.
THRESHOLD_LIMITS = (0.5, 0.99)


@dataclass(frozen=True, eq=False)
class Validated:
    """One validation scan, scored."""

    patient: str
    matches: Matches
    mean_scores: Floats
    examined_mm: float


def validate(model: Model, patient: str, scan: LabelledScan) -> Validated:
    findings = find_lesions(scan.volume, model, threshold=1)
    scored = [candidate for candidate in findings.candidates if candidate.score is not None]
    matches = match_findings(scan, [candidate.centre_lps_mm for candidate in scored])
    return Validated(
        patient, matches, np.array([np.mean(each.view_scores) for each in scored]), findings.examined_mm
    )


def set_operating_point(model: Model, scans: Sequence[Validated]) -> tuple[Model, Froc]:
    """The model with its calibration (Platt's) and threshold, and its curve on `scans`."""
    lesion = np.concatenate([scan.matches.lesion for scan in scans])
    logits = score_logit(np.concatenate([scan.mean_scores for scan in scans]))[lesion != IGNORED]
    true = lesion[lesion != IGNORED] != FALSE
    if 0 < true.sum() < len(true):
        fit = LogisticRegression().fit(logits[:, None], true)
        if fit.coef_.item() > 0:  # anything else would turn the ranking over
            model = _with(model, calibration=(round(fit.coef_.item(), 4), round(fit.intercept_.item(), 4)))

    curve = froc(
        [ScanScores.of(s.patient, s.matches, model.probability(s.mean_scores), s.examined_mm) for s in scans]
    )
    threshold = np.clip(np.floor(100 * curve.threshold_at(FALSE_PER_400MM)) / 100, *THRESHOLD_LIMITS)
    return _with(model, threshold=float(threshold)), curve


def _with(model: Model, **changes: object) -> Model:
    return replace(model, info=model.info.model_copy(update=changes))
