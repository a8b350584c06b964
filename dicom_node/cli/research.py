"""`spinecad simulate`, `train` and `evaluate`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from dicom_node.cli.options import ConfigFile, config_errors, fail

if TYPE_CHECKING:
    from pipeline.cases import Case
    from pipeline.evaluation.draws import Draws
    from pipeline.model import Model
    from pipeline.training import TrainingSettings

app = typer.Typer()

SHIPPED = "shipped"


class Part(StrEnum):
    TRAIN = "train"
    VALIDATION = "validation"
    TEST = "test"
    ALL = "all"


def _option(help: str, *names: str, panel: str | None = None, **more: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel=panel, **more)


_CASES, _SIMULATION, _TRAINING = "Cases", "Simulated lesions", "Training"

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
    _option("The data folder of the node whose reviews to use.", "--data", panel=_CASES, metavar="DIR"),
]
Reviews = Annotated[bool, _option("Use the node's signed-off cases beside SCANS.", "--reviews", panel=_CASES)]
Labels = Annotated[
    Path | None,
    _option(
        "Masks, DICOM SEG, or a CSV of points or boxes, if not among the scans.", panel=_CASES, exists=True
    ),
]
SplitFile = Annotated[
    Path | None,
    _option(
        "A CSV with columns case and split; by default split.csv in SCANS.",
        panel=_CASES,
        exists=True,
        dir_okay=False,
    ),
]
Unlabelled = Annotated[
    Literal["lesion-free", "leave-out"] | None,
    _option("What a scan with no label is, in a set that has labels.", panel=_CASES),
]
Styles = Annotated[
    list[str] | None, _option("Only this style of lesion; may be repeated.", "--style", panel=_SIMULATION)
]
Lesions = Annotated[
    int | None, _option("Lesions in each draw; by default it varies.", panel=_SIMULATION, min=1, max=200)
]
Seed = Annotated[int | None, _option("The same seed gives the same result.", min=0, max=2**31 - 1)]
StartFrom = Annotated[
    str | None,
    _option(f'Start from a model: its folder, or "{SHIPPED}".', "--from", panel=_TRAINING, metavar="MODEL"),
]
Network = Annotated[Literal["compact", "paper"] | None, _option("Which CNN to train.", panel=_TRAINING)]
Rounds = Annotated[int | None, _option("Times that each scan gets fresh lesions.", panel=_TRAINING, min=1)]
Steps = Annotated[int | None, _option("Steps of network training.", panel=_TRAINING, min=1)]
RealOnly = Annotated[
    bool, _option("Train with no simulated lesions mixed in.", "--real-only", panel=_TRAINING)
]


@app.command()
def simulate(
    scans: Scans,
    out: Annotated[Path, _option("A new or empty folder for the scans and their masks.", file_okay=False)],
    draws: Annotated[
        int, _option("Copies of each scan, each with its own lesions.", panel=_SIMULATION, min=1)
    ] = 1,
    lesions: Lesions = None,
    styles: Styles = None,
    seed: Seed = 0,
    labels: Labels = None,
    split: SplitFile = None,
    only: Annotated[Part, _option("Take only this split.", panel=_CASES)] = Part.ALL,
    unlabelled: Unlabelled = None,
) -> None:
    """Insert simulated lesions into CT, and write the scans as DICOM with their masks."""
    from dicom_node.cli import research_output as output
    from dicom_node.datasets.export import SHEET_NAME, write_simulated_set

    plan = _draws(draws, seed, styles, lesions)
    if out.resolve().is_relative_to(scans.resolve()):
        fail(f"{out} is inside {scans}, where the new scans would become cases of that set")
    with _plain_errors():
        cases = _part(_find(scans, labels, split, unlabelled), only)
        with output.progress() as on_progress:
            entries, left_out = write_simulated_set(cases, plan, out, on_progress=on_progress)
    for name, reason in left_out.items():
        output.say(f"{name} took no lesions: {reason}")
    if not entries:
        fail("no scan took lesions")
    count = sum(lesion.simulated for entry in entries.values() for lesion in entry.lesions.values())
    output.say(f"Scans written: {len(entries)}. Simulated lesions: {count}. See {out / SHEET_NAME}.")


@app.command()
def train(
    out: Annotated[Path, _option("The model's folder. A stopped run resumes from it.", file_okay=False)],
    scans: ScansOrNone = None,
    reviews: Reviews = False,
    config: ConfigFile = None,
    data: NodeData = None,
    check: Annotated[
        bool, _option("Only check the cases, and draw them in OUT-labels.png.", "--check")
    ] = False,
    seed: Seed = None,
    labels: Labels = None,
    split: SplitFile = None,
    unlabelled: Unlabelled = None,
    start_from: StartFrom = None,
    network: Network = None,
    rounds: Rounds = None,
    steps: Steps = None,
    real_only: RealOnly = False,
    styles: Styles = None,
) -> None:
    """Train both tiers on your own cases, on simulated lesions, or on both."""
    from dicom_node.cli import research_output as output
    from dicom_node.datasets.review import draw_labels
    from pipeline import training

    with _plain_errors(training.TrainingError):
        start = _starting_model(start_from)
        settings = _settings(start, seed, network, rounds, steps, real_only, styles)
        cases = _find(scans, labels, split, unlabelled)
        if reviews or data or not scans:
            cases = _with_reviews(cases, config, data)
        output.show_cases(cases)
        if check:
            # Beside the model's folder, which may be shared, because the sheet shows patients' scans.
            sheet = Path(f"{out.resolve()}-labels.png")
            draw_labels(cases, sheet)
            output.say(f"Every label fits its scan. See {sheet}." if sheet.exists() else "No problems.")
            return
        with output.progress() as on_progress:
            model = training.train(cases, out, settings, start_from=start, on_progress=on_progress)
    output.say(f"Wrote model {model.version} to {out}. Its card is {out / 'card.md'}.")


@app.command()
def evaluate(
    out: Annotated[Path, _option("The folder for plots and JSON.", file_okay=False)],
    scans: ScansOrNone = None,
    reviews: Reviews = False,
    config: ConfigFile = None,
    data: NodeData = None,
    model: Annotated[Path | None, _option("A model's folder; by default the shipped model.")] = None,
    view_scans: Annotated[int, _option("Scans to score again with 1 to 100 views.", min=0)] = 8,
    allow_seen: Annotated[
        bool, _option("Score patients that the model has seen, and say so in the report.", "--allow-seen")
    ] = False,
    seed: Seed = 0,
    labels: Labels = None,
    split: SplitFile = None,
    only: Annotated[
        Part | None, _option("The split to score; by default test, if any.", panel=_CASES)
    ] = None,
    unlabelled: Unlabelled = None,
    simulate: Annotated[
        int,
        _option(
            "Also score N draws of simulated lesions in each scan.", panel=_SIMULATION, min=0, metavar="N"
        ),
    ] = 0,
    lesions: Lesions = None,
    styles: Styles = None,
    folds: Annotated[
        int | None,
        _option(
            "Train and score K folds by patient, leaving out the test split.",
            "--cross-validate",
            panel=_TRAINING,
            min=2,
            metavar="K",
        ),
    ] = None,
    start_from: StartFrom = None,
    network: Network = None,
    rounds: Rounds = None,
    steps: Steps = None,
    real_only: RealOnly = False,
) -> None:
    """Measure a model as a paper would: FROC with intervals, ROC, subgroups and galleries."""
    from dataclasses import asdict

    from dicom_node.cli import research_output as output
    from pipeline.evaluation import protocol
    from pipeline.evaluation.cross_validation import cross_validate
    from pipeline.evaluation.report import write_report
    from pipeline.model import load_model
    from pipeline.training import TrainingError

    if folds and model:
        fail("--cross-validate trains its own models; to start each from that one, use --from")
    if not folds and (start_from or network or rounds or steps or real_only):
        fail("--from, --network, --rounds, --steps and --real-only go with --cross-validate")
    if not simulate and (styles or lesions):
        fail("--style and --lesions go with --simulate N")
    draws = _draws(simulate, seed, styles, lesions)
    with _plain_errors(TrainingError):
        loaded = _starting_model(start_from) if folds else load_model(model)
        settings = _settings(loaded, seed, network, rounds, steps, real_only, None)
        cases = _find(scans, labels, split, unlabelled)
        if reviews or data or not scans:
            cases = _with_reviews(cases, config, data)
        if folds and only is None:
            cases = [case for case in cases if case.split != Part.TEST]
        else:
            only = only or (Part.TEST if any(case.split == Part.TEST for case in cases) else Part.ALL)
            cases = _part(cases, only)
        output.show_cases(cases)
        seen = protocol.seen_by(loaded, cases) if loaded else []
        if seen and not allow_seen:
            fail(
                f"the model was trained or validated on the patients of {', '.join(seen)}, so its figures "
                "would flatter it. Score a test split, cross-validate, or say --allow-seen"
            )
        about = {"split": only, "seen_in_training": seen, "simulation": asdict(draws) if simulate else None}
        out.mkdir(parents=True, exist_ok=True)
        with output.progress() as on_progress:
            if folds:
                evaluation = cross_validate(
                    cases,
                    out,
                    settings,
                    draws,
                    folds=folds,
                    start_from=loaded,
                    view_scans=view_scans,
                    on_progress=on_progress,
                )
            else:
                assert loaded
                evaluation = protocol.evaluate(
                    cases, loaded, draws, view_scans=view_scans, on_progress=on_progress
                )
        report = write_report(evaluation, {"folds": folds, **about}, out)
    output.show_report(report)
    output.say(f"Plots and JSON are in {out}.")


@contextmanager
def _plain_errors(*more: type[Exception]) -> Iterator[None]:
    """What the user can mend is told in a line each, with no traceback."""
    from dicom_node.datasets import DatasetError
    from pipeline.model_info import ModelError

    plain: tuple[type[Exception], ...] = (ModelError, OSError, *more)
    try:
        yield
    except DatasetError as error:
        fail("\nError: ".join(error.problems))
    except plain as error:
        fail(str(error))


def _find(scans: Path | None, labels: Path | None, split: Path | None, unlabelled: Any) -> list["Case"]:
    from dicom_node.cli.research_output import progress
    from dicom_node.datasets import find_cases

    if scans is None:
        return (
            fail("--labels, --split and --unlabelled go with SCANS") if labels or split or unlabelled else []
        )
    with progress() as on_progress:
        return find_cases(scans, labels, split, unlabelled=unlabelled, on_progress=on_progress)


def _with_reviews(cases: list["Case"], config: Path | None, data: Path | None) -> list["Case"]:
    from dicom_node.cli.connections import connect, database_of
    from dicom_node.config.loading import load_settings
    from dicom_node.datasets.signed import signed_cases

    with config_errors():
        settings = load_settings(config, data=data)
    with connect(database_of(config, data), writing=False) as connection:
        return cases + signed_cases(connection, settings, {case.patient: case.split for case in cases})


def _part(cases: Sequence["Case"], part: Part) -> list["Case"]:
    return [case for case in cases if part in (Part.ALL, case.split)] or fail(
        f"no case is in the {part} split"
    )


def _starting_model(name: str | None) -> "Model | None":
    from pipeline.model import load_model

    return load_model(None if name == SHIPPED else name) if name else None


def _styles(names: list[str] | None) -> tuple[str, ...]:
    from pipeline.simulation import HELD_OUT_STYLE, STYLES

    known = (*STYLES, HELD_OUT_STYLE)
    wanted = [part.strip().lower() for name in names or STYLES for part in name.split(",")]
    if unknown := [name for name in wanted if name not in known]:
        fail(f'there is no style "{unknown[0]}"; the styles are {", ".join(known)}')
    return tuple(style for style in known if style in wanted)


def _draws(per_scan: int, seed: int | None, styles: list[str] | None, lesions: int | None) -> "Draws":
    from pipeline.evaluation.draws import Draws

    return Draws(per_scan, seed or 0, _styles(styles), lesions)


def _settings(
    start: "Model | None",
    seed: int | None,
    network: str | None,
    rounds: int | None,
    steps: int | None,
    real_only: bool,
    styles: list[str] | None,
) -> "TrainingSettings":
    """What is not given keeps the trainer's own default, or the starting model's network."""
    from pipeline.training import TrainingSettings

    if real_only and styles:
        fail("--style chooses simulated lesions, which --real-only leaves out")
    network = network or (start.info.network if start else None)
    given: dict[str, Any] = {"seed": seed, "network": network, "rounds": rounds, "steps": steps}
    given = {name: value for name, value in given.items() if value is not None}
    return TrainingSettings(**given, simulate=not real_only, styles=_styles(styles))
