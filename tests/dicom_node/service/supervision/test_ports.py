import re
import socket
import threading
from pathlib import Path

import pytest
from structlog.testing import CapturingLogger

from dicom_node.config.loading import load_settings
from dicom_node.config.location import ConfigError, NotNow
from dicom_node.config.settings import LOOPBACK, WebSettings
from dicom_node.service.supervision import ports
from dicom_node.service.supervision.supervisor import Node
from tests.peers.network import free_port, is_listening
from tests.running_node import RunningNode

DEPLOY = Path(__file__).parents[4] / "deploy"


@pytest.fixture
def taken():
    with socket.create_server(("127.0.0.1", free_port())) as holder:
        yield holder


@pytest.fixture
def in_the_image(monkeypatch, tmp_path):
    """The variables that deploy/Dockerfile sets."""
    (line,) = re.findall(r"^ENV (.*)", (DEPLOY / "Dockerfile").read_text(), re.MULTILINE)
    for name, value in re.findall(r"(SPINECAD_\w+)=(\S+)", line):
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("SPINECAD_DATA", str(tmp_path))


def test_a_port_that_is_in_use_for_a_moment_is_waited_for(taken, monkeypatch):
    port = taken.getsockname()[1]
    monkeypatch.setattr(ports, "PATIENCE_S", 120)
    monkeypatch.setattr(ports, "DEFAULT_WEB_PORT", port)
    threading.Timer(0.2, taken.close).start()
    with ports.listen_for_web(WebSettings()) as listener:
        assert listener.getsockname()[1] == port


def test_a_port_that_stays_in_use_gives_a_status_after_which_systemd_restarts(taken, monkeypatch, tmp_path):
    port = taken.getsockname()[1]
    monkeypatch.setattr(ports, "PATIENCE_S", 0)
    settings = load_settings(data=tmp_path, port=port)
    with pytest.raises(NotNow, match=f"port {port}: Address already in use") as refusal, Node(settings):
        pass
    final = re.search(
        r"^RestartPreventExitStatus=(.*)", (DEPLOY / "spinecad.service").read_text(), re.MULTILINE
    )
    assert str(refusal.value.exit_status) not in final[1].split()
    with pytest.raises(NotNow, match=r"web\.port"):
        ports.listen_for_web(WebSettings(port=port))
    monkeypatch.setattr(ports, "DEFAULT_WEB_PORT", port)
    with ports.listen_for_web(WebSettings()) as listener:
        assert listener.getsockname()[1] != port


def test_a_node_starts_straight_after_its_supervisor_is_killed_even_if_its_receiver_was_frozen(tmp_path):
    with RunningNode(tmp_path, workers={"count": 0}) as node:
        node.wait_for(lambda: node.get("/healthz").status_code == 200)
        (receiver,) = node.children("receiver")
        receiver.suspend()
        node.process.kill()
        node.process.wait()
        node.start()
        assert is_listening(node.port)


def test_in_the_image_a_node_that_no_sender_could_reach_is_refused(in_the_image):
    with pytest.raises(ConfigError, match=r'Set host = "0\.0\.0\.0"') as refusal, Node(load_settings()):
        pass
    assert refusal.value.exit_status == 2


def test_in_the_image_a_chosen_host_is_taken_and_an_unreachable_console_is_logged(in_the_image, monkeypatch):
    monkeypatch.setattr(ports, "log", CapturingLogger())
    ports.check_reachable(load_settings(DEPLOY / "compose.toml"))
    ports.check_reachable(load_settings(host=LOOPBACK, web={"host": LOOPBACK}))
    assert [call.args for call in ports.log.calls] == [("`docker run -p` does not reach the console",)]
