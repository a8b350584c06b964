import pickle
from functools import partial

import numpy as np
import pytest
from pydicom.uid import generate_uid

from dicom_node.datasets.labels.from_review import cropped
from dicom_node.datasets.problems import DatasetError
from dicom_node.datasets.signed import signed_cases
from dicom_node.results.document.result_document import Verdict
from dicom_node.review import changes
from dicom_node.review.actions import ReviewActions, StepRequest
from pipeline.evaluation.matching import FALSE, IGNORED, match_findings
from pipeline.imaging.volume import Outline
from tests.console import TESTER
from tests.marked_study import ABDOMEN_MM, CHEST_MM, LEVELS, MarkedStudy


@pytest.fixture
def study(tmp_path):
    return MarkedStudy(tmp_path)


def sign_off(study, rejected=()):
    """Accept every mark but those at these levels."""
    study.work()
    actions = ReviewActions(study.planner.settings, study.stores)
    review = actions.open(1)
    for mark in review.marks.lesions:
        verdict = Verdict.REJECTED if mark.place.level in rejected else Verdict.ACCEPTED
        judged = partial(changes.judged, number=mark.number, verdict=verdict)
        review = actions.change(StepRequest(TESTER, "Reader", 1, review.version), judged)
    actions.sign_off(StepRequest(TESTER, "Reader", 1, review.version))
    study.work()


def cases_of(study):
    with study.database.reading() as connection:
        return {case.name: case for case in signed_cases(connection, study.planner.settings, {})}


def taught(case):
    """What a finding at each level in view counts as. Levels at which it is false are left out."""
    scan = pickle.loads(pickle.dumps(case.load))()
    heights = scan.volume.geometry.heights_mm
    levels = [level for level, z in LEVELS.items() if heights[0] < z < heights[-1]]
    matched = match_findings(scan, [(32, 32, LEVELS[level]) for level in levels]).lesion
    return {
        level: "ignored" if lesion == IGNORED else "lesion"
        for level, lesion in zip(levels, matched, strict=True)
        if lesion != FALSE
    }


def test_a_lesion_is_labelled_where_it_is_outlined_and_ignored_where_it_only_lies(study):
    study.add_series(CHEST_MM, ["T8", "T9", "T11", "T12"])
    study.add_series(ABDOMEN_MM, ["T11", "L2"])
    sign_off(study, rejected=["T8"])
    cases = cases_of(study)
    assert {name: taught(case) for name, case in cases.items()} == {
        "job-1": {"T9": "lesion", "T11": "lesion", "T12": "lesion"},
        "job-2": {"T11": "lesion", "T12": "ignored", "L2": "lesion"},
    }
    assert len({(case.patient, case.split) for case in cases.values()}) == 1


def test_a_rejected_possible_bone_island_is_ignored_on_every_series(study):
    study.add_series(CHEST_MM, ["T12"], hu=1200)
    study.add_series(ABDOMEN_MM, ["L2"])
    sign_off(study, rejected=["T12", "L2"])
    assert [taught(case) for case in cases_of(study).values()] == [{"T12": "ignored"}] * 2


def test_a_series_on_which_an_accepted_lesion_cannot_be_placed_is_left_out(study):
    study.add_series(CHEST_MM, ["T12"])
    study.add_series(ABDOMEN_MM, attributes={"FrameOfReferenceUID": generate_uid()}, vertebrae=())
    sign_off(study)
    assert len(study.current.input["series"]) == 2
    assert list(cases_of(study)) == ["job-1"]


def test_a_series_has_the_labels_of_its_last_sign_off(study):
    study.add_series(CHEST_MM, ["T9"])
    sign_off(study)
    study.add_series((0, 180), ["L2"])
    study.work()
    assert {name: taught(case) for name, case in cases_of(study).items()} == {"job-1": {"T9": "lesion"}}
    sign_off(study, rejected=["T9"])
    assert {name: taught(case) for name, case in cases_of(study).items()} == {
        "job-1": {},
        "job-2": {"L2": "lesion"},
    }


def test_a_case_is_not_read_without_one_of_its_images(study):
    study.add_series(CHEST_MM, ["T9"])
    sign_off(study)
    study.stored_images(1)[3].unlink()
    with pytest.raises(DatasetError, match="missing or damaged"):
        cases_of(study)["job-1"].load()


def test_an_ignored_place_is_cropped_to_the_volume():
    place = Outline((0, -2, 3), np.ones((2, 4, 4), bool))
    assert cropped(place, (5, 5, 5)).box == (slice(0, 2), slice(0, 2), slice(3, 5))
    assert cropped(place, (5, 5, 3)) is None
