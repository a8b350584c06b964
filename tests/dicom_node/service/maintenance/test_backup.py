import os
import stat
from datetime import date

import pytest
from pydicom.uid import generate_uid
from sqlalchemy import update

from dicom_node.service.maintenance import backup
from storage import retention, schema
from storage.files import trash
from storage.queues import deliveries, fetches, pulls
from storage.records import accounts
from tests.console import add_user
from tests.dicom_node.planning.bench import INCOMPLETE_S
from tests.storage.rows import entries, pass_time, table
from tests.tiny_ct import PATIENT, tiny_series


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "backup"


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(("from_servers", "to_servers"), [(False, True), (True, False)])
def test_a_private_backup_gives_back_every_row_and_file_in_either_kind_of_store(
    new_site, tmp_path, folder, from_servers, to_servers
):
    site = new_site(on_servers=from_servers)
    add_user(site.database, "ada")
    site.send(tiny_series(tmp_path / "ct").files)
    site.finish()
    site.sign_off(1)
    site.finish()
    with site.database.writing() as connection:
        pulls.add(connection, "pacs", pulls.Wanted(first_date=date.today()), deliver=False, user_name="ada")
    rows = site.rows("audit")
    folder.mkdir(0o755)
    umask = os.umask(0)
    try:
        assert site.run("backup", folder).exit_code == 0
    finally:
        os.umask(umask)
    assert {stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.rglob("*"))} == {0o700, 0o600}
    assert {path.stat().st_nlink for path in folder.rglob("*") if path.is_file()} == {1}

    new = new_site("new", on_servers=to_servers)
    assert new.run("restore", folder).exit_code == 0
    assert (new.rows("audit"), new.stored()) == (rows, site.stored())
    assert [row.action for row in table(new.database, "audit")][-1] == "restored a backup"
    assert new.finish() == []
    new.send(tiny_series(tmp_path / "next").files)
    assert len(new.finish()) == 1 and [job.id for job in entries(new.database)] == [2, 1]
    refused = new.run("restore", folder)
    assert refused.exit_code == 2 and "not empty" in refused.output


def test_a_restore_sends_no_result_of_unfinished_work_until_it_is_asked_for(new_site, site, tmp_path, folder):
    unsent, queued, continued, waiting = (
        tiny_series(tmp_path / str(number), 7, StudyInstanceUID=generate_uid()) for number in range(4)
    )
    site.send(unsent.files)
    site.wait(INCOMPLETE_S)
    site.analyse()
    site.send(queued.files)
    site.send(continued.files[:6])
    site.receive([file.read_bytes() for file in waiting.files])
    add_user(site.database, "ada")
    with site.database.writing() as connection:
        accounts.issue(connection, "ada", "session", 3600)
    assert site.run("backup", folder).exit_code == 0

    new = new_site("new")
    assert "4 unfinished studies" in new.run("restore", folder).stdout
    assert "session" not in {row.kind for row in table(new.database, "credentials")}
    new.send(continued.files[6:])
    (sent,) = new.finish()
    states = {job.series_uid: job for job in entries(new.database)}
    assert (states[continued.uid].result_id, states[continued.uid].instances) == (sent, 7)
    kept = [states[each.uid] for each in (unsent, queued, waiting)]
    assert all(job.state == "refused" and "comes from a backup" in job.reason for job in kept)
    with new.database.writing() as connection:
        deliveries.resend(connection, kept[2].id, kept[2].result_id, ["pacs"])
    assert new.deliver() == [kept[2].result_id]


def test_a_finished_study_counts_as_unfinished_while_its_prior_is_to_come(new_site, site, tmp_path, folder):
    site.send(tiny_series(tmp_path / "ct").files)
    site.finish()
    with site.database.writing() as connection:
        connection.execute(update(schema.studies).values(seeks_prior=True))
        fetches.enqueue_prior(connection, "pacs", "1.2", PATIENT["PatientID"], 0)
    site.run("backup", folder)
    assert "1 unfinished study" in new_site("new").run("restore", folder).stdout


def test_a_backup_is_brought_up_to_date_and_never_takes_in_damage(site, tmp_path, folder):
    site.send(tiny_series(tmp_path / "expires").files)
    site.finish()
    pass_time(site.database, 10**6)
    site.send(tiny_series(tmp_path / "stays").files)
    site.receive([b"waits"])
    assert "13 new files" in site.run("backup", folder).stdout
    assert b"waits" in files_in(folder / "unindexed").values()

    assert retention.delete_finished(site.database, 10**5) == 1
    trash.empty(site.database, site.stores.files)
    site.send(tiny_series(tmp_path / "new").files)
    sound, images = site.stored(), table(site.database, "instances")
    for row in (images[0], images[-1]):
        (site.data / "store" / row.file).write_bytes(b"damaged")
    updated = site.run("backup", folder)
    assert updated.exit_code == 1 and f"missing or damaged: {images[-1].file}." in updated.output
    del sound[images[-1].file]
    assert files_in(folder / "store") == sound and files_in(folder / "unindexed") == {}


def test_a_study_that_retention_deletes_during_a_backup_is_left_out_whole(
    site, tmp_path, folder, monkeypatch
):
    site.send(tiny_series(tmp_path / "ct").files)
    site.finish()
    take_snapshot = backup._take_snapshot

    def then_delete(*arguments):
        take_snapshot(*arguments)
        retention.delete_finished(site.database, -1)
        trash.empty(site.database, site.stores.files)

    monkeypatch.setattr(backup, "_take_snapshot", then_delete)
    assert site.run("backup", folder).exit_code == 0
    assert b"Quixote" not in b"".join(files_in(folder).values())


def test_a_backup_that_is_cut_short_leaves_the_earlier_one_whole(new_site, site, tmp_path, folder):
    site.send(tiny_series(tmp_path / "first").files)
    site.run("backup", folder)
    stored = site.stored()
    site.send(tiny_series(tmp_path / "second").files)
    site.receive([b"waits"])
    (site.data / "store/images").rename(tmp_path / "unmounted")
    assert site.run("backup", folder).exit_code == 1
    new = new_site("new")
    assert new.run("restore", folder).exit_code == 0 and new.stored() == stored


def test_a_store_that_has_outlived_its_database_is_not_restored_into(new_site, either_site, tmp_path, folder):
    assert new_site("empty").run("backup", folder).exit_code == 0
    either_site.stores.files.put({"images/1/later.dcm": tiny_series(tmp_path / "ct").files[0]})
    refused = either_site.run("restore", folder)
    assert refused.exit_code == 2 and "the store is not empty" in refused.output
    assert list(either_site.stored()) == ["images/1/later.dcm"]


def test_a_restore_that_is_cut_short_can_be_run_again(new_site, site, tmp_path, folder, monkeypatch):
    site.send(tiny_series(tmp_path / "ct").files)
    site.run("backup", folder)
    new = new_site("new")

    def disk_full(*_):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(backup.snapshots, "copy_rows", disk_full)
        assert new.run("restore", folder).exit_code == 1 and site.stored().keys() <= new.stored().keys()
    assert new.run("restore", folder).exit_code == 0 and new.stored() == site.stored()


def test_only_an_empty_folder_or_a_backup_is_written_to_and_only_a_backup_is_restored(site, tmp_path):
    (tmp_path / "documents/store").mkdir(parents=True)
    for command, target, why in (
        ("backup", tmp_path / "documents", "neither empty nor a backup"),
        ("backup", site.data / "backup", "inside the data folder"),
        ("restore", tmp_path / "documents", "no finished backup"),
    ):
        refused = site.run(command, target)
        assert refused.exit_code == 2 and why in refused.output
