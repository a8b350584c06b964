import pytest

from storage.database import Database, sqlite_url
from tests.peers.postgresql import PostgreSQL


@pytest.fixture(scope="session")
def postgresql(tmp_path_factory):
    with PostgreSQL(tmp_path_factory.mktemp("postgresql") / "cluster") as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def empty_database(request, tmp_path):
    if request.param == "sqlite":
        database = Database(sqlite_url(tmp_path / "test.sqlite"))
    else:
        database = Database(request.getfixturevalue("postgresql").new_database())
    yield database
    database.close()


@pytest.fixture
def database(empty_database):
    empty_database.migrate()
    return empty_database
