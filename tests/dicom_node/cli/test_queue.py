import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from dicom_node.cli.main import app
from dicom_node.config.location import open_database
from pipeline.findings import NotExamined
from tests.marked_study import ABDOMEN_MM, CHEST_MM, MarkedStudy
from tests.storage.empty_database import create_tables
from tests.storage.rows import entries, publish_next, queue_series


def run(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


@pytest.fixture
def database(tmp_path):
    database = open_database(tmp_path, None)
    create_tables(database)
    queue_series(database)
    publish_next(database, ["gone", "pacs"])
    return database


def test_a_folder_where_no_node_has_run_has_no_jobs_and_a_missing_one_is_an_error(tmp_path):
    empty = run("jobs", "--json", "--data", tmp_path)
    assert (empty.exit_code, empty.stdout) == (0, "[]\n") and "no node has run" in empty.stderr
    assert run("jobs", "--data", tmp_path / "typo").exit_code == 2
    assert list(tmp_path.iterdir()) == []


def test_a_delivery_can_be_given_up_and_asked_for_again(database, tmp_path):
    assert run("cancel", 1, "--to", "gone", "--data", tmp_path).stdout == "Job 1 will not be sent to gone.\n"
    assert run("resend", 1, "--data", tmp_path).stdout == "Job 1 will be sent to pacs.\n"
    run("cancel", "--state", "delivering", "--data", tmp_path)
    assert entries(database)[0].state == "done"
    assert run("resend", 1, "--to", "gone", "--data", tmp_path).exit_code == 0
    assert entries(database)[0].state == "delivering"


def test_only_a_waiting_study_is_said_to_go_first(database, tmp_path):
    waiting = queue_series(database, "1.2")
    assert run("move-up", 1, "--data", tmp_path).stdout == "Job 1 is not waiting to be analysed.\n"
    assert run("move-up", waiting, "--data", tmp_path).stdout == f"Job {waiting} goes first.\n"


@pytest.mark.parametrize("words", [["--patient", " "], ["--patient", "^"], ["--date", ".."], []])
def test_an_empty_search_does_not_act_on_every_job(database, tmp_path, words):
    assert run("retry", "--data", tmp_path, *words).exit_code == 2


@pytest.mark.parametrize("command", ["retry", "resend", "cancel"])
def test_a_mistyped_key_stops_a_command_that_changes_the_queue(database, tmp_path, command):
    (config := tmp_path / "node.toml").write_text('databse = "postgresql://db/spinecad"')
    stopped = run(command, 1, "--config", config, "--data", tmp_path)
    assert stopped.exit_code == 2 and "Did you mean 'database'?" in stopped.stderr


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ({}, "none found in T8-T12"),
        ({"not_examined": (NotExamined((0.0, 5.0), "metal"),)}, "none found in T8-T12, part unexamined"),
        ({"notes": ("A note.",)}, "none found in T8-T12, see notes"),
        ({"missing_images": ("6 images were refused.",)}, "none found in T8-T12, INCOMPLETE"),
        ({"reason": "no spine", "notes": ("A note.",)}, "NOT ANALYSED"),
        ({"reason": "no spine", "missing_images": ("6 images were refused.",)}, "NOT ANALYSED, INCOMPLETE"),
    ],
)
def test_none_found_never_covers_what_was_not_examined(tmp_path, said, shown):
    study, data = MarkedStudy(tmp_path), tmp_path / "data"
    study.add_series(CHEST_MM, **said)
    study.work()
    table, history = run("jobs", "--data", data).stdout, run("jobs", 1, "--data", data).stdout
    assert table.splitlines()[1].endswith(f"  {shown}")
    assert f"  {shown}\n" in history and all(note in history for note in said.get("notes", ()))
    (job,) = json.loads(run("jobs", "--json", "--data", data).stdout)
    for sentence in said.get("missing_images", ()):
        assert sentence in table and sentence in history and sentence == job["missing_images"]


def test_a_result_of_two_series_is_shown_as_the_studys(tmp_path):
    study = MarkedStudy(tmp_path)
    study.add_series(CHEST_MM, ["T11"])
    study.add_series(ABDOMEN_MM, ["T11", "L2"])
    study.work()
    table = run("jobs", "--data", tmp_path / "data").stdout
    assert table.count("2 lesions (the study's result: jobs 1, 2)") == 2


def imported_by(code):
    script = f"import sys\n{code}\nprint(*sys.modules)"
    return set(
        subprocess.run(
            [sys.executable, "-c", script], capture_output=True, text=True, check=True
        ).stdout.split()
    )


def test_jobs_imports_nothing_heavy(database, tmp_path):
    words = ["jobs", "--data", str(tmp_path)]
    code = f"from dicom_node.cli.main import app\napp({words}, standalone_mode=False)"
    assert not imported_by(code) & {"alembic", "numpy", "pydantic_settings", "pydicom", "sqlalchemy.orm"}


def test_only_a_worker_imports_the_analysis():
    code = "import dicom_node.service.supervision.supervisor\n"
    code += "from dicom_node.service.processes import coordinator, receiver, web_server"
    assert not imported_by(code) & {"torch", "SimpleITK", "imagecodecs", "highdicom"}
