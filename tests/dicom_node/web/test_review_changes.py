"""A reader's outlines and levels, in the signed result and after a new analysis."""

from dataclasses import replace
from functools import partial

import numpy as np
import pydicom
import pytest

from dicom_node.datasets.signed import signed_cases
from dicom_node.results.document.marks import Verdict
from dicom_node.review import changes
from dicom_node.review.actions import StepRequest
from dicom_node.review.errors import ReviewError
from tests.console import TESTER
from tests.dicom_node.results.examples import text_of
from tests.dicom_node.web.test_reviews import change, judge
from tests.marked_study import ABDOMEN_MM, CHEST_MM, MarkedStudy
from tests.phantom_study import L2, MISSED, REPORTED, PhantomStudy


def step(client, method, suffix, **body):
    answer = change(client, 1, method, suffix, **body)
    assert answer.is_success, answer.text
    return answer.json()


def volumes_ml(review):
    return [mark["measurements"]["volume_ml"] for mark in review["marks"]]


def test_mended_outlines_and_levels_outlast_a_late_image_and_reach_the_result_and_training(
    console, reader, tmp_path
):
    study = PhantomStudy(tmp_path)
    series = study.write()
    # One image comes late at the foot, which moves every slice's index, and one through the lowest lesion.
    late = [series.files[0], series.files[4]]
    study.send([file for file in series.files if file not in late])
    study.work()
    automatic = reader.get("/api/jobs/1/review").json()
    judge(reader, 1, "accepted", "accepted")
    step(reader, "POST", "/marks/2/outline", how="grow")
    step(reader, "POST", "/marks", point_lps_mm=L2)
    assert "only an added lesion" in change(reader, 1, "POST", "/marks/2/remove").text
    before = step(reader, "PUT", "/marks/1/level", level="T11", recount=True)
    assert volumes_ml(before)[1] > 1.1 * volumes_ml(automatic)[1]

    # The new analysis misses the first lesion, and finds the one that was added.
    study.scores = (MISSED, REPORTED, REPORTED)
    study.send(late)
    study.work()
    after = reader.get("/api/jobs/1/review").json()
    assert after["carried_over"].endswith("Carried over: the work on 3 marks and the count of the vertebrae.")
    assert [
        (mark["place"]["level"], mark["origin"], mark["verdict"], mark["mended"]) for mark in after["marks"]
    ] == [
        ("T12", "reported", "accepted", True),
        ("L1", "reported", "accepted", True),
        ("T11", "added", "accepted", False),
    ]
    assert np.roll(volumes_ml(after), 1) == pytest.approx(volumes_ml(before), rel=0.35)
    assert (volumes_ml(after)[0], after["undo"]) == (pytest.approx(volumes_ml(before)[1]), None)

    signed = step(reader, "POST", "/sign-off")
    study.work()
    said = reader.get("/api/jobs/1/findings").json()
    marks = sorted(signed["marks"], key=lambda mark: mark["result_number"])
    assert signed["carried_over"] is None
    assert (
        [each["level"] for each in said["lesions"]]
        == [each["level"] for each in said["vertebrae"]]
        == ["T11", "T12", "L1"]
    )
    assert [each["volume_ml"] for each in said["lesions"]] == volumes_ml({"marks": marks})
    folder = study.stores.files.root / study.current.folder
    report, segmentation = (pydicom.dcmread(folder / name) for name in ("sr.dcm", "seg.dcm"))
    assert "SIGNED" in report.SeriesDescription
    assert f"T12, right body, {marks[1]['figures'][1].split()[0]} x" in text_of(report, "Impression")
    with study.database.reading() as connection:
        (case,) = signed_cases(connection, console.settings, {})
    scan = case.load()
    assert sorted(each.outline.volume_ml(scan.volume.geometry) for each in scan.lesions) == pytest.approx(
        sorted(volumes_ml(signed)), abs=1e-3
    )
    assert segmentation.pixel_array.sum() == sum(each.outline.mask.sum() for each in scan.lesions)


@pytest.fixture
def two_series(console, tmp_path):
    study = MarkedStudy(tmp_path)
    study.add_series(CHEST_MM, ["T9", "T11"])
    study.add_series(ABDOMEN_MM, ["T11", "L2"])
    study.work()
    return study


def test_a_level_is_corrected_for_one_lesion_or_by_a_new_count_of_every_series(two_series, reader):
    def levels(review):
        involved = [row["name"] for row in review["vertebrae"] if row["involved_percent"]]
        assert involved == [mark["place"]["level"] for mark in review["marks"]]
        return involved, review["examined"]

    assert levels(step(reader, "PUT", "/marks/1/level", level="T10")) == (["T10", "T11", "L2"], "T8-L3")
    overview = reader.get("/api/jobs/1/review/overview.png").content
    recounted = step(reader, "PUT", "/marks/1/level", level="T8", recount=True)
    assert levels(recounted) == (["T8", "T10", "L1"], "T7-L2")
    assert reader.get("/api/jobs/1/review/overview.png").raise_for_status().content != overview
    assert change(reader, 1, "PUT", "/marks/1/level", level="T13").status_code == 422


def test_only_a_readers_own_step_is_undone(two_series, reader, administrator):
    assert "nothing to undo" in change(reader, 1, "POST", "/undo").text
    judge(reader, 1, "accepted")
    step(administrator, "PUT", "/marks/2", verdict="rejected")
    assert "admin1 rejected lesion 2 (T11, left body)" in change(reader, 1, "POST", "/undo").text
    step(administrator, "POST", "/undo")
    assert [mark["verdict"] for mark in step(reader, "POST", "/undo")["marks"]] == [None] * 3


def test_a_verdict_is_not_carried_over_to_an_outline_of_quite_another_size(console, reader, tmp_path):
    study = MarkedStudy(tmp_path)
    study.add_series(CHEST_MM, ["T9", "T11"])
    study.work()
    judge(reader, 1, "accepted", "rejected")
    study.radius_mm = 16
    study.retry(1)
    study.work()
    review = reader.get("/api/jobs/1/review").json()
    assert [mark["verdict"] for mark in review["marks"]] == [None, None]
    assert review["carried_over"].endswith(
        "differs there: T9, left body (accepted); T11, left body (rejected)."
    )


def test_a_mended_outline_does_not_hide_a_new_finding_of_quite_another_kind(console, reader, tmp_path):
    study = PhantomStudy(tmp_path).analysed()
    judge(reader, 1, "accepted", "rejected")
    for _ in range(2):
        step(reader, "POST", "/marks/1/outline", how="shrink")
    mended = step(reader, "POST", "/marks/2/outline", how="grow")
    study.are_diffuse = True
    study.retry(1)
    study.work()
    review = reader.get("/api/jobs/1/review").json()
    assert [(mark["diffuse"], mark["verdict"], mark["mended"]) for mark in review["marks"]] == [
        (True, None, False),
        (True, None, False),
        (False, "accepted", False),
    ]
    assert volumes_ml(review)[2] == volumes_ml(mended)[0]
    assert review["carried_over"].endswith(f"differs there: {mended['marks'][1]['site']} (rejected).")


def test_a_step_that_is_sent_again_while_it_is_being_taken_is_not_reported_as_lost(two_series, console):
    request = StepRequest(TESTER, "Reader^Test", 1, console.reviews.open(1).version, "once")
    accept = partial(changes.judged, number=1, verdict=Verdict.ACCEPTED)

    def overtaken(review):
        console.reviews.change(request, accept)
        return accept(review)

    assert [each.step_id for each in console.reviews.change(request, overtaken).steps] == ["once"]
    with pytest.raises(ReviewError, match="changed elsewhere"):
        console.reviews.change(replace(request, step_id="another"), accept)
