"""Stage 2: refine the grown bone to the spine alone by morphology, and extract the spinal canal."""

from dataclasses import dataclass
from typing import Literal

import cc3d
import numpy as np
from skimage.segmentation import watershed

from pipeline.anatomy.spine.bodies import Bodies, outline_bodies
from pipeline.anatomy.spine.column import SpinalColumn
from pipeline.imaging.filters import dilate, erode, smooth
from pipeline.imaging.grid import Grid
from pipeline.imaging.threads import in_slabs
from pipeline.imaging.volume import FloatImage, Mask, Outline

# An unusually long spine is refined in parts, to bound memory. They overlap by more than a vertebra.
WHOLE_SECTIONS, PART_SECTIONS, OVERLAP_SECTIONS = 320, 80, 20


@dataclass(frozen=True)
class CanalParameters:
    arch_mm: float = 19
    """Bone this near the midline is pedicle, lamina or facet. Further out it may be rib."""
    outer_mm: float = 52
    """Bone that runs out this far is rib or pelvis."""
    process_mm: float = 40
    """A transverse process that carries a rib ends before this."""
    pleura_mm: float = 6
    """Outside the arch, bone this near the lung is rib."""
    closing_mm: float = 2
    """Bridges the breaks in thin cortex, so that the marrow behind it can be filled."""
    canal_radius_mm: float = 12
    """Where the arch is open, at the foramina, the canal is taken to end here."""


@dataclass(frozen=True, eq=False)
class Spine:
    column: SpinalColumn
    bodies: Bodies
    mask: Mask
    """Bodies with the discs between them, and posterior elements."""
    canal: Mask

    @property
    def grid(self) -> Grid:
        return self.column.grid


def refine_spine(column: SpinalColumn, parameters: CanalParameters = CanalParameters()) -> Spine:
    bodies = outline_bodies(column)
    count = len(column.bone)
    masks = np.empty((2, *column.bone.shape), dtype=bool)
    length = count if count <= WHOLE_SECTIONS else PART_SECTIONS
    for start in range(0, count, length):
        part = slice(max(start - OVERLAP_SECTIONS, 0), start + length + OVERLAP_SECTIONS)
        refined = np.stack(_refine(column.sections(part), bodies.sections(part), parameters))
        masks[:, start : start + length] = refined[:, start - part.start :][:, :length]
    return Spine(column, bodies, *masks)


def _refine(column: SpinalColumn, bodies: Bodies, parameters: CanalParameters) -> tuple[Mask, Mask]:
    """The masks of the spine and of its canal."""
    grid, body = column.grid, bodies.depth_mm > -0.5
    down, across = (column.canal_yx - bodies.centre_yx).T
    turn = smooth(np.arctan2(across, down), [15 / grid.section_mm])

    def zones(slab: slice) -> Mask:
        return _zones(column.sections(slab), bodies.sections(slab), body[slab], turn[slab], parameters)

    beside_arch, edge_of_arch, far_out, rib, vertebra, arch, hollow = in_slabs(zones, len(body))
    runs_out = _joined_to(beside_arch, far_out, connectivity=6)
    ribs = _split_at_joints(column, runs_out | edge_of_arch, rib=runs_out & rib, vertebra=vertebra)
    radius = round(parameters.closing_mm / grid.pixel_mm)

    def closed(slab: slice) -> Mask:
        canal = dilate(erode(hollow[slab], radius + 1), radius + 1)
        shell = erode(dilate(arch[slab] & ~ribs[slab], radius), radius) | body[slab]
        filled = _fill_holes(shell, keep_open=canal) & ~canal
        return np.stack([dilate(erode(filled, 1), 1), body[slab] | dilate(canal, 3), canal])

    mask, anchor, canal = in_slabs(closed, len(body))
    return _joined_to(mask, anchor, connectivity=26) & grid.real[:, None, None], canal


def _zones(
    column: SpinalColumn, bodies: Bodies, body: Mask, turn: FloatImage, parameters: CanalParameters
) -> Mask:
    """Seven masks of what a voxel may be, by its place. Each vertebra is turned by `turn`, in radians."""
    cos, sin = np.cos(turn)[:, None, None], np.sin(turn)[:, None, None]
    back_mm = column.back_mm * cos + column.left_mm * sin
    side_mm = np.abs(column.left_mm * cos - column.back_mm * sin)
    # Pedicles stand as far apart as the body is wide, so the lumbar arch is wider than the thoracic.
    half_width_mm = bodies.radii_mm[:, [0, bodies.radii_mm.shape[1] // 2]].mean(axis=1)[:, None, None]
    arch_mm = np.maximum(parameters.arch_mm - 2, half_width_mm).astype(np.float32)

    behind_body = column.bone & ~body & (back_mm > -16)
    beside_arch = behind_body & (side_mm > arch_mm)
    edge_of_arch = behind_body & (np.abs(side_mm - arch_mm + 1.5) <= 1.5)
    far_out = (side_mm > parameters.outer_mm) | (np.abs(column.left_mm) > parameters.outer_mm)
    # A rib's neck lies in front of the transverse process, which points back and out at about 45 degrees.
    behind_line_mm = back_mm - 0.7 * (side_mm - arch_mm) + 4
    by_lung = dilate(column.smooth_hu < -400, round(parameters.pleura_mm / column.grid.pixel_mm))
    rib = (behind_line_mm < -5) | (side_mm > parameters.process_mm) | by_lung
    process = (behind_line_mm > 10) & (side_mm < parameters.process_mm - 10)
    vertebra = process | (side_mm < arch_mm) & (back_mm > -4)
    arch = behind_body & ((back_mm > -8) | (side_mm < arch_mm)) & (side_mm < parameters.outer_mm)
    arch &= (back_mm < 32) | (side_mm < 16)
    hollow = (back_mm**2 + side_mm**2 < parameters.canal_radius_mm**2) & ~column.bone & ~body
    return np.stack([beside_arch, edge_of_arch, far_out, rib, vertebra, arch, hollow])


def _split_at_joints(column: SpinalColumn, bone: Mask, *, rib: Mask, vertebra: Mask) -> Mask:
    """The part of `bone` that is rib, given what surely is and is not: they meet where bone is thinnest."""
    undecided = bone & ~rib & ~vertebra
    if not undecided.any():
        return rib
    # Flooding is slow, so it is given only what is undecided and the sure bone that touches it.
    touching = dilate(undecided, 1)
    touching[1:] |= undecided[:-1]
    touching[:-1] |= undecided[1:]
    flooded = Outline.around(bone & touching)
    box, ribs = flooded.box, rib.copy()
    markers = np.where(rib[box], np.int8(2), vertebra[box]) * flooded.mask
    # Only the rows that the blur reaches. Fewer columns would change how OpenCV rounds.
    top = max(box[1].start - 4, 0)
    hu = np.clip(column.smooth_hu[box[0], top : box[1].stop + 4], 0, 400)
    solidity = smooth(hu, column.grid.voxels(0, 1.2))[:, box[1].start - top : box[1].stop - top, box[2]]
    ribs[box] |= watershed(-solidity, markers, mask=flooded.mask) == 2
    return ribs


def _fill_holes(mask: Mask, keep_open: Mask) -> Mask:
    """Fill, section by section, what the mask encloses, except where that holds some of `keep_open`."""
    # One tall picture, with a row of mask between sections, labels them all in one call.
    outside = np.pad(~mask, ((0, 0), (0, 1), (0, 0)))
    spaces = cc3d.connected_components(outside.reshape(-1, mask.shape[2]), connectivity=4)
    spaces = spaces.reshape(outside.shape)[:, :-1]
    enclosed = np.ones(spaces.max() + 1, dtype=bool)
    enclosed[spaces[:, :, [0, -1]]] = enclosed[spaces[keep_open]] = False
    return mask | enclosed[spaces]


def _joined_to(mask: Mask, anchor: Mask, connectivity: Literal[6, 26]) -> Mask:
    """The connected parts of `mask` that hold some of `anchor`."""
    parts = cc3d.connected_components(mask, connectivity=connectivity)
    keep = np.zeros(parts.max() + 1, dtype=bool)
    keep[parts[anchor & mask]] = True
    return keep[parts]
