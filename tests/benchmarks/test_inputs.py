import numpy as np

from benchmarks.inputs import SMALL, Inputs
from dicom_node.reading.scan import read_scan
from tests.shared_ct import SHARED_CT, needs_shared_ct


@needs_shared_ct
def test_an_expanded_scan_has_the_pixels_of_the_compressed_one(tmp_path):
    folders = Inputs(SHARED_CT / "scans", tmp_path, tmp_path).small().folder, SHARED_CT / "scans" / SMALL

    expanded, compressed = (read_scan(sorted(folder.iterdir())).volume.hu for folder in folders)

    assert np.array_equal(expanded, compressed)
