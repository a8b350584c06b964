"""The receiver's process."""

import threading

from dicom_node.intake.storage_scp import Receiver
from dicom_node.runtime.loops import repeat_in_thread
from dicom_node.runtime.stores import open_inbox
from dicom_node.service.processes.child import Process

_LOOK_UP_EVERY_S = 15.0
_REPORT_EVERY_S = 0.25


def run(process: Process) -> None:
    process_status = process.process_status
    receiver = Receiver(
        process.settings,
        process.listener(),
        open_inbox(process.settings),
        process_status.count,
        lambda: any(status.lease for status in process.process_statuses),
    )
    receiver.admission.look_up_peers()
    repeat_in_thread("look up peers", receiver.admission.look_up_peers, process.stop, _LOOK_UP_EVERY_S)
    if any(peer.commit_images for peer in process.settings.peers.values()):
        repeat_in_thread(
            "storage commitment", receiver.commitment.reports.step, process.stop, _REPORT_EVERY_S
        )
    accepting = threading.Thread(target=receiver.serve_forever, daemon=True)
    process_status.serving = True
    accepting.start()
    while accepting.is_alive() and not process.stop.wait(1):
        pass
    process_status.serving = False
    receiver.drain()
