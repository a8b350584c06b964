"""Writing an evaluation as JSON, tables, plots, and galleries of misses and false marks."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pipeline.evaluation.galleries import Thumbnail, draw_gallery
from pipeline.evaluation.metrics import Metrics, detection_metrics, untouched_metrics
from pipeline.evaluation.paired import paired_metrics
from pipeline.evaluation.plots import PLOTS
from pipeline.evaluation.report_tables import write_tables
from pipeline.evaluation.scan_results import KINDS, Evaluation, FalseMark, ScanResult

FORMAT = 1

# False marks this close together in different draws of a scan are shown once.
_SAME_MARK_MM = 5


def write_report(
    evaluation: Evaluation, about: Metrics, out: Path, against: Evaluation | None = None
) -> Metrics:
    """Write the report into `out`, in place of an earlier one, and return what `evaluation.json` holds.

    `against` is another model's evaluation of the same scans, to compare with.
    """
    out.mkdir(parents=True, exist_ok=True)
    results = evaluation.results
    report: Metrics = {"format": FORMAT, "models": evaluation.models, **about}
    for kind in KINDS:
        for name in (*PLOTS, "misses"):
            (out / f"{kind}-{name}.png").unlink(missing_ok=True)
        own = [result for result in results if result.kind == kind]
        report[kind] = detection_metrics(own) if any(result.lesions for result in own) else None
        if report[kind]:
            for name, plot in PLOTS.items():
                if figure := plot(report[kind], kind):
                    figure.savefig(out / f"{kind}-{name}.png", dpi=130)
            draw_gallery(
                _misses(own), f"Missed {kind} lesions, from large to small", out / f"{kind}-misses.png"
            )
    draw_gallery(_false_marks(results), "False marks, from high to low scores", out / "false-marks.png")

    untouched = [result for result in results if result.is_untouched]
    report["untouched"] = untouched_metrics(untouched) if untouched else None
    report["not_analysed"] = [
        {
            "case": result.case,
            "draw": result.draw,
            "reason": result.reason,
            "lesions_missed": len(result.lesions),
        }
        for result in results
        if result.reason is not None
    ]
    report["not_simulated"] = [{"case": case, "reason": reason} for case, reason in evaluation.left_out]
    report["against"] = paired_metrics(evaluation, against) if against else None
    write_tables(evaluation, against, out)
    report = _finite(report)
    details = _finite({"format": FORMAT, "scans": [_details(result) for result in results]})
    for name, content in (("evaluation.json", report), ("details.json", details)):
        (out / name).write_text(json.dumps(content, indent=1, allow_nan=False) + "\n", encoding="utf-8")
    return report


def _details(result: ScanResult) -> Metrics:
    def without_thumbnail(item: object) -> Metrics:
        return {key: value for key, value in vars(item).items() if key != "thumbnail"}

    return {
        "case": result.case,
        "draw": result.draw,
        "kind": result.kind,
        "reason": result.reason,
        "thickness_mm": result.thickness_mm,
        "examined_mm": result.cascade.examined_mm,
        "fragments": result.fragments,
        "marks_counted_neither_way": result.ignored_marks,
        "lesions": [without_thumbnail(lesion) for lesion in result.lesions],
        "false_marks": [without_thumbnail(mark) for mark in result.false_marks],
    }


def _finite(value: Any) -> Any:
    """Round floats, and replace NaN and infinity, which JSON cannot hold, with None."""
    if isinstance(value, dict):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(each) for each in value]
    if isinstance(value, float):
        return round(value, 5) if math.isfinite(value) else None
    return value


def _label(result: ScanResult) -> str:
    return result.case[-36:] + ("" if result.draw is None else f", draw {result.draw}")


def _misses(results: Sequence[ScanResult]) -> list[tuple[Thumbnail, str]]:
    missed = [
        (result, lesion, lesion.thumbnail)
        for result in results
        for lesion in result.lesions
        if lesion.thumbnail
    ]
    return [
        (
            thumbnail,
            f"{_label(result)}: {lesion.volume_ml:.1f} ml, {lesion.contrast_hu:+.0f} HU\n"
            + ", ".join(filter(None, (lesion.style, lesion.fate.value)))
            + (f" ({lesion.score:.2f})" if math.isfinite(lesion.score) else ""),
        )
        for result, lesion, thumbnail in sorted(missed, key=lambda each: -each[1].volume_ml)
    ]


def _false_marks(results: Sequence[ScanResult]) -> list[tuple[Thumbnail, str]]:
    marks = [(result, mark) for result in results for mark in result.false_marks]
    shown: dict[str, list[FalseMark]] = {result.case: [] for result in results}
    thumbnails = []
    for result, mark in sorted(marks, key=lambda each: -each[1].score):
        if all(
            math.dist(mark.centre_lps_mm, other.centre_lps_mm) > _SAME_MARK_MM for other in shown[result.case]
        ):
            shown[result.case].append(mark)
            where = "({:.0f}, {:.0f}, {:.0f})".format(*mark.centre_lps_mm)
            thumbnails.append((mark.thumbnail, f"{_label(result)}\nscore {mark.score:.2f} at {where}"))
    return thumbnails
