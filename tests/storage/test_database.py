import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import text

from storage.database import UNAVAILABLE, Database, DatabaseError, sqlite_url
from storage.schema import REVISION, metadata
from tests.storage.rows import add, entries, image, queue_series


def test_the_migrations_build_the_schema(database):
    with database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
    config = Config()
    config.set_main_option("script_location", "storage:migrations")
    assert ScriptDirectory.from_config(config).get_heads() == [REVISION] == [database.revision()]


def test_a_database_from_a_newer_version_is_refused(database):
    with database.writing() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(DatabaseError, match="newer spinecad"):
        database.migrate()


def test_a_transaction_that_fails_leaves_nothing(database):
    queue_series(database)
    with pytest.raises(ZeroDivisionError), database.writing() as connection:
        connection.execute(text("DELETE FROM studies"))
        raise ZeroDivisionError
    assert len(entries(database)) == 1


def test_writers_that_meet_wait_for_each_other(database):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: add(database, image(sop=str(number))), range(40)))
    assert [entry.instances for entry in entries(database)] == [40]


def test_sqlite_files_are_private(tmp_path):
    database = Database(sqlite_url(tmp_path / "a?b.sqlite"))
    database.migrate()
    queue_series(database)
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()} == {0o600}


def test_postgresql_is_used_again_after_it_crashes(postgresql):
    database = Database(postgresql.new_database())
    database.migrate()
    queue_series(database)
    postgresql.stop()
    try:
        with pytest.raises(UNAVAILABLE):
            entries(database)
    finally:
        postgresql.start()
    assert len(entries(database)) == 1


def test_a_transaction_that_is_not_synced_leaves_the_next_one_durable(database):
    ask = "PRAGMA synchronous" if database.file else "SHOW synchronous_commit"
    answers = []
    for sync in (True, False, True):
        with database.writing(sync=sync) as connection:
            answers.append(connection.exec_driver_sql(ask).scalar())
    assert answers == ([2, 1, 2] if database.file else ["on", "off", "on"])
