"""Smooth random fields, which give simulated disease and wear their texture."""

from collections.abc import Sequence

import numpy as np

from pipeline.imaging.filters import smooth
from pipeline.imaging.volume import FloatImage


def smooth_noise(rng: np.random.Generator, shape: Sequence[int], grain_voxels: Sequence[float]) -> FloatImage:
    """A field of unit variance. It is cut from a larger one, whose edges vary more."""
    margins = [round(2 * grain) for grain in grain_voxels]
    white = rng.random([size + 2 * margin for size, margin in zip(shape, margins, strict=True)], np.float32)
    middle = tuple(slice(margin, margin + size) for size, margin in zip(shape, margins, strict=True))
    field = smooth(white - 0.5, grain_voxels)[middle]
    return field / field.std()
