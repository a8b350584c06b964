"""The networks that can score a view. Each takes (views, channels, 32, 32) HU and gives (views,) logits."""

import torch
import torch.nn.functional as F
from torch import nn

from pipeline.stages.views import CHANNELS, OWN_CHANNEL

WINDOW_HU = (-250, 1250)
# While it trains, a network may also say where in these channels' sections it sees lesion.
MASK_SECTIONS = [OWN_CHANNEL - 2, OWN_CHANNEL, OWN_CHANNEL + 2]


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


class CompactNetwork(nn.Module):
    """Six small convolutions over all channels."""

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        width = CHANNELS
        for filters, stride in ((32, 1), (32, 2), (48, 1), (64, 2), (64, 1), (96, 2)):
            layers += [
                nn.Conv2d(width, filters, 3, stride, 1, bias=False),
                nn.BatchNorm2d(filters),
                nn.ReLU(True),
            ]
            width = filters
        self.layers = nn.Sequential(
            *layers, nn.Flatten(), nn.Dropout(0.2), nn.Linear(16 * width, 96), nn.ReLU(True), nn.Linear(96, 1)
        )

    def forward(self, views_hu: torch.Tensor) -> torch.Tensor:
        # Companding gives faint sclerosis in marrow as much of the range as dense sclerosis in cortex.
        shifted = (views_hu.clamp(WINDOW_HU[0], 1800) - 150) / 200
        companded = shifted * (1 + shifted * shifted).rsqrt().sqrt()
        return self.layers(companded.contiguous(memory_format=torch.channels_last))[:, 0]


class PaperNetwork(nn.Module):
    """Roth et al.'s: two convolutions with pooling, two locally connected layers and DropConnect, on one section."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Conv2d(1, 64, 5, padding=2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)),
            *(nn.Conv2d(64, 64, 5, padding=2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)),
            *(
                LocallyConnected(64, 64, size=8),
                nn.ReLU(True),
                LocallyConnected(64, 32, size=6),
                nn.ReLU(True),
            ),
            *(nn.Flatten(), DropConnect(32 * 4 * 4, 128), nn.ReLU(True), nn.Linear(128, 1)),
        )

    def forward(self, views_hu: torch.Tensor) -> torch.Tensor:
        low, high = WINDOW_HU
        own = views_hu[:, OWN_CHANNEL : OWN_CHANNEL + 1].clamp(low, high)
        return self.layers((own - low) / (high - low) * 4 - 1)[:, 0]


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


NETWORKS: dict[str, type[nn.Module]] = {"compact": CompactNetwork, "paper": PaperNetwork}
