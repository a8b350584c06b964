"""Objects that come damaged or twice, and inbox files that cannot be indexed."""

import errno
import os
from pathlib import Path

import pytest
from pydicom import dcmread
from sqlalchemy import exc, update
from structlog.testing import capture_logs

from dicom_node.intake import indexer
from dicom_node.reading.job_input import JobInput
from dicom_node.reading.stored import stored_source
from dicom_node.results.document.patient_and_study import clean_study, study_dataset
from storage import schema
from tests.dicom_node.intake.inbox_traffic import MR, index, losses, released, send, sop_uid
from tests.storage.rows import table
from tests.tiny_ct import tiny_series


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(indexer, "RETRY_AFTER_S", (0, 0, 0))


@pytest.fixture
def series(tmp_path):
    return tiny_series(tmp_path / "ct", 3)


def without_its_header(file):
    """The File Meta Information, and a data set that ends before it names its series."""
    content = file.read_bytes()
    return content[: content.index(b"\x10\x00\x10\x00PN")]


def fail_to_open(monkeypatch, path, number, times=10**6):
    real, failures = Path.open, iter(range(times))

    def open_or_fail(self, *arguments, **options):
        if self == path and next(failures, None) is not None:
            raise OSError(number, os.strerror(number))
        return real(self, *arguments, **options)

    monkeypatch.setattr(Path, "open", open_or_fail)


def stored(stores):
    rows = table(stores.database, "instances")
    return [(stores.files.root / row.file).read_bytes() for row in rows if row.current]


def test_a_truncated_copy_does_not_take_the_place_of_the_sound_one(stores, series):
    send(stores, series.files)
    index(stores)
    send(stores, [file.read_bytes()[:-100] for file in series.files])
    index(stores)
    assert stored(stores) == [file.read_bytes() for file in series.files]
    assert [row.damaged for row in table(stores.database, "instances")] == [False] * 3 + [True] * 3


def test_a_second_copy_repairs_a_stored_file_whether_or_not_it_was_missed(stores, series):
    send(stores, series.files)
    index(stores)
    lost, truncated, emptied = table(stores.database, "instances")
    os.truncate(stores.files.root / truncated.file, 100)
    stores.files.delete([lost.file, emptied.file])
    with stores.database.writing() as connection:
        connection.execute(update(schema.instances).filter_by(id=lost.id).values(lost=True))
        connection.execute(update(schema.instances).filter_by(id=emptied.id).values(file=""))
    send(stores, series.files)
    index(stores)
    assert stored(stores) == [file.read_bytes() for file in series.files]
    assert [row.lost for row in table(stores.database, "instances")] == [False] * 3
    assert len(list(stores.files.root.rglob("*.dcm"))) == 3


def test_an_object_without_a_header_is_a_loss_of_the_series_before_it_and_after_it(stores, series, tmp_path):
    after = tiny_series(tmp_path / "after", 2, StudyInstanceUID=dcmread(series.files[0]).StudyInstanceUID)
    not_ct = without_its_header(tiny_series(tmp_path / "mr", 1, **MR).files[0])
    send(
        stores, [*series.files[:2], without_its_header(series.files[2]), not_ct], release=False, transfer="t"
    )
    index(stores)
    lost = sop_uid(series.files[2])
    assert losses(stores) == [(series.uid, lost, "damaged"), ("", lost, "damaged")]
    send(stores, after.files, transfer="t")
    index(stores)
    assert losses(stores) == [(series.uid, lost, "damaged"), (after.uid, lost, "damaged")]
    assert len({row.name for row in table(stores.database, "losses")}) == 1
    send(stores, series.files[2:])
    index(stores)
    assert losses(stores) == [(series.uid, lost, "damaged")]


def make_a_folder(path):
    path.unlink()
    (path / "inside").mkdir(parents=True)


def make_a_pipe(path):
    path.unlink()
    os.mkfifo(path)


@pytest.mark.parametrize("spoil", [make_a_folder, make_a_pipe, lambda path: path.write_text("junk")])
def test_junk_under_an_objects_name_is_set_aside_while_the_rest_goes_on(stores, series, spoil):
    send(stores, series.files)
    spoil(path := stores.inbox.entries()[1].path)
    with capture_logs() as logs:
        index(stores)
    assert [(line["event"], line["file"]) for line in logs] == [("inbox file set aside", path.name)]
    assert (stores.inbox.set_aside_names(), stores.inbox.entries()) == ([path.name], [])
    assert (losses(stores), released(stores)) == ([(series.uid, "", "damaged")], [True, True])


def test_an_unreadable_file_is_set_aside_and_is_taken_in_when_it_is_moved_back(stores, series, monkeypatch):
    send(stores, series.files)
    with monkeypatch.context() as patch:
        fail_to_open(patch, path := stores.inbox.entries()[0].path, errno.EIO)
        index(stores)
    assert losses(stores) == [(series.uid, "", "damaged")]
    (stores.inbox.set_aside_folder / path.name).rename(path)
    index(stores)
    assert (losses(stores), released(stores), stores.inbox.set_aside_names()) == ([], [True] * 3, [])


def test_an_io_error_that_passes_loses_nothing(stores, series, monkeypatch):
    send(stores, series.files)
    fail_to_open(monkeypatch, stores.inbox.entries()[1].path, errno.EIO, times=2)
    index(stores)
    assert (losses(stores), released(stores), stores.inbox.set_aside_names()) == ([], [True] * 3, [])


@pytest.mark.parametrize("tables", [["instances"], ["instances", "losses"]])
def test_a_row_that_the_database_rejects_is_set_aside_as_a_loss(stores, series, tables):
    rejected = sop_uid(series.files[1])
    with stores.database.writing() as connection:
        for name in tables:
            connection.exec_driver_sql(
                f"CREATE TRIGGER no_{name} BEFORE INSERT ON {name} WHEN NEW.sop_uid = '{rejected}' "
                "BEGIN SELECT RAISE(ABORT, 'no'); END"
            )
    send(stores, series.files)
    index(stores)
    assert losses(stores) == [(series.uid, "" if "losses" in tables else rejected, "damaged")]
    assert len(stores.inbox.set_aside_names()) == 1
    assert len(list(stores.files.root.rglob("*.dcm"))) == len(stored(stores)) == 2


@pytest.mark.parametrize("broken", ["database", "store", "descriptors"])
def test_an_outage_sets_nothing_aside(stores, series, monkeypatch, broken):
    send(stores, series.files)
    if broken == "database":
        with stores.database.writing() as connection:
            connection.exec_driver_sql("DROP TABLE losses")
    elif broken == "store":
        stores.files.root.write_text("not a folder")
    else:
        fail_to_open(monkeypatch, stores.inbox.entries()[0].path, errno.EMFILE)
    with pytest.raises((OSError, exc.OperationalError)):
        index(stores)
    assert (stores.inbox.count_waiting(), stores.inbox.set_aside_names()) == (3, [])


def test_an_mr_object_among_the_ct_is_indexed_for_what_it_is(stores, tmp_path):
    send(stores, tiny_series(tmp_path / "mr", 1, **MR).files)
    index(stores)
    assert [row.has_ct for row in table(stores.database, "series")] == [False]


def current_positions(stores):
    rows = [row for row in table(stores.database, "instances") if row.current]
    return sorted(row.header["frames"][0]["position_lps_mm"][2] for row in rows)


@pytest.mark.parametrize("transfers", ["one", "one for each"])
@pytest.mark.parametrize("numbers", [{}, {"InstanceNumber": 1}])
def test_slices_that_share_a_uid_are_all_kept_and_once_however_often_they_come(
    stores, series, tmp_path, transfers, numbers
):
    files = series.edited(tmp_path / "shared", SOPInstanceUID="1.2.3", **numbers).files
    for order in (files, files[::-1]):
        for part in [order] if transfers == "one" else [[file] for file in order]:
            send(stores, part)
            index(stores)
        assert current_positions(stores) == [0, 2, 4]
    assert len(table(stores.database, "instances")) == 3


def test_an_image_that_comes_again_at_a_corrected_position_replaces_the_first(stores, series, tmp_path):
    send(stores, series.files)
    for z_mm in (-2, -1):
        send(stores, series.edited(tmp_path / str(z_mm), ImagePositionPatient=[0, 0, z_mm]).files[:1])
        index(stores)
        assert current_positions(stores) == [z_mm, 2, 4]


def test_a_name_keeps_its_bytes_where_only_the_index_is_left_of_an_image(stores, series, tmp_path):
    (file, *_) = series.edited(
        tmp_path / "named", SpecificCharacterSet="ISO_IR 144", PatientName="Иван"
    ).files
    send(stores, [file])
    index(stores)
    job_input = JobInput(instance_ids=[row.id for row in table(stores.database, "instances")])
    study = study_dataset(clean_study(stored_source(stores, job_input, from_index=True).dataset))
    assert (study.SpecificCharacterSet, study.PatientName.original_string) == (
        "ISO_IR 144",
        b"\xb8\xd2\xd0\xdd",
    )
