import numpy as np
import pytest

from pipeline.evaluation.froc import ScanScores, bootstrap, froc

MISSED = -np.inf


def scan(patient, lesions, false, examined_mm=400.0):
    return ScanScores(patient, np.array(lesions, float), np.array(false, float), examined_mm)


WORKED = [scan("a", [0.9, 0.6, MISSED], [0.7, 0.2], 300), scan("b", [0.8, 0.2], [0.5, MISSED], 100)]


def test_a_curve_worked_by_hand():
    curve = froc(WORKED)
    assert curve.thresholds.tolist() == [np.inf, 0.9, 0.8, 0.7, 0.6, 0.5, 0.2]
    assert curve.sensitivity.tolist() == [0, 0.2, 0.4, 0.4, 0.6, 0.6, 0.8]
    assert curve.false_per_400mm.tolist() == [0, 0, 0, 1, 1, 2, 3]
    assert curve.false_per_scan.tolist() == [0, 0, 0, 0.5, 0.5, 1, 1.5]


def test_figures_are_read_at_real_thresholds_and_a_tie_is_not_split():
    curve = froc(WORKED)
    assert curve.sensitivity_at([0, 0.9, 1, 2.9, 50]).tolist() == [0.4, 0.4, 0.6, 0.6, 0.8]
    assert curve.sensitivity_at(0.5, per_scan=True) == 0.6
    assert (curve.false_at(0.6), curve.false_at(0.7), curve.false_at(0.9)) == (1, 3, np.inf)
    assert curve.threshold_at(1) == 0.6
    assert curve.at_threshold(0.6) == curve.at_threshold(0.55) == (0.6, 1, 0.5)


def test_a_scan_that_was_not_analysed_loses_its_lesions_and_dilutes_no_rate():
    curve = froc([*WORKED, scan("c", [MISSED] * 3, [], examined_mm=0)])
    assert curve.at_threshold(0) == (0.5, 3, 1.5)


def test_nothing_to_count_is_nan():
    assert np.isnan(froc([scan("a", [], [0.5])]).sensitivity_at(1))
    assert np.isnan(froc([]).at_threshold(0.5)).all()


def test_more_scans_of_the_same_patients_do_not_narrow_the_interval():
    rng = np.random.default_rng(1)
    scans = [scan(str(i), rng.random(6) + i / 10, rng.random(3)) for i in range(8)]
    once, repeated = (bootstrap(each, lambda curve: curve.sensitivity_at(1)) for each in (scans, scans * 10))
    assert once[0] < froc(scans).sensitivity_at(1) < once[1]
    assert repeated == pytest.approx(once)


def test_the_interval_of_a_proportion_is_the_binomial_one():
    scans = [scan(str(i), [0.9 if i < 80 else MISSED], []) for i in range(100)]
    assert bootstrap(scans, lambda curve: curve.sensitivity_at(1)) == pytest.approx([0.72, 0.88], abs=0.015)
