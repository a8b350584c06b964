"""`spinecad simulate`, `train` and `evaluate`."""

import typer

from dicom_node.cli.research import evaluate, simulate, train

app = typer.Typer()
for command in (simulate.simulate, train.train, evaluate.evaluate):
    app.command()(command)
