"""What the networks share."""

from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import nn

from pipeline.stages.patches import Layout


class Network(nn.Module):
    """Takes (views, planes, channels, 32, 32) HU, and gives (views,) logits."""

    layout: ClassVar[Layout]
    views: ClassVar[int]
    """How many views of each candidate a newly trained model scores."""
    mask_weight: ClassVar[float] = 4
    """How much its masks count in training, beside its scores."""
    score_trim: ClassVar[int] = 0
    """So many pixels at each edge of the last 8 x 8 map bear on the masks, but not on the score."""

    def forward(self, views_hu: torch.Tensor) -> torch.Tensor:
        return self.with_masks(views_hu, self.score_trim)[0]

    def with_masks(self, views_hu: torch.Tensor, trim: int = 0) -> tuple[torch.Tensor, torch.Tensor | None]:
        """The views' logits, and those of any lesion masks: (views x planes, mask sections, 16, 16).

        With `trim`, only the middle of the masks is worked out.
        """
        raise NotImplementedError


class Block(nn.Module):
    """Convolution, normalisation and ReLU. The kernels are one matrix, as the Muon optimiser needs."""

    def __init__(self, inputs: int, outputs: int, size: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.size, self.stride = size, stride
        fan_in = size * size * inputs
        self.weight = nn.Parameter(torch.randn(outputs, fan_in) / (2 * fan_in) ** 0.5)
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        kernels = self.weight.unflatten(1, (self.size, self.size, -1)).permute(0, 3, 1, 2)
        return self.norm(F.conv2d(image, kernels, None, self.stride, (self.size - 1) // 2)).relu_()


def compand(hu: torch.Tensor) -> torch.Tensor:
    """Scale HU so that faint sclerosis in marrow has as much of the range as dense sclerosis in cortex."""
    shifted = hu.clamp(-250, 1800).sub_(150).div_(200)
    return shifted.div_((shifted * shifted).add_(1).rsqrt_().rsqrt_())


def trimmed(image: torch.Tensor, pixels: int) -> torch.Tensor:
    """A square image without so many pixels at each edge. Cut with channels last, its gradient is quicker."""
    kept = slice(pixels, image.shape[-1] - pixels)
    return image.permute(0, 2, 3, 1)[:, kept, kept].permute(0, 3, 1, 2) if pixels else image


def square(image: torch.Tensor, side: int) -> torch.Tensor:
    """The square of so many pixels a side at an image's centre, flattened."""
    return trimmed(image, (image.shape[-1] - side) // 2).flatten(1)


def centre_logits(masks: torch.Tensor, views: int) -> torch.Tensor:
    """Each view's logit: the mean of its masks at their centre.

    A head of its own for the score would learn the training patients' arches by heart.
    """
    return square(masks, 2).reshape(views, -1).float().mean(dim=1)
