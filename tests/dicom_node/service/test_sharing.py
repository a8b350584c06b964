import SimpleITK as sitk
import torch

from dicom_node.service import sharing
from dicom_node.service.vitals import Vitals
from pipeline import threads
from storage.leases import Lease


def test_a_lone_analysis_gets_every_core_and_busy_workers_divide_them(monkeypatch):
    taken = []
    monkeypatch.setattr(sharing, "cores", lambda: 4)
    monkeypatch.setattr(threads, "_threads", threads.thread_count())
    monkeypatch.setattr(torch, "get_num_threads", lambda: 64)
    monkeypatch.setattr(torch, "set_num_threads", taken.append)
    monkeypatch.setattr(sitk.ProcessObject, "SetGlobalDefaultNumberOfThreads", lambda _: None)
    board = [Vitals() for _ in range(5)]
    share = sharing.Share(board)
    for vitals in board:
        vitals.hold(Lease(1, 1))
        share.take()
    for vitals in board[1:]:
        vitals.hold(None)
    share.take()
    assert taken == [4, 2, 1, 1, 1, 4]
