"""A simulated lesion's shape and density, independent of any scan."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation
from scipy.special import expit

from pipeline.imaging.sampling import sample
from pipeline.imaging.volume import FloatImage
from pipeline.simulation.noise import smooth_noise

STYLE_SHARES = {
    "round": 0.27,
    "lobulated": 0.27,
    "patchy": 0.16,
    "ring": 0.065,
    "confluent": 0.09,
    "ivory": 0.045,
    "hazy": 0.1,
}
STYLES = tuple(STYLE_SHARES)
"""What training and evaluation draw by default."""
HELD_OUT_STYLE = "spiculated"
"""Drawn only when asked for, to measure a model on a style that it was not trained on."""
STYLE_SHARES[HELD_OUT_STYLE] = 0.1


@dataclass(frozen=True)
class Appearance:
    style: str
    length_mm: float
    contrast_hu: float
    """The mean HU that it adds to the voxels inside its outline."""
    edge_mm: float
    """The width of the margin: a fraction of a millimetre when sharp."""
    mottling: float
    """The standard deviation of its density, as a share of the contrast."""
    grain_mm: float
    streakiness: float
    """From 0 to 1: how far it follows the trabeculae, in streaks from feet to head and a ragged margin."""
    saturation: float
    """0 adds the same to marrow and cortex; 1 fills marrow and leaves dense bone as it is."""
    smoothing: float
    """How far dense sclerosis hides the trabecular pattern (or, below 0, coarsens it)."""
    body_only: bool
    """Whether it stops at the pedicles."""


def draw_appearance(rng: np.random.Generator, style: str) -> Appearance:
    if style == "hazy":
        return _draw_hazy(rng)
    # Measured sclerotic spine lesions: median 12.7 mm long, nine in ten between 5 and 30 mm.
    length_mm = float(np.clip(rng.lognormal(np.log(13.5), 0.48), 5, 40))
    if style in ("patchy", "ring", HELD_OUT_STYLE):
        length_mm = max(length_mm, rng.uniform(10, 18))
    elif style == "confluent":
        length_mm = rng.uniform(18, 42)
    elif style == "ivory":
        length_mm = 75
    # A third are faint. The rest reach the 654 +- 176 HU of untreated metastases, and a few a bone island's.
    faint = rng.random() < 1 / 3
    contrast_hu = rng.uniform(80, 250) if faint else min(250 + rng.gamma(1.6, 160), 1000)
    patchy = style == "patchy" or (style in ("confluent", "ivory") and rng.random() < 0.5)
    return Appearance(
        style=style,
        length_mm=length_mm,
        contrast_hu=contrast_hu,
        edge_mm=rng.uniform(0.2, 1) if rng.random() < 0.5 else rng.uniform(0.1, 0.4) * min(length_mm, 20),
        mottling=rng.uniform(0.3, 0.65) if patchy else rng.uniform(0, 0.25),
        grain_mm=float(np.exp(rng.uniform(np.log(0.8), np.log(3)))),
        streakiness=rng.uniform(0.4, 1) * (rng.random() < 0.4),
        saturation=rng.random(),
        smoothing=rng.uniform(-0.4, 0.8),
        body_only=style == "ivory" and rng.random() < 0.6,
    )


def _draw_hazy(rng: np.random.Generator) -> Appearance:
    """Faint and patchy with no edge, like real lesions whose cores measure 260 to 374 HU."""
    length_mm = rng.uniform(12, 35)
    return Appearance(
        style="hazy",
        length_mm=length_mm,
        contrast_hu=rng.uniform(100, 250),
        edge_mm=rng.uniform(0.25, 0.45) * min(length_mm, 24),
        mottling=rng.uniform(0.3, 0.6),
        grain_mm=rng.uniform(1.3, 3),
        streakiness=1,
        saturation=rng.uniform(0.3, 1),
        smoothing=rng.uniform(-2, 0),
        body_only=False,
    )


def render(
    appearance: Appearance, offsets_mm: FloatImage, rng: np.random.Generator
) -> tuple[FloatImage, FloatImage]:
    """For (..., 3) offsets from the centre, how far each is inside (0 to 1), and its relative density."""
    radius_mm = appearance.length_mm / 2
    if appearance.style in ("lobulated", "confluent"):
        lobes = [(rng.uniform(0.4, 0.68), rng.normal(size=3)) for _ in range(rng.integers(2, 7))]
        inside_mm = _ellipsoid(offsets_mm, 0.6 * radius_mm, rng)
        for share, toward in lobes:
            centre = toward / np.linalg.norm(toward) * (1 - share) * radius_mm
            lobe_mm = _ellipsoid(offsets_mm - centre.astype(np.float32), share * radius_mm, rng)
            inside_mm = np.maximum(inside_mm, lobe_mm)
    elif appearance.style == HELD_OUT_STYLE:
        spikes = rng.normal(size=(3, rng.integers(12, 30))).astype(np.float32)
        from_centre_mm = np.linalg.norm(offsets_mm, axis=-1) + 1e-3
        alignment = (offsets_mm @ (spikes / np.linalg.norm(spikes, axis=0))).max(axis=-1) / from_centre_mm
        inside_mm = radius_mm * (0.5 + 0.6 * np.exp(25 * (alignment - 1))) - from_centre_mm
    else:
        inside_mm = _ellipsoid(offsets_mm, radius_mm, rng)
    roughness = rng.uniform(0, 0.08) if appearance.style == "round" else rng.uniform(0.04, 0.18)
    if appearance.style == "hazy":
        roughness += 0.1
    inside_mm += roughness * min(radius_mm, 12) * _noise(offsets_mm, radius_mm * rng.uniform(0.15, 0.4), rng)

    density = np.clip(1 + appearance.mottling * _noise(offsets_mm, appearance.grain_mm, rng), 0, 2)
    if appearance.streakiness:
        drawn_out = np.array([1, 1, rng.uniform(0.3, 0.8)], np.float32)
        streaks = appearance.streakiness * _noise(offsets_mm * drawn_out, rng.uniform(0.8, 1.6), rng)
        inside_mm += min(0.2 * radius_mm, 1.5) * streaks
        density *= np.clip(1 + 0.25 * streaks, 0, 2)
    if appearance.style == "ring":
        rim_mm = max(1.8, radius_mm * rng.uniform(0.3, 0.55))
        density *= 1 - rng.uniform(0.5, 1.15) * expit((inside_mm - rim_mm) * 2)
    elif appearance.style == HELD_OUT_STYLE:  # thickened trabeculae, which run from feet to head
        density *= np.clip(1 + 0.5 * _noise(offsets_mm * np.array([1, 1, 0.1], np.float32), 1.0, rng), 0, 2)
    elif appearance.style not in ("ivory", "hazy"):  # some are densest in the middle
        density *= 1 + rng.uniform(0, 0.5) * np.clip(inside_mm / radius_mm, 0, 1)
    return expit(inside_mm * 4 / appearance.edge_mm), density


def _ellipsoid(offsets_mm: FloatImage, radius_mm: float, rng: np.random.Generator) -> FloatImage:
    """The approximate depth inside a randomly rotated ellipsoid whose longest radius is `radius_mm`."""
    radii_mm = radius_mm * np.r_[1, rng.uniform(0.62, 1, 2)]
    unit = offsets_mm @ (Rotation.random(rng=rng).as_matrix() / radii_mm).astype(np.float32)
    return (1 - np.sqrt(np.einsum("...i,...i", unit, unit))) * np.float32(radii_mm.mean())


def _noise(offsets_mm: FloatImage, grain_mm: float, rng: np.random.Generator) -> FloatImage:
    """The values of a smooth random field of unit variance."""
    size = int(2 * np.abs(offsets_mm).max() / grain_mm) + 8
    return sample(smooth_noise(rng, (size,) * 3, (0.9,) * 3), offsets_mm / grain_mm + size / 2)
