"""Training a network to tell lesions from tier 1's false positives, with hard-example mining."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.optim import Optimizer

from pipeline.imaging.geometry import Floats
from pipeline.model.networks import Network
from pipeline.model.networks.layers import Block
from pipeline.stages.cnn import score_views
from pipeline.stages.views import draw_poses
from pipeline.training.data.batches import Batch, draw_batches
from pipeline.training.data.examples import Examples

TRUE_SHARE = 0.45


def make_optimisers(network: nn.Module) -> list[Optimizer]:
    """Muon for the kernels of `Block`s, since it needs far fewer steps, and AdamW for the rest."""
    kernels = [module.weight for module in network.modules() if isinstance(module, Block)]
    rest = [each for each in network.parameters() if not any(each is kernel for kernel in kernels)]
    if not kernels:
        return [torch.optim.AdamW(rest, 7e-4, weight_decay=0.05, fused=True)]
    muon = torch.optim.Muon(kernels, 0.015, weight_decay=0.03, momentum=0.9, ns_steps=4)
    return [torch.optim.AdamW(rest, 3e-3, weight_decay=0.05, fused=True), muon]


def learning_rate_factor(progress: Floats) -> Floats:
    """The learning-rate schedule as `progress` goes from 0 to 1: a short warm-up, then linear decay."""
    return np.minimum(progress / 0.02 + 0.01, 1 - progress)


def train_steps(
    network: Network,
    optimisers: Sequence[Optimizer],
    chunks: Sequence[Examples],
    cases: Sequence[int],
    factors: Floats,
    rng: np.random.Generator,
) -> None:
    """Run an optimiser step for each learning-rate factor, on the examples of `cases`."""
    device = next(network.parameters()).device
    torch.manual_seed(rng.integers(2**32))
    with _mixed_precision(device):
        probabilities = _sampling_probabilities(network.eval(), chunks, cases, rng)
    network.train()
    batches = draw_batches(chunks, network.layout, probabilities, len(factors), rng, device)
    for factor, batch in zip(factors.tolist(), batches, strict=True):
        loss = _loss(network, batch)
        network.zero_grad()
        loss.backward()
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * factor
            optimiser.step()
    network.eval()


def _mixed_precision(device: torch.device) -> torch.autocast:
    # bfloat16 doubles the speed where the processor has it, and is very slow where it has not.
    half = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(device.type, torch.bfloat16, enabled=half)


def _loss(network: Network, batch: Batch) -> torch.Tensor:
    views, masks = batch.views_hu, batch.masks
    with _mixed_precision(views.device):
        logits, mask_logits = network.with_masks(views)
    loss = F.binary_cross_entropy_with_logits(logits.float(), batch.true)
    if mask_logits is None:
        return loss
    off_centre = torch.linspace(-2, 2, masks.shape[-1], device=masks.device) ** 2
    weight = masks.abs() * (0.3 + 2 * torch.exp(-0.5 * (off_centre[:, None] + off_centre)))
    mask_loss = F.binary_cross_entropy_with_logits(mask_logits.float(), (masks > 0).float(), weight)
    return loss + network.mask_weight * mask_loss


def _sampling_probabilities(
    network: Network, chunks: Sequence[Examples], cases: Sequence[int], rng: np.random.Generator
) -> Floats:
    """The probability of drawing each example, which is higher for those that the network gets wrong."""
    own, pose = [np.isin(chunk.case, cases) for chunk in chunks], draw_poses(rng, 1, network.layout)
    true = np.concatenate([chunk.true[rows] for chunk, rows in zip(chunks, own, strict=True)])
    scores = np.concatenate(
        [
            score_views([network], chunk.patches[rows], pose)[:, 0]
            for chunk, rows in zip(chunks, own, strict=True)
        ]
    )
    weights = np.where(true, 0.4 + (1 - scores), 0.07 + scores)
    weights *= np.where(true, TRUE_SHARE / weights[true].sum(), (1 - TRUE_SHARE) / weights[~true].sum())
    probabilities = np.zeros(sum(map(len, own)))
    probabilities[np.concatenate(own)] = weights
    return probabilities
