import pytest

from storage.database import Database, sqlite_url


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
