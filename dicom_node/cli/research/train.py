"""`spinecad train`."""

from pathlib import Path
from typing import Annotated

from dicom_node.cli.options import ConfigFile
from dicom_node.cli.research import inputs, options
from dicom_node.cli.research.options import option


def train(
    out: Annotated[Path, option("The model's folder. A stopped run resumes from it.", file_okay=False)],
    scans: options.ScansOrNone = None,
    reviews: options.Reviews = False,
    config: ConfigFile = None,
    data: options.NodeData = None,
    check: Annotated[
        bool, option("Only check the cases, and draw them in OUT-labels.png.", "--check")
    ] = False,
    seed: options.Seed = None,
    labels: options.Labels = None,
    split: options.SplitFile = None,
    unlabelled: options.Unlabelled = None,
    start_from: options.StartFrom = None,
    network: options.Network = None,
    second_opinion: options.SecondOpinion = None,
    rounds: options.Rounds = None,
    steps: options.Steps = None,
    folds: Annotated[
        int | None,
        option(
            "Train a network for each of K folds of patients, and use them together.",
            panel=options.TRAINING,
            min=2,
            metavar="K",
        ),
    ] = None,
    real_only: options.RealOnly = False,
    styles: options.Styles = None,
) -> None:
    """Train both tiers on your own cases, on simulated lesions, or on both."""
    from dicom_node.cli.research import output
    from dicom_node.datasets.label_summary import draw_labels
    from pipeline import training

    with inputs.user_errors(training.TrainingError):
        start = inputs.starting_model(start_from)
        settings = inputs.training_settings(start, seed, network, rounds, steps, folds, real_only, styles)
        cases = inputs.gather_cases(scans, labels, split, unlabelled, reviews, config, data)
        output.show_cases(cases)
        if check:
            # The gallery shows patients' scans, so it stays out of the model's folder, which may be shared.
            gallery = Path(f"{out.resolve()}-labels.png")
            draw_labels(cases, gallery)
            output.say(f"Every label fits its scan. See {gallery}." if gallery.exists() else "No problems.")
            return
        with output.progress() as on_progress:
            model = training.train(
                cases, out, settings, start_from=start, second_opinion=second_opinion, on_progress=on_progress
            )
    output.say(f"Wrote model {model.version} to {out}. Its card is {out / 'card.md'}.")
