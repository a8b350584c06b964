"""Limiting every pool of threads that an analysis uses. The findings do not depend on their number."""

import SimpleITK as sitk
import torch

from pipeline.imaging.threads import set_thread_count


def use_threads(count: int) -> None:
    set_thread_count(count)
    torch.set_num_threads(count)
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(count)
