"""The networks that see axial sections only."""

import torch
import torch.nn.functional as F
from torch import nn

from pipeline.model.networks.layers import Block, Network, centre_logits, compand, square, trimmed
from pipeline.stages.patches import AXIAL_STACK, AXIAL_STACK_BOTH_SIDES


class _StackNetwork(Network):
    """A small U-shaped network over a stack of sections."""

    views = 12

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(Block(self.layout.channels, 32, size=4, stride=2), Block(32, 32))
        self.middle = nn.Sequential(Block(32, 64, stride=2), Block(64, 64))
        self.coarse = nn.Sequential(Block(64, 64, stride=2), Block(64, 64), Block(64, 64, size=1))
        self.middle_up = Block(64, 48)
        self.narrow = Block(48, 32, size=1)
        self.fine_up = Block(32, 16)
        self.masks = nn.Conv2d(16, len(self.layout.mask_sections), 1)

    def feature_maps(self, views_hu: torch.Tensor, trim: int) -> tuple[torch.Tensor, torch.Tensor]:
        """The last maps at a half and at a quarter of the view's resolution."""
        fine = self.fine(compand(views_hu[:, 0]).contiguous(memory_format=torch.channels_last))
        middle = self.middle(fine)
        middle = self.middle_up(trimmed(middle + F.interpolate(self.coarse(middle), scale_factor=2), trim))
        fine = trimmed(fine, 2 * trim) + F.interpolate(self.narrow(middle), scale_factor=2)
        return self.fine_up(fine), middle


class AxialNetwork(_StackNetwork):
    """It outlines lesions, and a view's score is its own section's mask at the centre."""

    layout = AXIAL_STACK_BOTH_SIDES
    mask_weight = 20
    score_trim = 2

    def with_masks(self, views_hu: torch.Tensor, trim: int = 0) -> tuple[torch.Tensor, torch.Tensor]:
        masks = self.masks(self.feature_maps(views_hu, trim)[0])
        own = self.layout.mask_sections.index(self.layout.own_section)
        return centre_logits(masks[:, own : own + 1], len(views_hu)), masks


class CompactNetwork(_StackNetwork):
    """A head of its own scores what it sees at the centre."""

    layout = AXIAL_STACK
    score_trim = 1

    def __init__(self) -> None:
        super().__init__()
        self.head = nn.Sequential(nn.Linear(16 * 4 * 4 + 48 * 2 * 2, 64), nn.ReLU(True), nn.Linear(64, 1))

    def with_masks(self, views_hu: torch.Tensor, trim: int = 0) -> tuple[torch.Tensor, torch.Tensor]:
        fine, middle = self.feature_maps(views_hu, trim)
        centre = torch.cat([square(fine, 4), square(middle, 2)], dim=1)
        return self.head(centre)[:, 0], self.masks(fine)
