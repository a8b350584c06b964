"""Connections and transactions, on SQLite and on PostgreSQL."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, exc, inspect, make_url, text

from storage import database_requirements as requirements
from storage.schema import REVISION

UNAVAILABLE = (exc.OperationalError, exc.InterfaceError, exc.InternalError, exc.TimeoutError)
"""What is raised while the database is down, full, locked or deadlocked. The work is tried again later."""
_BUSY_S = 30
"""How long to wait for a lock of SQLite's."""


class DatabaseError(RuntimeError):
    """The database cannot be used as it is. The message gives the remedy."""


class ReadOnlyDatabase(DatabaseError):
    """A fault that may pass by itself, as when a standby is about to be promoted."""


def sqlite_url(file: Path) -> URL:
    return URL.create("sqlite", database=str(file))


class Database:
    def __init__(self, url: URL | str) -> None:
        self.url = make_url(url)
        backend = self.url.get_backend_name()
        if backend not in _ENGINES:
            raise DatabaseError(f"the database must be SQLite or PostgreSQL, not {backend!r}")
        self.engine = _ENGINES[backend](self.url)

    @property
    def file(self) -> Path | None:
        """The path of an SQLite database; None for PostgreSQL."""
        return Path(self.url.database or "") if self.engine.name == "sqlite" else None

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self.engine.connect() as connection:
            yield connection

    @contextmanager
    def writing(self, *, sync: bool = True) -> Iterator[Connection]:
        """A transaction, durable once the block ends. Without `sync`, a power cut can still undo it."""
        with self.engine.begin() as connection:
            if not self.file and not sync:
                connection.exec_driver_sql("SET LOCAL synchronous_commit = off")
            if self.file:
                connection.exec_driver_sql(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
                # A transaction that reads first cannot wait for SQLite's write lock: it fails instead.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def close(self) -> None:
        self.engine.dispose()

    def compact(self, scratch: Path) -> bool:
        """Rewrite an SQLite database, so that its files hold nothing deleted. Writers wait meanwhile.

        `secure_delete` is not enough: it misses the copies that are left behind when a page is rearranged.
        Returns False if a long read has kept the log from being emptied.
        """
        with self.engine.connect() as connection:
            # SQLite's working copy holds patient data, so it must stay in the data folder.
            quoted = str(scratch).replace("'", "''")
            connection.exec_driver_sql(f"PRAGMA temp_store_directory = '{quoted}'")
            try:
                connection.exec_driver_sql("VACUUM")
            finally:
                connection.exec_driver_sql("PRAGMA temp_store_directory = ''")
            # It gives up at once, and does not wait, if another process is just then making a checkpoint.
            give_up_at = time.monotonic() + _BUSY_S
            while connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                if time.monotonic() > give_up_at:
                    return False
                time.sleep(0.1)
        return True

    def revision(self) -> str | None:
        """The last migration applied, or None for a database that is empty or does not exist."""
        if self.file and not self.file.exists():
            return None
        with self.reading() as connection:
            if not inspect(connection).has_table("alembic_version"):
                return None
            return connection.execute(text("SELECT version_num FROM alembic_version")).scalar()

    def migrate(self) -> None:
        """Create the tables or bring them up to date. Several processes may do so at once.

        Raises `DatabaseError`, with the remedy, if the database cannot serve a node. It is then not changed.
        """
        revision = self._checked_revision()
        if revision == REVISION:
            return
        if revision is not None and revision > REVISION:
            raise DatabaseError(
                f"the database was written by a newer spinecad (schema {revision}; this one knows {REVISION})"
                ". Upgrade spinecad, or restore a backup"
            )
        from alembic import command, config

        if self.file and not self.file.exists():
            # SQLite gives its log files the permissions of this one.
            self.file.touch(mode=0o600)
        settings = config.Config()
        settings.set_main_option("script_location", "storage:migrations")
        with self.engine.begin() as connection:
            if self.file:
                # SQLite alters a table by copying it, and dropping the old one must not cascade.
                connection.exec_driver_sql("PRAGMA foreign_keys = OFF")
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                _refuse(requirements.unmet_for_migration(connection))
                connection.execute(text("SELECT pg_advisory_xact_lock(hashtext('spinecad migration'))"))
            settings.attributes["connection"] = connection
            command.upgrade(settings, "head")
        self.close()  # The pooled connection still has foreign keys switched off.

    def _checked_revision(self) -> str | None:
        try:
            if self.file:
                _refuse(requirements.unmet_by_sqlite(self.file))
            else:
                with self.reading() as connection:
                    _refuse(requirements.unmet_by_postgresql(connection))
            return self.revision()
        except exc.DBAPIError as error:
            _refuse(requirements.unmet_on_connecting(error))
            raise


def _refuse(unmet: str | None) -> None:
    if unmet:
        raise (ReadOnlyDatabase if unmet == requirements.READ_ONLY else DatabaseError)(unmet)


def _sqlite(url: URL) -> Engine:
    # Parameters hold patient data, so errors must not quote them.
    engine = create_engine(
        url, hide_parameters=True, connect_args={"timeout": _BUSY_S, "isolation_level": None}
    )

    @event.listens_for(engine, "connect")
    def set_up(connection: Any, _: Any) -> None:
        for pragma in ("journal_mode = WAL", "foreign_keys = ON", "secure_delete = ON"):
            connection.execute(f"PRAGMA {pragma}")

    return engine


def _postgresql(url: URL) -> Engine:
    # A server or a client that vanishes must not leave the other waiting, with locks held.
    limits = {"connect_timeout": "10", "keepalives_idle": "10", "tcp_user_timeout": "30000"}
    try:
        engine = create_engine(
            url.set(
                drivername="postgresql+psycopg", query={**limits, **url.query, "client_encoding": "utf8"}
            ),
            hide_parameters=True,
            pool_pre_ping=True,
            use_native_hstore=False,
        )
    except ImportError as error:
        raise DatabaseError("PostgreSQL needs a driver: pip install 'spinecad[postgresql]'") from error

    @event.listens_for(engine, "connect")
    def set_up(connection: Any, _: Any) -> None:
        connection.execute("SET idle_in_transaction_session_timeout = '120s'")
        connection.commit()

    return engine


_ENGINES = {"sqlite": _sqlite, "postgresql": _postgresql}
