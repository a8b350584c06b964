"""A trained model's card: its data, method, operating point and limits."""

from collections.abc import Sequence

from pipeline.evaluation.froc import froc
from pipeline.model.info import ModelInfo
from pipeline.simulation import STYLES
from pipeline.training.data.cohort import Cohort
from pipeline.training.operating_point import marked_patients
from pipeline.training.settings import TrainingSettings
from pipeline.training.validation import ValidationScan


def write_card(
    info: ModelInfo,
    settings: TrainingSettings,
    cohort: Cohort,
    start: ModelInfo | None,
    second: ModelInfo | None,
    scans: Sequence[ValidationScan],
) -> str:
    labelled = sum(each.lesions - each.simulated_lesions for each in cohort.cases)
    simulated = settings.simulate or any(each.simulated_lesions for each in cohort.cases)
    kinds = " and ".join(["real"] * bool(labelled) + ["simulated"] * simulated)
    training, validating = (
        len({each.case.patient for each in side}) for side in (cohort.training, cohort.validation)
    )
    patients = f"{training} for training, {validating} for validation"
    if settings.folds > 1:
        patients = f"{training}, in {settings.folds} folds, with a network for each"
    sensitivity = froc([scan.scores(info) for scan in scans]).at_threshold(info.threshold)[0]
    marked = len(marked_patients(info, scans))
    credits = "\n".join(f"- {credit}" for credit in info.credits) or "The scans came with no credits."
    return f"""\
# spinecad model {info.version}

**Research use only. This model was trained on {kinds} lesions and is not clinically validated.**
It looks for sclerotic lesions of the spine. It does not look for lytic disease.

## Data

| | |
| --- | --- |
| Patients | {patients} |
| Real lesions labelled | {labelled} |
| Simulated lesion styles | {", ".join(settings.inserted_styles) or "none"} |
| Started from | {f"model {start.version}" if start else "nothing"} |
| Second opinion | {_second_opinion(info, second)} |

## Method

The cascade of Roth et al. (2014): a committee of SVMs, then the `{info.network}` network on
{info.views} random views of each candidate. On the same cases and split, this rebuilds it:

```sh
{_command(settings, start, second)}
```

## Operating point

The probability was calibrated, and the threshold of {info.threshold:.2f} chosen, on the validation patients.
There {validating - marked} of {validating} patients get no false mark before any lesion is simulated, and
{sensitivity:.0%} of {kinds} lesions are found.
Those figures flatter it, since they chose the threshold: `spinecad evaluate` measures it on other patients.
The probability holds for lesions like those trained on, and overstates the odds where lesions are rare.

## Credits

{credits}
"""


def _second_opinion(info: ModelInfo, second: ModelInfo | None) -> str:
    if not info.second_network:
        return "none"
    return f"`{info.second_network}`, from {f'model {second.version}' if second else 'the starting model'}"


def _command(settings: TrainingSettings, start: ModelInfo | None, second: ModelInfo | None) -> str:
    words = [f"--{name} {getattr(settings, name)}" for name in ("network", "rounds", "steps", "seed")]
    if settings.folds > 1:
        words.append(f"--folds {settings.folds}")
    if not settings.simulate:
        words.append("--real-only")
    elif settings.styles != STYLES:
        words.append(f"--style {','.join(settings.styles)}")
    if start:
        words.append("--from MODEL")
    if second:
        words.append("--second-opinion SECOND")
    return f"spinecad train CASES --out DIR {' '.join(words)}"
