import stat

import pytest

from storage.files import trash
from storage.files.store import FolderStore, S3Store, StoreUnavailable, fetch_intact, sha256_of
from tests.peers import s3
from tests.peers.network import free_port
from tests.storage.rows import pass_time, table


def bucket(endpoint, scratch, secret=s3.SECRET):
    options = {
        "endpoint_url": endpoint,
        "key": s3.KEY,
        "secret": secret,
        "client_kwargs": {"region_name": s3.REGION},
    }
    return S3Store(f"s3://{s3.BUCKET}/{scratch.name}", scratch, **options)


@pytest.fixture(params=["folder", "s3"])
def store(request, tmp_path):
    if request.param == "folder":
        return FolderStore(tmp_path / "store")
    return bucket(request.getfixturevalue("seaweed").endpoint, tmp_path)


def test_what_is_put_can_be_fetched_until_it_is_deleted(store, tmp_path):
    files = {}
    for number, key in enumerate(("results/1/z.dcm", "results/1/a.dcm", "results/10/a.dcm", "images/b.dcm")):
        files[key] = tmp_path / str(number)
        files[key].write_text(key)
    store.put(files)
    store.put(dict(list(files.items())[:1]))
    for path in files.values():
        path.unlink()
    with store.fetch(list(files)) as paths:
        assert [path.read_text() for path in paths] == list(files)
    store.delete(["results/1/", "images/b.dcm", "images/never.dcm", "results/never/"])
    with store.fetch(list(files)) as paths:
        assert [path.read_text() for path in paths if path.exists()] == ["results/10/a.dcm"]


def test_only_files_with_their_checksum_are_intact_and_a_put_repairs_one(store, tmp_path):
    (sound := tmp_path / "sound").write_text("whole")
    (truncated := tmp_path / "truncated").write_text("who")
    store.put({"images/a": sound, "images/b": truncated})
    checksums = dict.fromkeys(["images/a", "images/b", "images/c"], sha256_of(sound))
    with fetch_intact(store, checksums) as paths:
        assert list(paths) == ["images/a"]
    store.put({"images/a": sound, "images/b": sound})
    with fetch_intact(store, checksums) as paths:
        assert list(paths) == ["images/a", "images/b"]


def test_what_s3_will_not_delete_stays_in_the_trash_until_it_does(seaweed, database, tmp_path):
    store = bucket(seaweed.endpoint, tmp_path)
    keys = ["images/a", "kept/b", "kept/result/c"]
    (tmp_path / "file").touch()
    store.put(dict.fromkeys(keys, tmp_path / "file"))
    with database.writing() as connection:
        trash.discard(connection, ["images/a", "kept/b", "kept/result/"])

    def stored():
        with store.fetch(keys) as paths:
            return [key for key, path in zip(keys, paths, strict=True) if path.exists()]

    with seaweed.denying_deletes(f"{tmp_path.name}/kept"):
        assert trash.empty(database, store) == 2
        assert trash.empty(database, store) == 0
    assert stored() == keys[1:]
    with database.reading() as connection:
        (said,) = trash.describe_refusals(connection)
    assert "2 files or folders (Access Denied.), such as kept/b" in said
    pass_time(database, trash.RETRY_S)
    assert (trash.empty(database, store), stored(), table(database, "trash")) == (0, [], [])


def test_the_files_of_a_store_that_is_not_mounted_do_not_count_as_deleted(tmp_path):
    with pytest.raises(StoreUnavailable):
        FolderStore(tmp_path).delete(["images/day/a.dcm"])


def test_folders_are_private(tmp_path):
    (tmp_path / "file").touch()
    FolderStore(tmp_path / "store").put({"a/b/c": tmp_path / "file"})
    assert {stat.S_IMODE((tmp_path / name).stat().st_mode) for name in ("store", "store/a", "store/a/b")} == {
        0o700
    }


def test_a_wrong_secret_is_an_outage_not_a_missing_file(seaweed, tmp_path):
    with pytest.raises(StoreUnavailable), bucket(seaweed.endpoint, tmp_path, "wrong").fetch(["a"]):
        pass


def test_a_server_that_is_down_is_an_outage_not_a_missing_file(tmp_path):
    with pytest.raises(StoreUnavailable), bucket(f"http://127.0.0.1:{free_port()}", tmp_path).fetch(["a"]):
        pass


def test_a_store_that_is_on_another_machine_is_an_outage_not_a_missing_file(tmp_path):
    with pytest.raises(StoreUnavailable, match="s3"), FolderStore(tmp_path).fetch(["images/day/a.dcm"]):
        pass
