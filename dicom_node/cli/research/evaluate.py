"""`spinecad evaluate`."""

from pathlib import Path
from typing import Annotated

from dicom_node.cli.options import ConfigFile, fail
from dicom_node.cli.research import inputs, options
from dicom_node.cli.research.options import CASES, SHIPPED, SIMULATION, TRAINING, SplitChoice, option


def evaluate(
    out: Annotated[Path, option("The folder for plots, tables and JSON.", file_okay=False)],
    scans: options.ScansOrNone = None,
    reviews: options.Reviews = False,
    config: ConfigFile = None,
    data: options.NodeData = None,
    model: Annotated[Path | None, option("A model's folder; by default the shipped model.")] = None,
    against: Annotated[
        str | None,
        option(f'Compare with another model on the same cases: its folder, or "{SHIPPED}".', metavar="MODEL"),
    ] = None,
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
    from pipeline.evaluation.report_tables import TABLES, is_report_table
    from pipeline.evaluation.run import evaluate_models, seen_by
    from pipeline.evaluation.scan_results import Evaluation
    from pipeline.model import load_model
    from pipeline.training import TrainingError
    from pipeline.training.cross_validation import cross_validate

    if folds and model:
        fail("--cross-validate trains its own models; to start each from that one, use --from")
    if not folds and (start_from or network or second_opinion or rounds or steps or real_only):
        fail(
            "--from, --network, --second-opinion, --rounds, --steps and --real-only go with --cross-validate"
        )
    if folds and against:
        fail("--against compares two trained models, so it does not go with --cross-validate")
    for path in (out / name for name in TABLES):
        if path.exists() and not is_report_table(path):
            fail(f"{path} is not from an evaluation, and would be overwritten; choose another folder")
    if not simulate and (styles or lesions):
        fail("--style and --lesions go with --simulate N")
    draws = inputs.draws_of(simulate, seed, styles, lesions)
    with inputs.user_errors(TrainingError):
        loaded = inputs.starting_model(start_from) if folds else load_model(model)
        other = inputs.starting_model(against)
        settings = inputs.training_settings(loaded, seed, network, rounds, steps, folds, real_only, None)
        cases = inputs.gather_cases(scans, labels, split, unlabelled, reviews, config, data)
        if folds and only is None:
            cases = [case for case in cases if case.split != SplitChoice.TEST]
        else:
            has_test = any(case.split == SplitChoice.TEST for case in cases)
            only = only or (SplitChoice.TEST if has_test else SplitChoice.ALL)
            cases = inputs.cases_in_split(cases, only)
        output.show_cases(cases)
        seen = []
        for name, each in (("the model", loaded), ("the model of --against", other)):
            seen += (own := seen_by(each, cases) if each else [])
            if own and not allow_seen:
                fail(
                    f"{name} was trained or validated on the patients of {', '.join(own)}, so its figures "
                    "would flatter it. Score a test split, cross-validate, or say --allow-seen"
                )
        about = {
            "split": only,
            "seen_in_training": sorted(set(seen)),
            "simulation": asdict(draws) if simulate else None,
        }
        out.mkdir(parents=True, exist_ok=True)
        pairs: list[PairResult] = []
        compared: list[Evaluation] = []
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
                models = [loaded, other] if other else [loaded]
                evaluation, *compared = evaluate_models(
                    cases, models, draws, view_scans=view_scans, on_progress=on_progress
                )
                pairs = evaluate_change(cases, loaded, draws, on_progress)
        report = write_report(
            evaluation, {"folds": folds, **about, "change": change_metrics(pairs)}, out, *compared
        )
    output.show_report(report)
    output.say(f"Plots, tables and JSON are in {out}.")
