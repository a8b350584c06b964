"""Nodes that share data must agree, and their database must be able to serve them."""

import json
import os
import shutil
import signal
import subprocess

import pytest

from pipeline.model.info import SHIPPED_MODEL
from tests.peers import dcmtk
from tests.peers.network import free_port, wait_for
from tests.running_node import RunningNode, toml
from tests.storage.rows import table
from tests.tiny_ct import tiny_series

PACS = {"ae_title": "PACS", "host": "127.0.0.1", "port": free_port(), "may_send": False}
WAITING = "waiting to learn whether a node with other settings is still running"


@pytest.fixture(params=["one folder", "postgresql"])
def shared(request, tmp_path):
    """The settings that make nodes share data."""
    if request.param == "one folder":
        return {"data": tmp_path / "shared"}
    return {"database": request.getfixturevalue("postgresql").new_database()}


def node(folder, *arguments, **settings):
    return RunningNode(folder, *arguments, **{"peers": {"pacs": PACS}, "workers": {"count": 0}} | settings)


def refusal(refused, status=2):
    """What a node prints that does not start."""
    refused.config.write_text(toml(refused.settings))
    ended = subprocess.run(refused.command, capture_output=True, text=True, timeout=120)
    assert ended.returncode == status and '"started"' not in ended.stderr, ended.stderr
    return ended.stderr


def test_a_second_node_is_refused_if_it_differs_and_runs_if_it_agrees(tmp_path, shared):
    with node(tmp_path / "first", **shared) as first:
        assert "differs in peers.pacs." in refusal(node(tmp_path / "second", peers={}, **shared))
        other = node(
            tmp_path / "second", "--send-to", "B@127.0.0.1:1", deliver=False, threshold=0.1, **shared
        )
        assert "differs in deliver, peers.B, threshold." in refusal(other)
        assert "differs from this configuration in deliver, threshold" in other.run("check").stdout

        # Who may send to it is each node's own affair.
        peers = {"pacs": PACS, "ct": {"ae_title": "SCANNER", "host": "127.0.0.1"}}
        with node(tmp_path / "second", peers=peers, **shared) as second:
            series = tiny_series(tmp_path / "ct")
            dcmtk.push(second.port, series.files)
            first.await_job(series.uid, "queued")
            rows = table(first.database, "nodes")
            assert len(rows) == 2 and "127.0.0.1" not in json.dumps([row.settings for row in rows])


def test_a_worker_needs_no_peers_but_the_same_model(tmp_path, shared):
    model = shutil.copytree(SHIPPED_MODEL, tmp_path / "model")
    info = json.loads((model / "model.json").read_text())
    (model / "model.json").write_text(json.dumps(info | {"views": 2}))
    with node(tmp_path / "node", **shared) as first:
        assert "differs in model." in refusal(
            node(tmp_path / "worker", command="worker", model=model, **shared)
        )
        with node(tmp_path / "worker", command="worker", peers={}, **shared) as worker:
            worker.wait_for(lambda: worker.children("worker"))

            # A worker that was forgotten must not keep the node from starting with a new model.
            first.kill()
            first.settings["model"] = model
            first.start()
            assert worker.process.wait(120) == 2
            assert "differs in model." in worker.log.read_text()


def test_a_killed_node_starts_again_with_other_settings_without_waiting(tmp_path, shared):
    with node(tmp_path, **shared) as only:
        only.kill()
        only.settings["deliver"] = False
        only.start()
        assert not only.logged(WAITING)
        assert len(table(only.database, "nodes")) == 1


def test_a_silent_node_elsewhere_is_replaced_and_stops_if_it_wakes(tmp_path, postgresql):
    url = postgresql.new_database()
    with node(tmp_path / "first", database=url) as first:
        first.process.send_signal(signal.SIGSTOP)
        with node(tmp_path / "second", database=url, review={"hold": True}) as second:
            assert second.logged(WAITING)
            first.process.send_signal(signal.SIGCONT)
            assert first.process.wait(120) == 2
            assert "differs in review.hold." in first.log.read_text()


def test_a_node_that_started_while_the_database_was_away_is_refused_when_it_comes(tmp_path, postgresql):
    url, series = postgresql.new_database(), tiny_series(tmp_path / "ct")
    with node(tmp_path / "first", database=url) as first:
        postgresql.stop()
        with node(tmp_path / "second", database=url, peers={}) as second:
            dcmtk.push(second.port, series.files)
            postgresql.start()
            assert second.process.wait(120) == 2
        assert "differs in peers.pacs." in second.log.read_text()
        assert first.process.poll() is None and first.jobs() == []

        # What it acknowledged is not lost.
        with node(tmp_path / "second", database=url):
            first.await_job(series.uid, "queued", instances=6)


def test_a_read_only_database_is_refused_with_a_status_after_which_systemd_tries_again(tmp_path, postgresql):
    url = postgresql.new_database() + "?options=-c%20default_transaction_read_only%3Don"
    assert "it is read-only" in refusal(node(tmp_path, database=url), os.EX_TEMPFAIL)


def test_a_database_that_cannot_serve_is_refused_at_start_or_when_it_comes(tmp_path, postgresql):
    url = postgresql.new_database("ENCODING 'LATIN1' TEMPLATE template0")
    assert "its encoding is LATIN1" in refusal(node(tmp_path, database=url))
    postgresql.stop()
    with node(tmp_path, database=url) as late:
        dcmtk.push(late.port, tiny_series(tmp_path / "ct").files)
        postgresql.start()
        wait_for(lambda: late.process.poll() is not None)
        assert late.process.returncode == 2 and "its encoding is LATIN1" in late.logged("refused")[0]["why"]
        assert late.database.revision() is None
