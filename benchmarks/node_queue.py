"""The queue at two sizes, one ten times the other, on both databases; and how fast the commands start."""

import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

from sqlalchemy import ColumnElement, Text, cast, insert, literal, select

from benchmarks.inputs import Inputs
from benchmarks.table import Row
from benchmarks.timing import medians, spinecad
from dicom_node.config.settings import Settings
from dicom_node.intake.indexer import index_inbox
from dicom_node.planning.planner import Planner
from dicom_node.runtime.stores import open_stores
from storage import schema, worklist
from storage.database import Database
from storage.queues import jobs
from storage.states import State
from storage.worklist import Search
from tests.peers.postgresql import PostgreSQL
from tests.storage.rows import MODEL_CONFIG

QUEUED, FINISHED = 500, 5_000
ROUNDS, MOST_START_S = 5, 0.5
_INDEXED = 1
"""The ID of the one study that has images."""


def rows(inputs: Inputs) -> Iterator[Row]:
    folder, files = inputs.new_folder(), inputs.small().files
    spinecad("--help")
    yield Row(
        "`spinecad --help`", "", *medians(lambda: spinecad("--help"), rounds=ROUNDS), at_most=MOST_START_S
    )
    with PostgreSQL(folder / "postgresql") as server:
        for name, new_url in {"SQLite": lambda: None, "PostgreSQL": server.new_database}.items():
            usual, large = (
                _tasks(_filled(Settings(data=inputs.new_folder(), database=new_url()), files, times))
                for times in (1, 10)
            )
            size = f"{10 * QUEUED:,} queued and {10 * FINISHED:,} finished jobs, {name}"
            for task in usual:
                usual_s, large_s = medians(usual[task], large[task], rounds=ROUNDS)
                yield Row(task, size, 1000 * large_s, "ms", "a tenth of the jobs", 1000 * usual_s, at_most=10)
                if task == "`spinecad jobs`":
                    yield Row(task, size, large_s, at_most=MOST_START_S)


def _tasks(database: Database) -> dict[str, Callable[[], object]]:
    planner = Planner(Settings(), MODEL_CONFIG)

    def plan() -> None:
        with database.writing() as connection:
            planner.plan(connection, _INDEXED, time.time())

    def search() -> None:
        with database.reading() as connection:
            for wanted in (Search(patient="4711"), Search(state=State.QUEUED)):
                assert worklist.find(connection, wanted, limit=50)
                worklist.count(connection, wanted)

    def command() -> None:
        with patch.dict(os.environ, SPINECAD_DATABASE=database.url.render_as_string(hide_password=False)):
            spinecad("jobs")

    return {
        "Claim a job": lambda: jobs.claim(database, MODEL_CONFIG, 600).lease,
        "Plan a study": plan,
        "Search by patient, and by state": search,
        "`spinecad jobs`": command,
    }


def _filled(settings: Settings, files: list[Path], times: int) -> Database:
    stores = open_stores(settings)
    database = stores.database
    database.migrate()
    for path in files:
        stores.inbox.put([path.read_bytes()], sender="CT", transfer="benchmark")
    index_inbox(stores.inbox, database, stores.files)
    # Far above the IDs that PostgreSQL's sequences give.
    add_jobs(database, 100, times * FINISHED, finished=True)
    add_jobs(database, 100 + times * FINISHED, times * QUEUED, finished=False)
    if not database.file:
        # As autovacuum would have, over the years that this many jobs take.
        with database.writing() as connection:
            connection.exec_driver_sql("ANALYZE")
    return database


def add_jobs(database: Database, first: int, count: int, *, finished: bool) -> None:
    numbers = select(literal(first).label("n")).cte(recursive=True, nesting=True)
    n = numbers.union_all(select(numbers.c.n + 1).where(numbers.c.n < first + count - 1)).c.n
    word = cast(n, Text)
    job = {"state": "done"} if finished else {"state": "open", "due_at": 0}
    tables: dict[str, Any] = {
        "studies": {"study_uid": word, "changed_at": 0},
        "series": {"study_id": n, "series_uid": word, "choice": "chosen"}
        | {"patient_words": word + " family given middle", "accession": "CT2025" + word}
        | {"first_image_at": 0, "last_image_at": 0, "settled": True, "deliverable": finished}
        | ({"result_id": n} if finished else {}),
        "results": finished
        and {"series_id": n, "outcome": "findings", "objects": [], "created_at": 0, "published_at": 0}
        | {"input": {}},
        "jobs": {"series_id": n, "current": True, "input": {}, **job, **vars(MODEL_CONFIG)},
        "deliveries": finished and {"result_id": n, "destination": "pacs", "state": "sent"},
    }
    with database.writing() as connection:
        for name in filter(tables.get, tables):
            table, values = schema.metadata.tables[name], {"id": n, **tables[name]}
            columns = [
                value if isinstance(value, ColumnElement) else literal(value, table.c[key].type)
                for key, value in values.items()
            ]
            connection.execute(insert(table).from_select(list(values), select(*columns)))
