"""Running `spinecad analyze`, and reading what it wrote."""

import csv
import json

from typer.testing import CliRunner

from dicom_node.cli.main import app

SCOUT = {"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}


def analyze(path, out, *options):
    arguments = ["analyze", path, "--out", out, *options]
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def findings_in(folder):
    return json.loads((folder / "findings.json").read_text())


def table(out, name="scans"):
    with (out / f"{name}.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))
