"""What `spinecad analyze` shows: progress and errors on standard error, findings on standard output."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Column, Table

from dicom_node.cohort.input_scan import why_no_scan
from dicom_node.cohort.scan_task import ScanSummary, ScanTask
from dicom_node.cohort.tables import CohortTables, Status
from dicom_node.reading.series.notes import list_reasons
from dicom_node.results import wording
from dicom_node.results.folder_files import SCANS_CSV
from pipeline.findings import Findings, Lesion, Outcome

_STYLES = {Outcome.FINDINGS: "bold yellow", Outcome.NO_FINDINGS: "bold", Outcome.NOT_ANALYSED: "bold red"}
# Scans differ much in size, so the time that is left is judged from this long a stretch of the run.
_PACE_S = 600


class Display:
    def __init__(self, out: Path) -> None:
        # Descriptions and file names are text, never markup.
        self._out, self._errors = (
            Console(stderr=stderr, markup=False, emoji=False, highlight=False) for stderr in (False, True)
        )
        self._progress = Progress(
            BarColumn(bar_width=24),
            MofNCompleteColumn(),
            TimeRemainingColumn(),
            TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1)),
            console=self._errors,
            transient=True,
            expand=True,
            disable=not self._errors.is_terminal,
            redirect_stdout=False,
            refresh_per_second=4,
            speed_estimate_period=_PACE_S,
        )
        self._bar = self._progress.add_task("Looking for scans", total=None)
        self._folder, self._files, self._is_cohort = out, 0, False

    def __enter__(self) -> "Display":
        self._status("Looking for scans")
        return self

    def __exit__(self, *exception: object) -> None:
        self._hide_status()

    def count_file(self) -> None:
        self._files += 1
        if self._files % 100 == 0:
            self._status(f"Looking for scans: {self._files:,} files")

    def unreadable(self, files: Mapping[Path, str]) -> None:
        for path, reason in files.items():
            self._say(self._errors, f"In {path.parent}, {reason}.", "yellow")

    def begin(self, tasks: Sequence[ScanTask], resumed: int) -> None:
        self._is_cohort = all(task.folder != self._folder for task in tasks)
        if resumed:
            self._say(
                self._out, f"Kept the results of {resumed} scan{'s' * (resumed > 1)} from an earlier run."
            )
        self._progress.reset(self._bar, total=len(tasks), completed=resumed)
        self._status("Loading the model")

    def stage(self, task: ScanTask, stage: str) -> None:
        self._status(f"{task.name}: {stage.replace('_', ' ')}")

    def result(self, task: ScanTask, summary: ScanSummary | None) -> None:
        self._progress.advance(self._bar)
        if summary is None:
            return
        findings = summary.findings
        title = ": ".join(filter(None, [summary.title, findings.reason]))
        style = "bold red" if findings.missing_images else _STYLES[findings.outcome]
        if task.folder == self._folder:
            self._result_in_full(task, summary, title, style)
        elif summary.skipped:
            self._say(self._out, f"{task.name}: skipped: {findings.reason}", "dim")
        else:
            self._say(self._out, f"{task.name}: {title}", style)
            for line in summary.shortfalls:
                self._say(self._out, line, "red", indent=2)

    def _result_in_full(self, task: ScanTask, summary: ScanSummary, title: str, style: str) -> None:
        scan, findings = task.scan, summary.findings
        name = f"Series {scan.tag('SeriesNumber') or scan.header.series_uid}" if scan.header else task.name
        self._say(self._out, ", ".join(filter(None, [name, scan.tag("SeriesDescription")])), "bold")
        self._say(self._out, title, style)
        if findings.pattern == "diffuse":
            self._out.print(_vertebra_table(findings))
            self._say(self._out, wording.OTHER_CAUSES)
        if findings.focal_lesions:
            self._out.print(_lesion_table(findings.focal_lesions))
        for line in wording.remark_sentences(findings.focal_lesions):
            self._say(self._out, line)
        for line in summary.shortfalls:
            self._say(self._out, line, "red")
        for line in (*summary.lines, f"Written to {task.folder}"):
            self._say(self._out, line)

    def summary(self, tables: CohortTables, *, with_prior: bool) -> None:
        if not tables.analysed:
            reasons = [row["reason"] for row in tables.scans]
            found_scans = any("results" in row for row in tables.scans)
            self.error(f"nothing was analysed: {(list_reasons if found_scans else why_no_scan)(reasons)}")
            return
        counts = {status: tables.count(status) for status in Status}
        meant = tables.analysed + counts[Status.FAILED]
        done = f"Analysed {tables.analysed} of {meant} scan{'s' * (meant != 1)}"
        done += f", and compared {tables.compared}" * with_prior
        self._say(self._out, "")
        self._say(self._out, f"{done}. {wording.DISCLAIMER}")
        others = [
            f"{count} {status}" for status, count in counts.items() if count and status != Status.ANALYSED
        ]
        if others:
            self._say(self._out, f"{', '.join(others)}: the reasons are in {self._folder / SCANS_CSV}")
        elif self._is_cohort:
            self._say(self._out, f"The tables are {self._folder / SCANS_CSV}, lesions.csv and vertebrae.csv")
        if with_prior and not tables.compared:
            self.error("nothing was compared with the prior")

    def error(self, message: str) -> None:
        self._say(self._errors, f"Error: {message}", "red")

    def _status(self, text: str) -> None:
        self._progress.update(self._bar, description=wording.plain(text))
        self._progress.start()

    def _say(self, console: Console, text: str, style: str | None = None, *, indent: int = 0) -> None:
        self._hide_status()
        console.print(" " * indent + wording.plain(text), style=style, soft_wrap=True)

    def _hide_status(self) -> None:
        if self._progress.live.is_started:
            self._progress.stop()


def _table(*headings: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, padding=(0, 1, 0, 0))
    for heading in headings:
        table.add_column(heading, justify="left" if heading in ("Site", "Level", "Change") else "right")
    return table


def _vertebra_table(findings: Findings) -> Table:
    table = _table("Level", "Marrow HU", "Share sclerotic")
    for row in wording.vertebra_rows(findings):
        marrow_hu = row.vertebra.marrow_hu
        table.add_row(
            row.name, "" if marrow_hu is None else f"{marrow_hu:.0f}", wording.share(row.involved_percent)
        )
    return table


def _lesion_table(lesions: Sequence[Lesion]) -> Table:
    rows = [_lesion_cells(lesion) for lesion in lesions]
    table = _table(*rows[0])
    for row in rows:
        table.add_row(*row.values())
    return table


def _lesion_cells(lesion: Lesion) -> dict[str, str]:
    """By heading. To fit 80 columns, the change takes the place of the maximum and the centre."""
    measured, change = lesion.measurements, lesion.change
    was_ml = wording.millilitres(change.prior_volume_ml) if change and change.prior_volume_ml else ""
    cells = {
        "#": str(lesion.number),
        "Change": wording.change_word(change.kind) if change else None,
        "Site": wording.site(lesion),
        "Size mm": wording.diameters(lesion).replace(" ", ""),
        "Was ml": was_ml if change else None,
        "ml": wording.millilitres(measured.volume_ml),
        "Mean HU": f"{measured.mean_hu:.0f}",
        "Max HU": None if change else f"{measured.max_hu:.0f}",
        "Prob.": wording.probability(lesion),
        "Was #": str(change.prior_number or "") if change else None,
        "Centre LPS mm": None if change else ", ".join(str(round(mm)) for mm in lesion.centre_lps_mm),
    }
    return {heading: cell for heading, cell in cells.items() if cell is not None}
