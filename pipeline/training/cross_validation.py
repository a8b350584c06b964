"""Cross-validation by patient: each patient is scored once, by a model trained without that patient."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pipeline.cases import Case, OnProgress
from pipeline.evaluation.run import evaluate_cases
from pipeline.evaluation.scan_results import Evaluation
from pipeline.model import load_model
from pipeline.model.folder import Model
from pipeline.simulation.draws import Draws
from pipeline.training import TrainingSettings, train
from pipeline.training.checkpoint import fold_folder
from pipeline.training.data.cohort import assign_folds


def cross_validate(
    cases: Sequence[Case],
    out: Path,
    settings: TrainingSettings,
    draws: Draws,
    *,
    start_from: Model | None = None,
    second_opinion: Path | None = None,
    view_scans: int = 8,
    on_progress: OnProgress = lambda phase, done, total: None,
) -> Evaluation:
    """Train `settings.folds` folds in `out`, unless that is done, and pool the results of their models."""
    cases = [replace(case, split=None) for case in cases]
    assigned = assign_folds(cases, settings.folds, settings.seed)
    train(cases, out, settings, start_from=start_from, second_opinion=second_opinion, on_progress=on_progress)
    evaluation = Evaluation()
    for number, patients in enumerate(assigned, 1):

        def progress(phase: str, done: int, total: int, number: int = number) -> None:
            on_progress(f"Fold {number} of {settings.folds}: {phase}", done, total)

        held_out = [case for case in cases if case.patient in patients]
        model, share = load_model(fold_folder(out, number)), math.ceil(view_scans / settings.folds)
        evaluation += evaluate_cases(held_out, model, draws, view_scans=share, on_progress=progress)
    return evaluation
