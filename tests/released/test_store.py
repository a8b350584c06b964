"""The store of a data folder that the released commit wrote is verified and kept like any other."""

import pytest

from dicom_node.config.settings import Settings
from dicom_node.runtime.stores import open_stores
from dicom_node.service.check.result import Grade
from dicom_node.service.check.verify import verify_store
from dicom_node.service.maintenance.backup import back_up
from dicom_node.service.maintenance.erase import erase
from dicom_node.service.maintenance.holdings import survey
from storage.records.audit import Actor
from storage.retention import delete_other_objects
from tests.released.stored import unpack
from tests.storage.rows import entries, pass_time, table

WEEK_S = 7 * 24 * 3600
ADMINISTRATOR = Actor("ada", "command line")


@pytest.fixture
def stores(tmp_path):
    unpack(tmp_path)
    stores = open_stores(Settings(data=tmp_path / "data"))
    stores.database.migrate()
    yield stores
    stores.database.close()


def test_all_that_was_stored_verifies(stores):
    assert [each.detail for each in verify_store(stores) if each.grade is not Grade.OK] == []


def test_a_result_that_was_cut_before_it_had_checksums_is_found(stores):
    result = next(row for row in table(stores.database, "results") if row.withdrawn_at is None)
    report = next(result.folder + each["name"] for each in result.objects if each["kind"] == "sr")
    path = stores.files.root / report
    path.write_bytes(path.read_bytes()[:-200])
    damaged, _ = verify_store(stores)
    assert (damaged.grade, damaged.subject) == (Grade.FAILED, f"job {result.series_id}")
    assert report in damaged.detail


def test_a_scouts_days_count_from_the_upgrade(stores):
    (scout,) = (entry for entry in entries(stores.database, state="skipped") if "scout" in entry.reason)
    assert delete_other_objects(stores.database, WEEK_S) == 0
    pass_time(stores.database, WEEK_S + 1)
    assert delete_other_objects(stores.database, WEEK_S) == scout.instances
    assert {row.series_id for row in table(stores.database, "instances") if not row.file} == {scout.id}


def test_a_backup_has_every_file_even_those_that_no_row_lists(stores, tmp_path):
    assert not back_up(stores, tmp_path / "backup", ADMINISTRATOR).unsound
    assert files_in(tmp_path / "backup/store") == files_in(stores.files.root)
    assert any(name.endswith("proposals.json") for name in files_in(stores.files.root))


def test_erasing_each_patient_leaves_no_file(stores):
    for patient_id in {entry.patient_id for entry in entries(stores.database)}:
        assert not erase(stores, survey(stores, patient_id, None), ADMINISTRATOR).left
    assert files_in(stores.files.root) == set() and table(stores.database, "studies") == []


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}
