"""From the inbox to the file store and the index, a short batch at a time.

A file leaves the inbox only after its row is committed, and each step can be repeated, so a crash anywhere
loses nothing. An entry that cannot be indexed is set aside, and the rest goes on.
"""

import errno
import os
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from tempfile import NamedTemporaryFile

import structlog
from sqlalchemy import exc

from dicom_node.intake.entry_contents import EntryContents, loss_of, read_entry
from dicom_node.intake.loss_notes import LostImage
from dicom_node.intake.shared_uids import with_distinct_uids
from storage import indexing
from storage.database import UNAVAILABLE, Database
from storage.files import trash
from storage.files.inbox import Inbox
from storage.files.inbox_entries import InboxEntry, Release
from storage.files.store import FileStore, StoreUnavailable

log = structlog.get_logger()

CT_BATCH, OTHER_BATCH = 200, 50
"""The most entries in one transaction."""
RETRY_AFTER_S = (0.1, 0.4, 1.0)
"""The pauses between the tries of an entry that meets an I/O error."""
# A batch of large objects ends early, so that planning gets its turn.
_READING_S = 0.5
# While images keep coming, each one delays the planning of their study by this long.
_PLAN_IN_S = 1.0
_SHORTAGES = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EMFILE, errno.ENFILE, errno.ENOMEM)


def index_inbox(inbox: Inbox, database: Database, store: FileStore) -> int:
    """Take in everything that is in the inbox now. Returns how many objects that was."""
    count = inbox.count_waiting()
    for ct in (True, False):
        indexer = Indexer(inbox, database, store, ct=ct)
        while indexer.step():
            pass
    return count


class Indexer:
    """Indexes one folder of the inbox: that of CT, or that of the other objects."""

    def __init__(self, inbox: Inbox, database: Database, store: FileStore, *, ct: bool) -> None:
        self._inbox, self._database, self._store, self._ct = inbox, database, store, ct
        self._backlog: deque[InboxEntry] = deque()
        self._listed_at = 0.0

    def step(self) -> bool:
        """Index one batch. Returns True if more is known to wait. Raises only for an outage."""
        if not self._backlog:
            listed_at = time.time()
            self._backlog, self._listed_at = deque(self._inbox.entries(ct=self._ct)), listed_at
        if self._backlog:
            with self._inbox.locked():
                for _ in range(self._index_batch()):
                    self._backlog.popleft()
            self._inbox.note_progress()
        return bool(self._backlog)

    def lag_s(self) -> float:
        """How far indexing is behind: everything that came more than this long ago has been indexed."""
        oldest = [entry.time_ns / 1e9 for entry in islice(self._backlog, 1)]
        return max(0.0, time.time() - min([self._listed_at, *oldest]))

    def _index_batch(self) -> int:
        """Index the first entries of the backlog, and return how many those were."""
        batch, count, ends_at = [], 0, time.monotonic() + _READING_S
        for entry in islice(self._backlog, CT_BATCH if self._ct else OTHER_BATCH):
            count += 1
            if os.path.lexists(entry.path):
                batch.append(self._read(entry))
            if time.monotonic() > ends_at:
                break
        try:
            self._index(batch)
        except Exception as error:
            if _is_outage(error):
                raise
            for contents in batch:
                if os.path.lexists(contents.entry.path):
                    self._index_alone(contents)
        return count

    def _read(self, entry: InboxEntry) -> EntryContents:
        found: list[EntryContents] = []
        if fault := self._fault_of(lambda: found.append(read_entry(entry))):
            may_be_ct = self._ct and not isinstance(entry, Release)
            return EntryContents(entry, loss=loss_of(entry, LostImage() if may_be_ct else None), fault=fault)
        return found[0]

    def _index_alone(self, contents: EntryContents) -> None:
        if not (fault := self._fault_of(lambda: self._index([contents], alone=True))):
            return
        rest = contents.given_up(fault)
        if self._fault_of(lambda: self._index([rest])):
            # The database may reject the UIDs themselves.
            self._index([replace(rest, loss=rest.loss and replace(rest.loss, sop_uid="", series=()))])

    def _fault_of(self, attempt: Callable[[], None]) -> str | None:
        """Do something with one entry, and return why it failed, if it did. An outage is raised."""
        for pause_s in (*RETRY_AFTER_S, None):
            try:
                attempt()
                return None
            except Exception as error:
                if _is_outage(error):
                    raise
                # The error's message is not used, as it may quote a header.
                fault = (isinstance(error, OSError) and error.strerror) or type(error).__name__
                if pause_s is None or not _may_be_temporary(error):
                    break
                time.sleep(pause_s)
        self._check_disk_and_store()
        return fault

    def _check_disk_and_store(self) -> None:
        """Raise if a sound file cannot be stored either, since then no entry is to blame."""
        with NamedTemporaryFile(dir=self._inbox.folder, suffix=".part", buffering=0) as probe:
            probe.write(b"probe")
            key = f"images/{Path(probe.name).name}"
            self._store.put({key: Path(probe.name)})
        self._delete([key])

    def _index(self, batch: Sequence[EntryContents], *, alone: bool = False) -> None:
        paths = {each.instance.file: each.entry.path for each in batch if each.instance}
        self._store.put(paths)
        try:
            copies = self._commit(batch)
        except Exception as error:
            if alone and not _is_outage(error):
                self._delete(list(paths))
            raise
        if copies:
            # The stored file may have been lost or damaged without anyone knowing yet.
            self._store.put({copy.stored_file: paths[copy.file] for copy in copies})
            if repaired := {copy.lost_id for copy in copies if copy.lost_id is not None}:
                with self._database.writing() as connection:
                    indexing.note_repaired(connection, repaired)
            self._delete([copy.file for copy in copies])
        for each in batch:
            if each.fault:
                self._inbox.set_aside(each.entry)
                log.error("inbox file set aside", file=each.entry.path.name, why=each.fault)
            else:
                each.entry.path.unlink()

    def _delete(self, keys: Sequence[str]) -> None:
        trash.delete_now(self._database, self._store, keys)

    def _commit(self, batch: Sequence[EntryContents]) -> list[indexing.SecondCopy]:
        ended = [each.entry.transfer for each in batch if isinstance(each.entry, Release) and not each.fault]
        transfers = {each.entry.transfer for each in batch}
        with self._database.writing() as connection:
            # A file that was set aside has missed its transfer's release.
            missed = indexing.released_losses(connection, transfers)
            images = [
                replace(each.instance, released=each.entry.transfer in ended or each.entry.name in missed)
                for each in batch
                if each.instance
            ]
            # An entry that was set aside may have left its file there.
            trash.cancel(connection, [image.file for image in images])
            copies = indexing.add_instances(connection, with_distinct_uids(connection, images), _PLAN_IN_S)
            indexing.delete_disproved(connection, images, [each.entry.name for each in batch if each.header])
            for loss in filter(None, (each.loss for each in batch)):
                indexing.add_loss(connection, loss)
            indexing.attribute_waiting(connection, transfers)
            for transfer in ended:
                indexing.release_transfer(connection, transfer, _PLAN_IN_S)
        return copies


def _is_outage(error: Exception) -> bool:
    """Whether the database, the store or the machine has failed. An I/O error may lie in one file."""
    if isinstance(error, exc.DBAPIError):
        return not isinstance(error, exc.DataError | exc.IntegrityError)
    if isinstance(error, OSError):
        return isinstance(error, StoreUnavailable) or error.errno in _SHORTAGES
    return isinstance(error, UNAVAILABLE)


def _may_be_temporary(error: Exception) -> bool:
    if isinstance(error, OSError):
        return error.errno is not None and not isinstance(error, PermissionError)
    return False
