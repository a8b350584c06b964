from dicom_node.planning.planner import Planner
from dicom_node.runtime.model_config import configured_model
from dicom_node.runtime.shared_status import ProcessStatus
from dicom_node.service.processes.worker import Worker
from pipeline.model import load_model
from storage import priorities
from storage.queues import priority
from tests.dicom_node.planning.bench import Bench
from tests.storage.rows import table
from tests.tiny_ct import tiny_series


def test_a_backfills_job_is_put_back_when_a_live_study_comes_and_no_failure_is_counted(tmp_path):
    node = Bench(tmp_path / "data")
    settings = node.planner.settings
    node.planner = Planner(settings, configured_model(settings))
    node.send(tiny_series(tmp_path / "backfill", 12).files)
    with node.database.writing() as connection:
        priority.set_for_series(connection, 1, priorities.BACKFILL)

    class LiveStudyComes:
        """Takes the place of the share of cores, which is asked for before each stage."""

        def set_threads(self):
            if not (tmp_path / "live").exists():
                node.send(tiny_series(tmp_path / "live", 12).files)
                node.wait(1)

    worker = Worker(settings, node.stores, load_model(), ProcessStatus(serving=True), LiveStudyComes())
    for states in (["open", "open"], ["open", "done"]):
        assert worker.step()
        assert [(job.state, job.failures) for job in table(node.database, "jobs")] == [
            (each, 0) for each in states
        ]
