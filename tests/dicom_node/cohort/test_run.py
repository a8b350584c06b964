import os
import shutil
import signal
import time
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from unittest import mock

import numpy as np
import pytest
import SimpleITK as sitk

from dicom_node.cohort import processes, run
from dicom_node.cohort.scan_task import analyse
from dicom_node.datasets import find_cases
from dicom_node.datasets.ct_writer import write_ct_series
from pipeline.model import load_model
from pipeline.model.folder import save_model
from pipeline.simulation.phantom import make_phantom
from tests.dicom_node.cohort.runs import SCOUT, analyze, findings_in, table
from tests.dicom_node.reading.variants import as_datasets, save, small_volume

CT = {"anna": "anna", "ben/ct": "ben/ct.nii.gz", "lesion_study": "lesion_study.mhd"}


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """One phantom in three formats and orientations, among masks and broken files. It has been analysed."""
    root, volume = tmp_path_factory.mktemp("cohort"), make_phantom(vertebrae=4).volume
    attributes = {"PatientID": "=1+1", "StudyDate": "20240301", "SeriesDescription": "Rücken, dünn"}
    image = sitk.ReadImage(write_ct_series(volume, root / "anna", attributes=attributes))
    (root / "ben").mkdir()
    sitk.WriteImage(sitk.DICOMOrient(image, "PIR"), root / "ben/ct.nii.gz")
    sitk.WriteImage(sitk.DICOMOrient(image, "RAS"), root / "lesion_study.mhd")
    sitk.WriteImage(image > 300, root / "ben/ct_seg.nrrd")
    sitk.WriteImage(sitk.Cast(image > 300, sitk.sitkInt16), root / "ben/bones.nii.gz")
    sitk.WriteImage(sitk.RescaleIntensity(sitk.Cast(image, sitk.sitkFloat32), 0, 1), root / "scaled.nrrd")
    for name in ("cut.nii", "short.nii.gz", "torn.nrrd"):
        sitk.WriteImage(image, root / name)
        os.truncate(root / name, (root / name).stat().st_size * 9 // 10)
    return root, analyze(root, root / "results")


def test_every_input_has_a_row_and_only_what_was_examined_has_a_count(cohort):
    root, done = cohort
    rows = {row["scan"]: row for row in table(root / "results")}
    assert {name: row["status"] for name, row in rows.items()} == {
        **dict.fromkeys(CT, "analysed"),
        **dict.fromkeys(("ben/bones.nii.gz", "ben/ct_seg.nrrd"), "skipped"),
        **dict.fromkeys(("cut", "short", "torn", "scaled"), "failed"),
    }
    assert done.exit_code == 0 and "Analysed 3 of 7 scans" in done.stdout
    assert all("truncated" in rows[name]["reason"] for name in ("cut", "short", "torn"))
    assert "Hounsfield" in rows["scaled"]["reason"] and "mask" in rows["ben/bones.nii.gz"]["reason"]
    for name, row in rows.items():
        assert bool(row["lesions"]) == bool(row["total_volume_ml"]) == (name in CT) != bool(row["reason"])
    anna = [rows["anna"][key] for key in ("patient_id", "study_date", "series_description", "source")]
    assert anna == ["'=1+1", "2024-03-01", "Rücken, dünn", str(root / "anna")]
    assert findings_in(root / "results/anna")["patient_id"] == "=1+1"
    said = findings_in(root / "results/ben/ct")
    assert {said["patient_id"], said["series_uid"], said["lesions"][0]["sop_instance_uid"]} == {None}
    assert not list((root / "results/ben").rglob("*.dcm"))


@pytest.mark.parametrize("name", CT)
def test_the_label_map_overlays_its_source_and_agrees_with_the_tables(cohort, name):
    root, out = cohort[0], cohort[0] / "results"
    source = root / CT[name]
    ct = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(source) if source.is_dir() else source)
    measured = sitk.LabelIntensityStatisticsImageFilter()
    measured.Execute(sitk.ReadImage(out / name / "lesions.nii.gz"), ct)  # It refuses another grid.
    lesions = [row for row in table(out, "lesions") if row["scan"] == name]
    assert [int(row["number"]) for row in lesions] == list(measured.GetLabels()) != []
    for row in lesions:
        number = int(row["number"])
        assert measured.GetMean(number) == pytest.approx(float(row["mean_hu"]), abs=0.01)
        assert measured.GetPhysicalSize(number) / 1000 == pytest.approx(float(row["volume_ml"]), abs=0.001)
        centre = [float(row[f"{axis}_lps_mm"]) for axis in "xyz"]
        assert np.linalg.norm(np.subtract(measured.GetCentroid(number), centre)) < 3
    vertebrae = [row for row in table(out, "vertebrae") if row["scan"] == name]
    assert sum(int(row["lesions"] or 0) for row in vertebrae) == len(lesions)
    assert all(bool(row["lesions"]) == (row["examined"] == "TRUE") for row in vertebrae)


def test_a_second_run_keeps_every_result_and_takes_no_result_for_a_scan(cohort):
    root, out = cohort[0], cohort[0] / "results"
    kept = [*out.glob("*.csv"), *(path for name in CT for path in (out / name).iterdir())]
    before = {path: path.read_bytes() for path in kept}
    assert "Kept the results of 3 " in analyze(root, out).stdout  # What could not be read is tried again.
    assert {path: path.read_bytes() for path in before} == before


def test_results_among_the_cases_are_not_taken_for_labels(cohort, tmp_path):
    shutil.copytree(cohort[0] / "anna", tmp_path / "anna")
    shutil.copytree(cohort[0] / "results", tmp_path / "results")
    assert [(case.name, case.load().lesions) for case in find_cases(tmp_path)] == [("anna", ())]


def test_an_image_file_is_compared_with_the_one_given_as_its_prior(cohort, tmp_path):
    done = analyze(cohort[0] / "ben/ct.nii.gz", tmp_path, "--prior", cohort[0] / "lesion_study.mhd")
    (row,) = table(tmp_path)
    assert (done.exit_code, row["new"], row["unchanged"]) == (0, "0", row["lesions"])


@pytest.fixture
def tiny(tmp_path):
    """Three series that show no spine, and so take no time."""
    for name in "abc":
        save(as_datasets(small_volume()), tmp_path / "in" / name)
    return tmp_path / "in", tmp_path / "out"


def analysed_by(*arguments):
    return {line[0] for line in analyze(*arguments).stdout.splitlines() if line[1:3] == ": "}


def test_a_changed_input_model_or_threshold_is_analysed_again(tiny, tmp_path):
    root, out = tiny
    (tmp_path / "packed.zip").touch()
    assert "must be unpacked" in analyze(tmp_path / "packed.zip", out).stderr
    assert analysed_by(root, out) == set("abc") and not (out / "findings.json").exists()
    save(as_datasets(small_volume(seed=1)), root / "a")
    (out / "c/findings.json").rename(out / "c/findings.json.unfinished")
    assert analysed_by(root, out) == set("ac")
    assert analysed_by(root, out, "--threshold", "0.123") == set("abc")
    model = load_model()
    save_model(replace(model, info=model.info.model_copy(update={"views": 3})), tmp_path / "model")
    assert analysed_by(root, out, "--threshold", "0.123", "--model", tmp_path / "model") == set("abc")


def test_swapped_scans_are_analysed_again_though_their_files_have_one_name_size_and_time(tmp_path):
    root, out = tmp_path / "in", tmp_path / "out"
    for seed, name in enumerate("abc"):
        (root / name).mkdir(parents=True)
        sitk.WriteImage(sitk.GetImageFromArray(small_volume(seed=seed).hu), root / name / "ct.nii")
        os.utime(root / name / "ct.nii", (0, 0))
    analyze(root, out)
    for old, new in ("ad", "ba", "db"):
        (root / old).rename(root / new)
    assert "Kept the results of 1 " in analyze(root, out).stdout


def test_a_scan_whose_folder_changes_or_whose_files_are_lost_keeps_no_earlier_result(tiny):
    root, out = tiny
    analyze(root, out)
    (out / "a/notes.txt").touch()
    for path in save(as_datasets(small_volume(), SeriesNumber=2, **SCOUT), root / "scout"):
        path.rename(root / "a" / f"scout-{path.name}")
    for path in (root / "b").iterdir():
        path.write_bytes(b"")
    analyze(root, out)
    rows = table(out)
    assert [row["scan"] for row in rows if not row["results"]] == ["b/", "scout/"]
    assert {str(path.parent) for path in out.rglob("findings.json")} == {row["results"] for row in rows} - {
        ""
    }
    assert [path.name for path in (out / "a").glob("*.*")] == ["notes.txt"]


def crash(*arguments, **options):
    os.kill(os.getpid(), signal.SIGKILL)


def with_fault_on_b(target, fault, task, *arguments):
    with mock.patch(target, side_effect=fault) if task.name == "b" else nullcontext():
        return analyse(task, *arguments)


@pytest.mark.parametrize(
    ("target", "fault", "reason"),
    [
        ("dicom_node.analysis.series.find_lesions", crash, "its analysis was killed"),
        ("dicom_node.analysis.series.find_lesions", ZeroDivisionError, "spinecad failed on this scan"),
        ("dicom_node.analysis.series.read_scan", OSError(5, "I/O error", "3.dcm"), "3.dcm cannot be read"),
    ],
)
def test_a_fault_on_one_scan_stops_no_other_and_is_tried_again(tiny, monkeypatch, target, fault, reason):
    with monkeypatch.context() as patch:
        patch.setattr(run, "analyse", partial(with_fault_on_b, target, fault))
        analyze(*tiny, "--workers", "1")
    a, b, c = table(tiny[1])
    assert (b["status"], b["patient_id"], b["lesions"]) == ("failed", "SYNTHETIC", "")
    assert b["reason"].startswith(reason) and "spine" in a["reason"] and a["reason"] == c["reason"]
    assert analysed_by(*tiny) == {"b"}


def test_a_run_that_stops_while_writing_leaves_nothing_that_looks_finished(tiny, monkeypatch):
    root, out = tiny
    analyze(root, out)
    disk_full = partial(
        with_fault_on_b, "dicom_node.results.folder._write_file", OSError(28, "No space left")
    )
    monkeypatch.setattr(run, "analyse", disk_full)
    done = analyze(root, out, "--threshold", "0.123", "--workers", "1")
    assert done.exit_code == 2 and "No space left" in done.stderr
    assert not (out / "b/findings.json").exists() and not list(out.glob("*.csv"))


def hang(on_stage):
    time.sleep(600)


def test_a_process_that_hangs_is_ended(monkeypatch):
    monkeypatch.setattr(processes, "LONGEST_STAGE_S", 0.1)
    ((_, ending),) = processes.in_processes(["scan"], lambda task: hang, 1, print)
    assert ending == processes.Lost("its analysis made no progress for 0.1 seconds")


@pytest.mark.parametrize("name", ["lesions.csv", "b/lesions.nii.gz", "b/seg.dcm", "b/findings.json"])
def test_a_users_own_labels_are_never_overwritten(tiny, name):
    root = tiny[0]
    (root / name).write_text('["mine"]')
    done = analyze(root, root)
    assert done.exit_code == 2 and name in done.stderr and (root / name).read_text() == '["mine"]'
