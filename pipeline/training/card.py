"""The card that goes with every trained model: what it learned from, how, and what it must not be used for."""

from pipeline.evaluation.froc import Froc
from pipeline.model_info import ModelInfo
from pipeline.training.cohort import Cohort
from pipeline.training.settings import TrainingSettings


def write_card(
    info: ModelInfo, settings: TrainingSettings, cohort: Cohort, start: ModelInfo | None, validation: Froc
) -> str:
    labelled = sum(each.lesions - each.simulated_lesions for each in cohort.everyone)
    simulated = settings.simulate or any(each.simulated_lesions for each in cohort.everyone)
    kinds = " and ".join(["real"] * bool(labelled) + ["simulated"] * simulated)
    training, validating = (
        len({each.case.patient for each in side}) for side in (cohort.training, cohort.validation)
    )
    sensitivity, false_per_400mm, _ = validation.at_threshold(info.threshold)
    credits = "\n".join(f"- {credit}" for credit in info.credits) or "The scans came with no credits."
    return f"""\
# spinecad model {info.version}

**Research use only. This model was trained on {kinds} lesions and is not clinically validated.**
It looks for sclerotic lesions of the spine. It does not look for lytic disease.

## Data

| | |
| --- | --- |
| Patients | {training} for training, {validating} for validation |
| Real lesions labelled | {labelled} |
| Simulated lesion styles | {", ".join(settings.inserted_styles) or "none"} |
| Started from | {f"model {start.version}" if start else "nothing"} |

## Method

The cascade of Roth et al. (2014): a committee of SVMs, then the `{info.network}` network on {info.views} random views
of each candidate. Each scan was redrawn {settings.rounds} times, over {settings.steps:,} steps, with seed {settings.seed}.

## Operating point

The probability was calibrated, and the threshold of {info.threshold:.2f} chosen, on the validation patients. There it finds
{sensitivity:.0%} of {kinds} lesions with {false_per_400mm:.2f} false marks per 400 mm of spine. Those figures flatter
it, since they chose the threshold: `spinecad evaluate` measures it on other patients. The probability holds for scans
with as many lesions as these, and overstates the odds where lesions are rare.

## Credits

{credits}
"""
