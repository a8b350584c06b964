import os

import numpy as np
import pytest

from dicom_node.review import scan_cache
from dicom_node.review.scan_cache import DecodedScan, cache_folder
from pipeline.imaging.volume import Volume
from tests.console import add_user
from tests.dicom_node.review.test_slices import PRONE
from tests.marked_study import ABDOMEN_MM, CHEST_MM, MarkedStudy

SCAN = DecodedScan(Volume(np.zeros((40, 10, 10), np.int16), PRONE), [""] * 40, {})


def cached_series(scratch):
    return sorted(int(folder.name.rpartition("-")[2]) for folder in scratch.iterdir())


def test_new_scans_push_out_only_the_unopened_and_opened_ones_only_the_opened(tmp_path):
    folders = {number: cache_folder(tmp_path, "results/some/", number) for number in range(1, 11)}
    for number, folder in folders.items():
        folder.mkdir()
        scan_cache.write_decoded(SCAN, folder, opened=number <= 6)
        os.utime(folder, (number, number))
    scan_cache.evict_unopened(tmp_path, keep_bytes=int(3.5 * SCAN.volume.hu.nbytes))
    assert cached_series(tmp_path) == [1, 2, 3, 4, 5, 6, 8, 9, 10]
    scan_cache.note_use(folders[1])
    scan_cache.note_use(folders[8])
    scan_cache.evict_unopened(tmp_path, keep_bytes=0)
    assert cached_series(tmp_path) == [1, 3, 4, 5, 6, 8]


@pytest.mark.parametrize(
    ("has_console", "has_user", "cache_gb", "kept"),
    [
        (True, True, 0.01, [1, 2]),
        (False, True, 0.01, []),
        (True, False, 0.01, []),
        (True, True, 0, []),
        (True, True, 1e9, []),
    ],
    ids=["usual", "workers only", "nobody can log in", "switched off", "disk too small"],
)
def test_a_worker_caches_scans_ahead_only_where_it_helps(tmp_path, has_console, has_user, cache_gb, kept):
    study = MarkedStudy(tmp_path, review={"cache_gb": cache_gb})
    study.has_console = has_console
    if has_user:
        add_user(study.database, "reader1")
    study.add_series(CHEST_MM, ["T9"])
    study.add_series(ABDOMEN_MM)
    study.work()
    assert cached_series(study.stores.scratch) == kept
