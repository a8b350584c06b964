import csv

import pytest

from pipeline.evaluation.metrics import detection_metrics
from pipeline.evaluation.paired import paired_metrics
from pipeline.evaluation.report_tables import is_report_table, write_tables
from pipeline.evaluation.scan_results import Evaluation
from tests.pipeline.evaluation.worked import beside, cube, findings_of, on, result_of, scan_of

FOUR = (0, 20, 40, 60)


def evaluation(found_counts, marked=()):
    """A patient with four lesions for each count, and six with none, of whom `marked` get a false mark."""
    scan = scan_of(*map(cube, FOUR))
    results = [
        result_of(scan, findings_of(*((on(z), 1, 0.9) for z in FOUR[:count])), patient=f"p{at}")
        for at, count in enumerate(found_counts)
    ]
    results += [
        result_of(scan_of(), findings_of(*[(beside(0), 1, 0.7)] * (at in marked)), patient=f"free{at}")
        for at in range(6)
    ]
    return Evaluation(tuple(results))


@pytest.fixture(scope="module")
def better():
    return evaluation([1, 4, 1, 4, 2, 3], marked=(0,))


@pytest.fixture(scope="module")
def worse():
    return evaluation([0, 3, 0, 3, 1, 2], marked=(0, 1, 2))


def test_a_gain_in_every_patient_is_certain_though_the_models_own_intervals_overlap(better, worse):
    paired = paired_metrics(better, worse)
    real = paired["real"]
    assert (real["found_only_by_model"], real["found_only_by_against"], paired["simulated"]) == (6, 0, None)
    assert real["sensitivity"]["difference"] == pytest.approx({"value": 0.25, "low": 0.25, "high": 0.25})
    assert real["sensitivity_at_false_per_400mm"]["1"] == real["sensitivity"]
    ours, theirs = (detection_metrics(each.results)["at_threshold"] for each in (better, worse))
    assert ours["sensitivity"]["low"] < theirs["sensitivity"]["high"]
    for figure in ("sensitivity", "false_per_400mm"):
        assert (real[figure]["model"], real[figure]["against"]) == (
            ours[figure]["value"],
            theirs[figure]["value"],
        )
    unmarked = paired["untouched"]["patients_with_no_false_mark"]
    assert (unmarked["model"], unmarked["against"]) == (5 / 6, 3 / 6)
    assert unmarked["difference"]["low"] == 0 < unmarked["difference"]["high"]


def test_a_gain_in_one_patient_alone_is_not_certain(better):
    difference = paired_metrics(evaluation([4, 4, 1, 4, 2, 3]), better)["real"]["sensitivity"]["difference"]
    assert difference["low"] == 0 < difference["value"] == pytest.approx(3 / 24)


def test_the_tables_give_each_lesion_with_both_models_outcomes(better, worse, tmp_path):
    write_tables(better, worse, tmp_path)
    lesions, marks = (
        list(csv.DictReader((tmp_path / name).read_text().splitlines()))
        for name in ("lesions.csv", "false-marks.csv")
    )
    keys = (
        "patient",
        "z_lps_mm",
        "volume_ml",
        "found",
        "score",
        "against_found",
        "against_fate",
        "against_score",
    )
    assert [lesions[0][key] for key in keys] == [
        "p0",
        "4.5",
        "1.0",
        "TRUE",
        "0.9",
        "FALSE",
        "not detected",
        "",
    ]
    assert (len(lesions), [mark["by"] for mark in marks]) == (24, ["model"] + ["against"] * 3)
    assert all(map(is_report_table, tmp_path.iterdir()))
