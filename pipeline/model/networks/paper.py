"""The network of Roth et al. (2014), as a baseline."""

import torch
import torch.nn.functional as F
from torch import nn

from pipeline.model.networks.layers import Network
from pipeline.stages.patches import AXIAL_STACK

WINDOW_HU = (-250, 1250)


class PaperNetwork(Network):
    """Two pooled convolutions, two locally connected layers and DropConnect, on one axial section."""

    layout = AXIAL_STACK
    views = 100

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Conv2d(1, 64, 5, padding=2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)),
            *(nn.Conv2d(64, 64, 5, padding=2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)),
            *(LocallyConnected(64, 64, size=8), nn.ReLU(True)),
            *(LocallyConnected(64, 32, size=6), nn.ReLU(True)),
            *(nn.Flatten(), DropConnect(32 * 4 * 4, 128), nn.ReLU(True), nn.Linear(128, 1)),
        )

    def with_masks(self, views_hu: torch.Tensor, trim: int = 0) -> tuple[torch.Tensor, None]:
        low, high = WINDOW_HU
        own = views_hu[:, :, self.layout.own_section].clamp(low, high)
        return self.layers((own - low) / (high - low) * 4 - 1)[:, 0], None


class LocallyConnected(nn.Module):
    """A 3 x 3 convolution with different weights at each position."""

    def __init__(self, inputs: int, outputs: int, size: int) -> None:
        super().__init__()
        self.size = size - 2
        self.weight = nn.Parameter(torch.randn(self.size**2, inputs * 9, outputs) * (2 / (inputs * 9)) ** 0.5)
        self.bias = nn.Parameter(torch.zeros(self.size**2, 1, outputs))

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        mixed = torch.baddbmm(self.bias, F.unfold(image, 3).permute(2, 0, 1), self.weight)
        return mixed.permute(1, 2, 0).unflatten(2, (self.size, self.size))


class DropConnect(nn.Linear):
    """A dense layer that drops half of its weights, rather than its outputs, at each training step."""

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        return F.linear(values, F.dropout(self.weight, 0.5, self.training), self.bias)
