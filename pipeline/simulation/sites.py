"""Where in a spine a simulated lesion can start, and the bone that it may spread through."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pipeline.anatomy import Anatomy, find_anatomy
from pipeline.anatomy.spine_coordinates import to_spine_coordinates
from pipeline.anatomy.vertebra_labels import HALF_DISC
from pipeline.imaging.filters import erode, smooth
from pipeline.imaging.geometry import Floats, Geometry
from pipeline.imaging.volume import FloatImage, Volume
from pipeline.simulation.discs import Disc, find_discs

# About four in five lie in the body (Algra, AJR 1992).
SITE_SHARES = {"body": 0.44, "cortex": 0.18, "endplate": 0.18, "pedicle": 0.08, "arch": 0.07, "process": 0.05}
# With this added, 15% of the lesions lie in the sacrum where it is in view.
SITE_SHARES["sacrum"] = 0.176
# An endplate is found at its brightest, and its bone reaches this much nearer the disc.
HALF_ENDPLATE_MM = 0.7


@dataclass(frozen=True, eq=False)
class Sites:
    """All that the simulator needs to know of a scan's anatomy."""

    geometry: Geometry
    """The geometry of the anatomy's grid, on which the arrays below lie."""
    examined_mm: float
    vertebrae: int
    fillable: FloatImage
    """From 0 to 1: how much of each voxel is bone that sclerosis can fill. Discs are 0."""
    vertebra: NDArray[np.int16]
    """The index of the vertebra at each voxel's level; 0 in the sacrum, -1 outside the examined spine."""
    depth_mm: FloatImage
    canal_yx: Floats
    starts: dict[str, list[NDArray[np.intp]]]
    """For each site, such as "pedicle", one array of (n, 3) grid indices per vertebra that has it.
    "sacrum" has one for its bodies and one for each wing."""
    discs: tuple[Disc, ...]


def find_sites(volume: Volume, anatomy: Anatomy | None = None) -> Sites:
    """Find where lesions can be inserted in a scan. Raises `NoSpine`. Pass `anatomy` when it is known."""
    anatomy = anatomy or find_anatomy(volume)
    grid = anatomy.grid
    at = np.nonzero(anatomy.examined_mask)
    points = np.stack(at, axis=1)
    coordinates = to_spine_coordinates(anatomy, points)
    along_mm, radius_mm = coordinates.along_mm, coordinates.radius_mm
    from_disc_mm = np.abs(coordinates.above_disc_mm) - HALF_DISC * radius_mm
    depth_mm = anatomy.body_depth_mm[at]
    hu = smooth(grid.hu, grid.voxels(0, 1.5))[at]
    in_body = depth_mm > 0
    number = np.searchsorted(anatomy.discs_mm, along_mm)
    discs = find_discs(anatomy)
    for disc in discs:
        nearest = np.abs(along_mm - coordinates.above_disc_mm - anatomy.discs_mm[disc.number]) < 1
        near = np.flatnonzero(in_body & nearest)
        offsets_mm = disc.offsets_mm(grid.geometry.to_lps(points[near]))
        from_disc_mm[near] = disc.beyond_endplate_mm(offsets_mm) + HALF_ENDPLATE_MM
        number[near] = disc.number + (offsets_mm[:, 0] > 0)

    # Where marrow is clearly denser than a disc, attenuation shows the endplate better than a plane does.
    marrow_hu = hu[(depth_mm > 4) & (from_disc_mm > 2)]
    clear_of_disc = np.clip(from_disc_mm / 1.5 + 0.5, 0, 1)
    if len(marrow_hu) and np.median(marrow_hu) > 140:
        clear_of_disc *= np.clip(np.maximum((hu - 90) / 35, from_disc_mm - 3), 0, 1)
    fillable = np.zeros(grid.hu.shape, dtype=np.float32)
    # The fitted body is wider than its waist, so near its edge only voxels as dense as bone count.
    bony = np.clip(np.maximum((smooth(grid.hu, grid.voxels(0, 0.8))[at] - 70) / 70, depth_mm - 3), 0, 1)
    # The sacrum's marrow may be as dark as fat.
    in_sacrum = anatomy.sacrum[at]
    bony[in_sacrum & erode(anatomy.mask, 2)[at]] = 1
    fillable[at] = np.where(in_body, clear_of_disc, 1) * bony
    fillable *= 0.7 * erode(anatomy.mask, 1) + 0.3
    vertebra = np.full(grid.hu.shape, -1, dtype=np.int16)
    vertebra[at] = np.where(in_sacrum | (number < anatomy.sacral_vertebrae), 0, number)

    back_mm, left_mm = ((points[:, 1:] - anatomy.canal_yx[at[0]]) * grid.pixel_mm).astype(np.float32).T
    behind = ~in_body & ~in_sacrum & erode(anatomy.mask, 2)[at]
    behind &= hu <= np.percentile(hu[behind], 65) if behind.any() else False  # metastases start in marrow
    process = (back_mm > 22) | (np.abs(left_mm) > radius_mm + 4)
    rear_half = at[1] > anatomy.body_yx[at[0], 0]
    places = {
        # Metastases favour the back of the body, so half of the voxels in front are left out.
        "body": (depth_mm > 5) & (from_disc_mm > 3.5) & (rear_half | (at[2] % 2 == 0)),
        "cortex": (depth_mm > 2) & (depth_mm <= 5) & (from_disc_mm > 3),
        "endplate": (depth_mm > 4) & (from_disc_mm > 0.5) & (from_disc_mm <= 3.5),
        "pedicle": behind & ~process & (back_mm < 3),
        "arch": behind & ~process & (back_mm >= 3),
        "process": behind & process,
    }
    starts = {}
    for site, where in places.items():
        found = points[where & ~in_sacrum & (fillable[at] > 0.9)]
        owner = vertebra[tuple(found.T)]
        if groups := [found[owner == number] for number in np.flatnonzero(np.bincount(owner) >= 20)]:
            starts[site] = groups
    in_wing = anatomy.wings[at] & erode(anatomy.sacrum, 4)[at] & (back_mm < 5)
    in_sacral_body = in_sacrum & (depth_mm > 3) & (from_disc_mm > 2)
    sacral = (in_sacral_body, in_wing & (left_mm < 0), in_wing & (left_mm > 0))
    if groups := [points[where] for where in sacral if where.sum() >= 20]:
        starts["sacrum"] = groups
    examined_mm = float(anatomy.coverage.examined.sum() * grid.section_mm)
    return Sites(
        grid.geometry,
        examined_mm,
        len(anatomy.levels),
        fillable,
        vertebra,
        anatomy.body_depth_mm,
        anatomy.canal_yx,
        starts,
        discs,
    )
