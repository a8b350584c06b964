import shutil

import pytest
from pydicom import uid

from dicom_node.cohort.folder_names import folder_names
from dicom_node.cohort.inputs import find_inputs
from dicom_node.reading.folder import find_series
from tests.dicom_node.cohort.runs import SCOUT
from tests.dicom_node.reading.variants import as_datasets, save, small_volume


def series(**attributes):
    return as_datasets(small_volume([0, 2.5, 5]), **attributes)


def named(root):
    inputs = find_inputs(root, root / "out")
    return {name.as_posix(): scan for scan, name in folder_names(inputs.scans, root).items()}


@pytest.mark.parametrize(
    "syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian]
)
def test_files_are_grouped_as_parsing_every_header_groups_them(tmp_path, syntax):
    shared = {"StudyInstanceUID": "1.2", "SeriesInstanceUID": "1.2.3"}
    datasets = series(**shared, PatientID="A") + series(**shared, PatientID="AB")
    datasets += series(StudyInstanceUID="1.2", SeriesInstanceUID="1.2.34", PatientID="A")
    late = series(StudyInstanceUID="1.2", SeriesInstanceUID="1.2.5") + series(StudyInstanceUID="1.2")
    for dataset in late:
        dataset.private_block(0x0019, "TEST", create=True).add_new(1, "OB", bytes(10_000))
    for dataset in datasets + late:
        dataset.file_meta.TransferSyntaxUID = syntax
    save((datasets + late)[::2], tmp_path / "one")
    save((datasets + late)[1::2], tmp_path / "two")
    parsed = {frozenset(file.path for file in each.files) for each in find_series(tmp_path).series}
    assert len(parsed) == 5
    assert {frozenset(scan.files) for scan in named(tmp_path).values()} == parsed


def test_folders_are_named_after_the_source_whatever_else_is_added(tmp_path):
    save(series(), tmp_path / "anna" / "ct")
    study = {"StudyInstanceUID": "1.2"}
    save(series(**study, SeriesNumber=2) + series(**study, SeriesNumber=3, **SCOUT), tmp_path / "ben")
    save(
        series(PatientID="../7", StudyDate="20240301") + series(PatientID="8", StudyDate=""),
        tmp_path / "dump",
    )
    for name in ("cara.nii.gz", "dev.nii", "DEV.nrrd", "...mha"):
        (tmp_path / name).touch()
    before = named(tmp_path)
    assert sorted(before) == [
        *("DEV-nrrd", "anna/ct", "ben/series-2", "ben/series-3", "cara", "dev-nii"),
        *("dump/8-series-1", "dump/___7-20240301-series-1", "image"),
    ]
    (tmp_path / "anna" / "ct.nii.gz").touch()
    shutil.copytree(tmp_path / "anna" / "ct", tmp_path / "anna" / "copy")
    after = named(tmp_path)
    assert after.keys() - before.keys() == {"anna/ct-nii-gz", "anna/copy"}
    assert all(after[name].files == scan.files for name, scan in before.items())


def test_series_that_nothing_readable_tells_apart_get_a_folder_each(tmp_path):
    save(series(StudyInstanceUID="1.2") + series(StudyInstanceUID="1.2"), tmp_path)
    assert [name[:-8] for name in named(tmp_path)] == ["series-1-"] * 2


def test_a_broken_file_is_charged_to_the_only_axial_series_in_its_folder(tmp_path):
    study = {"StudyInstanceUID": "1.2"}
    save(series(**study) + series(**study, SeriesNumber=2, **SCOUT), tmp_path)
    (tmp_path / "011.dcm").touch()
    (tmp_path / "012.dcm").symlink_to("gone")
    assert {name: len(scan.files) for name, scan in named(tmp_path).items()} == {"series-1": 5, "series-2": 3}


def test_what_may_hold_a_scan_and_cannot_be_read_is_never_dropped_silently(tmp_path):
    for name in ("lost", "photos/ct", "empty", "out/earlier"):
        (tmp_path / name).mkdir(parents=True)
    save(series(), tmp_path / "anna" / "ct")
    (tmp_path / "again").symlink_to("anna")
    (tmp_path / "ben.nhdr").write_text("NRRD0004\ndata file: ben.raw.gz\n")
    packed = ("more.zip", "ct.nii.bz2", "ben.raw.gz")
    for name in ("lost/1.dcm", "photos/ct/1.jpg", "old.hdr", "notes.txt", *packed):
        (tmp_path / name).touch()
    (tmp_path / "gone.nii.gz").symlink_to("nowhere")
    passed_over = find_inputs(tmp_path, tmp_path / "out").passed_over
    assert {each.path.name: each.skipped for each in passed_over} == {
        "lost": False,
        "gone.nii.gz": False,
        **dict.fromkeys(("more.zip", "ct.nii.bz2", "old.hdr", "photos", "empty", "again"), True),
    }
