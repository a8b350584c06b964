"""A node whose parts fail."""

import os
import signal

import psutil
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian
from pynetdicom import AE, build_context

from dicom_node.config.settings import Settings
from dicom_node.service.supervision import watchdog
from dicom_node.service.supervision.supervisor import Node
from storage.records.instances import instances_of
from tests.peers import dcmtk
from tests.peers.network import private_network, wait_for
from tests.peers.postgresql import PostgreSQL
from tests.running_node import RunningNode, destination
from tests.tiny_ct import tiny_series


def make_it_hang(node, series):
    """Queue a series on a node with no worker, and swap one stored file for a pipe that nobody writes to."""
    dcmtk.push(node.port, series.files)
    job = node.await_job(series.uid, "queued")
    with node.database.reading() as connection:
        file = node.data / "store" / instances_of(connection, job.id)[-1].file
    file.rename(file.with_suffix(".sound"))
    os.mkfifo(file)
    return job, file


def restart(node, **workers):
    node.kill()
    node.settings["workers"] |= workers
    node.start()


def starts(node, job):
    return [event.kind for event in node.history(job)].count("started")


def test_a_series_that_always_kills_or_hangs_its_worker_is_set_aside_and_answered(tmp_path):
    bad, sound = tiny_series(tmp_path / "bad"), tiny_series(tmp_path / "sound")
    with (
        private_network(),
        dcmtk.StoreScp(tmp_path / "pacs") as pacs,
        RunningNode(tmp_path, peers={"pacs": destination(pacs)}, workers={"count": 0}) as node,
    ):
        job, _ = make_it_hang(node, bad)
        restart(node, count=1, tries=2, timeout_s=8)
        node.wait_for(lambda: starts(node, job))
        node.children("worker")[0].kill()
        dcmtk.push(node.port, sound.files)
        node.await_job(sound.uid)
        reason = node.await_job(bad.uid, "failed", outcome="not_analysed").reason
        assert reason == "the analysis failed 2 times: the worker took more than 8 s (workers.timeout_s)"
        node.wait_for(lambda: len(pacs.datasets("SR")) == 2)
        assert all("NOT ANALYSED" in report.SeriesDescription for report in pacs.datasets("SR"))


def test_killing_or_stopping_the_whole_node_never_sets_a_series_aside(tmp_path):
    series = tiny_series(tmp_path / "ct")
    with RunningNode(tmp_path, workers={"count": 0}, limits={"drain_s": 0}) as node:
        job, pipe = make_it_hang(node, series)
        restart(node, count=1, tries=1, lease_s=2)
        node.wait_for(lambda: starts(node, job) == 1)
        restart(node)
        node.wait_for(lambda: starts(node, job) == 2)
        node.process.terminate()
        assert node.process.wait(120) == 0
        pipe.with_suffix(".sound").replace(pipe)
        node.start()
        node.await_job(series.uid)
        assert "failed" not in [event.kind for event in node.history(job)]


def test_a_worker_that_outgrows_its_memory_is_ended(tmp_path):
    with RunningNode(tmp_path, command="worker", workers={"memory_gb": 0.02}) as node:
        assert "used more than 0.02 GB" in node.wait_for(lambda: node.logged("process ended"))[0]["why"]


def test_a_frozen_process_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr(watchdog, "FROZEN_S", 2)
    settings = Settings(data=tmp_path, port=0, web={"port": 0}, workers={"count": 0})
    with Node(settings) as node:
        (receiver,) = wait_for(
            lambda: [child for child in psutil.Process().children() if child.cmdline()[-1:] == ["receiver"]]
        )
        receiver.suspend()
        assert dcmtk.run("echoscu", "-ta", 120, "127.0.0.1", node.port).returncode == 0
        assert not receiver.is_running()


def test_sigterm_lets_an_association_finish_and_turns_new_ones_away(tmp_path):
    series = tiny_series(tmp_path / "ct")
    with RunningNode(tmp_path, workers={"count": 0}, limits={"drain_s": 120}) as node:
        contexts = [build_context(CTImageStorage, ExplicitVRLittleEndian)]
        association = AE("SCANNER").associate("127.0.0.1", node.port, contexts)

        def turned_away():
            assert association.send_c_store(series.files[0]).Status == 0
            return "Temporary Congestion" in dcmtk.run("echoscu", "127.0.0.1", node.port).stdout

        node.wait_for(lambda: association.send_c_store(series.files[0]) and node.jobs())
        node.process.send_signal(signal.SIGTERM)
        node.wait_for(turned_away)
        assert [association.send_c_store(file).Status for file in series.files] == [0] * 6
        association.release()
        assert node.process.wait(120) == 0
        assert [job.instances for job in node.jobs()] == [6]


def test_images_are_taken_while_the_database_is_away_and_indexed_when_it_is_back(tmp_path):
    series = tiny_series(tmp_path / "ct")
    with PostgreSQL(tmp_path / "postgresql") as server:
        url = server.new_database()
        server.stop()
        with RunningNode(tmp_path, database=url, workers={"count": 0}) as node:
            dcmtk.push(node.port, series.files)
            assert node.get("/healthz").status_code == 200
            assert "spinecad_database_up 0.0" in node.get("/metrics").text
            assert "Connection refused" in node.run("jobs").output
            server.start()
            wait_for(lambda: node.logged("resumed"))
            node.await_job(series.uid, "queued", instances=6)


def test_a_full_disk_makes_the_node_unhealthy(tmp_path):
    with RunningNode(tmp_path, workers={"count": 0}, limits={"min_free_gb": 10**6}) as node:
        node.wait_for(lambda: node.get("/healthz").json().get("why") == "the disk is nearly full")
        assert node.get("/healthz").status_code == 503


def test_retention_deletes_what_is_finished_and_waits_for_what_is_not(tmp_path):
    series, other = tiny_series(tmp_path / "ct"), tiny_series(tmp_path / "mr", Modality="MR")
    with RunningNode(tmp_path, workers={"count": 0}, retention={"days": 1 / 86400}) as node:
        dcmtk.push(node.port, series.files + other.files)
        node.wait_for(lambda: node.logged("old studies deleted"))
        node.wait_for(lambda: len(list((node.data / "store").rglob("*.dcm"))) == 6)
        assert [job.series_uid for job in node.jobs()] == [series.uid]
