"""Decide which patients train and which validate, and keep each one's spine at hand."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import joblib
import numpy as np

from pipeline.anatomy import find_anatomy
from pipeline.cases import Case, LabelledScan
from pipeline.spine import NoSpine
from pipeline.training.examples import crop_to_spine
from pipeline.training.settings import TrainingError, TrainingSettings

VALIDATION_SHARE = 0.2


@dataclass(frozen=True)
class Prepared:
    case: Case
    path: Path
    lesions: int
    simulated_lesions: int
    digest: str
    """Of its pixels and labels."""

    def load(self) -> LabelledScan:
        return joblib.load(self.path)


@dataclass(frozen=True)
class Cohort:
    training: list[Prepared]
    validation: list[Prepared]

    @property
    def everyone(self) -> list[Prepared]:
        return [*self.training, *self.validation]


def prepare(case: Case, path: Path) -> Prepared | str:
    """Crop a case to its spine and keep it at `path`; or say why it is of no use."""
    scan = case.load()
    try:
        scan = crop_to_spine(scan, find_anatomy(scan.volume))
    except NoSpine as reason:
        return f"{case.name}: {reason}"
    joblib.dump(scan, path)
    outlines = [(each.outline.corner_zyx, each.outline.mask) for each in scan.lesions]
    simulated = sum(lesion.simulated for lesion in scan.lesions)
    return Prepared(case, path, len(scan.lesions), simulated, joblib.hash((scan.volume.hu, outlines)))


def form_cohort(prepared: Sequence[Prepared | str], settings: TrainingSettings) -> Cohort:
    if faults := [each for each in prepared if isinstance(each, str)]:
        raise TrainingError("these cases cannot be trained on; leave them out:\n" + "\n".join(faults))
    usable = [each for each in prepared if isinstance(each, Prepared)]
    chosen = {each.case.patient for each in usable if each.case.split == "validation"}
    if not chosen:
        # Drawn apart among patients with and without lesions, so that both sides get some of each.
        rng = np.random.default_rng(settings.seed)
        everyone = {each.case.patient for each in usable}
        free = everyone - {each.case.patient for each in usable if each.case.split == "train"} or everyone
        affected = free & {each.case.patient for each in usable if each.lesions}
        for group in (affected, free - affected):
            count = max(round(VALIDATION_SHARE * len(group)), len(group) > 1 and not chosen)
            chosen |= set(rng.permutation(sorted(group))[:count].tolist())
        chosen = chosen or {min(free)}
    cohort = Cohort(
        *([each for each in usable if (each.case.patient in chosen) == side] for side in (False, True))
    )
    for side, cases in (("training", cohort.training), ("validation", cohort.validation)):
        if not cases:
            raise TrainingError(
                f"no patient is left for {side}: at least two are needed outside the test split"
            )
        if not settings.simulate and not any(each.lesions for each in cases):
            raise TrainingError(
                f"no {side} patient has a lesion: label more patients, or let lesions be simulated"
            )
    return cohort
