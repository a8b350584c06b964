import gc

import pytest

from dicom_node import collector


def test_the_collector_runs_again_after_the_outermost_pause_even_if_the_task_fails():
    with pytest.raises(ZeroDivisionError), collector.paused():
        with collector.paused():
            pass
        assert not gc.isenabled()
        raise ZeroDivisionError
    assert gc.isenabled()
