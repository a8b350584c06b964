import numpy as np
import pytest

from pipeline.evaluation.froc import ScanScores
from pipeline.training.operating_point import choose_threshold


@pytest.mark.parametrize(
    ("spines", "false_scores", "threshold"),
    [
        (4, [0.6, 0.785, 0.7], 0.79),  # one mark in four spines would not rule out one in each
        (5, [0.6, 0.785, 0.705], 0.71),
        (10, [0.8, 0.8, 0.8, 0.8, 0.655], 0.66),
        (4, [], 0.5),
        (4, [0.999], 0.9),
    ],
)
def test_the_threshold_allows_only_the_false_marks_that_the_length_of_spine_can_vouch_for(
    spines, false_scores, threshold
):
    assert (
        choose_threshold([ScanScores("one", np.empty(0), np.array(false_scores), 400 * spines)]) == threshold
    )
