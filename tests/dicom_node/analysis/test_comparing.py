"""Three scans of the phantom, each compared with the one before by the real cascade and comparison."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from dicom_node.analysis import analyse_series
from dicom_node.analysis.comparing import compose_compared
from dicom_node.cli.main import app
from dicom_node.datasets.ct_writer import write_ct_series
from dicom_node.results import wording
from dicom_node.results.document.composing import compose
from dicom_node.results.document.result_document import ResultDocument, SeriesFindings
from dicom_node.results.document.trend import volume_trend
from dicom_node.review.added_change import change_of_added
from pipeline.findings import ChangeKind
from pipeline.imaging.volume import Volume
from pipeline.model import load_model
from pipeline.simulation.phantom import body_centres_lps_mm, make_phantom
from tests.dicom_node.results.comparisons import signed
from tests.dicom_node.results.examples import ball

DATES = {"march": "20260301", "june": "20260601", "august": "20260801"}
LEVELS = {"march": ["L1", "L2"], "june": ["T12", "L1", "L2"], "august": ["T12", "L1", "L2"]}


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder, phantom = tmp_path_factory.mktemp("archive"), make_phantom(vertebrae=4, lesions=False).volume
    for count, (name, levels) in enumerate(LEVELS.items()):
        volume = Volume(phantom.hu.copy(), phantom.geometry)
        for level in levels:
            centre = volume.geometry.to_index(np.add(body_centres_lps_mm()[level], (5, 2, 0)))
            outline = ball(volume, tuple(centre.round().astype(int)), 6)
            volume.hu[outline.box][outline.mask] += 500
        moved = volume.geometry.positions_lps_mm + np.multiply(count, (4, -9, 130))
        volume = Volume(volume.hu, replace(volume.geometry, positions_lps_mm=moved))
        write_ct_series(volume, folder / name, attributes={"StudyDate": DATES[name], "PatientSex": "M"})
    return folder


@pytest.fixture(scope="module")
def analyses(archive):
    """Without any faint marks in the phantom's arches, which depend on the model."""
    model, analyses = load_model(), {}
    for name in DATES:
        analysis = analyse_series(sorted((archive / name).iterdir()), model)
        lesions = tuple(each for each in analysis.findings.lesions if each.place.part == "body")
        analyses[name] = replace(analysis, findings=replace(analysis.findings, lesions=lesions))
    return analyses


def alone(analysis):
    return compose([SeriesFindings.of(analysis.source, analysis.findings)], analysis.source)


def compared(analysis, prior, prior_analysis):
    series, scans = (
        [SeriesFindings.of(analysis.source, analysis.findings)],
        [(analysis.source, analysis.volume)],
    )
    return ResultDocument.decode(compose_compared(series, scans, prior, [prior_analysis.volume]).encode())


def changes(document):
    return [
        (each.place.level, each.change.kind, each.change.prior_number, each.change.rejected_before)
        for each in document.lesions
    ]


@pytest.fixture(scope="module")
def march(analyses):
    """A reader rejected the mark in L1, so that in L2 became lesion 1."""
    return signed(alone(analyses["march"]), rejected=[1])


@pytest.fixture(scope="module")
def june(analyses, march):
    return compared(analyses["june"], march, analyses["march"])


def test_lesions_keep_their_uids_and_verdicts_from_scan_to_scan(analyses, march, june):
    august = compared(analyses["august"], june, analyses["june"])
    assert changes(june) == [
        ("T12", "new", None, False),
        ("L1", "unchanged", None, True),
        ("L2", "unchanged", 1, False),
    ]
    assert changes(august) == [
        ("T12", "unchanged", 1, False),
        ("L1", "unchanged", 2, True),
        ("L2", "unchanged", 3, False),
    ]
    assert august.tracking_uids == june.tracking_uids
    assert june.tracking_uids[3] == march.tracking_uids[1]
    trend = volume_trend(august)
    assert [each.study_date for each in trend] == list(DATES.values())
    assert [each.volume_ml / trend[-1].volume_ml for each in trend] == pytest.approx([2 / 3, 1, 1], abs=0.1)


def test_a_study_of_two_series_lists_each_change_once(analyses, march):
    both = [analyses["june"], analyses["august"]]
    series = [SeriesFindings.of(each.source, each.findings) for each in both]
    scans = [(each.source, each.volume) for each in both]
    document = compose_compared(series, scans, march, [analyses["march"].volume])
    assert wording.change_summary(document) == "1 new, 2 unchanged since 2026-03-01"
    assert all(lesion.also_seen for lesion in document.lesions)
    assert document.tracking_uids[3] == march.tracking_uids[1]


def test_a_lesion_that_a_reader_adds_is_compared_with_the_pixels_that_were_kept(analyses, june):
    new, _, unchanged = analyses["june"].findings.lesions
    found = (
        change_of_added(
            analyses["june"].volume, june.series[0].findings, replace(each, score=np.nan), june.prior
        )
        for each in (new, unchanged)
    )
    assert [(each.kind, each.prior_number) for each in found] == [
        (ChangeKind.NEW, None),
        (ChangeKind.UNCHANGED, 1),
    ]


@pytest.mark.parametrize(
    ("name", "edited", "reason"),
    [
        ("march", {"PatientSex": "F"}, "2026-03-01 was not used, as the sex differs"),
        ("august", {}, "2026-08-01 was not used, as it is later than this scan"),
        ("june", {}, "2026-06-01 was not used, as it is this same scan"),
    ],
)
def test_a_refused_prior_leaves_the_findings_of_the_single_scan(analyses, name, edited, reason):
    prior = alone(analyses[name])
    document = compared(analyses["june"], replace(prior, study=prior.study | edited), analyses[name])
    assert wording.not_compared_notice(document) == f"NOT COMPARED: the CT of {reason}."
    assert replace(document, not_compared=None).says_the_same_as(alone(analyses["june"]))


def analyze(path, prior, out):
    arguments = ["analyze", str(path), "--prior", str(prior), "--out", str(out)]
    run = CliRunner().invoke(app, arguments, catch_exceptions=False)
    return run, json.loads((out / "findings.json").read_text())


def test_analyze_takes_the_latest_earlier_study_of_a_folder(archive, tmp_path):
    run, said = analyze(archive / "june", archive, tmp_path)
    assert (run.exit_code, said["prior"]["study_date"]) == (0, DATES["march"])
    assert [each["change"] for each in said["lesions"] if each["part"] == "body"] == [
        "new",
        "unchanged",
        "unchanged",
    ]
    assert re.search(r"lesions: 1 new, \d unchanged since 2026-03-01", run.stdout)


def test_analyze_refuses_a_later_scan_with_the_reason(archive, tmp_path):
    run, said = analyze(archive / "march", archive / "june", tmp_path)
    assert (run.exit_code, said["prior"], said["outcome"]) == (1, None, "findings")
    assert "NOT COMPARED: the CT of 2026-06-01 was not used, as it is later than this scan." in run.stdout
