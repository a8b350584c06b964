"""The shapes of wear beside a disc, painted on a 1 mm lattice along the disc's own axes.

Each shows a sign by which a reader knows it: a pit, both sides of the disc, a spur, or a place in the disc.
None is a rounded focus against one normal endplate, since that is how a metastasis looks.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from pipeline.imaging.volume import FloatImage
from pipeline.simulation.discs import MAP_REACH_MM, RIM_MM, SIDES, WAIST_MM, Disc
from pipeline.simulation.noise import smooth_noise

GAS_HU = -900
# Angles round a disc, in radians, start from the front and rise toward the patient's left.
FRONT, BACK = 0.0, np.pi


class Painting:
    """A box of (up, back, left) points near a disc, each of which becomes `hu + (1 - replaced) * its HU`."""

    def __init__(
        self, disc: Disc, rng: Generator, centre_mm: tuple[float, float], reach_mm: float, height_mm: float
    ) -> None:
        """The box reaches `reach_mm` across from a (back, left) point, and `height_mm` into each body."""
        self.disc, self.rng = disc, rng
        reach_mm = min(reach_mm, 3 * disc.radius_mm)
        limit_mm = min(round(1.3 * disc.radius_mm) + 12, MAP_REACH_MM)
        back, left = (
            np.arange(max(round(at - reach_mm), -limit_mm), min(round(at + reach_mm), limit_mm) + 1)
            for at in centre_mm
        )
        rows, columns = np.ix_(back + MAP_REACH_MM, left + MAP_REACH_MM)
        self.endplate_mm = dict(zip(SIDES, disc.endplates_mm[:, rows, columns], strict=True))
        self.walls_mm = dict(zip(SIDES, disc.walls_mm[:, :, rows, columns], strict=True))
        top = int(max(each.max() for each in self.endplate_mm.values()) + height_mm) + 2
        self.up_mm = np.arange(-top, top + 1, dtype=np.float32)[:, None, None]
        self.back_mm, self.left_mm = back.astype(np.float32)[:, None], left.astype(np.float32)
        self.first_mm = np.array([-top, back[0], left[0]])
        self.hu, self.replaced = np.zeros((2, len(self.up_mm), len(back), len(left)), dtype=np.float32)
        # Sclerosis thickens the trabeculae, so its grain is often drawn out from feet to head.
        grain_mm = rng.uniform(0.7, 1.6)
        self.grain = smooth_noise(rng, self.hu.shape, (grain_mm * rng.uniform(1, 2.5), grain_mm, grain_mm))

    def beyond_endplate_mm(self, side: int) -> FloatImage:
        return side * self.up_mm - self.endplate_mm[side]

    def inside_wall_mm(self, side: int) -> FloatImage:
        rim_mm, waist_mm = self.walls_mm[side]
        away_mm = side * self.up_mm - self.endplate_mm[side].mean()
        return rim_mm + np.clip((away_mm - RIM_MM) / (WAIST_MM - RIM_MM), 0, 1) * (waist_mm - rim_mm)

    def across(self, centre_mm: tuple[float, float], radius_mm: float) -> FloatImage:
        """A map that is 0 at a point and 1 on a random oval round it."""
        turn, stretch = self.rng.normal(0, 0.5), self.rng.uniform(0.85, 1.3)
        back_mm, left_mm = self.back_mm - float(centre_mm[0]), self.left_mm - float(centre_mm[1])
        cos, sin = float(np.cos(turn)), float(np.sin(turn))
        short_mm, long_mm = cos * back_mm + sin * left_mm, cos * left_mm - sin * back_mm
        return np.hypot(short_mm * stretch, long_mm / stretch) / float(radius_mm)

    def along_rim(self, angle: float, half_length_mm: float) -> FloatImage:
        """A map that is 1 in one direction from the centre, and falls to 0 along the rim."""
        turn = (np.arctan2(self.left_mm, -self.back_mm) - angle + np.pi) % (2 * np.pi) - np.pi
        return np.clip(1 - (turn * self.disc.radius_mm / half_length_mm) ** 2, 0, 1)

    def unevenness(self, grain_mm: float) -> FloatImage:
        """A random map of unit variance."""
        return smooth_noise(self.rng, (1, *self.hu.shape[1:]), (0, grain_mm, grain_mm))[0]

    def replace(self, share: FloatImage, hu: NDArray | float) -> None:
        self.hu += share * (hu - self.hu)
        self.replaced += share * (1 - self.replaced)

    def sclerose(self, side: int, share: FloatImage, contrast_hu: float, mottling: float) -> None:
        """Add density within one body. Bone that is already dense gains less than marrow does."""
        share = share * _step(
            np.minimum(self.beyond_endplate_mm(side) + 0.7, self.inside_wall_mm(side) - 0.3)
        )
        self.replace(share * self.rng.uniform(0.2, 0.7), self.disc.marrow_hu)
        self.hu += share * np.clip(contrast_hu + contrast_hu * mottling * self.grain, 0, 1.6 * contrast_hu)


def schmorls_node(disc: Disc, rng: Generator) -> Painting:
    """One pit or a few through an endplate, each with a beaded rim that is thickest at its floor."""
    centre_mm = _point_mm(disc, rng.uniform(-np.pi, np.pi), rng.uniform(0, 0.6))
    radius_mm = disc.radius_mm * rng.uniform(0.1, 0.36)
    depth_mm = float(np.clip(radius_mm * rng.uniform(0.7, 1.8), 3, 0.42 * disc.body_height_mm + 1))
    rim_mm = rng.uniform(1.2, min(1.5 + 0.7 * radius_mm, 4.5))
    halo_mm = rng.uniform(2, 5) * (rng.random() < 0.35 and radius_mm > 3)
    painting = Painting(
        disc, rng, centre_mm, 2.2 * radius_mm + rim_mm + halo_mm + 5, depth_mm + 2 * rim_mm + halo_mm
    )
    contrast_hu = _contrast_hu(rng) + 150 / rim_mm  # blur takes much from a thin rim
    for side in _sides(rng, both=0.2):
        pit = painting.across(centre_mm, radius_mm)
        for _ in range(rng.choice(4, p=(0.55, 0.2, 0.15, 0.1))):
            back_mm, left_mm = centre_mm + rng.uniform(-1, 1, 2) * (radius_mm + 3)
            pit = np.minimum(pit, painting.across((back_mm, left_mm), 0.8 * radius_mm) + rng.uniform(0, 0.4))
        beyond_mm = painting.beyond_endplate_mm(side)
        deep = np.maximum(beyond_mm / depth_mm - rng.uniform(0, 0.4), 0)
        deep /= max(float(deep[beyond_mm <= depth_mm].max()), 0.1)
        outside_mm = (np.sqrt(pit**2 + deep**2) - 1) * min(radius_mm, depth_mm) + 0.3 * painting.grain
        floor = np.clip(beyond_mm / depth_mm, rng.uniform(0.3, 1), 1)
        thick_mm = rim_mm * floor * np.clip(1 + rng.uniform(0.1, 0.5) * painting.unevenness(1.5), 0.3, 1.7)
        share = _step(thick_mm - outside_mm, rng.uniform(1, 2.5))
        if halo_mm:
            share = np.maximum(
                share, rng.uniform(0.3, 0.6) * _step(rim_mm + halo_mm / 2 - outside_mm, halo_mm)
            )
        painting.sclerose(side, share, contrast_hu, rng.uniform(0.15, 0.5))
        hole = _step(
            np.minimum(np.minimum(-outside_mm, side * painting.up_mm), painting.inside_wall_mm(side) - 2)
        )
        painting.replace(hole, disc.disc_hu + rng.uniform(-20, 40))
    return painting


def discogenic_sclerosis(disc: Disc, rng: Generator) -> Painting:
    """Domes or bands on both endplates, often with a narrowed disc, gas, cysts and osteophytes."""
    angle = float(rng.choice([FRONT, -1.4, 1.4, BACK], p=(0.5, 0.2, 0.2, 0.1)) + rng.normal(0, 0.4))
    whole = rng.random() < 0.25
    centre_mm = _point_mm(disc, angle, rng.uniform(0, 0.4) if whole else rng.uniform(0.35, 0.9))
    radius_mm = disc.radius_mm * (rng.uniform(1, 1.5) if whole else rng.uniform(0.4, 1))
    height_mm = float(np.clip(radius_mm * rng.uniform(0.25, 1), 3, 0.6 * disc.body_height_mm + 1))
    painting = Painting(disc, rng, centre_mm, 1.3 * radius_mm + 5, 1.25 * height_mm + 2)
    across = painting.across(centre_mm, radius_mm)
    dome = np.clip(1 - across**2, 0, 1) ** rng.uniform(0.4, 1)
    contrast_hu, mottling = _contrast_hu(rng), rng.uniform(0.05, 0.3)
    narrowing = rng.uniform(0.2, 0.75) * (rng.random() < 0.7) * _step(1.2 - across, 0.8)
    rough_mm = rng.uniform(0.1, 0.7) * dome
    for side, scale in zip(_sides(rng, both=1), (1, rng.uniform(0.45, 1)), strict=True):
        was_mm = painting.beyond_endplate_mm(side)
        now_mm = was_mm + narrowing * (painting.endplate_mm[side] - 0.5) + rough_mm * painting.unevenness(1.5)
        tall_mm = scale * height_mm * dome * (1 + 0.15 * painting.unevenness(3))
        share = _step(tall_mm - was_mm + 0.7 * painting.grain, rng.uniform(0.3, 1) * height_mm) * _step(
            1 - across, 0.3
        )
        side_hu = contrast_hu * (0.5 + 0.5 * scale)
        painting.sclerose(side, share, side_hu, mottling)
        grown = _step(np.minimum(np.minimum(now_mm + 0.5, 1 - was_mm), painting.walls_mm[side][0]))
        plate_hu = max(disc.marrow_hu + side_hu, 350) * (1 + 0.1 * painting.grain)
        painting.replace(grown * _step(1.1 - across, 0.5), plate_hu)
        if rng.random() < 0.4:
            cysts = _step(painting.unevenness(1.4) - 1.3 - ((was_mm - 1) / 3.5) ** 2, 0.5)
            painting.replace(cysts * share * _step(painting.walls_mm[side][0] - 2), disc.disc_hu)
    if rng.random() < 0.35:
        cleft = painting.across(centre_mm, radius_mm * rng.uniform(0.4, 0.9)) + 0.25 * painting.unevenness(
            2.5
        )
        gas = _step(1 - cleft, 0.5) * _step(painting.walls_mm[1][0] - 3, 2)
        painting.replace(gas * _step(rng.uniform(0.1, 1) - np.abs(painting.up_mm)), GAS_HU)
    if abs(angle) < 2 and rng.random() < 0.6:
        _grow_spurs(painting, SIDES, angle, radius_mm, rng.uniform(2, 5), disc.marrow_hu + contrast_hu)
    return painting


def thickened_endplate(disc: Disc, rng: Generator) -> Painting:
    """A flat, pitted plaque, several times as wide as it is tall, on one endplate or both."""
    centre_mm = _point_mm(disc, rng.uniform(-np.pi, np.pi), rng.uniform(0.1, 0.75))
    radius_mm = max(disc.radius_mm * rng.uniform(0.3, 0.8), 5)
    height_mm = min(radius_mm * rng.uniform(0.3, 0.55), 4.5)
    painting = Painting(disc, rng, centre_mm, 1.6 * radius_mm + 2, 1.7 * height_mm)
    contrast_hu = _contrast_hu(rng)
    for side in _sides(rng, both=0.5):
        extent = _step(1 - painting.across(centre_mm, radius_mm) + 0.15 * painting.unevenness(2), 0.4)
        beyond_mm, bumps = painting.beyond_endplate_mm(side), painting.unevenness(1.3)
        share = _step(height_mm * (1 + 0.2 * bumps) - beyond_mm, 1.5) * extent
        painting.sclerose(side, share, contrast_hu, rng.uniform(0.2, 0.45))
        pits = _step(np.minimum(bumps - 0.8, 1) * 0.7 * height_mm - np.abs(beyond_mm))
        painting.replace(pits * extent * _step(painting.walls_mm[side][0] - 2), disc.disc_hu)
    return painting


def corner_sclerosis(disc: Disc, rng: Generator) -> Painting:
    """Triangles in the corners of both bodies, or in the corner of one that has a spur."""
    behind = rng.random() < 0.25
    angle = rng.normal(BACK, 0.4) if behind else rng.normal(FRONT, 0.7)
    size_mm = disc.radius_mm * rng.uniform(0.25, 0.45 if behind else 0.65)
    half_length_mm = size_mm * rng.uniform(1, 2)
    painting = Painting(disc, rng, _point_mm(disc, angle, 0.9), half_length_mm + 7, 1.2 * size_mm + 2)
    contrast_hu, sides = _contrast_hu(rng), _sides(rng, both=1 if behind else 0.65)
    _fill_corners(painting, sides, angle, half_length_mm, size_mm, contrast_hu)
    if not behind and (len(sides) == 1 or rng.random() < 0.5):
        _grow_spurs(
            painting, sides, angle, half_length_mm, rng.uniform(2.5, 4.5), disc.marrow_hu + contrast_hu
        )
    return painting


def osteophyte(disc: Disc, rng: Generator) -> Painting:
    """Claws or a bridge with a dense base, most often in front and to the right, away from the aorta."""
    angle = float(np.clip(rng.normal(-0.4, 0.8), -1.6, 1.6))
    length_mm = min(disc.radius_mm * rng.uniform(0.2, 0.55), 11)
    half_length_mm, base_mm = disc.radius_mm * rng.uniform(0.35, 0.9), rng.uniform(3, 8)
    painting = Painting(disc, rng, _point_mm(disc, angle, 1.1), max(half_length_mm, length_mm) + 7, 12)
    contrast_hu, sides = _contrast_hu(rng), _sides(rng, both=0.8)
    _fill_corners(painting, sides, angle, half_length_mm, base_mm, contrast_hu)
    _grow_spurs(painting, sides, angle, half_length_mm, length_mm, disc.marrow_hu + 1.2 * contrast_hu)
    return painting


def disc_calcium(disc: Disc, rng: Generator) -> Painting:
    """A lump or flecks of calcium between the endplates."""
    centre_mm = _point_mm(disc, rng.uniform(-np.pi, np.pi), rng.uniform(0, 0.8) ** 2)
    radius_mm = disc.radius_mm * rng.uniform(0.12, 0.45)
    painting = Painting(disc, rng, centre_mm, 1.8 * radius_mm + 2, 0)
    half_mm = np.where(painting.up_mm > 0, painting.endplate_mm[1], painting.endplate_mm[-1])
    tall = painting.up_mm / (half_mm * rng.uniform(0.5, 1))
    inside = (
        1 - np.hypot(painting.across(centre_mm, radius_mm), tall) + rng.uniform(0.1, 0.3) * painting.grain
    )
    share = _step(inside, 0.4) * _step(np.minimum(half_mm - np.abs(painting.up_mm), painting.walls_mm[1][0]))
    painting.hu += share * (80 + _contrast_hu(rng)) * np.clip(1 + 0.3 * painting.grain, 0, 1.6)
    return painting


MIMICS: dict[str, Callable[[Disc, Generator], Painting]] = {
    "Schmorl's node": schmorls_node,
    "discogenic sclerosis": discogenic_sclerosis,
    "thickened endplate": thickened_endplate,
    "corner sclerosis": corner_sclerosis,
    "osteophyte": osteophyte,
    "calcium in a disc": disc_calcium,
}
MIMIC_SHARES = dict(zip(MIMICS, (0.3, 0.27, 0.11, 0.12, 0.11, 0.09), strict=True))


def _fill_corners(
    painting: Painting,
    sides: tuple[int, ...],
    angle: float,
    half_length_mm: float,
    size_mm: float,
    contrast_hu: float,
) -> None:
    rng, along = painting.rng, painting.along_rim(angle, half_length_mm)
    for side in sides:
        tall, deep = rng.uniform(0.6, 1.2, 2).tolist()
        out_mm = (
            painting.beyond_endplate_mm(side) / tall + np.maximum(painting.inside_wall_mm(side), 0) / deep
        )
        share = _step(size_mm * along**0.5 - out_mm + 0.6 * painting.grain, rng.uniform(0.3, 0.8) * size_mm)
        painting.sclerose(side, share * _step(along - 0.2, 0.4), contrast_hu, rng.uniform(0.05, 0.25))


def _grow_spurs(
    painting: Painting,
    sides: tuple[int, ...],
    angle: float,
    half_length_mm: float,
    length_mm: float,
    hu: float,
) -> None:
    """Bone that grows out of the rim and curls toward the disc. Two spurs may meet as a bridge."""
    rng = painting.rng
    along = painting.along_rim(angle, half_length_mm) * (1 + 0.2 * painting.unevenness(2.5))
    bridge, curl = len(sides) == 2 and rng.random() < 0.4, rng.uniform(0, 1.2)
    core_hu = rng.uniform(min(painting.disc.marrow_hu, hu), hu)
    for side in sides:
        out_mm = -painting.inside_wall_mm(side)
        long_mm = length_mm * along * (1 if bridge else rng.uniform(0.6, 1))
        half_mm, base_mm = painting.endplate_mm[side], 3 + length_mm * rng.uniform(0.4, 0.8)
        outward = np.clip(out_mm / length_mm, 0, 1)
        from_disc_mm = painting.beyond_endplate_mm(side) + 0.7 + half_mm * outward * (2.5 if bridge else curl)
        slope = np.clip(
            1 - (side * painting.up_mm - (0 if bridge else half_mm)) / (base_mm + bridge * half_mm), 0, 1
        )
        inside_mm = np.minimum(long_mm * slope * (1.5 - 0.5 * slope) - 0.5 - out_mm, from_disc_mm)
        share = _step(np.minimum(inside_mm, out_mm + 1.5)) * _step(
            side * painting.up_mm - (-0.5 if bridge else 0.6)
        )
        share *= _step(along * slope - 0.1, 0.2)
        bone_hu = max(hu, 450) + _step(inside_mm - 1.8) * (core_hu - max(hu, 450))
        painting.replace(share, bone_hu * (1 + 0.12 * painting.grain))


def _contrast_hu(rng: Generator) -> float:
    return rng.triangular(100, 350, 800)


def _sides(rng: Generator, *, both: float) -> tuple[int, ...]:
    """Both sides in a random order, with the chance `both`, or else one."""
    return tuple(rng.permutation(SIDES).tolist()[: 2 if rng.random() < both else 1])


def _point_mm(disc: Disc, angle: float, share: float) -> tuple[float, float]:
    """The (back, left) point that is a share of the way from the disc's centre to its rim."""
    toward = np.array([-np.cos(angle), np.sin(angle)])
    back, left = np.rint(toward * disc.radius_mm).astype(int) + MAP_REACH_MM
    back_mm, left_mm = (toward * share * (disc.radius_mm + disc.walls_mm[:, 0, back, left].mean())).tolist()
    return back_mm, left_mm


def _step(inside: NDArray, width: float = 1) -> FloatImage:
    """From 0 to 1 as `inside` passes 0, over `width`."""
    share = inside * np.float32(1 / width)
    share += 0.5
    return share.clip(0, 1, out=share)
