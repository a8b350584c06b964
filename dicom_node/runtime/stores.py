"""What a node keeps, and where.

DATA/inbox/            objects that are safe but not yet indexed
DATA/store/            images and results, unless they are in S3
DATA/commitment/       requests for storage commitment that are still to be answered
DATA/nodes/            a locked file for each node that runs in this folder
DATA/scratch/          files of work in progress
DATA/spinecad.sqlite   the database, unless it is PostgreSQL
"""

import shutil
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from dicom_node.config.location import ConfigError, open_database
from dicom_node.config.settings import Settings
from storage.database import Database
from storage.files.inbox import Inbox
from storage.files.store import FileStore, FolderStore, S3Store, make_private_folder

ABANDONED_S = 24 * 3600.0
"""Work in progress that is this old was left by a process that died."""


@dataclass(frozen=True)
class Stores:
    database: Database
    files: FileStore
    inbox: Inbox
    scratch: Path

    def work_in_progress(self) -> list[Path]:
        """The files and folders that processes are working on, or left half written when they were killed."""
        return [*self.scratch.iterdir(), *self.inbox.folder.glob("*.part")]

    def delete_abandoned(self) -> None:
        for path in self.work_in_progress():
            with suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime > ABANDONED_S:
                    shutil.rmtree(path) if path.is_dir() else path.unlink()


def open_inbox(settings: Settings) -> Inbox:
    return Inbox(settings.data / "inbox", settings.limits.min_free_gb)


def open_stores(settings: Settings) -> Stores:
    """Creates the folders. The database and S3 are connected to when first used."""
    scratch = settings.data / "scratch"
    try:
        make_private_folder(scratch)
        inbox = open_inbox(settings)
    except OSError as error:
        raise ConfigError(f"data: {settings.data} cannot be used: {error.strerror}") from error
    database = open_database(settings.data, settings.database_url)
    return Stores(database, _file_store(settings, scratch), inbox, scratch)


def _file_store(settings: Settings, scratch: Path) -> FileStore:
    if settings.s3 is None:
        return FolderStore(settings.data / "store")
    s3 = settings.s3
    try:
        return S3Store(
            s3.url,
            scratch,
            endpoint_url=s3.endpoint,
            key=s3.key,
            secret=s3.secret and s3.secret.get_secret_value(),
            client_kwargs={"region_name": s3.region},
        )
    except ImportError as error:
        raise ConfigError("s3: needs a library: pip install 'spinecad[s3]'") from error
