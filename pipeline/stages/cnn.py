"""Stage 11: a convolutional network scores each view. A candidate's score is the mean over its views.

A model may have several networks, trained on different patients. They take the views in turn, which costs no
more than one network does.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from pipeline.imaging.geometry import Floats
from pipeline.imaging.threads import in_threads
from pipeline.stages.patches import Patches
from pipeline.stages.views import ViewParameters, cut_views

# Small enough that a batch's activations stay in the processor's cache.
BATCH_PLANES = 72
# Most candidates score under `SETTLED_SCORE` in their first views, and get no further ones.
FIRST_PLANES = len(ViewParameters().edges_mm)
SETTLED_SCORE = 0.05


def score_candidates(networks: Sequence[nn.Module], patches: Patches, poses: Floats) -> list[Floats]:
    """Each candidate's view scores: for every pose, or only the first few where those settle its mean."""
    count = -(-FIRST_PLANES // patches.shape[1])
    first = score_views(networks, patches, poses[:count])
    scores, unsettled = list(first), np.flatnonzero(first.max(axis=1) >= SETTLED_SCORE)
    in_turn = [networks[(count + at) % len(networks)] for at in range(len(networks))]
    for index, rest in zip(unsettled, score_views(in_turn, patches[unsettled], poses[count:]), strict=True):
        scores[index] = np.r_[first[index], rest]
    return scores


def score_views(networks: Sequence[nn.Module], patches: Patches, poses: Floats) -> Floats:
    """(candidates, views) scores from 0 to 1, every candidate being seen in the same poses."""
    scores = np.empty((len(patches), len(poses)))

    def score(batch: tuple[int, NDArray[np.intp]]) -> None:
        at, rows = batch
        turn = slice(at, None, len(networks))
        scores[rows, turn] = _score(networks[at], patches[rows], poses[turn])

    batches = [
        (at, rows)
        for at in range(min(len(networks), len(poses)))
        for rows in _batches(len(patches), len(poses[at :: len(networks)]) * patches.shape[1])
    ]
    # TF32 would make a GPU's findings differ from a processor's.
    with _one_thread_for_each_batch(), torch.backends.cudnn.flags(True, deterministic=True, allow_tf32=False):
        in_threads(score, batches)
    return scores


def _batches(candidates: int, planes_each: int) -> NDArray[np.intp]:
    """(batches, size) indices. The last candidate fills up its batch: each new size needs new kernels."""
    size = max(1, BATCH_PLANES // planes_each)
    return np.arange(-(-candidates // size) * size).clip(max=candidates - 1).reshape(-1, size)


@contextmanager
def _one_thread_for_each_batch() -> Iterator[None]:
    """Layers this small gain less from torch's own threads than from running several batches at once."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@torch.inference_mode()
def _score(network: nn.Module, patches: Patches, poses: Floats) -> Floats:
    device = next(network.parameters()).device
    shared = torch.tensor(poses, dtype=torch.float32, device=device)
    views = cut_views(torch.from_numpy(patches).to(device), shared.expand(len(patches), *shared.shape))
    return network(views).double().sigmoid().reshape(len(patches), -1).cpu().numpy()
