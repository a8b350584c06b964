"""Making a backup beside a running node, and restoring one. A backup is the same for every kind of store.

BACKUP/README.txt        says what the folder is
BACKUP/database.sqlite   the database at one moment. It is replaced last, so it never names a file to come.
BACKUP/store/            the files that it names
BACKUP/unindexed/        the inbox at that moment

The names differ from a data folder's, since a node that started from them would send stale results.
"""

import fcntl
import os
import shutil
import stat
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from dicom_node.intake.indexer import index_inbox
from dicom_node.runtime.stores import Stores
from dicom_node.service.agreement.in_database import WATCH_S
from dicom_node.service.maintenance import Refused
from storage import snapshots
from storage.database import Database, sqlite_url
from storage.files.inbox import Inbox
from storage.files.store import FileStore, FolderStore, NotDeleted, make_private_folder, sha256_of, sync
from storage.records import audit, nodes, results, stored_files
from storage.records.audit import Actor
from storage.schema import REVISION

_README, _DATABASE, _STORE, _INBOX, _NEW = "README.txt", "database.sqlite", "store", "unindexed", "new"
_README_TEXT = "A backup of a spinecad node. It holds patient data. To use it: spinecad restore THIS_FOLDER\n"
_RESTORING = "restoring"
"""An empty file in a store whose restore is unfinished, and so may be begun again."""
_FILES_AT_ONCE = 32
_MOST_PASSES = 5

Put = Callable[[Mapping[str, Path]], None]


@dataclass
class Copied:
    files: int = 0
    """How many were copied this time."""
    unsound: set[str] = field(default_factory=set)
    """The keys of those that are missing, damaged or unreadable, and so were left out."""
    unfinished_studies: int = 0


def back_up(stores: Stores, folder: Path, actor: Actor) -> Copied:
    """Make a backup, or bring one up to date. If this is cut short, the earlier one is still whole."""
    if stores.database.revision() != REVISION:
        raise Refused(
            "the database is of another version of spinecad. Stop the node, and copy its data folder, "
            "and any PostgreSQL database and S3 bucket"
        )
    with _opened_for_backup(folder, stores.inbox.folder.parent):
        new, copied = folder / _NEW, Copied()
        for _ in range(_MOST_PASSES):
            _take_snapshot(stores, new)
            unsound_before, copied.unsound = copied.unsound, set()
            with closing(Database(sqlite_url(new / _DATABASE))) as snapshot:
                named = _update_store(snapshot, stores.files, folder / _STORE, copied)
            # The node may have deleted or repaired a file since the snapshot. The next then says so.
            if copied.unsound <= unsound_before:
                break
        unindexed = _files_in(new / _INBOX)
        _copy_into(folder / _INBOX, unindexed)
        sync(new / _DATABASE)
        (new / _DATABASE).replace(folder / _DATABASE)
        sync(folder)
        _prune(folder / _INBOX, set(unindexed))
        _prune(folder / _STORE, named)
        shutil.rmtree(new)
    with stores.database.writing() as connection:
        audit.record(connection, actor, "made a backup", detail=str(folder.resolve()))
    return copied


def restore(stores: Stores, folder: Path, actor: Actor) -> Copied:
    """Put a backup into an empty database and an empty store. The database is filled last, all at once."""
    if not (folder / _DATABASE).is_file():
        raise Refused(f"{folder} holds no finished backup")
    stores.database.migrate()
    _require_unused(stores.database)
    copied = Copied()
    with TemporaryDirectory(dir=stores.scratch) as name:
        scratch = Path(name)
        _claim_empty_store(stores.files, scratch)
        inbox = Inbox(scratch / _INBOX, 0)
        _copy_into(scratch, {_DATABASE: folder / _DATABASE})
        _copy_into(inbox.folder, _files_in(folder / _INBOX))

        def put(files: Mapping[str, Path]) -> None:
            # A folder store links files in, and must not share them with the backup.
            with TemporaryDirectory(dir=scratch) as copies:
                _copy_into(Path(copies), files)
                stores.files.put({key: Path(copies, key) for key in files})

        with closing(Database(sqlite_url(scratch / _DATABASE))) as snapshot:
            snapshot.migrate()
            backup = FolderStore(folder / _STORE)
            _copy_sound(backup, _named_files(snapshot, backup), put, copied)
            index_inbox(inbox, snapshot, stores.files)
            _copy_into(stores.inbox.set_aside_folder, _files_in(inbox.set_aside_folder))
            with snapshot.writing() as connection:
                copied.unfinished_studies = snapshots.prepare_for_restart(connection)
                audit.record(connection, actor, "restored a backup", detail=str(folder.resolve()))
            _require_unused(stores.database)
            with snapshot.reading() as source, stores.database.writing() as target:
                snapshots.copy_rows(source, target)
    with suppress(NotDeleted):
        stores.files.delete([_RESTORING])
    return copied


def _claim_empty_store(store: FileStore, scratch: Path) -> None:
    """No row would name a file from after the backup, so neither retention nor `erase` would delete it."""
    keys = store.keys_in("")
    if keys and _RESTORING not in keys:
        raise Refused("the store is not empty. Restore into a new data folder, and with S3 a new `s3.url`")
    (scratch / _RESTORING).touch(0o600)
    store.put({_RESTORING: scratch / _RESTORING})


def _require_unused(database: Database) -> None:
    with database.reading() as connection:
        if any(node.silent_s < WATCH_S for node in nodes.all_nodes(connection)):
            raise Refused("a node is running on this database. Stop it first")
        if not snapshots.is_empty(connection):
            raise Refused("the database is not empty. Restore into a new data folder, or a new database")


@contextmanager
def _opened_for_backup(folder: Path, data: Path) -> Iterator[None]:
    """Create the folder if need be, and keep other users and other backups out of it."""
    if folder.resolve().is_relative_to(data.resolve()):
        raise Refused(f"{folder} is inside the data folder")
    make_private_folder(folder)
    readme = folder / _README
    if {path.name for path in folder.iterdir()} - {"lost+found"} and not (
        readme.is_file() and readme.read_bytes() == _README_TEXT.encode()
    ):
        raise Refused(f"{folder} is neither empty nor a backup")
    with suppress(PermissionError):
        folder.chmod(stat.S_IRWXU)
    if folder.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        raise Refused(f"{folder} cannot be made private. On a share, mount it with dir_mode=0700")
    readme.touch(0o600)
    with readme.open("r+") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Refused(f"another backup is being written to {folder}") from None
        print(_README_TEXT, end="", file=file, flush=True)
        yield


def _take_snapshot(stores: Stores, into: Path) -> None:
    """Copy the database and the inbox at one moment, so that each image is in one or the other."""
    shutil.rmtree(into, ignore_errors=True)
    make_private_folder(into)
    with TemporaryDirectory(dir=stores.scratch) as name, ExitStack() as stack:
        with stores.inbox.locked():
            # Links take no time, so indexing is hardly held up.
            links = {}
            for number, path in enumerate(stores.inbox.files()):
                links[str(path.relative_to(stores.inbox.folder))] = link = Path(name, str(number))
                link.hardlink_to(path)
            snapshot = stack.enter_context(snapshots.frozen(stores.database))
        snapshots.save(snapshot, into / _DATABASE)
        stack.close()
        _copy_into(into / _INBOX, links)


def _update_store(snapshot: Database, live: FileStore, backup: Path, copied: Copied) -> set[str]:
    """Copy the files that the backup lacks. Returns the keys of all that the snapshot names."""
    named = set()

    def lacking() -> Iterator[tuple[str, str]]:
        for key, checksum in _named_files(snapshot, live):
            named.add(key)
            path = backup / key
            # Only a result's file can change, when it is repaired.
            may_differ = checksum and key.startswith("results/")
            if not path.exists() or (may_differ and sha256_of(path) != checksum):
                yield key, checksum

    _copy_sound(live, lacking(), lambda files: _copy_into(backup, files), copied)
    return named


def _named_files(database: Database, store: FileStore) -> Iterator[tuple[str, str]]:
    """The key and SHA-256 of every file that a row names. A result of format 1 has files with no checksum."""
    for series_id in stored_files.series_ids(database):
        with database.reading() as connection:
            images = stored_files.images_of(connection, series_id)
            rows = [
                results.get_result(connection, each)
                for each in stored_files.result_ids(connection, series_id)
            ]
        yield from ((image.file, image.sha256) for image in images)
        for row in rows:
            listed = {row.folder + each.name: each.sha256 for each in results.objects_of(row)}
            yield from (dict.fromkeys(store.keys_in(row.folder), "") | listed).items()


def _copy_sound(source: FileStore, files: Iterator[tuple[str, str]], put: Put, copied: Copied) -> None:
    """Hand to `put` those of the files that have their checksums, so that no damage is copied."""
    while checksums := dict(islice(files, _FILES_AT_ONCE)):
        with source.fetch(list(checksums)) as paths:
            sound = {}
            for (key, checksum), path in zip(checksums.items(), paths, strict=True):
                with suppress(OSError):
                    if checksum in (sha256_of(path), ""):
                        sound[key] = path
            try:
                put(sound)
            except FileNotFoundError:  # The node has just deleted one of them.
                sound = {}
        copied.files += len(sound)
        copied.unsound |= checksums.keys() - sound.keys()


def _copy_into(folder: Path, files: Mapping[str, Path]) -> None:
    """Copy files durably, for this user alone. Each appears under its name only once it is whole."""

    def copy(name: str) -> None:
        partial = folder / f"{name}.part"
        partial.touch(0o600)
        shutil.copyfile(files[name], partial)
        sync(partial)
        partial.replace(folder / name)

    parents = {(folder / name).parent for name in files}
    for parent in parents:
        make_private_folder(parent)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(copy, files))
    for parent in parents:
        sync(parent)


def _files_in(folder: Path) -> dict[str, Path]:
    return {str(path.relative_to(folder)): path for path in folder.rglob("*") if path.is_file()}


def _prune(folder: Path, kept: set[str]) -> None:
    for parent, _, names in os.walk(folder, topdown=False):
        for path in (Path(parent, name) for name in names):
            if str(path.relative_to(folder)) not in kept:
                path.unlink()
        with suppress(OSError):
            Path(parent).rmdir()
