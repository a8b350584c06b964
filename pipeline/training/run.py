"""A training run from start to end: the committee, then the network, then the operating point."""

import copy
import json
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import joblib
import numpy as np

from pipeline.cases import Case, OnProgress
from pipeline.model import load_model
from pipeline.model.folder import Model, save_model
from pipeline.model.info import FORMAT, ModelInfo, patient_digest
from pipeline.model.networks import Network
from pipeline.stages.committee import Committee
from pipeline.training.card import write_card
from pipeline.training.checkpoint import Checkpoint, fold_folder
from pipeline.training.chunks import ChunkSource
from pipeline.training.committee import fit_committee
from pipeline.training.data.cohort import Cohort, Fold, PreparedCase, form_cohort, prepare
from pipeline.training.data.examples import Examples
from pipeline.training.fold_networks import train_networks
from pipeline.training.operating_point import set_fold_operating_points, set_operating_point
from pipeline.training.processes import in_processes
from pipeline.training.second_opinion import SecondOpinion, with_networks_of
from pipeline.training.settings import TrainingError, TrainingSettings
from pipeline.training.validation import ValidationScan, score_validation_cases

CARD_FILE = "card.md"
# With fewer lesions than this, a starting model's committee is better than a new one.
COMMITTEE_LESIONS = 50


def train(
    cases: Sequence[Case],
    out: Path,
    settings: TrainingSettings = TrainingSettings(),
    *,
    start_from: Model | None = None,
    second_opinion: Path | None = None,
    on_progress: OnProgress = lambda phase, done, total: None,
) -> Model:
    """Train on all but the test cases, and write the model to `out`. A stopped run resumes from there.

    With several folds the model holds the networks of all, and each fold's own model is in `out/fold-N`.
    `second_opinion` is the `out` of such a run on the same folds.
    """
    if start_from and start_from.info.network != settings.network:
        raise TrainingError(
            f"the starting model has the {start_from.info.network} network, not the {settings.network} one"
        )
    cases = [case for case in cases if case.split != "test"]
    if len({case.patient for case in cases}) < 2:
        raise TrainingError(
            "training needs at least two patients outside the test split, one of them to validate on"
        )
    with tempfile.TemporaryDirectory(prefix="spinecad-") as scratch:
        tasks = [
            joblib.delayed(prepare)(case, Path(scratch, str(number)), settings.simulate)
            for number, case in enumerate(cases)
        ]
        cohort = form_cohort(list(in_processes(tasks, "Reading scans", on_progress)), settings)
        second = SecondOpinion.load(second_opinion, cohort.folds) if second_opinion else None
        checkpoint = Checkpoint.open(out, _describe(settings, cohort, start_from, second))
        if not (out / CARD_FILE).exists():
            _Run(cohort, settings, start_from, second, checkpoint, on_progress).finish(out)
    checkpoint.clear()
    return load_model(out)


@dataclass(frozen=True)
class _Run:
    cohort: Cohort
    settings: TrainingSettings
    start_from: Model | None
    second: SecondOpinion | None
    checkpoint: Checkpoint
    on_progress: OnProgress

    def finish(self, out: Path) -> None:
        folds, training = self.cohort.folds, self.cohort.training
        chunks = ChunkSource(training, self.settings, self.checkpoint)
        examples = chunks.for_committee(self.on_progress)
        committee = self._committee(examples)
        cases_by_fold = [[training.index(case) for case in fold.training] for fold in folds]
        start_networks = self.start_from.networks if self.start_from else ()
        networks = train_networks(chunks, committee, cases_by_fold, start_networks, self.on_progress)
        model = self._model(committee, sum(networks, ()), self.cohort.cases)
        if len(folds) == 1:
            scans = score_validation_cases(model, self.cohort.validation, self.settings, self.on_progress)
        else:
            models = [
                self._model(
                    self._committee(examples.where(np.isin(examples.case, cases))), own, fold.training
                )
                for fold, cases, own in zip(folds, cases_by_fold, networks, strict=True)
            ]
            if self.second:
                model = with_networks_of(model, self.second.whole)
                models = list(map(with_networks_of, models, self.second.folds))
            scans = self._finish_folds(folds, models, out)
        model = save_model(set_operating_point(model, scans), out)
        start = self.start_from.info if self.start_from else None
        second = self.second.whole.info if self.second else None
        card = write_card(model.info, self.settings, self.cohort, start, second, scans)
        (out / CARD_FILE).write_text(card, "utf-8")

    def _finish_folds(
        self, folds: Sequence[Fold], models: Sequence[Model], out: Path
    ) -> list[ValidationScan]:
        """Save each fold's model. Returns every patient's scans, scored by a model that never saw them."""
        scored = [
            score_validation_cases(model, fold.validation, self.settings, self.on_progress)
            for fold, model in zip(folds, models, strict=True)
        ]
        for number, model in enumerate(set_fold_operating_points(models, scored), 1):
            save_model(model, fold_folder(out, number))
        return [scan for scans in scored for scan in scans]

    def _model(
        self, committee: Committee, networks: tuple[Network, ...], seen: Sequence[PreparedCase]
    ) -> Model:
        """A model with no operating point yet. A starting model's second opinion is kept as it is."""
        start = self.start_from.info if self.start_from else None
        patients = {patient_digest(each.case.patient) for each in seen}.union(start.patients if start else ())
        credits = {each.case.credit for each in seen if each.case.credit}.union(
            start.credits if start else ()
        )
        info = ModelInfo(
            format=FORMAT,
            version="",
            network=self.settings.network,
            views=networks[0].views,
            committee_threshold=committee.threshold,
            calibration=(1, 0),
            threshold=0.5,
            patients=tuple(sorted(patients)),
            credits=tuple(sorted(credits)),
            second_network=start.second_network if start else None,
        )
        second = self.start_from.second_networks if self.start_from else ()
        return Model(info, committee, networks, tuple(copy.deepcopy(each).cpu() for each in second))

    def _committee(self, examples: Examples) -> Committee:
        lesions = len(np.unique(examples.lesion[examples.true]))
        if self.start_from and lesions < COMMITTEE_LESIONS:
            return self.start_from.committee
        if lesions < 2 or (~examples.true).sum() < 2:
            raise TrainingError(
                f"tier 1 detects {lesions} of the training lesions, which is too few to learn from: "
                "label more, let lesions be simulated, or start from a model"
            )
        self.on_progress("Fitting the committee", 0, 1)
        committee = fit_committee(examples, np.random.default_rng(self.settings.seed))
        self.on_progress("Fitting the committee", 1, 1)
        return committee


def _describe(
    settings: TrainingSettings, cohort: Cohort, start_from: Model | None, second: SecondOpinion | None
) -> str:
    """The JSON that must match for a run to resume. It holds a hash of the cases, not their names."""
    cases = joblib.hash([[each.digest for each in side] for side in (cohort.training, cohort.validation)])
    run = {**asdict(settings), "start_from": start_from and start_from.version, "cases": cases}
    if second:
        run["second_opinion"] = second.whole.version
    return json.dumps(run, indent=2) + "\n"
