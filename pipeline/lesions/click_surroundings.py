"""The bone around a click: which of it a lesion there may take, and how much too dense it is."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pipeline.anatomy import Anatomy
from pipeline.anatomy.spine_coordinates import SpineCoordinates, in_neighbouring_vertebrae, on_other_side
from pipeline.anatomy.vertebra_labels import LabelledPoints, label_points, voxels_of
from pipeline.imaging.filters import erode, smooth
from pipeline.imaging.geometry import Floats
from pipeline.imaging.sampling import sample
from pipeline.imaging.volume import FloatImage, Mask
from pipeline.stages.density import Density

# From the side of an ivory vertebra, to its far cortex.
REACH_MM = 32
# How far a click may miss the bone.
SLACK_MM = 3
# The spine's mask is generous. Near its edge, only what is denser than a disc or a ligament is bone.
BONE_HU = 160
# Bone that is no denser than this over normal marrow has no edge to find.
LEAST_RISE_HU = 40
# A lesion's own density varies by about this. What is denser still is cortex, and no sign of more lesion.
OVER_CORE_HU = 60
# Nearer the midline than this, a point's mirror image lies in the same lesion.
MIRRORED_BEYOND_MM = 5
_ADVICE = "click inside the lesion, or draw it"


class NoOutline(ValueError):
    """What a reader asked for gives no outline, or the same one. The message is shown to the reader."""


@dataclass(frozen=True, eq=False)
class Surroundings:
    """A box of the grid around a click."""

    corner_zyx: tuple[int, int, int]
    click_zyx: Floats
    """In the box."""
    spacing_mm: Floats
    bone: Mask
    """The bone of the clicked vertebra, without its discs. Never empty."""
    in_body: Mask
    """This and the next two have a value for each voxel of `bone`."""
    over_normal_hu: FloatImage
    """How much denser it is than this patient's normal bone, without cortex."""
    over_matches_hu: FloatImage
    """The same over the matching places: a vertebra up, one down, and on the other side."""

    @cached_property
    def excesses_hu(self) -> Floats:
        """(2, voxels of `bone`): both signs of a lesion. The first is smooth already."""
        return np.stack([self.over_normal_hu, self.blurred(self.over_matches_hu, 1)], dtype=float)

    @cached_property
    def offsets_mm(self) -> Floats:
        """(voxels of `bone`, 3): from the click to each."""
        return (voxels_of(self.bone) - self.click_zyx) * self.spacing_mm

    def image(self, values: NDArray, outside: float = 0) -> FloatImage:
        """The box, given a value for each voxel of `bone`."""
        image = np.full(self.bone.shape, outside, np.float32)
        image[self.bone] = values
        return image

    def blurred(self, values: NDArray, sigma_mm: float) -> FloatImage:
        """A value for each voxel of `bone`, blurred with no share of what lies outside."""
        sigma = sigma_mm / self.spacing_mm
        return smooth(self.image(values), sigma)[self.bone] / smooth(self.bone, sigma)[self.bone]


def vertebrae_of(anatomy: Anatomy, points: LabelledPoints) -> NDArray[np.intp]:
    """Each point's vertebra, with the sacrum as one."""
    return np.where(points.vertebra < anatomy.sacral_vertebrae, 0, points.vertebra)


def surroundings_of(anatomy: Anatomy, density: Density, click_zyx: Floats) -> Surroundings:
    """Raises `NoOutline` if the click is beside the spine, or on nothing dense."""
    grid, spacing_mm = anatomy.grid, np.array(anatomy.grid.geometry.spacing_zyx_mm)
    reach = REACH_MM / spacing_mm
    low, high = np.clip([click_zyx - reach, click_zyx + reach + 1], 0, grid.hu.shape).astype(int)
    z, y, x = map(slice, low.tolist(), high.tolist())
    box, voxels = (z, y, x), voxels_of(anatomy.mask[z, y, x]) + low
    away_mm = np.linalg.norm((voxels - click_zyx) * spacing_mm, axis=1)
    clicked = away_mm <= max(SLACK_MM, 0.6 * spacing_mm[0])
    if not clicked.any():
        raise NoOutline("that point is not in the spine that was found: click on a vertebra")

    spine, points = anatomy.mask[box], label_points(anatomy, voxels)
    hu = smooth(grid.hu[box], grid.voxels(0, 0.8))[spine]
    if points.in_disc[under := away_mm.argmin()] and hu[under] < BONE_HU:
        raise NoOutline(f"nothing dense lies there, only a disc of {hu[under]:.0f} HU: {_ADVICE}")
    marrow_hu = np.minimum(density.normal_hu[box], density.marrow_hu[z, None, None])[spine][under]
    if (clicked_hu := np.median(hu[clicked])) < marrow_hu + LEAST_RISE_HU:
        measured = f"{clicked_hu:.0f} HU, where marrow has {marrow_hu:.0f} HU"
        raise NoOutline(f"nothing dense lies there ({measured}): {_ADVICE}")

    in_marrow = (anatomy.body_depth_mm[box] > 3) | (anatomy.sacrum[box] & erode(spine, 2))
    is_bone = erode(spine, 1)[spine] & (in_marrow[spine] | (hu > BONE_HU))
    is_bone &= ~(points.in_body & (points.from_endplate_mm < -1))
    # The anatomy may be wrong about a disc or the bone's edge, and the reader right.
    is_bone |= clicked & (hu >= clicked_hu)
    vertebrae = vertebrae_of(anatomy, points)
    is_bone &= vertebrae == np.bincount(vertebrae[clicked & is_bone]).argmax()
    bone = np.zeros_like(spine)
    bone[spine] = is_bone

    core_hu = np.median(hu[clicked & is_bone])
    over_normal_hu = np.minimum(density.hu[box], core_hu + OVER_CORE_HU) - density.normal_hu[box]
    over_matches_hu = grid.hu[box][bone] - _matches_hu(anatomy, points.coordinates)[is_bone]
    return Surroundings(
        corner_zyx=(z.start, y.start, x.start),
        click_zyx=click_zyx - low,
        spacing_mm=spacing_mm,
        bone=bone,
        in_body=points.in_body[is_bone],
        over_normal_hu=over_normal_hu[bone],
        over_matches_hu=over_matches_hu,
    )


def _matches_hu(anatomy: Anatomy, coordinates: SpineCoordinates) -> FloatImage:
    """The middle one of each point's three matches, so that another lesion in one of them does no harm."""
    neighbours, _ = in_neighbouring_vertebrae(anatomy, coordinates)
    matches = np.concatenate([neighbours, on_other_side(anatomy, coordinates)[:, None]], axis=1)
    lowest, middle, _ = np.sort(sample(anatomy.grid.hu, matches).clip(0), axis=1).T
    return np.where(np.abs(coordinates.left_mm) > MIRRORED_BEYOND_MM, middle, (lowest + middle) / 2)
