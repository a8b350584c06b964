"""Running a model over cases, both as they are and with simulated lesions inserted."""

from collections.abc import Sequence
from functools import partial

from pipeline.cascade import find_lesions
from pipeline.cases import Case, LabelledScan, OnProgress
from pipeline.evaluation.scan_results import VIEW_COUNTS, Evaluation, ScanResult, score_scan
from pipeline.model.folder import Model
from pipeline.model.info import patient_digest
from pipeline.simulation.draws import Draws


def evaluate_cases(
    cases: Sequence[Case],
    model: Model,
    draws: Draws,
    *,
    view_scans: int = 8,
    on_progress: OnProgress = lambda phase, done, total: None,
) -> Evaluation:
    """Analyse each scan as the node would, and score the findings against its labels.

    For the views plot, up to `view_scans` labelled scans and as many first draws are also run with 100 views.
    """
    return evaluate_models(cases, [model], draws, view_scans=view_scans, on_progress=on_progress)[0]


def evaluate_models(
    cases: Sequence[Case], models: Sequence[Model], draws: Draws, *, view_scans: int, on_progress: OnProgress
) -> list[Evaluation]:
    """As `evaluate_cases`, with every model on the same scans and draws. Only the first gets 100 views."""
    results: list[list[ScanResult]] = [[] for _ in models]
    left_out: dict[str, str] = {}
    per_case = 1 + draws.per_scan

    def run(case: Case, draw: int | None, scan: LabelledScan, suits_views_plot: bool) -> None:
        has_room = _count_with_all_views(results[0], drawn=draw is not None) < view_scans
        for at, model in enumerate(models):
            results[at].append(_run(case, draw, scan, model, at == 0 and suits_views_plot and has_room))

    for at, case in enumerate(cases):
        on_progress("Evaluating", at * per_case, len(cases) * per_case)
        scan = case.load()
        run(case, None, scan, bool(scan.lesions))
        for number, drawn in enumerate(draws.insert(case, scan, left_out), 1):
            on_progress("Evaluating", at * per_case + number, len(cases) * per_case)
            run(case, number, drawn, number == 1)
    on_progress("Evaluating", len(cases) * per_case, len(cases) * per_case)
    return [
        Evaluation(tuple(own), tuple(left_out.items()), (_about(model),))
        for own, model in zip(results, models, strict=True)
    ]


def _about(model: Model) -> dict[str, object]:
    return {"version": model.version, "threshold": model.info.threshold, "views": model.info.views}


def seen_by(model: Model, cases: Sequence[Case]) -> list[str]:
    """The names of the cases whose patients a model was trained or validated on."""
    seen = set(model.info.patients)
    return [case.name for case in cases if patient_digest(case.patient) in seen]


def _run(case: Case, draw: int | None, scan: LabelledScan, model: Model, with_all_views: bool) -> ScanResult:
    find = partial(find_lesions, scan.volume, model, facts=scan.facts)
    return score_scan(case, draw, scan, find(), find(views=max(VIEW_COUNTS)) if with_all_views else None)


def _count_with_all_views(results: Sequence[ScanResult], *, drawn: bool) -> int:
    return sum(bool(result.by_views) for result in results if (result.draw is not None) == drawn)
