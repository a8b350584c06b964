from contextlib import closing

import pytest

from storage.database import Database, sqlite_url
from tests.storage.empty_database import create_tables


@pytest.fixture(params=["sqlite", "postgresql"])
def back_end(request):
    return request.param


@pytest.fixture(scope="session")
def postgresql_template(postgresql):
    """The name of a migrated database. Copying it is quicker than running the migrations."""
    with closing(Database(postgresql.new_database())) as template:
        template.migrate()
        return template.url.database


@pytest.fixture
def empty_database(request, back_end, tmp_path):
    if back_end == "sqlite":
        url = sqlite_url(tmp_path / "test.sqlite")
    else:
        url = request.getfixturevalue("postgresql").new_database()
    with closing(Database(url)) as database:
        yield database


@pytest.fixture
def database(request, back_end, tmp_path):
    if back_end == "sqlite":
        url = sqlite_url(tmp_path / "test.sqlite")
    else:
        template = request.getfixturevalue("postgresql_template")
        url = request.getfixturevalue("postgresql").new_database(f"TEMPLATE {template}")
    with closing(Database(url)) as database:
        create_tables(database)
        yield database
