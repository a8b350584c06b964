"""The console's view of results and reviews that the released commit stored."""

import sqlite3
from contextlib import closing

import pytest
from fastapi import HTTPException

from dicom_node.config.settings import Settings
from dicom_node.review import changes
from dicom_node.review.actions import ReviewActions, StepRequest
from dicom_node.runtime.stores import open_stores
from dicom_node.web.api import findings_file
from storage.records import results
from tests.console import TESTER
from tests.released.stored import RECORDED, unpack
from tests.storage.rows import entries, table

SIGNED = next(job["id"] for job in RECORDED["jobs"] if job["signed_by"] and job["lesions"])


@pytest.fixture
def settings(tmp_path):
    return Settings(data=unpack(tmp_path) / "data")


@pytest.fixture
def stores(settings):
    stores = open_stores(settings)
    stores.database.migrate()
    yield stores
    stores.database.close()


def test_giving_a_verdict_again_leaves_a_review_signed(settings, stores):
    actions = ReviewActions(settings, stores)
    review = actions.open(SIGNED)
    assert review.is_signed
    request = StepRequest(TESTER, "Tester", SIGNED, review.version)
    assert actions.change(request, lambda it: changes.judged(it, 1, it.marks.verdicts[1])).is_signed


def test_a_signed_review_that_was_changed_before_the_upgrade_is_listed_as_unsent(settings):
    (file,) = settings.data.glob("*.sqlite*")
    with closing(sqlite3.connect(file)) as released, released:
        changed = "json_set(draft, '$.verdicts.99', 'rejected')"
        released.execute(f"UPDATE reviews SET draft = {changed} WHERE series_id = {SIGNED}")
    with closing(open_stores(settings).database) as database:
        database.migrate()
        assert [entry.id for entry in entries(database) if entry.unsent_changes] == [SIGNED]


def test_findings_that_were_cut_short_before_the_upgrade_are_not_served(stores):
    with stores.database.reading() as connection:
        result = results.result_of_series(connection, SIGNED)
    path = stores.files.root / result.folder / results.FINDINGS_FILE
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(HTTPException, match="is being made again"):
        findings_file.read(stores, SIGNED)
    assert [build.result_id for build in table(stores.database, "builds")] == [result.id]
