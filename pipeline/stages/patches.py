"""The patches around each candidate, from which stage 10 cuts its random views.

A patch is one or more planes through the candidate. Each plane has these channels, in order: a stack of
parallel sections with the candidate in the middle one; the same place one vertebra down and one up (for a
sacral wing, the other wing), which show what is normal there; in some layouts the same place on the other
side; and the usual marrow.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import binary_dilation

from pipeline.anatomy import Anatomy
from pipeline.anatomy.spine_coordinates import (
    directions_at,
    in_neighbouring_vertebrae,
    on_other_side,
    to_spine_coordinates,
)
from pipeline.imaging.geometry import Floats
from pipeline.imaging.grid import Grid
from pipeline.imaging.sampling import sample_oblique
from pipeline.imaging.threads import in_threads
from pipeline.imaging.volume import AIR_HU, FloatImage
from pipeline.stages.density import Density

PATCH_MM = 60

Patches = NDArray[np.int16]
"""(candidates, planes, channels, pixels, pixels) in HU."""


@dataclass(frozen=True)
class Plane:
    """A plane's orientation. 0 stands for up, 1 for back and 2 for left."""

    normal: int
    rows: int
    columns: int

    @property
    def symmetric(self) -> bool:
        """Whether it runs from right to left, so that its mirror image is as natural as itself."""
        return self.columns == 2


AXIAL, SAGITTAL, CORONAL = Plane(0, 1, 2), Plane(2, 0, 1), Plane(1, 0, 2)


@dataclass(frozen=True)
class Layout:
    """What a network sees of each candidate."""

    planes: tuple[Plane, ...]
    sections_mm: tuple[float, ...]
    pixels: int
    vertebral_axes: bool
    """Whether the planes follow the vertebra's own axes rather than the scan's slices."""
    other_side: bool
    shows_ends: bool
    """Whether what the scan does not cover is black. Otherwise its nearest slice is repeated there."""
    mask_sections: tuple[int, ...]
    """The sections on which a network also learns where the lesion is."""

    @property
    def own_section(self) -> int:
        return self.sections_mm.index(0)

    @property
    def neighbours(self) -> slice:
        """The channels of the vertebrae below and above."""
        return slice(len(self.sections_mm), len(self.sections_mm) + 2)

    @property
    def channels(self) -> int:
        return self.neighbours.stop + self.other_side + 1


AXIAL_STACK = Layout(
    planes=(AXIAL,),
    sections_mm=(-9, -5, -2.5, 0, 2.5, 5, 9),
    pixels=60,
    vertebral_axes=False,
    other_side=False,
    shows_ends=False,
    mask_sections=(1, 3, 5),
)
AXIAL_STACK_BOTH_SIDES = replace(AXIAL_STACK, other_side=True, shows_ends=True)
THREE_PLANES = Layout(
    planes=(AXIAL, SAGITTAL, CORONAL),
    sections_mm=(-3.5, 0, 3.5),
    pixels=48,
    vertebral_axes=True,
    other_side=True,
    shows_ends=True,
    mask_sections=(1,),
)


@dataclass(frozen=True, eq=False)
class Placement:
    """Where the pixels of some candidates' patches lie on the grid."""

    layout: Layout
    centres_zyx: Floats
    """(candidates, planes, channels - 1, 3). The last channel, the marrow, has no place."""
    steps_zyx: Floats
    """(candidates, planes, channels - 1, 2, 3): from one row to the next, and from one column."""
    has_neighbours: NDArray[np.bool_]


def place_patches(
    layout: Layout, anatomy: Anatomy, centres_zyx: Floats, turns: Floats | None = None
) -> Placement:
    """`turns` is a (3, 3) rotation for each candidate, by which training varies the planes."""
    if not layout.vertebral_axes:
        centres_zyx = np.c_[np.rint(centres_zyx[:, 0]), centres_zyx[:, 1:]]
    coordinates = to_spine_coordinates(anatomy, centres_zyx)
    neighbours, has_neighbours = in_neighbouring_vertebrae(anatomy, coordinates)
    # The candidate, its two neighbours, and the other side: (candidates, 4, 3).
    points = np.concatenate(
        [centres_zyx[:, None], neighbours, on_other_side(anatomy, coordinates)[:, None]], axis=1
    )
    directions = np.tile(np.eye(3), (len(points), 4, 1, 1))
    if layout.vertebral_axes:
        directions = directions_at(anatomy, points.reshape(-1, 3)).reshape(directions.shape)
    directions[:, 3, 2] *= -1
    directions[coordinates.matched_across, 1:3, 2] *= -1
    if turns is not None:
        directions = turns[:, None] @ directions
    per_mm = directions / anatomy.grid.geometry.spacing_zyx_mm

    others = [1, 2, 3] if layout.other_side else [1, 2]
    point = [0] * len(layout.sections_mm) + others
    offsets_mm = np.r_[layout.sections_mm, np.zeros(len(others))][:, None]
    centres = [points[:, point] + offsets_mm * per_mm[:, point, plane.normal] for plane in layout.planes]
    steps = [per_mm[:, point][:, :, [plane.rows, plane.columns]] for plane in layout.planes]
    pixel_mm = PATCH_MM / layout.pixels
    return Placement(layout, np.stack(centres, axis=1), np.stack(steps, axis=1) * pixel_mm, has_neighbours)


def cut_patches(density: Density, placement: Placement) -> Patches:
    layout = placement.layout
    shape = (len(placement.centres_zyx), len(layout.planes), layout.channels, layout.pixels, layout.pixels)
    patches = np.empty(shape, dtype=np.int16)
    hu, on_hu = _with_ends(density.grid, placement) if layout.shows_ends else (density.grid.hu, placement)
    _fill(patches[:, :, :-1], hu, on_hu, list(range(layout.channels - 1)))
    patches[~placement.has_neighbours, :, layout.neighbours] = 0
    own = tuple(np.rint(placement.centres_zyx[:, 0, layout.own_section]).astype(int).T)
    # Only the sacrum's fatty marrow is normally darker than the bodies'.
    marrow_hu = np.minimum(density.marrow_hu[own[0]], density.normal_hu[own])
    patches[:, :, -1] = np.rint(marrow_hu[:, None, None, None])
    return patches


def _with_ends(grid: Grid, placement: Placement) -> tuple[FloatImage, Placement]:
    """The grid with air in its gaps and beyond its ends, and the placement on that.

    Repeated instead, an endplate on the last slice would look like a block of dense bone.
    """
    hu = np.pad(grid.hu, ((2, 2), (0, 0), (0, 0)), mode="edge")
    # One repeated section stays, so that the air does not darken the last real one.
    hu[~binary_dilation(np.pad(grid.real, 2))] = AIR_HU
    return hu, replace(placement, centres_zyx=np.add(placement.centres_zyx, (2, 0, 0)))


def cut_masks(labels: FloatImage, placement: Placement) -> NDArray[np.int8]:
    """Labels on the grid, over the `mask_sections` of each plane of each patch."""
    layout = placement.layout
    shape = (len(placement.centres_zyx), len(layout.planes), len(layout.mask_sections))
    masks = np.empty((*shape, layout.pixels, layout.pixels), dtype=np.int8)
    _fill(masks, labels, placement, list(layout.mask_sections))
    return masks


def _fill(out: NDArray, image: FloatImage, placement: Placement, channels: list[int]) -> None:
    def fill(at: int) -> None:
        centres, steps = placement.centres_zyx[at][:, channels], placement.steps_zyx[at][:, channels]
        out[at] = np.rint(sample_oblique(image, centres, steps, placement.layout.pixels))

    in_threads(fill, range(len(out)))
