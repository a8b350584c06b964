"""`spinecad analyze`."""

import math
from pathlib import Path
from typing import Annotated

import typer

from dicom_node.runtime import garbage_collection

app = typer.Typer()


def _not_nan(value: float | None) -> float | None:
    if value is not None and math.isnan(value):
        raise typer.BadParameter("must be a number from 0 to 1")
    return value


@app.command()
def analyze(
    path: Annotated[
        Path, typer.Argument(help="A folder of DICOM files, searched to any depth, or one file.", exists=True)
    ],
    out: Annotated[
        Path,
        typer.Option(
            help="The folder for the results; with several series, a subfolder each.", file_okay=False
        ),
    ],
    prior: Annotated[
        Path | None,
        typer.Option(help="A folder with an earlier CT of the patient, to compare with.", exists=True),
    ] = None,
    model: Annotated[
        Path | None, typer.Option(help="A model's folder, in place of the shipped model.", file_okay=False)
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(
            help="The least probability to report, in place of the model's own.",
            min=0,
            max=1,
            callback=_not_nan,
        ),
    ] = None,
) -> None:
    """Analyse the CT in a folder, with no server. Exits 0 if a series was analysed, and compared if asked."""
    with garbage_collection.loading():
        from dicom_node.cli.analyze_output import Display
        from dicom_node.reading.folder import find_series
        from pipeline.model.info import ModelError

    with Display() as display:
        contents = find_series(path, on_file=display.count_file)
        earlier = find_series(prior, on_file=display.count_file) if prior else None
        display.unreadable(contents.unreadable | (earlier.unreadable if earlier else {}))

        display.status("Loading the model")
        with garbage_collection.loading():
            from dicom_node.analysis import folder
            from dicom_node.analysis.prior_folder import PriorFolder
            from pipeline.model import load_model

        try:
            loaded = load_model(model)
            out.mkdir(parents=True, exist_ok=True)
            tasks = folder.make_tasks(contents, out)
            reasons = [] if tasks else [folder.write_no_series_result(contents, out, loaded, threshold)]
            priors, compared = PriorFolder(earlier, loaded, threshold) if earlier else None, 0
            for number, task in enumerate(tasks, 1):
                summary = folder.run_task(task, loaded, threshold, display.stages(number, len(tasks)), priors)
                display.result(task, summary)
                compared += summary.findings.comparison is not None
                if summary.findings.reason is not None:
                    reasons.append(summary.findings.reason)
        except (ModelError, OSError) as error:
            display.error(str(error))
            raise typer.Exit(2) from error
        display.summary(len(tasks), reasons, compared if prior else None)
    raise typer.Exit(0 if (compared if prior else len(reasons) < len(tasks)) else 1)
