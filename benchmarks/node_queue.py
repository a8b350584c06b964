"""The queue with no finished jobs and with 100,000, on both databases. Medians, in milliseconds.

python -m benchmarks.node_queue
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from sqlalchemy import insert

from storage import jobs, schema, worklist
from storage.database import Database, sqlite_url
from storage.states import State
from storage.worklist import Search
from tests.peers.postgresql import PostgreSQL
from tests.storage.rows import RECIPE, queue_series

FINISHED = 100_000
CLAIMS = 200


def add_finished(database: Database, count: int) -> None:
    """Delivered series, numbered beyond the queued ones."""
    rows: dict[str, Callable[[int], dict[str, object]]] = {
        "studies": lambda n: {"study_uid": f"1.{n}", "changed_at": 0},
        "series": lambda n: (
            {"study_id": n, "series_uid": f"2.{n}", "first_image_at": 0, "last_image_at": 0}
            | {"settled": True, "choice": "chosen", "deliverable": True, "patient_words": f"patient {n}"}
        ),
        "results": lambda n: {
            "series_id": n,
            "outcome": "findings",
            "objects": [],
            "created_at": 0,
            "published_at": 0,
        },
        "jobs": lambda n: {"series_id": n, "result_id": n, "current": True, "state": "done", **vars(RECIPE)},
        "deliveries": lambda n: {"result_id": n, "destination": "pacs", "state": "sent"},
    }
    with database.writing() as connection:
        for table, row in rows.items():
            values = [{"id": n, **row(n)} for n in range(CLAIMS + 1, CLAIMS + 1 + count)]
            connection.execute(insert(schema.metadata.tables[table]), values)
        if not database.file:
            # As autovacuum would have, over the years that this many jobs take.
            connection.exec_driver_sql("ANALYZE")


def tasks(database: Database) -> dict[str, tuple[int, Callable[[], object]]]:
    def page(search: Search) -> None:
        with database.reading() as connection:
            worklist.find(connection, search, limit=50)
            worklist.count(connection, search)

    def command(*words: str) -> None:
        environment = {**os.environ, "SPINECAD_DATABASE": database.url.render_as_string(hide_password=False)}
        subprocess.run(
            [sys.executable, "-m", "dicom_node", *words], env=environment, check=True, capture_output=True
        )

    return {
        "claim a job": (CLAIMS, lambda: jobs.claim(database, RECIPE, 600).lease),
        "a page of the queue": (9, lambda: page(Search())),
        "search by patient": (9, lambda: page(Search(patient="4711"))),
        "search by state": (9, lambda: page(Search(state=State.FAILED))),
        "`spinecad jobs`": (9, lambda: command("jobs")),
        "`spinecad --help`": (9, lambda: command("--help")),
    }


def compare(name: str, urls: list[str]) -> None:
    small, large = databases = [Database(url) for url in urls]
    for database in databases:
        database.migrate()
        for number in range(CLAIMS):
            queue_series(database, str(number))
    add_finished(large, FINISHED)
    for (task, (repeats, on_small)), (_, on_large) in zip(
        tasks(small).items(), tasks(large).values(), strict=True
    ):
        # In turns, so that whatever else the machine does weighs on both alike.
        pairs = [(milliseconds(on_small), milliseconds(on_large)) for _ in range(repeats)]
        medians = " | ".join(f"{statistics.median(times):.1f}" for times in zip(*pairs, strict=True))
        print(f"| {name} | {task} | {medians} |", flush=True)


def milliseconds(task: Callable[[], object]) -> float:
    started = time.perf_counter()
    task()
    return 1000 * (time.perf_counter() - started)


def main() -> None:
    print(f"| Database | Task | None finished | {FINISHED:,} finished |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        compare("SQLite", [str(sqlite_url(Path(folder, name))) for name in ("small", "large")])
        with PostgreSQL(Path(folder, "postgresql")) as server:
            compare("PostgreSQL", [server.new_database(), server.new_database()])


if __name__ == "__main__":
    main()
