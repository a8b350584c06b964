import re
from pathlib import Path

import numpy as np
import openpyxl
import pytest
import SimpleITK as sitk

from dicom_node.datasets import find_cases
from dicom_node.datasets.labels.vocabulary import Kind, Vocabulary
from tests.dicom_node.datasets.site import (
    LESION,
    OTHER,
    as_image,
    holds,
    painted,
    refusal,
    save,
    save_dicom,
    save_scan,
    save_seg,
)

AT = "a,-16.5,14.5,-90"


@pytest.fixture
def folder(tmp_path):
    save_scan(tmp_path / "a.nii.gz")
    return tmp_path


def counts(folder):
    (case,) = find_cases(folder)
    scan = case.load()
    return len(scan.lesions), len(scan.ignored)


def with_row(folder, headings, cells):
    (folder / "labels.csv").write_text(f"case,x,y,z,{headings}\n{AT},{cells}\n")
    return folder


def with_segment(folder, name, tags=""):
    image = as_image(painted(LESION) + 2 * painted(OTHER))
    for at, fields in enumerate([{"Name": name, "Tags": tags}, {"Name": "Segment_2"}]):
        for key, value in (fields | {"LabelValue": at + 1}).items():
            image.SetMetaData(f"Segment{at}_{key}", str(value))
    save(image, folder / "a.seg.nrrd")
    return folder


def test_every_value_in_the_manual_has_the_kind_that_it_says():
    manual = (Path(__file__).parents[4] / "docs/training.md").read_text("utf-8")
    for kind, row in zip(Kind, ("Lesion", "Ignored", "Anatomy"), strict=True):
        (line,) = [line for line in manual.splitlines() if line.startswith(f"| {row}")]
        assert {Vocabulary().kind(value) for value in re.findall("`(.+?)`", line)} == {kind}


@pytest.mark.parametrize("column", ["kind", "type", "label", "site"])
def test_the_words_of_the_released_manual_keep_their_meaning(folder, column):
    for word in ("ignore", "Island", "bone island", "BENIGN", "lytic", "uncertain", "rib"):
        assert counts(with_row(folder, column, word)) == (0, 1)
    assert counts(with_row(folder, column, "lesion")) == (1, 0)


@pytest.mark.parametrize(
    ("headings", "cells", "expected"),
    [
        ("kind", "Sclerotic met T7", (1, 0)),
        ("kind,site", "lesion,left pedicle L2", (1, 0)),
        ("kind,site", "sclerotic,Left 5th rib", (0, 1)),
        ("site", "T7", (1, 0)),
        ("site", "Sacrum", (1, 0)),
        ("label", "a-2", (1, 0)),
        ("kind,label", "lesion,Sclerotic met T7 near rib head", (1, 0)),
        ("kind,site", "ignore,somewhere odd", (0, 1)),
        ("note", "benign?", (1, 0)),
        ("kind,primary site", "metastasis,unknown", (1, 0)),
        ("Lesion type", "island", (0, 1)),
    ],
)
def test_a_row_counts_as_its_whole_values_say(folder, headings, cells, expected):
    assert counts(with_row(folder, headings, cells)) == expected


@pytest.mark.parametrize(
    ("column", "text"),
    [
        ("kind", "Metastasis, unknown primary"),
        ("kind", "not a lesion"),
        ("kind", "lesion?"),
        ("kind", "1"),
        ("label", "Sclerotic met T7 near rib head"),
        ("label", "0"),
        ("site", "costovertebral joint"),
    ],
)
def test_an_unclear_cell_is_refused_until_the_user_says_what_it_means(folder, column, text):
    assert f'labels.csv, line 2: the {column} "{text}" does not say' in refusal(
        with_row(folder, column, f'"{text}"')
    )
    (folder / "kinds.csv").write_text(f'Name;Kind\n"{text.upper()}";Lesion\n')
    assert counts(folder) == (1, 0)


@pytest.mark.parametrize("name", ["Sacrum", "L2", "L2 vertebral body", "Sclerotic met T7 near rib head"])
@pytest.mark.parametrize(
    "tags", ["", "TerminologyEntry:Slicer~SCT^123037004^Anatomical Structure~SCT^1^Sacrum|"]
)
def test_a_lesion_in_an_unclear_segment_is_never_taken_for_normal_bone(folder, name, tags):
    assert f'a.seg.nrrd (for a): the segment "{name}" does not say' in refusal(
        with_segment(folder, name, tags)
    )
    (folder / "kinds.csv").write_text(f"name,kind\n{name},lesion\n")
    assert holds(*find_cases(folder), LESION, OTHER)


def test_a_whole_bone_that_is_coded_as_anatomy_is_passed_over(folder):
    image = as_image(np.maximum(painted(np.s_[:, 10:]), 2 * painted(OTHER)))
    fields = {"Name": "Sacrum", "LabelValue": "1", "Tags": "TerminologyEntry:Slicer~SCT^123037004^Anatomy~"}
    for key, value in fields.items():
        image.SetMetaData(f"Segment0_{key}", value)
    save(image, folder / "a.seg.nrrd")
    assert holds(*find_cases(folder), OTHER)


def test_a_signed_result_of_spinecads_is_read_by_its_marks_names(tmp_path):
    segments = {"Lesion 1 (new): T7 left body": painted(LESION), "Diffuse sclerosis: T8": painted(OTHER)}
    save_seg(
        save_dicom(tmp_path / "a"), segments, tmp_path / "seg.dcm", "BINARY", "spinecad", "SEMIAUTOMATIC"
    )
    assert holds(*find_cases(tmp_path), LESION, ignored=[OTHER])


def test_a_mask_that_is_named_as_something_else_is_not_read_as_lesions(folder):
    save(painted(LESION), folder / "a_bone_island_mask.nii.gz")
    assert 'its name says "bone island"' in refusal(folder)
    (folder / "ignore").mkdir()
    (folder / "a_bone_island_mask.nii.gz").rename(folder / "ignore/a.nii.gz")
    assert 'its folder says "ignore"' in refusal(folder)


@pytest.mark.parametrize(("column", "text"), [("kind", "lesion"), ("label", "lesion"), ("site", "T7")])
def test_a_lesion_without_its_position_does_not_make_a_scan_lesion_free(folder, column, text):
    (folder / "labels.csv").write_text(f"case,x,y,z,{column}\na,,,,{text}\n")
    assert "x is empty" in refusal(folder)
    (folder / "labels.csv").write_text(f"case,x,y,z,{column}\na,,,,none\n")
    assert counts(folder) == (0, 0)


def test_the_names_of_segments_count_in_a_file_that_gives_each_a_layer(folder):
    image = sitk.Compose([as_image(painted(each)) for each in (LESION, OTHER)])
    for at, name in enumerate(["Lesion", "Bone island"]):
        image.SetMetaData(f"Segment{at}_Name", name)
    save(image, folder / "a.seg.nrrd")
    assert holds(*find_cases(folder), LESION, ignored=[OTHER])


@pytest.mark.parametrize(
    ("rows", "cause"), [("x,maybe", '"maybe" is not lesion'), ("x,lesion\nX,ignore", "another kind")]
)
def test_a_wrong_table_of_kinds_is_refused(folder, rows, cause):
    (folder / "kinds.csv").write_text(f"name,kind\n{rows}\n")
    assert cause in refusal(folder)


def test_labels_and_the_split_are_read_from_excel(folder):
    def workbook(name, *sheets):
        book = openpyxl.Workbook()
        for rows in sheets:
            sheet = book.create_sheet()
            for row in rows:
                sheet.append(row)
        book.save(folder / name)

    save_scan(folder / "007.nii.gz")
    rows = [["Lesions of 2026"], [], ["Case", "x", "y", "z", "Kind"], [7, -16.5, "14,5", -90, "Mixed"], ["a"]]
    workbook("labels.xlsx", [["notes"]], rows)
    workbook("split.xlsx", [["case", "split"], [7, "test"], ["a", None]])
    assert [(case.split, len(case.load().lesions)) for case in find_cases(folder)] == [("test", 1), (None, 0)]
    workbook("labels.xlsx", [*rows[:4], ["a", "#N/A", "#N/A", "#N/A"]])
    assert 'labels.xlsx, line 5: x is "#N/A"' in refusal(folder)
    workbook("labels.xlsx", [*rows[:4], ["a", "=B4", "=C4", "=D4"]])
    assert "the formula in B5 has no value" in refusal(folder)
    workbook("labels.xlsx", rows, rows)
    assert "each hold such a table" in refusal(folder)
    (folder / "labels.xlsx").write_text("cut short")
    assert "labels.xlsx: it cannot be read" in refusal(folder)


def test_a_merged_cell_counts_in_each_of_its_rows(folder):
    book = openpyxl.Workbook()
    for row in (["case", "x", "y", "z", "kind"], [*AT.split(","), "island"], [None, *AT.split(",")[1:]]):
        book.active.append(row)
    for cells in ("A2:A3", "E2:E3"):
        book.active.merge_cells(cells)
    book.save(folder / "labels.xlsx")
    assert counts(folder) == (0, 2)
