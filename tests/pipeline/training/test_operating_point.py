from dataclasses import replace

import numpy as np
import pytest

from pipeline.evaluation.froc import ScanScores
from pipeline.evaluation.matching import FALSE, Matches
from pipeline.model import load_model
from pipeline.model.probability import probabilities
from pipeline.training.operating_point import (
    choose_threshold,
    marked_patients,
    set_fold_operating_points,
    set_operating_point,
)
from pipeline.training.validation import ValidationScan


@pytest.mark.parametrize(
    ("spines", "false_scores", "threshold"),
    [
        (2, [0.6, 0.785, 0.705, 0.9], 0.71),
        (4, [0.6, 0.785, 0.705, 0.9], 0.5),
        (4, [], 0.5),
        (0.5, [0.999], 0.9),
    ],
)
def test_the_threshold_allows_one_false_mark_in_a_spine_and_cannot_silence_a_model(
    spines, false_scores, threshold
):
    assert (
        choose_threshold([ScanScores("one", np.empty(0), np.array(false_scores), 400 * spines)]) == threshold
    )


def validation_scan(patient, lesions, rng):
    """Lesions and false candidates whose scores overlap."""
    scores = np.r_[rng.beta(3, 0.7, lesions), rng.beta(0.4, 3, 40)]
    lesion = np.r_[np.arange(lesions), np.full(40, FALSE)]
    matches = Matches(lesion, lesion[:, None] == np.arange(lesions), np.ones(lesions, bool))
    return ValidationScan(str(patient), matches, scores, 400, untouched=not lesions)


@pytest.fixture(scope="module")
def scans():
    rng = np.random.default_rng(0)
    return [validation_scan(patient, lesions, rng) for patient in range(39) for lesions in (0, 1, 12)]


def test_a_lone_candidate_is_held_back_just_enough_to_leave_nine_in_ten_patients_unmarked(scans):
    scans = [replace(each, mean_scores=each.mean_scores**1.3) if each.untouched else each for each in scans]
    info = set_operating_point(load_model(), scans).info
    slope, offset = info.calibration
    looser = info.model_copy(
        update={"calibration": (slope, offset + 0.1), "burden_gain": info.burden_gain - 0.1}
    )
    assert len(marked_patients(info, scans)) <= 3 < len(marked_patients(looser, scans))


def test_worn_patients_cannot_have_a_lone_candidate_held_back_by_more_than_one_logit(scans):
    info = set_operating_point(load_model(), scans).info
    assert info.burden_gain == 1
    assert len(marked_patients(info, scans)) > 3


def test_a_doubtful_spot_is_marked_among_plain_lesions_and_a_plain_one_also_alone(scans):
    info = set_operating_point(load_model(), scans).info
    alone, among_others = (
        probabilities(info, np.array([0.7, *others]))[0] for others in ([0.3] * 5, [1] * 5)
    )
    assert alone < info.threshold < among_others
    assert probabilities(info, np.array([0.95]))[0] > info.threshold


def test_a_folds_own_patients_have_no_part_in_its_operating_point(scans):
    models, noisy = (
        [load_model()] * 2,
        [replace(each, mean_scores=each.mean_scores**0.3) for each in scans[:60]],
    )
    before, after = (set_fold_operating_points(models, [own, scans[60:]]) for own in (scans[:60], noisy))
    assert before[0].info == after[0].info
    assert before[1].info != after[1].info
