"""Where the networks run: on a GPU if there is one that works, and otherwise on the CPU."""

import logging
from functools import cache

import torch
import torch.nn.functional as F


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() and gpu_fault() is None else "cpu")


@cache
def gpu_fault() -> str | None:
    """Why a GPU that torch sees cannot be used. None if it can, or if there is none.

    torch lists a GPU that is too old for its kernels, is full, or is held by another program. That shows
    only when something is run on it.
    """
    if not torch.cuda.is_available():
        return None
    try:
        _try_kernels(torch.device("cuda"))
    except Exception as error:  # torch raises several unrelated kinds.
        fault = str(error).strip().partition("\n")[0] or type(error).__name__
        logging.getLogger(__name__).warning("The GPU cannot be used, so the CPU is: %s", fault)
        return fault
    return None


def _try_kernels(device: torch.device) -> None:
    """Run something from each library that scoring needs: torch's own kernels, cuDNN and cuBLAS."""
    images = torch.ones(2, 8, 16, 16, device=device)
    views = F.grid_sample(images, torch.zeros(2, 16, 16, 2, device=device), align_corners=False)
    features = F.conv2d(views, torch.ones(8, 8, 3, 3, device=device)).flatten(1)
    # Kernels run asynchronously, so an error may come only with the copy.
    (features @ features.T).cpu()
