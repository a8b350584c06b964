"""Teach a network to tell lesions from tier 1's false positives, dwelling on the ones that it gets wrong."""

from collections.abc import Iterator

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from pipeline.geometry import Floats
from pipeline.stages.cnn import score_views
from pipeline.stages.views import SECTIONS_MM, ViewParameters, cut_views, draw_poses
from pipeline.training.examples import Examples

BATCH = 64
TRUE_SHARE = 0.4
UPSIDE_DOWN_SHARE = 0.25
# Wider than the views that are scored, so that those lie well inside what was learned.
TRAINING_VIEWS = ViewParameters(
    edges_mm=tuple(np.linspace(28, 56, BATCH)), shifts=BATCH, shift_mm=3, rotation_degrees=30
)


def make_optimiser(network: nn.Module) -> torch.optim.Optimizer:
    return torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)


def learning_rate(peak: float, progress: float) -> float:
    """Up quickly, then down in a straight line to nothing, as `progress` goes from 0 to 1."""
    return peak * min(progress / 0.03 + 0.01, 1 - progress)


def teach(
    network: nn.Module,
    optimiser: torch.optim.Optimizer,
    examples: Examples,
    rates: Floats,
    rng: np.random.Generator,
) -> Iterator[float]:
    """Take one step at each learning rate, yielding its loss."""
    device = next(network.parameters()).device
    torch.manual_seed(rng.integers(2**32))
    batches = rng.choice(len(examples.true), (len(rates), BATCH), p=_chances(network, examples, rng))
    # bfloat16 doubles the speed where the processor has it, and is very slow where it has not.
    half = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    true = torch.from_numpy(examples.true).float()
    network.train()
    for rate, batch in zip(rates, batches, strict=True):
        optimiser.param_groups[0]["lr"] = float(rate)
        poses = torch.tensor(
            draw_poses(rng, BATCH, TRAINING_VIEWS)[:, None], dtype=torch.float32, device=device
        )
        poses *= 1 + 0.06 * torch.randn(BATCH, 1, 1, 3, device=device)  # bodies are wider or deeper
        views = _vary(cut_views(torch.from_numpy(examples.patches[batch]).to(device), poses))
        with torch.autocast(device.type, torch.bfloat16, enabled=half):
            logits = network(views)
        loss = F.binary_cross_entropy_with_logits(logits.float(), true[batch].to(device))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        yield loss.item()
    network.eval()


def _chances(network: nn.Module, examples: Examples, rng: np.random.Generator) -> Floats:
    """How likely each example is to be drawn. False ones that fool the network now are drawn most."""
    true = examples.true
    scores = score_views(network.eval(), examples.patches, draw_poses(rng, 1))[:, 0]
    chances = np.where(true, 0.3 + (1 - scores), 0.08 + scores)
    return np.where(true, TRUE_SHARE / chances[true].sum(), (1 - TRUE_SHARE) / chances[~true].sum()) * chances


def _vary(views_hu: torch.Tensor) -> torch.Tensor:
    """Another tube voltage and calibration, and now and then upside down: few patients make few anatomies."""
    count, device = len(views_hu), views_hu.device
    gain, offset_hu = torch.randn(2, count, 1, 1, 1, device=device)
    sections = len(SECTIONS_MM)
    upside_down = [*range(sections - 1, -1, -1), sections + 1, sections, sections + 2]
    flipped = torch.rand(count, device=device) < UPSIDE_DOWN_SHARE
    views_hu[flipped] = views_hu[flipped][:, upside_down]
    return views_hu * (1 + 0.08 * gain) + 10 * offset_hu
