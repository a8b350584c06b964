"""Giving a model that is being trained the networks of another as its second opinion, fold by fold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pipeline.model import load_model
from pipeline.model.folder import Model
from pipeline.model.info import patient_digest
from pipeline.training.checkpoint import fold_folder
from pipeline.training.data.cohort import Fold
from pipeline.training.settings import TrainingError


@dataclass(frozen=True)
class SecondOpinion:
    whole: Model
    folds: tuple[Model, ...]

    @classmethod
    def load(cls, folder: Path, folds: Sequence[Fold]) -> "SecondOpinion":
        """Raises `TrainingError` unless each of its folds left out the patients that validate ours."""
        whole = load_model(folder)
        paths = [fold_folder(folder, number) for number in range(1, len(folds) + 1)]
        if len(folds) == 1 or len(whole.networks) != len(folds) or not all(map(Path.exists, paths)):
            raise TrainingError(
                f"a second opinion needs --folds, and {folder} must be the folder of a run with as many"
            )
        models = tuple(map(load_model, paths))
        for model, fold in zip(models, folds, strict=True):
            if {patient_digest(each.case.patient) for each in fold.validation} & set(model.info.patients):
                raise TrainingError(
                    f"the folds of {folder} hold other patients: train both on the same cases, with one seed"
                )
        return cls(whole, models)


def with_networks_of(model: Model, second: Model) -> Model:
    """`model` with the networks of `second` as its second opinion."""
    changes = {
        "second_network": second.info.network,
        "patients": tuple(sorted({*model.info.patients, *second.info.patients})),
        "credits": tuple(sorted({*model.info.credits, *second.info.credits})),
    }
    return replace(model, info=model.info.model_copy(update=changes), second_networks=second.networks)
