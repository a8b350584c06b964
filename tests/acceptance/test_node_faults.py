"""The fault run, short. benchmarks/node_faults.py makes the long one."""

import pytest

from tests.fault_run import fault_run


@pytest.mark.parametrize("many_machines", [False, True], ids=["sqlite", "postgresql and s3"])
def test_kills_lose_no_image_and_leave_one_current_result_for_each_series(tmp_path, many_machines):
    counts = fault_run(tmp_path, many_machines=many_machines, series=16, kills=8, seed=1)
    assert counts["current reports"] == 16
