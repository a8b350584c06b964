"""What `spinecad analyze` shows: progress and errors on standard error, findings on standard output."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Table

from dicom_node.reading.series.notes import list_reasons
from dicom_node.results import wording
from pipeline.findings import Findings, Lesion, Outcome

if TYPE_CHECKING:
    from dicom_node.analysis.folder import SeriesSummary, SeriesTask

_STYLES = {Outcome.FINDINGS: "bold yellow", Outcome.NO_FINDINGS: "bold", Outcome.NOT_ANALYSED: "bold red"}


class Display:
    def __init__(self) -> None:
        # Descriptions and file names are text, never markup.
        self._out, self._errors = (
            Console(stderr=stderr, markup=False, emoji=False, highlight=False) for stderr in (False, True)
        )
        columns = SpinnerColumn(), TextColumn("{task.description}"), TimeElapsedColumn()
        self._progress = Progress(
            *columns,
            console=self._errors,
            transient=True,
            disable=not self._errors.is_terminal,
            redirect_stdout=False,
        )
        self._task = self._progress.add_task("Looking for DICOM files")
        self._files = 0

    def __enter__(self) -> "Display":
        return self

    def __exit__(self, *exception: object) -> None:
        self._hide_status()

    def status(self, text: str) -> None:
        self._progress.update(self._task, description=text)
        self._progress.start()

    def count_file(self) -> None:
        self._files += 1
        self.status(f"Reading headers: {self._files:,} files")

    def stages(self, number: int, count: int) -> Callable[[str], None]:
        return lambda stage: self.status(f"Series {number} of {count}: {stage.replace('_', ' ')}")

    def unreadable(self, files: Mapping[Path, str]) -> None:
        for path, reason in files.items():
            self._say(self._errors, f"In {path.parent}, {reason}.", "yellow")

    def result(self, task: "SeriesTask", summary: "SeriesSummary") -> None:
        header, findings = task.series.assessment.header, summary.findings
        name = f"Series {header.tags.get('SeriesNumber', header.series_uid)}"
        self._say(self._out, ", ".join(filter(None, [name, header.tags.get("SeriesDescription")])), "bold")
        title = ": ".join(filter(None, [summary.title, findings.reason]))
        self._say(self._out, title, "bold red" if findings.missing_images else _STYLES[findings.outcome])
        if findings.pattern == "diffuse":
            self._out.print(_vertebra_table(findings))
            self._say(self._out, wording.OTHER_CAUSES)
        if findings.focal_lesions:
            self._out.print(_lesion_table(findings.focal_lesions))
        for line in wording.remark_sentences(findings.focal_lesions):
            self._say(self._out, line)
        for line in summary.shortfalls:
            self._say(self._out, line, "red")
        for line in (*summary.lines, f"Written to {task.folder}", ""):
            self._say(self._out, line)

    def summary(self, count: int, reasons: Sequence[str], compared: int | None = None) -> None:
        """Print the last line. `reasons` says why each failed series failed, or that none was found."""
        if len(reasons) >= count:
            self.error(f"nothing was analysed: {list_reasons(reasons)}")
            return
        done = f"Analysed {count - len(reasons)} of {count} series"
        done += "" if compared is None else f", and compared {compared}"
        self._say(self._out, f"{done}. {wording.DISCLAIMER}")
        if compared == 0:
            self.error("nothing was compared with the prior")

    def error(self, message: str) -> None:
        self._say(self._errors, f"Error: {message}", "red")

    def _say(self, console: Console, text: str, style: str | None = None) -> None:
        self._hide_status()
        console.print(wording.plain(text), style=style, soft_wrap=True)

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
