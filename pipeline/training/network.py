"""Teach a network to tell lesions from tier 1's false positives, dwelling on the ones that it gets wrong."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.optim import Optimizer

from pipeline.geometry import Floats
from pipeline.networks import MASK_SECTIONS, Block, CompactNetwork
from pipeline.stages.cnn import score_views
from pipeline.stages.views import CHANNELS, OWN_CHANNEL, SECTIONS_MM, ViewParameters, cut_views, draw_poses
from pipeline.training.examples import Examples

BATCH = 64
TRUE_SHARE = 0.45
MASK_WEIGHT = 4
# Wider than the views that are scored, so that those lie well inside what was learned.
TRAINING_VIEWS = ViewParameters(
    edges_mm=tuple(np.linspace(28, 56, BATCH)), shifts=BATCH, shift_mm=3, rotation_degrees=30
)


def make_optimisers(network: nn.Module) -> list[Optimizer]:
    """Muon for the compact network's kernels, which it learns in far fewer steps, and AdamW for the rest."""
    kernels = [module.weight for module in network.modules() if isinstance(module, Block)]
    rest = [each for each in network.parameters() if not any(each is kernel for kernel in kernels)]
    if not kernels:
        return [torch.optim.AdamW(rest, 7e-4, weight_decay=0.05, fused=True)]
    muon = torch.optim.Muon(kernels, 0.015, weight_decay=0.03, momentum=0.9, ns_steps=4)
    return [torch.optim.AdamW(rest, 3e-3, weight_decay=0.05, fused=True), muon]


def pace(progress: Floats) -> Floats:
    """The share of the learning rate as `progress` goes from 0 to 1: up quickly, then down to nothing."""
    return np.minimum(progress / 0.02 + 0.01, 1 - progress)


def teach(
    network: nn.Module,
    optimisers: Sequence[Optimizer],
    examples: Examples,
    paces: Floats,
    rng: np.random.Generator,
) -> Iterator[float]:
    """Take one step at each pace, yielding its loss."""
    device = next(network.parameters()).device
    torch.manual_seed(rng.integers(2**32))
    batches = rng.choice(len(examples.true), (len(paces), BATCH), p=_chances(network, examples, rng))
    network.train()
    for share, batch in zip(paces.tolist(), batches, strict=True):
        views, masks = _draw_views(examples, batch, rng, device)
        loss = _loss(network, views, masks, torch.from_numpy(examples.lesion[batch] >= 0).to(device))
        network.zero_grad()
        loss.backward()
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * share
            optimiser.step()
        yield loss.item()
    network.eval()


def _loss(network: nn.Module, views: torch.Tensor, masks: torch.Tensor, true: torch.Tensor) -> torch.Tensor:
    # bfloat16 doubles the speed where the processor has it, and is very slow where it has not.
    half = views.is_cpu and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    with torch.autocast(views.device.type, torch.bfloat16, enabled=half):
        logits, seen = (
            network.with_masks(views) if isinstance(network, CompactNetwork) else (network(views), None)
        )
    loss = F.binary_cross_entropy_with_logits(logits.float(), true.float())
    if seen is None:
        return loss
    masks = F.avg_pool2d(masks, 2)
    off_centre = torch.linspace(-2, 2, masks.shape[-1], device=masks.device) ** 2
    weight = masks.abs() * (0.3 + 2 * torch.exp(-0.5 * (off_centre[:, None] + off_centre)))
    return loss + MASK_WEIGHT * F.binary_cross_entropy_with_logits(seen.float(), (masks > 0).float(), weight)


def _chances(network: nn.Module, examples: Examples, rng: np.random.Generator) -> Floats:
    """How likely each example is to be drawn. Those that fool the network now are drawn most."""
    true = examples.true
    scores = score_views(network.eval(), examples.patches, draw_poses(rng, 1))[:, 0]
    chances = np.where(true, 0.4 + (1 - scores), 0.1 + scores)
    return chances * np.where(true, TRUE_SHARE / chances[true].sum(), (1 - TRUE_SHARE) / chances[~true].sum())


def _draw_views(
    examples: Examples, batch: np.ndarray, rng: np.random.Generator, device: torch.device
) -> tuple[torch.Tensor, torch.Tensor]:
    """One view of each example, and its masks, varied further because few patients make few anatomies."""
    sections = len(SECTIONS_MM)
    channels = np.tile(np.arange(CHANNELS), (BATCH, 1))
    upside_down = rng.random(BATCH) < 0.25
    channels[upside_down, :sections] = np.arange(sections)[::-1]
    # At a scan's end, the sections beyond repeat the last, and one twin stands for both.
    reach = np.where(rng.random((2, BATCH, 1)) < 0.04, rng.integers(0, 3, (2, BATCH, 1)), sections)
    channels[:, :sections] = channels[:, :sections].clip(OWN_CHANNEL - reach[0], OWN_CHANNEL + reach[1])
    twins = np.array([[0, 1], [1, 0], [0, 0], [1, 1]])
    channels[:, sections:-1] = sections + rng.choice(twins, BATCH, p=(0.4, 0.4, 0.1, 0.1))
    patches = examples.patches[batch[:, None], channels]
    patches[rng.random(BATCH) < 0.12, sections:-1] = 0  # a scan too short to have twins
    shown = channels[:, MASK_SECTIONS]
    masks = examples.masks[batch[:, None], np.abs(shown[..., None] - MASK_SECTIONS).argmin(axis=-1)]

    poses = draw_poses(rng, BATCH, TRAINING_VIEWS) * rng.normal(
        1, 0.06, (BATCH, 1, 3)
    )  # wider or deeper bodies
    on_device = torch.tensor(poses[:, None], dtype=torch.float32, device=device)
    views_hu, views_masks = (
        cut_views(torch.from_numpy(each).to(device), on_device) for each in (patches, masks)
    )
    gain, offset_hu = torch.randn(2, BATCH, 1, 1, 1, device=device)  # another tube voltage and calibration
    return views_hu * (1 + 0.08 * gain) + 10 * offset_hu, views_masks
