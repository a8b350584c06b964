import numpy as np
import pytest
import SimpleITK as sitk

import pipeline
from pipeline.anatomy import find_anatomy
from pipeline.cases import Case, KnownLesion, LabelledScan
from pipeline.evaluation.change import change_metrics, evaluate_change
from pipeline.model import load_model
from pipeline.simulation.draws import Draws
from pipeline.simulation.lesion_pairs import COURSES, ScanPair, SharedSites, insert_lesion_pairs
from pipeline.simulation.phantom import PIXEL_MM, make_phantom
from tests.pipeline.spine_scans import moved

SHIFT_MM = np.array([7, -12, 101.3])


@pytest.fixture(scope="module")
def healthy():
    return make_phantom(vertebrae=4, lesions=False)


def test_a_simulated_lesion_lies_at_one_place_in_both_scans_and_changes_as_it_says(healthy):
    finer = make_phantom(vertebrae=4, lesions=False, slice_mm=1.5)
    prior = LabelledScan(moved(finer.volume, np.ones(len(finer.volume.hu)), SHIFT_MM))
    shared = SharedSites.of(healthy.volume, find_anatomy(healthy.volume), find_anatomy(prior.volume))

    drawn = insert_lesion_pairs(ScanPair(healthy, prior), shared, seed=3, count=8, styles=["round"])

    assert {"new", "doubled", "unchanged"} <= {each.course for each in drawn.pairs}
    for pair in drawn.pairs:
        assert (bool(pair.then), bool(pair.now)) == tuple(map(bool, COURSES[pair.course]))
        sides = (pair.then, prior.volume.geometry), (pair.now, healthy.volume.geometry)
        if pair.then and pair.now and pair.now.outline.volume_ml(healthy.volume.geometry) > 0.5:
            then_ml, now_ml = (lesion.outline.volume_ml(geometry) for lesion, geometry in sides)
            assert then_ml / now_ml == pytest.approx(np.divide(*COURSES[pair.course]), rel=0.15)
            then, now = (lesion.outline.points_lps_mm(geometry).mean(axis=0) for lesion, geometry in sides)
            assert then - now == pytest.approx(SHIFT_MM, abs=1.5)


def test_labels_in_one_of_a_patients_two_scans_are_scored_as_new(healthy):
    diseased = make_phantom(vertebrae=4)
    labelled = LabelledScan(diseased.volume, tuple(KnownLesion(each.outline) for each in diseased.lesions))
    cases = [
        Case("a1", "a", lambda: healthy),
        Case("b", "b", lambda: healthy),
        Case("a2", "a", lambda: labelled),
    ]

    metrics = change_metrics(evaluate_change(cases, load_model(), Draws()))

    assert (metrics["patients"], metrics["refused"], metrics["simulated"]) == (1, [], None)
    assert metrics["real"]["courses"]["new"]["calls"] == {"new": 3}


def test_the_python_call_takes_a_prior(healthy):
    images = [sitk.GetImageFromArray(each.volume.hu) for each in (make_phantom(vertebrae=4), healthy)]
    for image in images:
        image.SetSpacing((PIXEL_MM, PIXEL_MM, 2.5))

    findings = pipeline.analyze(images[0], prior=images[1])

    new_ml = [each.measurements.volume_ml for each in findings.lesions if each.change.kind == "new"]
    then_ml, now_ml = findings.compared_volumes_ml
    assert len(new_ml) == 3
    assert now_ml - then_ml == pytest.approx(sum(new_ml), rel=0.05)
