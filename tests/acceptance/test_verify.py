"""`spinecad check --verify` beside a running node."""

import subprocess
import sys

import pytest

from dicom_node.config.loading import load_settings
from dicom_node.runtime.stores import open_stores
from pipeline.simulation.phantom import make_phantom
from storage.records.results import objects_of
from tests.peers import dcmtk
from tests.peers.postgresql import NOT_AS_ROOT
from tests.running_node import RunningNode
from tests.storage.rows import table
from tests.tiny_ct import PATIENT, tiny_series, write_series


class Store:
    """A node's files, as an administrator's tools or a failing disk would reach them."""

    def __init__(self, node):
        self._stores = open_stores(load_settings(node.config))

    def read(self, key):
        with self._stores.files.fetch([key]) as (path,):
            return path.read_bytes() if path.exists() else None

    def write(self, key, content):
        (path := self._stores.scratch / "written").write_bytes(content)
        self._stores.files.put({key: path})
        path.unlink()

    def delete(self, key):
        self._stores.files.delete([key])


@pytest.mark.parametrize("where", ["folder", "s3"])
def test_damage_is_found_and_mended_and_the_result_stands(request, tmp_path, where):
    series = write_series(make_phantom(vertebrae=3).volume, tmp_path / "ct")
    count = len(series.files)
    s3 = {"s3": request.getfixturevalue("seaweed").settings_in(tmp_path.name)} if where == "s3" else {}
    with RunningNode(tmp_path, **s3) as node:
        dcmtk.push(node.port, series.files)
        job, store = node.await_job(series.uid, instances=count, outcome="findings"), Store(node)
        (result,) = table(node.database, "results")
        sound = node.run("check", "--verify")
        assert sound.exit_code == 0 and f"{count + len(result.objects)} files; all match" in sound.stdout

        report = next(result.folder + each.name for each in objects_of(result) if each.kind == "sr")
        whole = store.read(report)
        store.write(report, whole[:-100])
        found = node.run("check", "--verify")
        assert found.exit_code == 1
        assert f"job {job.id}: missing or damaged in result {result.id}: {report}." in found.stdout
        node.wait_for(lambda: store.read(report) == whole)

        images = table(node.database, "instances")
        flipped, missing = images[3], images[-1]
        backup = {row.file: store.read(row.file) for row in (flipped, missing)}
        store.write(flipped.file, backup[flipped.file][:-1] + b"!")
        store.delete(missing.file)
        assert node.run("check").exit_code == 0
        found = node.run("check", "--verify")
        assert found.exit_code == 1 and f"job {job.id}: missing or damaged: 2 images" in found.stdout
        assert not any(secret in found.stdout for secret in (*PATIENT.values(), series.uid))
        assert [row.id for row in table(node.database, "instances") if row.lost] == [flipped.id, missing.id]
        node.await_job(series.uid, "failed", result_id=result.id)
        assert node.run("check", "--verify").exit_code == 1

        for key, content in backup.items():
            store.write(key, content)
        mended = node.run("check", "--verify")
        assert mended.exit_code == 0 and "sound again: 2 images" in mended.stdout
        node.await_job(series.uid, "done", result_id=result.id)


def test_files_that_cannot_be_reached_are_not_marked_as_lost(tmp_path):
    series = tiny_series(tmp_path / "ct")
    with RunningNode(tmp_path, workers={"count": 0}) as node:
        dcmtk.push(node.port, series.files)
        job = node.await_job(series.uid, "queued", instances=6)
        (node.data / "store" / table(node.database, "instances")[0].file).chmod(0)
        command = [
            *NOT_AS_ROOT,
            sys.executable,
            "-m",
            "dicom_node",
            "check",
            "--verify",
            "--config",
            node.config,
        ]
        ended = subprocess.run(command, capture_output=True, text=True)
        assert ended.returncode == 1
        assert f"job {job.id}: cannot read 1 of its files (Permission denied)" in ended.stdout

        (node.data / "store/images").rename(tmp_path / "unmounted")
        unmounted = node.run("check", "--verify")
        assert unmounted.exit_code == 1 and "verify: stopped after" in unmounted.stdout
        assert not any(row.lost for row in table(node.database, "instances"))
