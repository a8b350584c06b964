import threading

import pytest
from pydantic import ValidationError
from sqlalchemy import update

from dicom_node.config.settings import SyslogSettings
from dicom_node.service.check.result import Grade
from dicom_node.service.check.syslog import check_syslog
from dicom_node.service.processes.audit_forwarding import RETRY_S, forward
from storage import schema
from storage.database import Database, sqlite_url
from storage.records import audit
from storage.records.audit import Actor
from tests.peers.certificates import Authority
from tests.peers.network import free_port, wait_for
from tests.peers.rsyslog import Rsyslog
from tests.storage.rows import queue_series, table

STOPPED = threading.Event()
STOPPED.set()


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("syslog") / "tls")


@pytest.fixture(scope="module")
def rsyslog(tmp_path_factory, authority):
    with Rsyslog(tmp_path_factory.mktemp("syslog") / "server", authority.issue("syslog")) as server:
        yield server


@pytest.fixture
def user(request):
    """Tells this test's entries from the others'. A name must not be able to start a message of its own."""
    return f'{request.node.name}\n<13>1 "Zoë"'


@pytest.fixture
def database(request, tmp_path, user):
    on_postgresql = "postgresql" in request.fixturenames
    url = (
        request.getfixturevalue("postgresql").new_database() if on_postgresql else sqlite_url(tmp_path / "db")
    )
    (database := Database(url)).migrate()
    job, actor = queue_series(database), Actor(user, "192.0.2.7")
    with database.writing() as connection:
        audit.record(connection, actor, "listed jobs", detail="q Quixote")
        audit.record(connection, actor, "looked at a job", job)
        audit.record(connection, actor, "added a user", detail="bob, reader")
        audit.record(connection, actor, "failed to log in")
    yield database
    database.close()


def settings(rsyslog, protocol="tcp", **more):
    return SyslogSettings(host="127.0.0.1", port=rsyslog.ports[protocol], protocol=protocol, **more)


def received(rsyslog, user):
    def all_four():
        entries = [entry for entry in rsyslog.entries() if entry["user"] == user]
        return len(entries) >= 4 and sorted(entries, key=lambda entry: entry["id"])

    return wait_for(all_four, "four entries")


@pytest.mark.parametrize("protocol", ["tcp", "udp", "tls"])
def test_each_entry_goes_once_and_without_patient_data(rsyslog, authority, database, user, protocol):
    server = settings(rsyslog, protocol, ca=authority.file if protocol == "tls" else None)
    assert [forward(server, database, STOPPED) for _ in range(2)] == [True, False]
    own = [
        {"action": "listed jobs"},
        {"action": "looked at a job", "job": 1},
        {"action": "added a user", "detail": "bob, reader"},
        {"action": "failed to log in", "severity": "warning"},
    ]
    common = {"facility": 13, "severity": "notice", "user": user, "address": "192.0.2.7"}
    assert received(rsyslog, user) == [
        common | {"id": row.id, "at": pytest.approx(row.at, abs=1)} | entry
        for row, entry in zip(table(database, "audit"), own, strict=True)
    ]
    assert check_syslog(server, 0).grade is (Grade.NOTE if protocol == "udp" else Grade.OK)


def test_patient_data_goes_only_if_asked_for_and_never_in_the_clear(rsyslog, database, user):
    assert forward(settings(rsyslog, patient_data=True), database, STOPPED)
    search, view, *_ = received(rsyslog, user)
    assert (search["detail"], view["study_uid"]) == ("q Quixote", "study-1.1")
    with pytest.raises(ValidationError, match="in the clear"):
        SyslogSettings(host="siem.example.org", patient_data=True)


def test_entries_wait_while_the_server_is_down_or_not_trusted(rsyslog, postgresql, database, user):
    for server in (SyslogSettings(host="127.0.0.1", port=free_port()), settings(rsyslog, "tls")):
        assert not forward(server, database, STOPPED)
        assert check_syslog(server, 4).grade is Grade.FAILED
        assert not forward(settings(rsyslog), database, STOPPED), "another node must not send them as well"
        with database.writing() as connection:
            assert audit.count_unforwarded(connection) == 4
            connection.execute(update(schema.audit).values(forward_at=schema.audit.c.forward_at - RETRY_S))
    assert forward(settings(rsyslog), database, STOPPED)
    assert len(received(rsyslog, user)) == 4
