import os
import stat
import time

import pytest

from storage.files.inbox import Inbox, NoRoom
from tests.dicom_node.intake.inbox_traffic import index
from tests.storage.rows import table
from tests.tiny_ct import tiny_series


def test_an_object_is_whole_and_under_its_name_at_its_one_sync(tmp_path, monkeypatch):
    inbox, seen = Inbox(tmp_path, 0), []
    monkeypatch.setattr(
        os, "fsync", lambda _: seen.append([each.path.read_bytes() for each in inbox.waiting()[0]])
    )
    inbox.put([b"one ", b"object"], sender="../A B", transfer="t")
    assert seen == [[b"one object"]]
    (arrival,), _ = inbox.waiting()
    assert (arrival.sender, arrival.path.parent) == ("../A B", tmp_path)
    assert stat.S_IMODE(arrival.path.stat().st_mode) == 0o600


def test_an_object_that_does_not_fit_leaves_nothing(tmp_path):
    with pytest.raises(NoRoom):
        Inbox(tmp_path, 10**6).put([b"object"], sender="A", transfer="t")
    assert not any(path.is_file() for path in tmp_path.rglob("*"))


def test_a_file_that_a_power_cut_left_half_written_does_not_replace_the_sound_one(stores, tmp_path):
    content = tiny_series(tmp_path / "ct", 1).files[0].read_bytes()
    for _ in range(2):
        stores.inbox.put([content], sender="A", transfer="t")
    os.truncate(stores.inbox.waiting()[0][1].path, len(content) - 100)
    index(stores)
    (sound,) = table(stores.database, "instances")
    assert sound.current and (stores.files.root / sound.file).read_bytes() == content
    assert len(stores.inbox.set_aside_names()) == 1


@pytest.mark.parametrize("step", ["put", "delete", "unlink"])
def test_indexing_that_is_cut_short_is_simply_done_again(stores, tmp_path, monkeypatch, step):
    files = tiny_series(tmp_path / "ct", 3).files
    for file in files * 2:
        stores.inbox.put([file.read_bytes()], sender="A", transfer="t")
    owner = type(tmp_path) if step == "unlink" else type(stores.files)
    real = getattr(owner, step)

    def crash_after(subject, *arguments, **options):
        real(subject, *arguments, **options)
        if step != "unlink" or subject.parent == stores.inbox.folder:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(owner, step, crash_after)
        index(stores)
    index(stores)
    kept = [stores.files.root / row.file for row in table(stores.database, "instances")]
    assert [path.read_bytes() for path in kept] == [file.read_bytes() for file in files]
    assert sorted(stores.files.root.rglob("*.dcm")) == kept
    assert stores.inbox.waiting() == ([], [])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_no_uid_steers_a_path(stores, tmp_path):
    uids = dict.fromkeys(("SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID"), "../../../escaped")
    (file,) = tiny_series(tmp_path / "ct", 1).edited(tmp_path / "edited", **uids).files
    stores.inbox.put([file.read_bytes()], sender="A", transfer="t")
    assert index(stores) == 1
    assert not list(tmp_path.rglob("*escaped*"))
    assert table(stores.database, "instances")[0].sop_uid == "../../../escaped"


def test_objects_of_both_folders_are_counted_and_notes_are_not(tmp_path, monkeypatch):
    inbox = Inbox(tmp_path, 0)
    assert (inbox.count_waiting(), inbox.oldest_waiting_s(), inbox.set_aside_names()) == (0, 0, [])
    inbox.put([b"ct"], sender="A", transfer="t")
    inbox.release("t")
    with monkeypatch.context() as patch:
        patch.setattr(time, "time_ns", lambda: int((time.time() - 600) * 1e9))
        inbox.put([b"mr"], sender="A", transfer="u", ct=False)
    assert inbox.count_waiting() == 2 and inbox.oldest_waiting_s() >= 600
    assert [entry.transfer for entry in inbox.entries()] == ["t", "t"]


def test_a_release_follows_its_objects_even_if_the_clock_was_set_back(tmp_path, monkeypatch):
    inbox = Inbox(tmp_path, 0)
    inbox.put([b"ct"], sender="A", transfer="t")
    with monkeypatch.context() as patch:
        patch.setattr(time, "time_ns", lambda: 1)
        inbox.release("t")
    assert [entry.path.suffix for entry in inbox.entries()] == [".dcm", ".released"]
