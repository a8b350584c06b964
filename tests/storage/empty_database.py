"""Running the migrations takes a fifth of a second, which is most of a small test. So they run once."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from storage.database import Database, sqlite_url


@cache
def _migrated():
    with TemporaryDirectory() as folder:
        database = Database(sqlite_url(Path(folder, "empty.sqlite")))
        database.migrate()
        database.close()
        return database.file.read_bytes()


def create_tables(database):
    """Like `database.migrate()`."""
    if database.file and not database.file.exists():
        database.file.touch(0o600)
        database.file.write_bytes(_migrated())
    database.migrate()
