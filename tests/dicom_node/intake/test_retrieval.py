"""Pulls and priors from real Orthanc and dcmqrscp. The bench stands in for the worker."""

from contextlib import contextmanager
from datetime import date

import pytest
from typer.testing import CliRunner

from dicom_node.cli.main import app
from dicom_node.intake import retrieval
from dicom_node.intake.indexer import index_inbox
from dicom_node.intake.retrieval import Retriever
from dicom_node.service.check.archives import check_archives
from dicom_node.service.check.result import Grade
from storage.queues import fetches, pulls
from storage.queues.pulls import Wanted
from tests.dicom_node.intake.inbox_traffic import receiving
from tests.dicom_node.planning.bench import WHOLE_S, Bench
from tests.peers import dcmtk
from tests.peers.network import free_port, private_network
from tests.peers.orthanc import DICOMWEB_PLUGIN, Orthanc
from tests.running_node import toml
from tests.storage.rows import entries, table
from tests.tiny_ct import tiny_series

CAP = 3
ODD_ID = "7/*,?"
ONE_DAY = ("080000", "080000.5", "0930", "120001", "235959")
MARCH = Wanted(first_date=date(2025, 2, 1), last_date=date(2025, 3, 31))
TRANSPORTS = ["c-move", "c-get", "wado-rs"]


class Archives:
    """Patient P has a CT and a later MR in January. Other patients have a CT in March."""

    def __init__(self, folder, orthanc):
        self.folder, self.orthanc, self.files = folder, orthanc, []
        self.prior = [self.add(1, "20250101", slices=12), self.add(1, "20250101", from_mm=100)]
        self.add(1, "20250101", slices=1, Modality="OT", SOPClassUID="1.2.840.10008.5.1.4.1.1.7")
        self.add(2, "20250115", slices=1, Modality="MR", SOPClassUID="1.2.840.10008.5.1.4.1.1.4")
        for number, time in enumerate(ONE_DAY, 3):
            self.add(number, "20250309", StudyTime=time, PatientID=f"7/ab{number}" if number > 3 else "Ö 3")
        self.add(9, "20250310", PatientID=ODD_ID)
        orthanc.upload(self.files)

    def add(self, study, study_date, slices=2, **attributes):
        named = {"StudyInstanceUID": f"1.2.{study}", "StudyDate": study_date, "AccessionNumber": f"A{study}"}
        attributes = {"PatientID": "P", "StudyTime": "1200", **named, **attributes}
        series = tiny_series(self.folder / str(len(self.files)), slices, side=8, **attributes)
        self.files += series.files
        return series


@pytest.fixture(scope="module")
def archives(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archives")
    settings = {"Plugins": [DICOMWEB_PLUGIN], "LimitFindResults": CAP, "DefaultEncoding": "Utf8"}
    with private_network(), Orthanc(folder / "orthanc", **settings) as orthanc:
        yield Archives(folder, orthanc)


class Node(Bench):
    def __init__(self, folder, peer, **settings):
        settings = {"priors": {"archives": ["pacs"]}, "pull": {"pause_s": 0, "ahead": 99}} | settings
        super().__init__(
            folder / "data", peers={"pacs": peer | {"results": "all", "query": False}}, **settings
        )
        self.settings = self.planner.settings
        self.retriever = Retriever(self.settings, self.stores)

    def pull(self, wanted, deliver=True):
        with self.database.writing() as connection:
            pulls.add(connection, "pacs", wanted, deliver=deliver, user_name="")
        while self.retriever.search():
            pass

    def run(self):
        """Do all that is due. Returns how many results were sent."""
        for _ in range(3):
            while (
                self.retriever.ask_for_priors("pacs")
                or self.retriever.fetch_prior("pacs", live_only=False)
                or self.retriever.pull()
            ):
                self.index()
            self.wait(WHOLE_S)
            self.analyse()
        return len(self.deliver())

    def index(self):
        index_inbox(self.stores.inbox, self.database, self.stores.files)
        self.wait(0)

    @property
    def progress(self):
        with self.database.reading() as connection:
            return pulls.progress(connection)[0]

    @property
    def held(self):
        return sorted((each.accession, each.instances, each.state) for each in entries(self.database))


@contextmanager
def node_at(orthanc, folder, transport="c-get", **settings):
    peer = {"ae_title": "ORTHANC", "host": "127.0.0.1", "port": orthanc.port, "retrieve_by": transport}
    peer["dicomweb"] = {"url": f"{orthanc.url}/dicom-web"}
    with receiving(folder) as receiver:
        known = {"AET": "SPINECAD", "Host": "127.0.0.1", "Port": receiver.port}
        orthanc.api.put("/modalities/node", json=known).raise_for_status()
        node = Node(folder, peer, **settings)
        node.port = receiver.port
        yield node


def new_study(folder):
    return tiny_series(
        folder / "new", 12, side=8, PatientID="P", StudyDate="20250401", AccessionNumber="NEW"
    ).files


WITH_PRIOR = [("A1", 2, "prior"), ("A1", 12, "prior"), ("NEW", 12, "done")]


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_prior_is_fetched_and_gets_a_result_only_when_it_is_sent(archives, tmp_path, transport):
    with node_at(archives.orthanc, tmp_path, transport) as node:
        assert [each.grade for each in check_archives(node.settings)] == [Grade.OK] * 2
        node.send(new_study(tmp_path))
        assert node.run() == 1
        assert node.held == WITH_PRIOR
        assert node.current.prior_study_uid == "1.2.1"
        dcmtk.push(node.port, archives.prior[0].files)
        node.index()
        assert node.run() == 1
        assert {state for *_, state in node.held} == {"done"}


@pytest.mark.parametrize("transport", ["c-move", "c-get"])
def test_an_archive_that_gives_no_modalities_and_no_counts_serves_too(archives, tmp_path, transport):
    with receiving(tmp_path) as receiver, dcmtk.QueryRetrieveScp(tmp_path / "qr", receiver.port) as pacs:
        dcmtk.push(pacs.port, archives.files, called="PACS")
        peer = {"ae_title": "PACS", "host": "127.0.0.1", "port": pacs.port, "retrieve_by": transport}
        node = Node(tmp_path, peer, priors={"archives": ["pacs"], "tries": 1})
        node.send(new_study(tmp_path))
        assert node.run() == 1
        assert node.held == WITH_PRIOR
        node.pull(Wanted(patient_id="P"))
        assert node.run() == 1
        assert [row.started for row in table(node.database, "fetches")] == [True, False, False]


@pytest.mark.parametrize("transport", ["c-get", "wado-rs"])
def test_a_pull_finds_all_that_an_archive_caps_and_takes_wildcards_as_text(archives, tmp_path, transport):
    with node_at(archives.orthanc, tmp_path, transport) as node:
        node.pull(MARCH)
        assert (node.progress.found, node.progress.reason) == (len(ONE_DAY) + 1, None)
        for wanted, found in (
            (Wanted(patient_id=ODD_ID), 1),
            (Wanted("A*"), 0),
            (Wanted("A?"), 0),
            (Wanted("A2"), 0),
        ):
            node.pull(wanted)
            assert (node.progress.found, node.progress.reason) == (found, None)
        if transport != "wado-rs":  # This Orthanc does not decode a URL's query.
            node.pull(Wanted(patient_id="Ö 3"))
            assert node.progress.found == 1


def test_a_backfill_is_paced_lets_a_named_study_go_first_and_can_be_cancelled(archives, tmp_path):
    with node_at(archives.orthanc, tmp_path, priors={}, pull={"pause_s": 0, "ahead": 2}) as node:
        node.pull(MARCH, deliver=False)
        while node.retriever.pull():
            node.index()
        assert (node.progress.state, node.progress.fetched, node.progress.waiting) == ("fetching", 2, 4)
        node.pull(Wanted("A1"))
        assert node.retriever.pull()
        with node.database.writing() as connection:
            pulls.cancel(connection, 1)
        node.index()
        assert node.run() == 1
        assert [accession for accession, _, state in node.held if state == "done"] == ["A1", "A1", "A3", "A4"]


def test_a_result_that_is_only_stored_goes_out_for_a_sender_but_not_for_a_cancelled_pull(archives, tmp_path):
    with node_at(archives.orthanc, tmp_path, priors={}) as node:
        node.pull(Wanted("A1"))
        with node.database.writing() as connection:
            pulls.cancel(connection, 1)
        node.pull(Wanted("A1"), deliver=False)
        assert node.run() == 0
        same_bytes = [node.stores.files.root / row.file for row in table(node.database, "instances")]
        for sent in ([node.current.id], []):
            node.send(same_bytes)
            assert node.finish() == sent


def test_a_fetch_that_was_killed_goes_on_with_the_series_that_are_lacking(archives, tmp_path):
    with node_at(archives.orthanc, tmp_path) as node:
        node.pull(Wanted("A1"))
        fetch = fetches.claim(node.database, 60)
        with node.database.writing() as connection:
            fetches.note_start(connection, fetch, by_move=False)
        first = node.send(archives.prior[1].files, fetched=True)
        node.send(archives.prior[0].files[:11], fetched=True, release=False)
        assert node.finish() == []
        assert node.run() == 1
        assert (node.progress.state, node.current.missing_images) == ("done", None)
        assert sum(row.transfer == first for row in table(node.database, "instances")) == 2


def test_a_pull_outlasts_an_absent_archive_and_says_why_one_that_refuses_fails(
    archives, tmp_path, monkeypatch
):
    monkeypatch.setattr(retrieval, "TRIES", 1)
    away = Node(tmp_path, {"ae_title": "ORTHANC", "host": "127.0.0.1", "port": free_port()})
    away.pull(Wanted("A1"))
    assert (away.progress.state, away.progress.reason[:14]) == ("searching", "cannot connect")
    assert [each.grade for each in check_archives(away.settings)] == [Grade.OK, Grade.FAILED]
    with node_at(archives.orthanc, tmp_path, "c-move") as node:
        node.wait(retrieval.SEARCH_AGAIN_S)
        assert node.retriever.search() and away.retriever.pull()
        assert (node.progress.state, node.progress.failed) == ("fetching", 0)
    # The node's port is closed now.
    assert node.retriever.pull()
    assert (node.progress.state, node.progress.failed) == ("failed", 1)
    assert "did not complete a C-MOVE" in node.progress.reason


def test_the_command_lists_starts_shows_and_cancels(archives, tmp_path):
    def run(*words):
        return CliRunner().invoke(app, [*words, "--config", str(config)], catch_exceptions=False)

    config = tmp_path / "spinecad.toml"
    web = {"dicomweb": {"url": f"{archives.orthanc.url}/dicom-web"}}
    config.write_text(toml({"data": tmp_path / "data", "peers": {"pacs": web}}))
    node = Node(tmp_path, web)
    assert run("pull", "pacs", "--patient", "P", "--dry-run").stdout == "20250101\tP\tA1\t1.2.1\n"
    for wrong in (["pacs"], ["pacs", "--date", "..2025-01-01"], ["other", "--patient", "P"]):
        assert run("pull", *wrong).exit_code == 2
    assert run("pull", "pacs", "--date", "2025-03-10").exit_code == 0
    node.retriever.search()
    assert (
        run("pulls").stdout == "Pull 1 from pacs (date 2025-03-10): fetching; studies: 1 found, 1 waiting.\n"
    )
    assert "cancelled" in run("pulls", "--cancel", "1").stdout
    assert not node.retriever.pull()
    assert [row.action for row in table(node.database, "audit")] == ["pulled", "cancelled a pull"]
