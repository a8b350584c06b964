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
        Path,
        typer.Argument(
            help="A folder of DICOM, NIfTI, NRRD or MetaImage files, searched to any depth; or one file.",
            exists=True,
        ),
    ],
    out: Annotated[
        Path,
        typer.Option(
            help="The folder for the results; with several scans, a subfolder each.", file_okay=False
        ),
    ],
    prior: Annotated[
        Path | None,
        typer.Option(
            help="A folder or file with an earlier CT of the patient, to compare with.", exists=True
        ),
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
    workers: Annotated[
        int | None,
        typer.Option(
            help="How many scans to analyse at once, on as many cores.", min=1, show_default="all cores"
        ),
    ] = None,
) -> None:
    """Analyse every CT in a folder, with no server, and write tables of scans, lesions and vertebrae.

    Run it again to go on where it stopped. Exits 0 if a scan was analysed, and compared if asked.
    """
    from dicom_node.cohort.processes import start_fork_server

    start_fork_server()
    with garbage_collection.loading():
        from dicom_node.cli.analyze_output import Display
        from dicom_node.cohort.inputs import find_inputs
        from dicom_node.cohort.run import analyse_cohort
        from dicom_node.cohort.scan_task import Settings
        from pipeline.model.info import ModelError, read_model_info

    with Display(out) as display:
        try:
            info = read_model_info(model)
            settings = Settings(model, info.version, info.choose_threshold(threshold))
            inputs = find_inputs(path, out, display.count_file)
            priors = find_inputs(prior, out, display.count_file) if prior else None
            display.unreadable(inputs.unreadable | (priors.unreadable if priors else {}))
            tables = analyse_cohort(inputs, out, settings, display, priors=priors, workers=workers)
        except (ModelError, OSError) as error:
            display.error(str(error))
            raise typer.Exit(2) from error
        display.summary(tables, with_prior=prior is not None)
    raise typer.Exit(0 if (tables.compared if prior else tables.analysed) else 1)
