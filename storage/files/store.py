"""The file store: a local folder, or S3. Keys are made by the node, never from what a sender says."""

import errno
import hashlib
import os
import shutil
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol

_SYNCS_AT_ONCE = 8
_CHECKSUMS_AT_ONCE = 4
_DELETES_AT_ONCE = 8
# s3fs gives EINVAL for a request that the server holds to be invalid, as some do for a locked object.
_REFUSALS = (errno.EACCES, errno.EPERM, errno.EINVAL)


class StoreUnavailable(OSError):
    """The store cannot be reached, or will not let us in."""


class NotDeleted(OSError):
    """The store refused to delete some keys. It has deleted the others."""

    def __init__(self, why_by_key: Mapping[str, str]) -> None:
        super().__init__(f"the store will not delete files: {', '.join(sorted(set(why_by_key.values())))}")
        self.why_by_key = why_by_key


class FileStore(Hashable, Protocol):
    def put(self, files: Mapping[str, Path]) -> None:
        """Store local files under their keys, durably. They may be deleted afterwards, but not changed.

        A file that is stored under one of the keys is replaced, which is how a damaged one is repaired.
        """

    def fetch(self, keys: Sequence[str]) -> AbstractContextManager[list[Path]]:
        """Local paths to read, valid inside the block. The path of a missing key does not exist."""

    def keys_in(self, folder: str) -> list[str]:
        """The keys of the files in a folder, whose own key ends in "/"."""

    def delete(self, keys: Sequence[str]) -> None:
        """Delete files, and folders (keys that end in "/"). Raises `NotDeleted`.

        One that is already gone is no error.
        """

    def keeps_versions(self) -> bool | None:
        """Whether a deleted file lives on as an old version. None if the store will not say."""


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def fetch_intact(
    store: FileStore, checksums: Mapping[str, str], *, unreadable_is_lost: bool = False
) -> Iterator[dict[str, Path]]:
    """Local paths, by key, of those files that are in the store and still have their SHA-256.

    An error while reading a file is raised, since it may be temporary, unless `unreadable_is_lost`.
    """

    def is_intact(path: Path, checksum: str) -> bool:
        with suppress(OSError if unreadable_is_lost else FileNotFoundError):
            return sha256_of(path) == checksum
        return False

    # An instance whose file retention has deleted has an empty key.
    checksums = {key: checksum for key, checksum in checksums.items() if key}
    with store.fetch(list(checksums)) as paths:
        with ThreadPoolExecutor(_CHECKSUMS_AT_ONCE) as pool:
            intact = list(pool.map(is_intact, paths, checksums.values()))
        yield {key: path for key, path, sound in zip(checksums, paths, intact, strict=True) if sound}


def make_private_folder(folder: Path) -> None:
    """Create a folder and its parents, durably, for this user alone."""
    if not folder.is_dir():
        make_private_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        sync(folder.parent)


def sync(path: Path) -> None:
    """Wait until a file, or the names in a folder, are on disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _replace(stored: Path, source: Path) -> None:
    """Replace `stored` atomically, so that a process that opens it never finds it missing."""
    link = stored.with_name(f"{stored.name}.{os.getpid()}.new")
    link.unlink(missing_ok=True)
    link.hardlink_to(source)
    link.replace(stored)
    link.unlink(missing_ok=True)  # A rename between two links to one file leaves both.


def _delete_each(keys: Sequence[str], delete: Callable[[str], None]) -> None:
    def refusal(key: str) -> str | None:
        try:
            with suppress(FileNotFoundError):
                delete(key)
        except OSError as error:
            if not isinstance(error, PermissionError) and error.errno not in _REFUSALS:
                raise
            return error.strerror or str(error)
        return None

    with ThreadPoolExecutor(_DELETES_AT_ONCE) as pool:
        refused = {key: why for key, why in zip(keys, pool.map(refusal, keys), strict=True) if why}
    if refused:
        raise NotDeleted(refused)


class FolderStore:
    """Files are hard-linked in, so they must come from the file system that holds the folder."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def put(self, files: Mapping[str, Path]) -> None:
        folders = {(self.root / key).parent for key in files}
        for folder in folders:
            make_private_folder(folder)
        # Syncs that wait together share the disk's commits.
        with ThreadPoolExecutor(_SYNCS_AT_ONCE) as pool:
            list(pool.map(sync, files.values()))
        for key, source in files.items():
            try:
                (self.root / key).hardlink_to(source)
            except FileExistsError:
                _replace(self.root / key, source)
        for folder in folders:
            sync(folder)

    @contextmanager
    def fetch(self, keys: Sequence[str]) -> Iterator[list[Path]]:
        # A worker that cannot see the store must report an outage, and not take every file for lost.
        for folder in {self.root / Path(key).parts[0] for key in keys if "/" in key}:
            if not folder.is_dir():
                raise StoreUnavailable(f"store: there is no {folder}; several machines need [s3]")
        yield [self.root / key for key in keys]

    def keys_in(self, folder: str) -> list[str]:
        with suppress(FileNotFoundError):
            return [folder + path.name for path in (self.root / folder).iterdir()]
        return []

    def delete(self, keys: Sequence[str]) -> None:
        # The files of a store that is not mounted are not gone.
        if keys and not any(self.root.glob("*")):
            raise StoreUnavailable(f"store: there is nothing in {self.root}")
        _delete_each(keys, lambda key: (shutil.rmtree if key.endswith("/") else os.unlink)(self.root / key))

    def keeps_versions(self) -> bool:
        return False


class S3Store:
    def __init__(self, url: str, scratch: Path, **options: Any) -> None:
        """`url` is s3://BUCKET/PREFIX, and `options` are those of `s3fs.S3FileSystem`."""
        import fsspec

        # Other machines write to the bucket too, so a cached listing would be wrong.
        self._bucket, root = fsspec.url_to_fs(url, use_listings_cache=False, **options)
        self._root = root.rstrip("/")
        self._scratch = scratch

    def put(self, files: Mapping[str, Path]) -> None:
        if files:
            with _talking_to_s3():
                self._bucket.put([str(path) for path in files.values()], self._paths(list(files)))

    @contextmanager
    def fetch(self, keys: Sequence[str]) -> Iterator[list[Path]]:
        with TemporaryDirectory(dir=self._scratch) as folder:
            paths = [Path(folder, key) for key in keys]
            try:
                self._get(keys, paths)
            except FileNotFoundError:
                for key, path in zip(keys, paths, strict=True):
                    with suppress(FileNotFoundError):
                        self._get([key], [path])
            yield paths

    def keys_in(self, folder: str) -> list[str]:
        with _talking_to_s3():
            return [path.removeprefix(f"{self._root}/") for path in self._bucket.find(*self._paths([folder]))]

    def delete(self, keys: Sequence[str]) -> None:
        def delete(key: str) -> None:
            (path,) = self._paths([key])
            # One request for each: s3fs drops the errors from the answer to a request for many.
            for file in self._bucket.find(path) if key.endswith("/") else [path]:
                self._bucket.rm_file(file)

        with _talking_to_s3():
            _delete_each(keys, delete)

    def keeps_versions(self) -> bool | None:
        with _talking_to_s3(), suppress(OSError):
            # A bucket whose versioning is suspended keeps the versions that it has.
            return "Status" in self._bucket.call_s3("get_bucket_versioning", Bucket=self._root.split("/")[0])
        return None

    def _get(self, keys: Sequence[str], paths: Sequence[Path]) -> None:
        if keys:
            with _talking_to_s3():
                self._bucket.get(self._paths(keys), [str(path) for path in paths])

    def _paths(self, keys: Sequence[str]) -> list[str]:
        return [f"{self._root}/{key}" for key in keys]


@contextmanager
def _talking_to_s3() -> Iterator[None]:
    from aiohttp import ClientError
    from botocore.exceptions import BotoCoreError

    try:
        yield
    except NotDeleted:
        raise
    except (BotoCoreError, ClientError, OSError) as error:
        if isinstance(error, FileNotFoundError) and "bucket" not in str(error).lower():
            raise
        raise StoreUnavailable(f"S3: {error}") from error
