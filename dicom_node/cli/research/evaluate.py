"""`spinecad evaluate`."""

from pathlib import Path
from typing import Annotated

from dicom_node.cli.options import ConfigFile, fail
from dicom_node.cli.research import inputs, options
from dicom_node.cli.research.options import CASES, SIMULATION, TRAINING, SplitChoice, option


def evaluate(
    out: Annotated[Path, option("The folder for plots and JSON.", file_okay=False)],
    scans: options.ScansOrNone = None,
    reviews: options.Reviews = False,
    config: ConfigFile = None,
    data: options.NodeData = None,
    model: Annotated[Path | None, option("A model's folder; by default the shipped model.")] = None,
    view_scans: Annotated[int, option("Scans to score again with 1 to 100 views.", min=0)] = 8,
    allow_seen: Annotated[
        bool, option("Score patients that the model has seen, and say so in the report.", "--allow-seen")
    ] = False,
    seed: options.Seed = 0,
    labels: options.Labels = None,
    split: options.SplitFile = None,
    only: Annotated[
        SplitChoice | None, option("The split to score; by default test, if any.", panel=CASES)
    ] = None,
    unlabelled: options.Unlabelled = None,
    simulate: Annotated[
        int,
        option("Also score N draws of simulated lesions in each scan.", panel=SIMULATION, min=0, metavar="N"),
    ] = 0,
    lesions: options.Lesions = None,
    styles: options.Styles = None,
    folds: Annotated[
        int | None,
        option(
            "Train and score K folds by patient, leaving out the test split.",
            "--cross-validate",
            panel=TRAINING,
            min=2,
            metavar="K",
        ),
    ] = None,
    start_from: options.StartFrom = None,
    network: options.Network = None,
    second_opinion: options.SecondOpinion = None,
    rounds: options.Rounds = None,
    steps: options.Steps = None,
    real_only: options.RealOnly = False,
) -> None:
    """Measure a model as a paper would: FROC with intervals, ROC, subgroups and galleries."""
    from dataclasses import asdict

    from dicom_node.cli.research import output
    from pipeline.evaluation.change import PairResult, change_metrics, evaluate_change
    from pipeline.evaluation.report import write_report
    from pipeline.evaluation.run import evaluate_cases, seen_by
    from pipeline.model import load_model
    from pipeline.training import TrainingError
    from pipeline.training.cross_validation import cross_validate

    if folds and model:
        fail("--cross-validate trains its own models; to start each from that one, use --from")
    if not folds and (start_from or network or second_opinion or rounds or steps or real_only):
        fail(
            "--from, --network, --second-opinion, --rounds, --steps and --real-only go with --cross-validate"
        )
    if not simulate and (styles or lesions):
        fail("--style and --lesions go with --simulate N")
    draws = inputs.draws_of(simulate, seed, styles, lesions)
    with inputs.user_errors(TrainingError):
        loaded = inputs.starting_model(start_from) if folds else load_model(model)
        settings = inputs.training_settings(loaded, seed, network, rounds, steps, folds, real_only, None)
        cases = inputs.gather_cases(scans, labels, split, unlabelled, reviews, config, data)
        if folds and only is None:
            cases = [case for case in cases if case.split != SplitChoice.TEST]
        else:
            has_test = any(case.split == SplitChoice.TEST for case in cases)
            only = only or (SplitChoice.TEST if has_test else SplitChoice.ALL)
            cases = inputs.cases_in_split(cases, only)
        output.show_cases(cases)
        seen = seen_by(loaded, cases) if loaded else []
        if seen and not allow_seen:
            fail(
                f"the model was trained or validated on the patients of {', '.join(seen)}, so its figures "
                "would flatter it. Score a test split, cross-validate, or say --allow-seen"
            )
        about = {"split": only, "seen_in_training": seen, "simulation": asdict(draws) if simulate else None}
        out.mkdir(parents=True, exist_ok=True)
        pairs: list[PairResult] = []
        with output.progress() as on_progress:
            if folds:
                evaluation = cross_validate(
                    cases,
                    out,
                    settings,
                    draws,
                    start_from=loaded,
                    second_opinion=second_opinion,
                    view_scans=view_scans,
                    on_progress=on_progress,
                )
            else:
                assert loaded
                evaluation = evaluate_cases(
                    cases, loaded, draws, view_scans=view_scans, on_progress=on_progress
                )
                pairs = evaluate_change(cases, loaded, draws, on_progress)
        report = write_report(evaluation, {"folds": folds, **about, "change": change_metrics(pairs)}, out)
    output.show_report(report)
    output.say(f"Plots and JSON are in {out}.")
