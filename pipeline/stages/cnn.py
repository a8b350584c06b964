"""Stage 11: a convolutional network scores each view. A candidate's score is the mean over its views."""

import numpy as np
import torch
from torch import nn

from pipeline.geometry import Floats
from pipeline.stages.views import Patches, cut_views

# Small enough that a batch's activations stay in the processor's cache.
BATCH_VIEWS = 64


def score_views(network: nn.Module, patches: Patches, poses: Floats) -> Floats:
    """(candidates, views) scores from 0 to 1, every candidate being seen in the same poses."""
    device = next(network.parameters()).device
    shared = torch.tensor(poses, dtype=torch.float32, device=device)
    scores = np.empty((len(patches), len(poses)))
    step = max(1, BATCH_VIEWS // len(poses))
    # TF32 would make a GPU's findings differ from a processor's.
    with (
        torch.inference_mode(),
        torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False),
    ):
        for first in range(0, len(patches), step):
            batch = torch.from_numpy(patches[first : first + step]).to(device)
            logits = network(cut_views(batch, shared.expand(len(batch), -1, -1, -1)))
            scores[first : first + step] = logits.double().sigmoid().reshape(len(batch), -1).cpu().numpy()
    return scores
