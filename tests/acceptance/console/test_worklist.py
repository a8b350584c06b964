"""The worklist, uploads and the job page in a browser."""

from tests.console import (
    add_user,
    drop,
    log_in,
)
from tests.dicom_node.planning.bench import INCOMPLETE_S
from tests.storage.rows import table
from tests.tiny_ct import tiny_series


def test_the_empty_files_of_a_dropped_folder_are_reported_and_count_as_missing(tmp_path, node, page, study):
    series = tiny_series(tmp_path / "ct")
    for file in series.files[:2]:
        file.write_bytes(b"")
    add_user(node.database, "reader1")
    log_in(page, "reader1")
    drop(page, tmp_path / "ct")
    page.get_by_text("2 failed: ct/0000").wait_for()
    study.send([])
    study.wait(INCOMPLETE_S)
    node.await_job(series.uid, "queued", instances=4)
    assert [row.series_uid for row in table(node.database, "losses")] == [series.uid] * 2
