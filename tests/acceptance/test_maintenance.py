"""Backing up and erasing beside a node that is taking images all the while."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count

from dicom_node.config.location import open_database
from tests.peers import dcmtk
from tests.peers.archive import Archive
from tests.peers.certificates import Authority
from tests.peers.rsyslog import Rsyslog
from tests.running_node import RunningNode, destination
from tests.storage.rows import table
from tests.tiny_ct import PATIENT, tiny_series

MOST_SERIES = 40


def test_a_busy_node_is_backed_up_and_has_a_patient_erased_and_syslog_is_told(tmp_path):
    ours, acknowledged, enough = tiny_series(tmp_path / "ours"), [], threading.Event()

    def send_others():
        for number in count():
            other = {"PatientID": f"OTHER-{number}", "PatientName": "Other", "AccessionNumber": ""}
            series = tiny_series(tmp_path / f"other-{number}", **other)
            dcmtk.push(node.port, series.files)
            acknowledged.append(series)
            if enough.wait(0.05) or number == MOST_SERIES:
                return

    with (
        Archive(tmp_path / "pacs") as pacs,
        Rsyslog(tmp_path / "syslog", Authority(tmp_path / "tls").issue("syslog")) as rsyslog,
        RunningNode(
            tmp_path, peers={"pacs": destination(pacs)}, syslog={"host": "127.0.0.1", "port": rsyslog.port}
        ) as node,
        ThreadPoolExecutor(1) as threads,
    ):
        dcmtk.push(node.port, ours.files)
        node.await_job(ours.uid)
        sending = threads.submit(send_others)
        try:
            node.wait_for(lambda: len(acknowledged) > 1)
            before_backup = [ours, *acknowledged]
            backed_up = node.run("backup", tmp_path / "backup")
            erased = node.run("erase", "--patient", PATIENT["PatientID"])
        finally:
            enough.set()
        sending.result()
        assert (backed_up.exit_code, erased.exit_code) == (0, 0), backed_up.output + erased.output
        assert "Results have gone to pacs" in erased.stdout
        for series in acknowledged:
            node.await_job(series.uid, instances=6)
        node.wait_for(lambda: len(rsyslog.entries()) == 3)
        assert [entry["action"] for entry in rsyslog.entries()] == [
            "made a backup",
            "erased a study",
            "erased a patient",
        ]
        assert not node.logged("fault") and not node.logged("analysis failed")
    held = b"".join(path.read_bytes() for path in node.data.rglob("*") if path.is_file())
    assert [value for value in (*PATIENT.values(), ours.uid) if value.encode() in held] == []

    new = tmp_path / "restored"
    assert node.run("restore", tmp_path / "backup", "--data", new).exit_code == 0
    assert "all match their checksums" in node.run("check", "--verify", "--data", new).stdout
    with closing(open_database(new, None)) as database:
        restored = {row.sop_uid for row in table(database, "instances")}
    assert restored >= {uid for series in before_backup for uid in series.sop_uids}
