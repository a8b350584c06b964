"""The options that the research commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

SHIPPED = "shipped"


class SplitChoice(StrEnum):
    TRAIN = "train"
    VALIDATION = "validation"
    TEST = "test"
    ALL = "all"


def option(help: str, *names: str, panel: str | None = None, **more: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel=panel, **more)


CASES, SIMULATION, TRAINING = "Cases", "Simulated lesions", "Training"

Scans = Annotated[Path, typer.Argument(help="A folder of CT scans: DICOM, NIfTI or NRRD.", exists=True)]
ScansOrNone = Annotated[
    Path | None,
    typer.Argument(
        help="A folder of CT scans: DICOM, NIfTI or NRRD. Without it, the node's signed-off cases.",
        exists=True,
    ),
]
NodeData = Annotated[
    Path | None,
    option("The data folder of the node whose reviews to use.", "--data", panel=CASES, metavar="DIR"),
]
Reviews = Annotated[bool, option("Use the node's signed-off cases beside SCANS.", "--reviews", panel=CASES)]
Labels = Annotated[
    Path | None,
    option(
        "Masks, DICOM SEG, or a CSV or xlsx of points or boxes, if not among the scans.",
        panel=CASES,
        exists=True,
    ),
]
SplitFile = Annotated[
    Path | None,
    option(
        "A CSV or xlsx with columns case and split; by default split.csv in SCANS.",
        panel=CASES,
        exists=True,
        dir_okay=False,
    ),
]
Unlabelled = Annotated[
    Literal["lesion-free", "leave-out"] | None,
    option("What a scan with no label is, in a set that has labels.", panel=CASES),
]
Styles = Annotated[
    list[str] | None, option("Only this style of lesion; may be repeated.", "--style", panel=SIMULATION)
]
Lesions = Annotated[
    int | None, option("Lesions in each draw; by default it varies.", panel=SIMULATION, min=1, max=200)
]
Seed = Annotated[int | None, option("The same seed gives the same result.", min=0, max=2**31 - 1)]
StartFrom = Annotated[
    str | None,
    option(f'Start from a model: its folder, or "{SHIPPED}".', "--from", panel=TRAINING, metavar="MODEL"),
]
Network = Annotated[
    Literal["three-plane", "axial", "compact", "paper"] | None, option("Which CNN to train.", panel=TRAINING)
]
SecondOpinion = Annotated[
    Path | None,
    option(
        "A model trained in the same folds, whose networks score the likely candidates again.",
        panel=TRAINING,
        metavar="MODEL",
        exists=True,
        file_okay=False,
    ),
]
Rounds = Annotated[int | None, option("Times that each scan gets fresh lesions.", panel=TRAINING, min=1)]
Steps = Annotated[int | None, option("Steps of network training.", panel=TRAINING, min=1)]
RealOnly = Annotated[bool, option("Train with no simulated lesions mixed in.", "--real-only", panel=TRAINING)]
