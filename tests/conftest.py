import locale
import os

import pytest
from xdist.scheduler import LoadFileScheduling

from dicom_node.runtime import garbage_collection
from dicom_node.runtime.process_settings import reuse_freed_memory
from tests.peers.network import is_private

_BEGAN_PRIVATE = is_private()
BROWSER_TESTS = "tests/acceptance/console/"
SLOW = (
    BROWSER_TESTS,
    "tests/acceptance/test_node_faults.py",
    "tests/acceptance/",
    "tests/released/",
    "tests/dicom_node/cli/",
)
"""These run first, so that at the end no core waits while another works through a long file."""


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The tests analyse many scans in this process, so it is set up as a worker's is."""
    reuse_freed_memory()
    with garbage_collection.loading():
        return (yield)


def pytest_collection_modifyitems(items):
    def rank(item):
        return next((at for at, start in enumerate(SLOW) if item.nodeid.startswith(start)), len(SLOW))

    items.sort(key=rank)


class _BrowserTestsTogether(LoadFileScheduling):
    """Gives them all to one process, as they share a node and a browser."""

    def _split_scope(self, nodeid):
        return BROWSER_TESTS if nodeid.startswith(BROWSER_TESTS) else super()._split_scope(nodeid)


def pytest_xdist_make_scheduler(config, log):
    return _BrowserTestsTogether(config, log) if config.getvalue("dist") == "loadfile" else None


@pytest.fixture(autouse=True)
def _locale_is_left_as_found():
    """A library that changes it changes how every later test of this process reads text."""
    before = locale.setlocale(locale.LC_ALL)
    yield
    after = locale.setlocale(locale.LC_ALL)
    locale.setlocale(locale.LC_ALL, before)
    assert after == before


@pytest.fixture(scope="session")
def postgresql(tmp_path_factory):
    """One server for all tests outside `private_network()`. Each takes a `new_database()`."""
    from tests.peers.postgresql import PostgreSQL

    assert is_private() == _BEGAN_PRIVATE, "a private network needs a server of its own"
    with PostgreSQL(tmp_path_factory.mktemp("postgresql") / "cluster") as server:
        yield server


@pytest.fixture(scope="session")
def seaweed(tmp_path_factory):
    """One S3 server for all tests outside `private_network()`."""
    from tests.peers.s3 import SeaweedFS

    assert is_private() == _BEGAN_PRIVATE, "a private network needs a server of its own"
    with SeaweedFS(tmp_path_factory.mktemp("s3") / "volumes") as server:
        yield server


def _fail_if_skipped(report):
    """In CI everything that a test needs is installed, so a skip is a fault."""
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"skipped in CI: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_if_skipped((yield))
