"""A network that sees what a reader sees: axial, sagittal and coronal planes."""

import torch
import torch.nn.functional as F
from torch import nn

from pipeline.model.networks.layers import Block, Network, centre_logits, compand, square, trimmed
from pipeline.stages.patches import THREE_PLANES


class ThreePlaneNetwork(Network):
    """One small U-shaped network runs on each plane. At its coarsest level the planes are mixed.

    It outlines lesions, and a view's score is the mean of the three masks at their centre.
    """

    layout = THREE_PLANES
    views = 12
    mask_weight = 20
    score_trim = 2

    def __init__(self) -> None:
        super().__init__()
        planes = len(self.layout.planes)
        self.fine = Block(self.layout.channels, 32, size=4, stride=2)
        self.middle = Block(32, 48, stride=2)
        self.plane_code = nn.Parameter(0.3 * torch.randn(planes, 48, 1, 1))
        self.middle_more = Block(48, 48)
        self.coarse = nn.Sequential(Block(48, 64, stride=2), Block(64, 64))
        self.across_planes = nn.Sequential(
            nn.Linear(planes * 64 * 2 * 2, 128), nn.ReLU(True), nn.Linear(128, planes * 64)
        )
        self.coarse_up = Block(64, 48)
        self.middle_up = Block(48, 48)
        self.masks = nn.Conv2d(48, 4 * len(self.layout.mask_sections), 1)

    def with_masks(self, views_hu: torch.Tensor, trim: int = 0) -> tuple[torch.Tensor, torch.Tensor]:
        views = len(views_hu)
        image = compand(views_hu.flatten(0, 1)).contiguous(memory_format=torch.channels_last)
        middle = self.middle(self.fine(image))
        middle = self.middle_more(middle + self.plane_code.to(middle.dtype).repeat(views, 1, 1, 1))
        coarse = self.coarse(middle)
        shared = self.across_planes(square(coarse, 2).reshape(views, -1))
        coarse = self.coarse_up(coarse + shared.view(len(coarse), -1, 1, 1))
        middle = self.middle_up(trimmed(middle + F.interpolate(coarse, scale_factor=2), trim))
        masks = F.pixel_shuffle(self.masks(middle), 2)
        return centre_logits(masks, views), masks
