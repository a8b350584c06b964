"""One browser and one node for the browser tests. Each test finds the node empty, and nobody logged in.

Only the node's console runs: `study` indexes, plans and analyses when the test says so. A test that needs the
model, a peer or other settings starts a `RunningNode`, and opens it with `page_on(browser, node)`.
"""

import pytest
from playwright.sync_api import expect
from sqlalchemy import text

from dicom_node.intake.indexer import index_inbox
from storage import schema
from tests.console import page_on
from tests.marked_study import MarkedStudy
from tests.peers.chromium import chromium
from tests.peers.dcmtk import StoreScp
from tests.peers.network import private_network
from tests.phantom_study import PhantomStudy
from tests.running_console import RunningConsole

expect.set_options(timeout=180_000)


@pytest.fixture(scope="package", autouse=True)
def _network():
    """The browser must be on the same network as the peers that listen on every address."""
    with private_network():
        yield


@pytest.fixture(scope="package")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="package")
def _shared_node(tmp_path_factory):
    with RunningConsole(tmp_path_factory.mktemp("node")) as node:
        yield node


@pytest.fixture
def node(_shared_node):
    """Jobs are numbered from 1 again."""
    stores = _shared_node.console.stores
    index_inbox(stores.inbox, stores.database, stores.files)
    with stores.database.writing() as connection:
        for table in reversed(schema.metadata.sorted_tables):
            connection.execute(table.delete())
        connection.execute(text("DELETE FROM sqlite_sequence"))
    return _shared_node


@pytest.fixture
def page(browser, node):
    with page_on(browser, node) as page:
        yield page


@pytest.fixture
def study(tmp_path, node):
    study = MarkedStudy(tmp_path, node.data)
    yield study
    study.database.close()


@pytest.fixture
def phantom(tmp_path, node):
    study = PhantomStudy(tmp_path, node.data)
    yield study
    study.database.close()


@pytest.fixture
def pacs(tmp_path):
    with StoreScp(tmp_path / "pacs") as server:
        yield server
