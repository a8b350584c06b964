"""An evaluation as files: JSON, plots, and galleries of what went wrong."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

from pipeline.evaluation.figures import Figures, detection_figures, untouched_figures
from pipeline.evaluation.plots import PLOTS
from pipeline.evaluation.sheets import Tile, draw_sheet
from pipeline.evaluation.trials import Evaluation, FalseMark, Kind, Trial

FORMAT = 1
KINDS: tuple[Kind, ...] = get_args(Kind)

# A false mark that comes back in every draw of a scan moves by less than this.
_SAME_MARK_MM = 5


def write_report(evaluation: Evaluation, about: Figures, out: Path) -> Figures:
    """Write the report into `out`, in place of an earlier one, and return what `evaluation.json` holds."""
    out.mkdir(parents=True, exist_ok=True)
    trials = evaluation.trials
    report: Figures = {"format": FORMAT, "models": evaluation.models, **about}
    for kind in KINDS:
        for name in (*PLOTS, "misses"):
            (out / f"{kind}-{name}.png").unlink(missing_ok=True)
        own = [trial for trial in trials if trial.kind == kind]
        report[kind] = detection_figures(own) if any(trial.lesions for trial in own) else None
        if report[kind]:
            for name, plot in PLOTS.items():
                if figure := plot(report[kind], kind):
                    figure.savefig(out / f"{kind}-{name}.png", dpi=130)
            draw_sheet(
                _misses(own), f"Missed {kind} lesions, from large to small", out / f"{kind}-misses.png"
            )
    draw_sheet(_false_marks(trials), "False marks, from high to low scores", out / "false-marks.png")

    untouched = [
        trial for trial in trials if trial.kind == "real" and not trial.lesions and not trial.too_small
    ]
    report["untouched"] = untouched_figures(untouched) if untouched else None
    report["not_analysed"] = [
        {"case": trial.case, "draw": trial.draw, "reason": trial.reason, "lesions_missed": len(trial.lesions)}
        for trial in trials
        if trial.reason is not None
    ]
    report["not_simulated"] = [{"case": case, "reason": reason} for case, reason in evaluation.left_out]
    report = _finite(report)
    details = _finite({"format": FORMAT, "scans": [_details(trial) for trial in trials]})
    for name, content in (("evaluation.json", report), ("details.json", details)):
        (out / name).write_text(json.dumps(content, indent=1, allow_nan=False) + "\n", encoding="utf-8")
    return report


def _details(trial: Trial) -> Figures:
    def without_tile(item: object) -> Figures:
        return {key: value for key, value in vars(item).items() if key != "tile"}

    return {
        "case": trial.case,
        "draw": trial.draw,
        "kind": trial.kind,
        "reason": trial.reason,
        "thickness_mm": trial.thickness_mm,
        "examined_mm": trial.cascade.examined_mm,
        "fragments": trial.fragments,
        "marks_counted_neither_way": trial.ignored_marks,
        "lesions": [without_tile(lesion) for lesion in trial.lesions],
        "false_marks": [without_tile(mark) for mark in trial.false_marks],
    }


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity: what cannot be measured, or is never reached, is null."""
    if isinstance(value, dict):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(each) for each in value]
    if isinstance(value, float):
        return round(value, 5) if math.isfinite(value) else None
    return value


def _label(trial: Trial) -> str:
    return trial.case[-36:] + ("" if trial.draw is None else f", draw {trial.draw}")


def _misses(trials: Sequence[Trial]) -> list[tuple[Tile, str]]:
    missed = [(trial, lesion, lesion.tile) for trial in trials for lesion in trial.lesions if lesion.tile]
    return [
        (
            tile,
            f"{_label(trial)}: {lesion.volume_ml:.1f} ml, {lesion.contrast_hu:+.0f} HU\n"
            + ", ".join(filter(None, (lesion.style, lesion.fate.value)))
            + (f" ({lesion.score:.2f})" if math.isfinite(lesion.score) else ""),
        )
        for trial, lesion, tile in sorted(missed, key=lambda each: -each[1].volume_ml)
    ]


def _false_marks(trials: Sequence[Trial]) -> list[tuple[Tile, str]]:
    marks = [(trial, mark) for trial in trials for mark in trial.false_marks]
    shown: dict[str, list[FalseMark]] = {trial.case: [] for trial in trials}
    tiles = []
    for trial, mark in sorted(marks, key=lambda each: -each[1].score):
        if all(
            math.dist(mark.centre_lps_mm, other.centre_lps_mm) > _SAME_MARK_MM for other in shown[trial.case]
        ):
            shown[trial.case].append(mark)
            where = "({:.0f}, {:.0f}, {:.0f})".format(*mark.centre_lps_mm)
            tiles.append((mark.tile, f"{_label(trial)}\nscore {mark.score:.2f} at {where}"))
    return tiles
