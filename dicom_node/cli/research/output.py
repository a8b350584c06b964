"""What the research commands show in the terminal."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TaskID, TextColumn
from rich.table import Table

from dicom_node.datasets.label_summary import count_labels
from pipeline.cases import Case, OnProgress

if TYPE_CHECKING:
    from pipeline.evaluation.metrics import Metrics

# How often progress is printed when the output is not a terminal.
_SECONDS_BETWEEN_LINES = 60


def say(text: str) -> None:
    Console(markup=False, highlight=False, emoji=False, soft_wrap=True).print(text)


@contextmanager
def progress() -> Iterator[OnProgress]:
    """Yield a progress callback: it shows a bar for each phase on a terminal, or else occasional lines."""
    console = Console(stderr=True, markup=False, highlight=False)
    _, bar, _, remaining = Progress.get_default_columns()
    columns = (TextColumn("{task.description}", markup=False), bar, MofNCompleteColumn(), remaining)
    tasks: dict[str, TaskID] = {}
    last_printed: dict[str, float] = {}
    with Progress(*columns, console=console, disable=not console.is_terminal) as bars:

        def on_progress(phase: str, done: int, total: int) -> None:
            if phase not in tasks:
                tasks[phase] = bars.add_task(phase)
            bars.update(tasks[phase], completed=done, total=total, visible=total > 0)
            due = time.monotonic() >= last_printed.get(phase, -float("inf")) + _SECONDS_BETWEEN_LINES
            if not console.is_terminal and total and (due or done == total):
                last_printed[phase] = time.monotonic()
                console.print(f"{phase}: {done} of {total}")

        yield on_progress


def show_cases(cases: Sequence[Case]) -> None:
    table = _table("Split", "Patients", "Scans", "Lesion-free", "Real lesions", "Simulated", "Ignored")
    for split in ("train", "validation", "test", None):
        if own := [case for case in cases if case.split == split]:
            table.add_row(split or "none given", *map(str, astuple(count_labels(own))))
    Console().print(table)
    if count_labels(cases).lesion_free_scans == len(cases):
        say("No lesion is labelled, so every scan is taken to be free of them.")


def show_report(report: "Metrics") -> None:
    if untouched := report["untouched"]:
        if unmarked := untouched["patients_with_no_false_mark"]:
            say(f"Patients with no lesion who get no false mark: {_percent(unmarked)}.")
        say(
            f"Scans with no lesion: {untouched['scans']}. False marks: {untouched['false_marks']}, or "
            f"{_number(untouched['false_per_400mm'])} per 400 mm."
        )
    for kind in ("real", "simulated"):
        if report[kind]:
            _show_detection(report[kind], kind)
    if not report["real"] and not report["simulated"]:
        say("There is no lesion to find, so no sensitivity. Give --labels, or --simulate N.")
    if report["against"]:
        _show_paired(report["against"])
    if report.get("change"):
        _show_change(report["change"])
    for scan in report["not_analysed"]:
        name = scan["case"] + (f", draw {scan['draw']}" if scan["draw"] else "")
        say(f"Not analysed: {name}: {scan['reason']}. Lesions counted as missed: {scan['lesions_missed']}.")
    for scan in report["not_simulated"]:
        say(f"Took no simulated lesions: {scan['case']}: {scan['reason']}.")
    if seen := report["seen_in_training"]:
        say(f"Not a fair test: the model has seen the patients of {len(seen)} of these scans.")


def _show_detection(metrics: "Metrics", kind: str) -> None:
    say(
        f"\n{kind.upper()} lesions: {metrics['lesions']}. Scans: {metrics['scans']}. "
        f"Patients: {metrics['patients']}. 95% intervals are given from five patients up."
    )
    tiers = metrics["tier_1"], metrics["cascade"]
    table = _table(f"{kind.capitalize()} lesions", "Tier 1 alone", "With the CNN")
    for rate in tiers[0]["sensitivity_at_false_per_400mm"]:
        found = (_percent(tier["sensitivity_at_false_per_400mm"][rate]) for tier in tiers)
        table.add_row(f"Found at {rate} false per 400 mm", *found)
    false = (_number(tier["at_80_percent_sensitivity"]["false_per_400mm"], "not reached") for tier in tiers)
    table.add_row("False per 400 mm at 80% found", *false)
    table.add_row("AUC", *(_estimate(tier["auc"], "{:.3f}") for tier in tiers))
    Console().print(table)

    kept, point, outlines = metrics["kept_by_tier_1"], metrics["at_threshold"], metrics["outlines"]
    say(
        f"Tier 1 detects {_percent(kept['detected'])}; "
        f"the committee keeps {_percent(kept['after_committee'])}."
    )
    say(
        f"At the model's threshold: {_percent(point['sensitivity'])} found, "
        f"{_number(point['false_per_400mm'])} false per 400 mm, {point['fragments']} fragments."
    )
    if lost := [f"{count} {fate}" for fate, count in metrics["fates"].items() if count and fate != "found"]:
        say(f"Missed: {', '.join(lost)}.")
    if outlines:
        dice, error = _number(outlines["median_dice"]), _percent(outlines["median_volume_error"])
        say(f"Outlines: median Dice {dice}, median volume error {error}.")


def _show_paired(paired: "Metrics") -> None:
    say(f"\nAGAINST model {paired['models'][0]['version']}, on the same scans, paired by patient.")
    for kind in ("real", "simulated"):
        if found := paired[kind]:
            table = _table(f"{kind.capitalize()} lesions", "This", "Against", "Difference")
            table.add_row("Found at its threshold", *_paired_cells(found["sensitivity"], ".1%"))
            table.add_row("False per 400 mm there", *_paired_cells(found["false_per_400mm"], ".2f"))
            for rate, each in found["sensitivity_at_false_per_400mm"].items():
                table.add_row(f"Found at {rate} false per 400 mm", *_paired_cells(each, ".1%"))
            Console().print(table)
            only = found["found_only_by_model"], found["found_only_by_against"]
            say("Found by this model alone: {}. By the other alone: {}.".format(*only))
    if untouched := paired["untouched"]:
        table = _table("Scans with no lesion", "This", "Against", "Difference")
        table.add_row(
            "Patients with no false mark", *_paired_cells(untouched["patients_with_no_false_mark"], ".1%")
        )
        table.add_row("False per 400 mm", *_paired_cells(untouched["false_per_400mm"], ".2f"))
        Console().print(table)


def _paired_cells(paired: "Metrics", form: str) -> list[str]:
    values = ["n/a" if paired[key] is None else format(paired[key], form) for key in ("model", "against")]
    return [*values, _estimate(paired["difference"], f"{{:+{form}}}")]


def _show_change(change: "Metrics") -> None:
    say(f"\nCHANGE. Patients with two scans: {change['patients']}. Each pair is compared both ways round.")
    for kind in ("real", "simulated"):
        if not (found := change[kind]):
            continue
        if found["courses"]:
            table = _table(f"{kind.capitalize()} lesions", "In all", "Marked", "Called right")
            for course, counts in found["courses"].items():
                table.add_row(
                    course.capitalize(), *(str(counts[key]) for key in ("lesions", "marked", "right"))
                )
            Console().print(table)
        if (faint := found["faint_new"])["lesions"]:
            say(
                f"Faint new lesions: {faint['lesions']}. Marked without the prior: {faint['marked_alone']}; "
                f"with it: {faint['marked_with_prior']}."
            )
        others = ", ".join(f"{count} {name}" for name, count in found["other_marks"].items())
        where = "as scanned" if kind == "real" else "in the draws"
        say(f"Marks on no known lesion, {where}: {others or 'none'}.")
    for pair in change["refused"]:
        name = pair["case"] + (f", draw {pair['draw']}" if pair["draw"] else "")
        say(f"Not compared: {name} with {pair['prior']}: {pair['reason']}.")


def _table(*headings: str) -> Table:
    table = Table(*headings, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 1, 0, 0))
    for column in table.columns[1:]:
        column.justify = "right"
    return table


def _estimate(estimate: dict[str, Any], form: str, missing: str = "n/a") -> str:
    value, low, high = (estimate[key] for key in ("value", "low", "high"))
    if value is None:
        return missing
    if low is None:
        return form.format(value)
    upper = "or more" if high is None else f"to {form.format(high)}"
    return f"{form.format(value)} ({form.format(low)} {upper})"


def _percent(estimate: dict[str, Any]) -> str:
    return _estimate(estimate, "{:.1%}")


def _number(estimate: dict[str, Any], missing: str = "n/a") -> str:
    return _estimate(estimate, "{:.2f}", missing)
