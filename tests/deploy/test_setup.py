"""scripts/setup with Debian's own Python and pip, on a small project and two package indexes on loopback."""

import hashlib
import io
import os
import shutil
import subprocess
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.peers.network import find_program

ROOT = Path(__file__).parents[2]
PROJECT = """
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]

[project]
dependencies = ["torch==2.13.0", "PyMaxflow"]
"""
BACKEND = """
import shutil

def build_editable(folder, *_, **__):
    return shutil.copy("site-1-py3-none-any.whl", folder).rpartition("/")[2]
"""


def wheel(name, version, *needs):
    """The file's name and content, and its metadata."""
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    metadata += "".join(f"Requires-Dist: {each}\n" for each in needs)
    files = {"METADATA": metadata, "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n", "RECORD": ""}
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for file, text in files.items():
            archive.writestr(f"{name}-{version}.dist-info/{file}", text)
    return f"{name}-{version}-py3-none-any.whl", content.getvalue(), metadata


def publish(index, name, version, *needs, with_metadata=False):
    """PyTorch's index serves metadata beside each wheel, under the attribute that old pips read (PEP 658)."""
    file, content, metadata = wheel(name, version, *needs)
    (page := index / name.lower().replace("_", "-")).mkdir(parents=True)
    (page / file).write_bytes(content)
    (page / f"{file}.metadata").write_text(metadata)
    digest = hashlib.sha256(metadata.encode()).hexdigest()
    attribute = f'data-dist-info-metadata="sha256={digest}"' if with_metadata else ""
    (page / "index.html").write_text(f'<!DOCTYPE html><a href="{file}" {attribute}>{file}</a>')


@pytest.fixture
def indexes(tmp_path):
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_it_says_which_compiler_is_missing_and_then_installs_the_cpu_build_of_torch(tmp_path, indexes):
    python = find_program("python3.11", "/usr/bin")
    if subprocess.run([python, "-c", "import ensurepip"], capture_output=True).returncode:
        pytest.skip("python3-venv is not installed")
    project, pypi, pytorch = tmp_path / "project", tmp_path / "pypi", tmp_path / "pytorch"
    (project / "scripts").mkdir(parents=True)
    shutil.copy(ROOT / "scripts/setup", project / "scripts")
    (project / "pyproject.toml").write_text(PROJECT)
    (project / "backend.py").write_text(BACKEND)
    file, content, _ = wheel("site", "1", "torch==2.13.0", "PyMaxflow")
    (project / file).write_bytes(content)
    publish(pypi, "torch", "2.13.0", "cuda")
    publish(pypi, "typing_extensions", "4.15.0")
    publish(pytorch, "torch", "2.13.0+cpu", "typing-extensions", with_metadata=True)
    publish(pytorch, "typing_extensions", "4.15.0", with_metadata=True)
    (no_gpu := tmp_path / "bin").mkdir()
    (no_gpu / "nvidia-smi").symlink_to(shutil.which("false"))
    environment = {
        "PATH": f"{no_gpu}:/usr/bin:/bin",
        "PYTHON": python,
        "CXX": "no-such-compiler",
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_INDEX_URL": f"{indexes}/pypi",
        "PIP_NO_CACHE_DIR": "1",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "TORCH_INDEX": f"{indexes}/pytorch",
    }
    run = partial(subprocess.run, cwd=project, env=environment, capture_output=True, text=True)

    no_wheel = run(["scripts/setup"])
    assert no_wheel.returncode == 1 and "sudo apt install g++ python3-dev" in no_wheel.stderr

    publish(pypi, "PyMaxflow", "1.3.2")
    done = run(["scripts/setup"])
    assert done.returncode == 0, done.stderr
    installed = {path.stem for path in project.glob(".venv/lib/*/site-packages/*.dist-info")}
    assert {"torch-2.13.0+cpu", "typing_extensions-4.15.0", "PyMaxflow-1.3.2", "site-1"} <= installed
