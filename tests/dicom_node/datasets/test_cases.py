import json
import pickle
from collections import Counter
from pathlib import Path

import pytest

from dicom_node.datasets import find_cases
from pipeline.scan_facts import ScanFacts
from tests.dicom_node.datasets.site import (
    LESION,
    LESION_LPS,
    OTHER,
    holds,
    painted,
    refusal,
    save,
    save_dicom,
    save_scan,
)
from tests.shared_ct import SHARED_CT, needs_shared_ct


@pytest.mark.parametrize(
    ("scan", "mask", "name"),
    [
        ("p{}.nii.gz", "p{}_mask.nii.gz", "p{}"),
        ("P{}-image.nii.gz", "p{}-Label.nii.gz", "P{}-image"),
        ("imagesTr/case_{}_0000.nii.gz", "labelsTr/case_{}.nii.gz", "case_{}"),
        ("p{}/ct.nii.gz", "p{}/segmentations/L2 body.nii.gz", "p{}"),
        ("p{}_venous.nii.gz", "masks/p{}.nrrd", "p{}_venous"),
        ("p{}/DICOM/study/series", "p{}/Segmentation.seg.nrrd", "p{}"),
        ("dicom/p{}", "labels/p{}.nii.gz", "p{}"),
    ],
)
def test_masks_find_their_scans_in_the_usual_layouts(tmp_path, scan, mask, name):
    for number, box in ((1, LESION), (10, OTHER)):
        (save_scan if ".nii" in scan else save_dicom)(tmp_path / scan.format(number))
        save(painted(box), tmp_path / mask.format(number))
    cases = {case.name: case for case in find_cases(tmp_path)}
    assert cases.keys() == {name.format(1), name.format(10)}
    assert holds(cases[name.format(1)], LESION)
    assert holds(cases[name.format(10)], OTHER)


def test_labels_may_be_kept_apart_and_a_case_can_go_to_another_process(tmp_path):
    save_dicom(tmp_path / "ct" / "a")
    save(painted(LESION), tmp_path / "second reading" / "a.nii.gz")
    (case,) = find_cases(tmp_path / "ct", tmp_path / "second reading")
    assert holds(pickle.loads(pickle.dumps(case)), LESION)


def test_one_series_is_a_set_of_one(tmp_path):
    save_dicom(tmp_path / "a")
    save(painted(LESION), tmp_path / "drawn.nii.gz")
    (case,) = find_cases(tmp_path / "a", tmp_path / "drawn.nii.gz")
    assert case.name == "a"
    assert holds(case, LESION)


def test_a_scan_with_no_label_is_not_taken_to_have_no_lesions(tmp_path):
    for name in "abc":
        save_scan(tmp_path / f"{name}.nii.gz")
    save(painted(LESION), tmp_path / "a_mask.nii.gz")
    save(painted(), tmp_path / "b_mask.nii.gz")
    assert "no label was found for c." in refusal(tmp_path)
    assert [case.name for case in find_cases(tmp_path, unlabelled="leave-out")] == ["a", "b"]
    assert [len(case.load().lesions) for case in find_cases(tmp_path, unlabelled="lesion-free")] == [1, 0, 0]


def test_labels_that_were_overlooked_do_not_make_a_set_lesion_free(tmp_path):
    save_scan(tmp_path / "imagesTr" / "a.nii.gz")
    assert holds(*find_cases(tmp_path / "imagesTr"))
    (tmp_path / "labelsTr").mkdir()
    assert "labelsTr may hold some" in refusal(tmp_path / "imagesTr")
    assert "labelsTr holds no labels" in refusal(tmp_path / "imagesTr", tmp_path / "labelsTr")
    (tmp_path / "findings.xls").touch()
    assert "findings.xls may hold some" in refusal(tmp_path)


def test_every_problem_is_told_at_once(tmp_path):
    for name in "abcd":
        save_scan(tmp_path / f"{name}.nii.gz")
    save(painted(LESION)[::-1, ::-1], tmp_path / "a_mask.nii.gz")
    (tmp_path / "b_mask.nii.gz").write_text("cut short")
    save(painted(LESION), tmp_path / "c_tumour.nii.gz")
    save(painted(LESION), tmp_path / "z_mask.nii.gz")
    (tmp_path / "broken.dcm").write_text("cut short")
    said = refusal(tmp_path)
    for problem in (
        "a_mask.nii.gz (for a): the lesion at",
        "b_mask.nii.gz (for b): it cannot be read",
        "c_tumour: it holds no air or fat",
        "z_mask.nii.gz: its name matches no scan",
        "broken.dcm",
        "no label was found for c, c_tumour, d.",
    ):
        assert problem in said


def test_a_folder_with_no_ct_is_refused(tmp_path):
    assert "holds no axial CT" in refusal(tmp_path)


@pytest.fixture
def two_visits(tmp_path):
    save_dicom(tmp_path / "before", PatientID="P1")
    save_dicom(tmp_path / "after", PatientID="P1")
    save_dicom(tmp_path / "other", PatientID="P2")
    return tmp_path


@pytest.mark.parametrize(
    "text",
    [
        "case,split\nbefore,test\nafter,test\nother,validation\nabsent,train\n",
        "Our split\n\nSet;Case\nTest;Before\nval;OTHER\n",
        "Patient ID,split\nP1,testing\nP2,valid\n",
    ],
)
def test_a_patients_scans_share_a_split(two_visits, text):
    (two_visits / "split.csv").write_text(text)
    splits = {case.name: case.split for case in find_cases(two_visits)}
    assert splits == {"before": "test", "after": "test", "other": "validation"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "case,split\nbefore,train\nafter,test\nother,test\n",
            "one patient is in test (after) and train (before)",
        ),
        ("case,split,patient\nbefore,test,X\nafter,test,X\nother,train,X\n", "one patient is in test"),
        ("case,split\nbefore,train\nohter,test\n", "split.csv: it has no row for other"),
        ("case,split\nbefore,train\nother,tset\n", 'line 3: "tset" is not train, validation or test'),
        ("before,train\nother,test\n", 'it needs a column "case"'),
    ],
)
def test_a_split_that_could_leak_is_refused(two_visits, text, cause):
    (two_visits / "split.csv").write_text(text)
    assert cause in refusal(two_visits)


@pytest.mark.parametrize("name", ["splits.csv", "split.tsv", "split.xls", "other/TrainTestSplit.csv"])
def test_a_split_is_found_in_any_letter_case_and_never_passed_over(two_visits, name):
    (two_visits / name).write_text("case,split\nbefore,train\nother,test\n")
    assert "is named like a split" in refusal(two_visits, unlabelled="lesion-free")
    (two_visits / name).rename(two_visits / "Split.CSV")
    assert [case.split for case in find_cases(two_visits)] == ["train", "train", "test"]


def test_a_split_among_the_labels_is_refused_or_read_with_them(tmp_path):
    for name in ("anna", "ben"):
        save_scan(tmp_path / f"{name}.nii.gz")
    x, y, z = LESION_LPS
    labels = tmp_path / "labels.csv"
    labels.write_text(f"case,x,y,z,split\nanna,{x},{y},{z},train\nben,,,,test\n")
    assert "labels.csv has a split among its labels" in refusal(tmp_path)
    cases = find_cases(tmp_path, split=labels)
    assert [(case.split, len(case.load().lesions)) for case in cases] == [("train", 1), ("test", 0)]


def test_image_files_in_one_folder_are_one_patient(tmp_path):
    for path in ("p1/before.nii.gz", "p1/after.nii.gz", "sub-2_ses-1.nii.gz", "sub-2_ses-2.nii.gz"):
        save_scan(tmp_path / path)
    assert Counter(case.patient for case in find_cases(tmp_path)) == {"p1": 2, "sub-2": 2}


def test_a_collection_gives_credit_and_foci(tmp_path):
    save_dicom(tmp_path / "scans" / "a")
    focus = {"x": -16, "y": 14, "z": -90, "diameter_mm": 8}
    entry = {"collection": "Spines", "doi": "10.1/x", "licence": "CC BY 4.0", "foci": [focus]}
    (tmp_path / "scans.json").write_text(json.dumps({"a": entry}))
    for folder in (tmp_path / "scans", tmp_path / "scans" / "a"):
        (case,) = find_cases(folder)
        assert case.credit == "Spines, doi:10.1/x, CC BY 4.0"
        scan = case.load()
        assert scan.ignored[0].points_lps_mm(scan.volume.geometry).mean(axis=0) == pytest.approx(
            [-16, 14, -90]
        )


@needs_shared_ct
def test_the_public_scans_are_taken_as_they_are():
    cases = find_cases(
        SHARED_CT / "scans", split=Path(__file__).parents[3] / "benchmarks" / "public-split.csv"
    )
    assert len({case.patient for case in cases}) == 38
    assert Counter(case.split for case in cases)["test"] == 14
    assert all("doi:" in case.credit for case in cases)


def test_a_link_to_a_mask_that_is_gone_is_named_and_hidden_files_are_passed_over(tmp_path):
    save_scan(tmp_path / "a.nii.gz")
    save_scan(tmp_path / ".trash" / "b.nii.gz")
    assert [case.name for case in find_cases(tmp_path)] == ["a"]
    (tmp_path / "a_mask.nii.gz").symlink_to(tmp_path / "gone.nii.gz")
    assert "a_mask.nii.gz is a link to a file that does not exist" in refusal(tmp_path)


def test_a_dicom_case_has_the_age_and_tube_voltage_that_a_node_would_read(tmp_path):
    save_dicom(tmp_path / "a", PatientAge="025Y", KVP=80)
    save_scan(tmp_path / "b.nii.gz")
    assert [case.load().facts for case in find_cases(tmp_path)] == [ScanFacts(25, 80), ScanFacts()]
