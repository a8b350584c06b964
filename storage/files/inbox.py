"""The folder to which a received object is written durably before its sender is told of success.

Taking an object costs one sync and no parsing. What the index needs beyond the file's bytes is in its name,
so the inbox needs no database and can be indexed after any crash.

inbox/             CT objects, and the notes of their transfers
inbox/other/       all other objects, so that a flood of them does not slow the listing of CT
inbox/set-aside/   entries that could not be indexed
"""

import fcntl
import os
import secrets
import shutil
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from storage.files.inbox_entries import (
    Arrival,
    InboxEntry,
    Release,
    is_object_name,
    object_suffix,
    parse_entry,
    stem,
)
from storage.files.store import make_private_folder

GB = 10**9
_PROGRESS_FILE = "progress"


class NoRoom(OSError):
    """Taking the object would leave too little of the disk free."""


def new_transfer() -> str:
    """A name for one association or upload."""
    return secrets.token_hex(8)


def _names_in(folder: Path) -> list[str]:
    return os.listdir(folder)  # noqa: PTH208  A `Path` for each of thousands of names takes far longer.


class Inbox:
    def __init__(self, folder: Path, min_free_gb: float | None = None) -> None:
        """By default 2 GB stay free, or a tenth of a small disk: results and the database need room too."""
        self.folder, self.other_folder, self.set_aside_folder = folder, folder / "other", folder / "set-aside"
        make_private_folder(self.other_folder)
        default = min(2 * GB, shutil.disk_usage(folder).total / 10)
        self.reserve_bytes = default if min_free_gb is None else min_free_gb * GB

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.folder).free

    def has_room(self, size: int = 2**20) -> bool:
        return self.free_bytes() - size >= self.reserve_bytes

    def require_room(self, size: int) -> None:
        if not self.has_room(size):
            raise NoRoom(f"less than {self.reserve_bytes / GB:.3g} GB would be free")

    def put(
        self,
        chunks: Iterable[bytes | memoryview],
        *,
        sender: str,
        transfer: str,
        ct: bool = True,
        fetched: bool = False,
    ) -> None:
        """Keep one DICOM file, given in pieces. Once this returns it is on disk; else it raises OSError."""
        start = stem(time.time_ns(), transfer)
        with self._new_file(start) as (file, partial):
            crc = 0
            for chunk in chunks:
                self.require_room(len(chunk))
                file.write(chunk)
                crc = zlib.crc32(chunk, crc)
            file.flush()
            partial.rename(self._folder_for(ct) / f"{start}{object_suffix(crc, sender, fetched)}")
            # ext4, XFS and Btrfs commit a file's new name with it, so the folder needs no sync of its
            # own. A power cut just before this can leave the name on half a file: hence the checksum.
            os.fsync(file.fileno())

    def note_loss(self, text: str, *, transfer: str, time_ns: int) -> None:
        """Write a note of an image that was not taken, even if disk space is low. Raises OSError."""
        start = stem(time_ns, transfer)
        with self._new_file(start) as (file, partial):
            file.write(text.encode())
            file.flush()
            partial.rename(self.folder / f"{start}.loss")
            os.fsync(file.fileno())

    def release(self, transfer: str, *, ct: bool = True) -> None:
        """Note that a transfer ended in good order. If the note is lost, the transfer counts as cut off."""
        path = self._folder_for(ct) / f"{stem(time.time_ns(), transfer)}.released"
        with suppress(OSError):
            path.touch(0o600)

    def entries(self, *, ct: bool = True) -> list[InboxEntry]:
        """The entries of one folder, oldest first. Each comes after all earlier ones of its transfer."""
        folder, started_ns = self._folder_for(ct), time.time_ns()
        names = _names_in(folder)
        during = range(started_ns, time.time_ns())
        found = (parse_entry(folder, name) for name in sorted(names))
        # A listing can miss a file that appears during it and yet show a later one, so all such files wait.
        entries = [entry for entry in found if entry and entry.time_ns not in during]
        # A release sorts last in its transfer, even if the clock was set back during that transfer.
        last_ns = {entry.transfer: entry.time_ns for entry in entries}
        return sorted(
            entries,
            key=lambda entry: last_ns[entry.transfer] + 1 if isinstance(entry, Release) else entry.time_ns,
        )

    def waiting(self) -> tuple[list[Arrival], list[Release]]:
        """The objects and the releases in both folders, CT first."""
        entries = self.entries() + self.entries(ct=False)
        return (
            [entry for entry in entries if isinstance(entry, Arrival)],
            [entry for entry in entries if isinstance(entry, Release)],
        )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other processes from taking entries out. Two nodes, and commands, may share a data folder."""
        with (self.folder / "lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def files(self) -> list[Path]:
        """The file of every entry, also of those that are set aside."""
        folders = filter(Path.is_dir, (self.folder, self.other_folder, self.set_aside_folder))
        paths = (folder / name for folder in folders for name in _names_in(folder))
        return [path for path in paths if parse_entry(path.parent, path.name) and path.is_file()]

    def count_waiting(self) -> int:
        """The number of objects that are not yet indexed."""
        return len(self._object_names())

    def oldest_waiting_s(self) -> float:
        """How long ago the oldest object that is not yet indexed came; 0 if there is none."""
        oldest = parse_entry(self.folder, min(self._object_names(), default=""))
        return max(0.0, time.time() - oldest.time_ns / 1e9) if oldest else 0.0

    def note_progress(self) -> None:
        """Record that entries have just been indexed."""
        with suppress(OSError):
            (self.folder / _PROGRESS_FILE).touch(0o600)

    def idle_s(self) -> float:
        """The time since entries were last indexed, which is infinite if none ever were."""
        with suppress(FileNotFoundError):
            return time.time() - (self.folder / _PROGRESS_FILE).stat().st_mtime
        return float("inf")

    def set_aside(self, entry: InboxEntry) -> None:
        """Move an entry out of the way. It is taken in again if it is moved back into the inbox."""
        make_private_folder(self.set_aside_folder)
        entry.path.rename(self.set_aside_folder / entry.path.name)

    def set_aside_names(self) -> list[str]:
        """The file names in `set_aside_folder`, oldest first. They hold no patient data."""
        return sorted(_names_in(self.set_aside_folder)) if self.set_aside_folder.is_dir() else []

    def _folder_for(self, ct: bool) -> Path:
        return self.folder if ct else self.other_folder

    def _object_names(self) -> list[str]:
        return list(filter(is_object_name, _names_in(self.folder) + _names_in(self.other_folder)))

    @contextmanager
    def _new_file(self, start: str) -> Iterator[tuple[BinaryIO, Path]]:
        """Open a `.part` file, which `entries` ignores. If the block fails, the file is deleted."""
        partial = self.folder / f"{start}.part"
        try:
            with open(partial, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                yield file, partial
        except BaseException:
            partial.unlink(missing_ok=True)
            raise
