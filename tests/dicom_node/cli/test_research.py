"""The how-to in docs/training.md, on phantoms and with the smallest settings."""

import json

import numpy as np
import pytest
import SimpleITK as sitk
from typer.testing import CliRunner

from dicom_node.cli.main import app
from dicom_node.datasets.ct_writer import write_ct_series
from pipeline.simulation.phantom import make_phantom
from tests.dicom_node.cohort.runs import table
from tests.dicom_node.datasets.site import LESION, painted, save, save_scan

TINY = ("--rounds", 1, "--steps", 4)


def spinecad(*arguments, succeeds=True):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert (result.exit_code == 0) == succeeds, result.output
    return result.output


def report_in(folder):
    return json.loads((folder / "evaluation.json").read_text())


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """Five patients with masks; the last is the test split."""
    folder = tmp_path_factory.mktemp("site") / "cases"
    for seed in range(5):
        phantom = make_phantom(vertebrae=3, slice_mm=4, seed=seed)
        files = write_ct_series(phantom.volume, folder / f"p{seed}", attributes={"PatientID": f"P{seed}"})
        values = np.zeros(phantom.volume.hu.shape, np.uint8)
        for lesion in phantom.lesions:
            values[lesion.outline.box] |= lesion.outline.mask
        mask = sitk.GetImageFromArray(values)
        mask.CopyInformation(sitk.ReadImage(files))
        sitk.WriteImage(mask, folder / f"p{seed}_mask.nii.gz")
    (folder / "split.csv").write_text("case,split\np0,\np1,\np2,\np3,\np4,test\n")
    return folder


@pytest.fixture(scope="module")
def model(cases):
    out = cases.parent / "model"
    assert "Every label fits" in spinecad("train", cases, "--out", out, "--check")
    assert (cases.parent / "model-labels.png").is_file()
    assert not out.exists()
    spinecad("train", cases, "--out", out, *TINY)
    return out


def test_the_shipped_model_is_scored_on_the_test_split_with_real_and_simulated_lesions_apart(cases, tmp_path):
    said = spinecad("evaluate", cases, "--out", tmp_path, "--simulate", 2, "--lesions", 4, "--style", "Round")
    report = report_in(tmp_path)
    assert (report["split"], report["real"]["scans"], report["simulated"]["scans"]) == ("test", 1, 2)
    assert report["real"]["at_threshold"]["sensitivity"]["value"] == 1
    assert list(report["simulated"]["by"]["style"]) == ["round"]
    assert report["simulated"]["views"]["by_count"][-1]["views"] == 100
    assert "REAL lesions" in said
    assert "SIMULATED lesions" in said


def test_a_trained_model_is_scored_only_on_patients_it_has_not_seen(cases, model, tmp_path):
    command = ("evaluate", cases, "--out", tmp_path, "--model", model, "--view-scans", 0)
    assert "AGAINST model" in spinecad(*command, "--against", "shipped")
    report, (lesion, *_) = report_in(tmp_path), table(tmp_path, "lesions")
    assert report["seen_in_training"] == [] and report["against"]["real"]["sensitivity"]["against"] == 1
    assert report["against"]["models"] != report["models"]
    assert (lesion["case"], lesion["against_fate"]) == ("p4", "found")
    other = ("evaluate", cases, "--out", tmp_path, "--against", model, "--only", "all")
    assert "the model of --against was trained" in spinecad(*other, succeeds=False)
    assert "patients of p0, p1, p2, p3," in spinecad(*command, "--only", "all", succeeds=False)
    assert "Not a fair test" in spinecad(*command, "--only", "all", "--allow-seen")
    assert report_in(tmp_path)["seen_in_training"] == ["p0", "p1", "p2", "p3"]


def test_simulated_copies_of_a_seen_patient_are_seen_too(cases, model, tmp_path):
    spinecad("simulate", cases / "p0", "--labels", cases / "p0_mask.nii.gz", "--out", tmp_path / "made")
    said = spinecad(
        "evaluate", tmp_path / "made", "--out", tmp_path / "report", "--model", model, succeeds=False
    )
    assert "patients of p0-sim1" in said


def test_cross_validation_scores_each_patient_once_and_leaves_the_test_split_alone(cases, tmp_path):
    spinecad("evaluate", cases, "--out", tmp_path, "--cross-validate", 2, "--view-scans", 0, *TINY)
    scans = json.loads((tmp_path / "details.json").read_text())["scans"]
    assert sorted(scan["case"] for scan in scans) == ["p0", "p1", "p2", "p3"]
    assert len(report_in(tmp_path)["models"]) == 2
    for fold, scored in ((1, scans[:2]), (2, scans[2:])):
        command = (
            "evaluate",
            cases,
            "--out",
            tmp_path,
            "--model",
            tmp_path / f"fold-{fold}",
            "--only",
            "all",
        )
        seen = spinecad(*command, succeeds=False).split("patients of")[1]
        assert not any(scan["case"] in seen for scan in scored)


def test_a_scan_that_is_not_analysed_is_named_and_its_lesion_is_missed(tmp_path):
    save_scan(tmp_path / "cases" / "hand.nii.gz")
    save(painted(LESION), tmp_path / "cases" / "hand_mask.nii.gz")
    said = spinecad("evaluate", tmp_path / "cases", "--out", tmp_path / "report", "--simulate", 1)
    assert "Not analysed: hand" in said
    assert "Took no simulated lesions: hand" in said
    assert report_in(tmp_path / "report")["real"]["at_threshold"]["sensitivity"]["value"] == 0


def test_bad_labels_stop_training_before_it_starts(tmp_path):
    save_scan(tmp_path / "cases" / "a.nii.gz")
    (tmp_path / "cases" / "labels.csv").write_text("case,x,y,z\na,0,0,900\n[red]b,1,2,3\n")
    said = spinecad("train", tmp_path / "cases", "--out", tmp_path / "model", succeeds=False)
    assert "Error: labels.csv, line 2 (for a)" in said
    assert 'Error: labels.csv, line 3: "[red]b" matches no scan' in said
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("simulate", "--style", "square"), 'there is no style "square"'),
        (("evaluate", "--style", "ring"), "go with --simulate"),
        (("evaluate", "--steps", 5), "go with --cross-validate"),
        (("evaluate", "--against", "shipped", "--cross-validate", 2), "two trained models"),
        (("evaluate", "--only", "validation"), "no case is in the validation split"),
        (("evaluate", "--model", "nowhere"), "nowhere"),
        (("train", "--real-only", "--style", "ring"), "--real-only"),
    ],
)
def test_options_that_cannot_work_are_refused(cases, tmp_path, arguments, cause):
    assert cause in spinecad(*arguments, cases, "--out", tmp_path, succeeds=False)
