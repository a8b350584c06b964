"""What can be checked of deploy/ with neither a Docker engine nor a running systemd."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

from dicom_node.config.loading import load_settings
from dicom_node.config.settings import DEFAULT_WEB_PORT, Settings
from tests.peers.network import find_program

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def test_the_sample_is_safe_as_it_stands_and_valid_with_every_line_uncommented(tmp_path):
    assert load_settings(DEPLOY / "spinecad.toml") == Settings(data="/var/lib/spinecad")
    text = re.sub(r"^#(?=\S)", "", (DEPLOY / "spinecad.toml").read_text(), flags=re.MULTILINE)
    (tmp_path / "spinecad.toml").write_text(text.replace("/var/lib/spinecad-models/site-1", "tls"))
    (tmp_path / "tls").mkdir()
    for name in ("spinecad.pem", "spinecad.key", "ca.pem"):
        (tmp_path / "tls" / name).touch()
    settings = load_settings(tmp_path / "spinecad.toml")
    assert (
        settings.route("scanners") == ["pacs", "cloud", "ris", "triage"] and settings.wait == Settings().wait
    )


def test_systemd_accepts_the_unit_and_rates_it_well_confined(tmp_path):
    unit = tmp_path / "spinecad.service"
    text = (DEPLOY / unit.name).read_text()
    unit.write_text(text.replace("/opt/spinecad/bin/spinecad", sys.executable))
    analyze = find_program("systemd-analyze", "/usr/bin")
    verified = subprocess.run([analyze, "verify", unit], capture_output=True, text=True)
    assert (verified.returncode, verified.stderr) == (0, "")
    rated = subprocess.run(
        [analyze, "security", "--offline=yes", "--threshold=20", unit], capture_output=True
    )
    assert rated.returncode == 0, rated.stdout.decode()
    assert int(re.search(r"TimeoutStopSec=(\d+)", text)[1]) > Settings().limits.drain_s + 10


def test_the_image_copies_what_the_package_is_built_from():
    dockerfile = (DEPLOY / "Dockerfile").read_text()
    copied = {
        name
        for line in re.findall(r"^COPY (?!--)(.*) \S+$", dockerfile, re.MULTILINE)
        for name in line.split()
    }
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    assert copied == {"pyproject.toml", "README.md", "LICENSE", *packages}
    assert copied == set(
        re.findall(r"^!(.*)", (DEPLOY / "Dockerfile.dockerignore").read_text(), re.MULTILINE)
    )
    assert len(re.findall(r"torch==[0-9.]*", (ROOT / "pyproject.toml").read_text("utf-8"))) == 1
    assert f"127.0.0.1:{DEFAULT_WEB_PORT}/healthz" in dockerfile


def test_the_node_and_orthanc_know_each_other_in_the_compose_file():
    settings, compose = load_settings(DEPLOY / "compose.toml"), (DEPLOY / "compose.yaml").read_text()
    assert settings.route("orthanc") == ["orthanc"]
    assert f'["{settings.ae_title}", "spinecad", {settings.port}]' in compose
    assert f"ORTHANC__DICOM_AET: {settings.peers['orthanc'].ae_title}\n" in compose
