"""Whether an installation works at all. It needs no test library: `scripts/test-lowest` runs it."""

import importlib
import pkgutil
from pathlib import Path
from tempfile import TemporaryDirectory

import typer.main
from typer.testing import CliRunner

from dicom_node.cli.main import app
from dicom_node.config.settings import Settings
from dicom_node.runtime.stores import open_stores
from dicom_node.web.app import build_app
from dicom_node.web.console import Console

_RUN_ON_IMPORT = ("dicom_node.__main__", "dicom_node.cohort.preload", "storage.migrations")


def spinecad(*words, typed=None):
    ran = CliRunner().invoke(app, [str(word) for word in words], input=typed, catch_exceptions=False)
    assert ran.exit_code == 0, f"spinecad {words} exited with {ran.exit_code}:\n{ran.output}"
    return ran.output


def commands(command, words=()):
    yield words
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, (*words, name))


def main():
    for package in map(importlib.import_module, ("dicom_node", "pipeline", "storage")):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if not module.name.startswith(_RUN_ON_IMPORT):
                importlib.import_module(module.name)
    for words in commands(typer.main.get_command(app)):
        assert "Usage" in spinecad(*words, "--help")
    with TemporaryDirectory() as folder:
        assert "Segmentation" in spinecad("demo", "--out", f"{folder}/demo")
        settings = Settings(data=Path(folder, "data"))
        stores = open_stores(settings)
        stores.database.migrate()
        assert spinecad("jobs", "--data", settings.data, "--json").strip() == "[]"
        assert "/api/jobs" in build_app(Console(settings, stores, [])).openapi()["paths"]
        # Neither connects before it is used.
        s3 = {"url": "s3://bucket", "endpoint": "http://127.0.0.1", "key": "key", "secret": "secret"}
        open_stores(Settings(data=settings.data, database="postgresql://127.0.0.1/spinecad", s3=s3))
    print("The smoke test passed.")


if __name__ == "__main__":
    main()
