import shutil
import subprocess
import sys

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

import pipeline
from dicom_node.datasets.ct_writer import write_ct_series
from pipeline.simulation.phantom import make_phantom
from tests.dicom_node.cohort.runs import SCOUT, analyze, findings_in, table
from tests.dicom_node.reading.variants import as_datasets, save, small_volume


def outcomes_in(out):
    return {path.parent.name: findings_in(path.parent)["outcome"] for path in out.rglob("findings.json")}


@pytest.fixture(scope="module")
def phantom():
    return make_phantom(vertebrae=4)


@pytest.fixture(scope="module")
def series(phantom, tmp_path_factory):
    folder = tmp_path_factory.mktemp("series")
    attributes = {"SeriesInstanceUID": "1.2.3", "SeriesDescription": "[/bold] :smile: spine"}
    write_ct_series(phantom.volume, folder, attributes=attributes)
    return folder


@pytest.fixture(scope="module")
def first_run(series, tmp_path_factory):
    out = tmp_path_factory.mktemp("out") / "new" / "folder"
    return analyze(series, out), out


def test_one_series_is_written_straight_into_the_folder(first_run, phantom):
    run, out = first_run
    findings = findings_in(out)
    assert (run.exit_code, findings["outcome"], findings["series_uid"]) == (0, "findings", "1.2.3")
    centres = np.array([lesion["centre_lps_mm"] for lesion in findings["lesions"]])
    for known in phantom.lesions:
        centre = known.outline.points_lps_mm(phantom.volume.geometry).mean(axis=0)
        assert np.linalg.norm(centres - centre, axis=1).min() < 4
    assert len(pydicom.dcmread(out / "seg.dcm").SegmentSequence) == len(centres)
    assert pydicom.dcmread(out / "sr.dcm").Modality == "SR"


def test_the_table_lists_each_lesion_and_descriptions_stay_text(first_run):
    run, out = first_run
    assert "Series 1, [/bold] :smile: spine" in run.stdout and "Research use only" in run.stdout
    for lesion in findings_in(out)["lesions"]:
        assert ", ".join(str(round(mm)) for mm in lesion["centre_lps_mm"]) in run.stdout


def test_the_python_call_gives_the_same_lesions(first_run, series):
    findings = pipeline.analyze(sitk.ReadImage(sorted(series.iterdir())))
    written = findings_in(first_run[1])["lesions"]
    assert [lesion.score for lesion in findings.lesions] == pytest.approx(
        [each["score"] for each in written], abs=0.01
    )


def test_the_python_call_says_that_it_takes_an_image(series):
    with pytest.raises(TypeError, match=r"not a path: pass sitk.ReadImage\('ct.nii.gz'\)"):
        pipeline.analyze("ct.nii.gz")
    with pytest.raises(TypeError, match="spinecad analyze PATH"):
        pipeline.analyze(sitk.Image(2, 2, 2, sitk.sitkInt16), prior=series)


def test_a_second_run_replaces_the_first_though_it_lies_among_the_input(first_run, series, tmp_path):
    shutil.copytree(series, tmp_path, dirs_exist_ok=True)
    out = shutil.copytree(first_run[1], tmp_path / "results")
    run = analyze(tmp_path, out, "--threshold", "1")
    assert (run.exit_code, findings_in(out)["outcome"], findings_in(out)["threshold"]) == (
        0,
        "no_findings",
        1,
    )
    assert not (out / "seg.dcm").exists()


def test_several_series_get_a_subfolder_each_and_a_broken_one_harms_no_other(series, tmp_path):
    shutil.copytree(series, tmp_path / "in" / "ct")
    save(as_datasets(small_volume(), SeriesInstanceUID="1.2.4", **SCOUT), tmp_path / "in" / "scout")
    (cut,) = save(as_datasets(small_volume(), SeriesInstanceUID="1.2.5")[:1], tmp_path / "in" / "cut")
    cut.write_bytes(cut.read_bytes()[:-100])
    (tmp_path / "in" / "ct" / "zeros.dcm").write_bytes(bytes(500))
    out = tmp_path / "out"
    run = analyze(tmp_path / "in", out)
    assert run.exit_code == 0 and "Analysed 1 of 2 scans" in run.stdout
    assert outcomes_in(out) == {"ct": "findings", "scout": "not_analysed", "cut": "not_analysed"}
    statuses = {row["scan"]: row["status"] for row in table(out)}
    assert statuses == {"ct": "incomplete", "scout": "skipped", "cut": "failed"}
    assert findings_in(out / "cut")["reason"] == "000.dcm is truncated"
    assert "zeros.dcm" in run.stderr and "zeros.dcm" in findings_in(out / "ct")["notes"][0]
    assert (out / "cut" / "sr.dcm").exists()
    assert [path.name for path in (out / "scout").iterdir()] == ["findings.json"]


@pytest.mark.parametrize(
    ("attributes", "reason"), [(SCOUT, "scout"), ({"RescaleSlope": None}, "Hounsfield"), ({}, "spine")]
)
def test_it_fails_with_the_reason_when_it_can_analyse_nothing(tmp_path, attributes, reason):
    save(as_datasets(small_volume(), **attributes), tmp_path / "in")
    run = analyze(tmp_path / "in", tmp_path / "out")
    findings = findings_in(tmp_path / "out")
    assert (run.exit_code, findings["outcome"]) == (1, "not_analysed")
    assert reason in run.stderr and reason in findings["reason"]


def test_a_folder_with_no_dicom_says_so(tmp_path):
    (tmp_path / "scan.dcm").write_text("not really")
    run = analyze(tmp_path, tmp_path / "out")
    assert run.exit_code == 1
    assert (
        findings_in(tmp_path / "out")["reason"]
        == "no DICOM series or CT image file was found: scan.dcm is not a DICOM file"
    )


def test_several_series_are_not_written_beneath_an_earlier_result(tmp_path):
    save(as_datasets(small_volume()) + as_datasets(small_volume()), tmp_path / "in")
    (tmp_path / "findings.json").write_text("{}")
    run = analyze(tmp_path / "in", tmp_path)
    assert run.exit_code == 2 and "holds an earlier result" in run.stderr


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (["--threshold", "50"], "threshold"),
        (["--threshold", "nan"], "threshold"),
        (["--model", "nowhere"], "nowhere"),
    ],
)
def test_a_bad_option_is_named(series, tmp_path, options, named):
    run = analyze(series, tmp_path / "out", *options)
    assert run.exit_code == 2 and named in run.stderr
    assert not (tmp_path / "out").exists()


def test_the_real_process_ends_with_its_status_and_all_its_words(tmp_path):
    save(as_datasets(small_volume(), **SCOUT), tmp_path / "ct")
    command = [
        sys.executable,
        "-P",
        "-m",
        "dicom_node",
        "analyze",
        tmp_path / "ct",
        "--out",
        tmp_path / "out",
    ]
    # The analysis must not be imported from the working folder, even in the processes that it starts.
    (tmp_path / "pipeline.py").write_text("raise SystemExit('a script of the user')")
    run = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert run.returncode == 1
    assert "Written to" in run.stdout and "nothing was analysed" in run.stderr


def test_a_folder_whose_first_files_are_empty_gives_no_plain_answer(series, tmp_path):
    damaged = shutil.copytree(series, tmp_path / "ct")
    for path in sorted(damaged.iterdir())[:12]:
        path.write_bytes(b"")
    run = analyze(damaged, tmp_path / "out")
    findings = findings_in(tmp_path / "out")
    assert findings["headline"].startswith("INCOMPLETE: ")
    assert "12 images" in findings["missing_images"][0]
    assert "\nINCOMPLETE: " in run.stdout and findings["missing_images"][0] in run.stdout
    assert pydicom.dcmread(tmp_path / "out/sr.dcm").SeriesDescription.startswith("INCOMPLETE")
