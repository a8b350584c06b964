"""Outline the sacrum, as what lies between its front and back cortex and between the sacroiliac joints.

A threshold cannot do this: the marrow of the wings is as dark as fat, and the joints may be fused.
"""

from dataclasses import dataclass

import cc3d
import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from pipeline.anatomy.spine.sacrum_top import SacrumTop
from pipeline.imaging.filters import dilate, erode, ramp, smooth
from pipeline.imaging.geometry import Floats
from pipeline.imaging.grid import Grid, outside_view, resample
from pipeline.imaging.threads import in_slabs, in_threads
from pipeline.imaging.volume import FloatImage, Mask, Volume

# Pixels are 1 mm wide here, so that rows and columns are millimetres too.
PIXEL_MM = 1
# The box, from the canal's centre at the top of the wings: above and below; front and back; to each side.
ABOVE_MM, BELOW_MM, FRONT_MM, BACK_MM, SIDE_MM = 5, 160, 66, 115, 90

# The rest were set by eye on the public scans.
BONE_HU, AIR_BELOW_HU = 110, -400
# No foramen is wider than the first of these, and no marrow is further from cortex than the second.
FORAMEN_MM, MARROW_MM = 15, 18
# The joint is looked for this far from the midline. It usually lies at `JOINT_MM` beside the canal, and
# nearer to the midline by `JOINT_SLANT` for each mm further back.
JOINT_RANGE_MM, JOINT_MM, JOINT_SLANT = (27, 68), 46, 0.18
# The outline keeps this far from the iliac cortex, which blur spreads.
CLEAR_OF_ILIUM_MM = 2
# A bulge of the front narrower than the first of these is a vessel, if nearer to the midline than the second.
VESSEL_MM, WING_TIP_SIDE_MM = 13, 38
# By the length along the sacrum: the most that it measures through its middle, and that its wings reach
# further forward than that.
LENGTHS_MM, THICKEST_MM, WING_REACH_MM = (0, 40, 70, 100), (74, 55, 32, 22), (10, 25, 25, 10)
# The sacrum ends where it gets narrower than this, and is never longer than that.
NARROWEST_MM, LONGEST_MM = 20, 150
# Through its middle it measures at least this, and the body usually takes this share of that.
THINNEST_MM, BODY_SHARE = 8, 0.58


@dataclass(frozen=True, eq=False)
class Sacrum:
    grid: Grid
    """From the top of the wings to the tip of the sacrum, or to the end of the scan."""
    mask: Mask
    """With the canal and most foramina filled in, and with whatever of L5 lies on its top sections."""
    midline_x: Floats
    front_y: Floats
    wall_y: Floats
    roof_y: Floats
    """(sections,) each: the midline's column; its rows at the body's front and back, and behind the canal."""
    length_mm: Floats
    """(sections,): how far along the sacrum each section is from the top of the wings."""
    lean: float = 0
    """The columns that the midline moves with each row behind `wall_y`, if the grid is not turned with it."""


def outline_sacrum(volume: Volume, top: SacrumTop, roll_degrees: float) -> Sacrum:
    """The sacrum, on a grid that is turned by `roll_degrees` and further with the pelvis."""
    roll_degrees += top.roll_degrees
    ends_lps_mm = top.canal_lps_mm + np.outer([ABOVE_MM, -BELOW_MM], (0, 0, 1))
    margin_mm = np.array([(FRONT_MM, SIDE_MM), (BACK_MM, SIDE_MM)])
    grid = resample(volume, ends_lps_mm, pixel_mm=PIXEL_MM, margin_mm=margin_mm, roll_degrees=roll_degrees)
    hu = smooth(grid.hu, grid.voxels(0, 0.8))
    canal_zyx = grid.geometry.to_index(top.canal_lps_mm)

    roof_y = _roof(grid, hu, canal_zyx, np.full(len(hu), canal_zyx[2]))
    midline_x = _midline(grid, hu, canal_zyx, roof_y)
    roof_y = _roof(grid, hu, canal_zyx, midline_x)
    steps_mm = np.hypot(np.diff(smooth(roof_y, [4 / grid.section_mm])), grid.section_mm)
    length_mm = np.r_[steps_mm[::-1].cumsum()[::-1], 0] - ABOVE_MM

    between = _between_joints(grid, hu, midline_x, roof_y)
    front_y, back_y = _cortex(grid, np.where(between, hu, np.float32(0)), midline_x, roof_y, length_mm)
    rows = np.arange(hu.shape[1])[:, None]
    mask = between & (rows >= front_y[:, None]) & (rows <= back_y[:, None])
    # Where there is no bone, the two lines run on through soft tissue.
    bone = mask & (hu > BONE_HU)
    mask &= ndimage.grey_closing(bone.any(axis=1, keepdims=True), (1, 1, FORAMEN_MM))
    mask &= dilate(bone, MARROW_MM)
    mask = dilate(erode(mask, 1), 1)

    kept = slice(_tip(grid, mask, midline_x, length_mm), None)
    central = np.abs(np.arange(hu.shape[2]) - midline_x[:, None]) <= 6
    front_of_body_y = (front_y * central).sum(axis=1) / central.sum(axis=1)
    front_of_body_y = np.minimum(front_of_body_y, roof_y - THINNEST_MM)
    wall_y = _back_wall(grid, hu, central, front_of_body_y, roof_y)
    mask = _largest_part((mask & ~outside_view(grid.hu))[kept])
    lines = midline_x[kept], front_of_body_y[kept], wall_y[kept], roof_y[kept]
    return Sacrum(grid.sections(kept), mask, *lines, length_mm[kept])


def _best_lines(evidence: FloatImage, jump_costs: dict[int, float]) -> NDArray[np.intp]:
    """(lines, steps): the position at each step with most (lines, steps, positions) evidence for its cost."""
    jumps, costs = np.array(list(jump_costs)), np.array(list(jump_costs.values()), dtype=np.float32)
    reach, count = int(np.abs(jumps).max()), evidence.shape[2]
    totals = np.full((evidence.shape[1], len(evidence), count + 2 * reach), -np.inf, dtype=np.float32)
    totals[0, :, reach:-reach] = evidence[:, 0]
    before = reach + np.arange(count) - jumps[:, None]
    for step in range(1, len(totals)):
        best = (totals[step - 1][:, before] - costs[:, None]).max(axis=1)
        totals[step, :, reach:-reach] = best + evidence[:, step]
    path, lines = [totals[-1].argmax(axis=1)], np.arange(len(evidence))
    for total in totals[-2::-1]:
        options = path[-1][:, None] - jumps
        path.append(options[lines, (total[lines[:, None], options] - costs).argmax(axis=1)])
    return np.stack(path[::-1], axis=1) - reach


def _best_rows(evidence: FloatImage, jumps: NDArray[np.intp], costs: Floats) -> Floats:
    """The best line through (sections, rows) evidence, given what each jump toward the feet costs."""
    jump_costs = dict(zip(jumps.tolist(), costs, strict=True))
    return _best_lines(evidence[None, ::-1], jump_costs)[0, ::-1].astype(float)


def _densest(hu: FloatImage, first: int, last: int) -> FloatImage:
    """The highest value from `first` to `last` places further along the last axis."""
    size, reach = last - first + 1, max(abs(first), abs(last))
    padded = np.pad(hu, [(0, 0)] * (hu.ndim - 1) + [(reach, reach)], mode="edge")
    rays = np.ascontiguousarray(padded).reshape(-1, padded.shape[-1])
    cv2.dilate(rays, np.ones((1, size), np.uint8), rays, anchor=(0, 0))
    return rays.reshape(padded.shape)[..., reach + first :][..., : hu.shape[-1]]


def _surface_evidence(hu: FloatImage) -> FloatImage:
    """How much each point looks like the first cortex that a ray along the last axis meets."""
    boniness = np.sqrt(ramp(hu, 50, 320) + 0.03)
    edge = _densest(boniness, 1, 2) - _densest(boniness, -2, -2)
    densest_crossed = np.maximum.accumulate(_densest(ramp(hu, 90, 220), -3, -3), axis=-1)
    crossed_mm = np.cumsum(_densest(ramp(hu, 110, 260), -2, -2), axis=-1)
    return edge - 0.6 * densest_crossed - 0.015 * crossed_mm


def _roof(grid: Grid, hu: FloatImage, canal_zyx: Floats, midline_x: Floats) -> Floats:
    """For each section, the row of the sacrum's back, to either side of its median crest."""
    beside_crest = np.rint(midline_x[:, None] + [-10, -8, -6, -4, 4, 6, 8, 10]).astype(int)
    rays = hu[np.arange(len(hu))[:, None], :, beside_crest]
    # The table may be as dense as bone, but it has air beside it.
    by_air = -_densest(-rays, -5, 4) < AIR_BELOW_HU
    evidence = _surface_evidence(np.where(by_air, np.float32(0), rays)[..., ::-1])[..., ::-1]
    evidence = (evidence - 2 * (rays < AIR_BELOW_HU)).mean(axis=1)
    down_mm = (canal_zyx[0] - np.arange(len(hu))[:, None]) * grid.section_mm
    behind_mm = np.arange(hu.shape[1]) - canal_zyx[1]
    evidence[(behind_mm < np.minimum(4 + 0.2 * down_mm, 15)) | (behind_mm > 25 + 2 * np.abs(down_mm))] = -1
    jumps = np.arange(-round(1.2 * grid.section_mm), round(3 * grid.section_mm) + 1)
    costs = 0.08 * (jumps / grid.section_mm - 0.5) ** 2
    return _best_rows(evidence, jumps, costs)


def _midline(grid: Grid, hu: FloatImage, canal_zyx: Floats, roof_y: Floats) -> Floats:
    """For each section, a column of the straight line about which the sacrum is most symmetric."""
    down_mm = (canal_zyx[0] - np.arange(len(hu))) * grid.section_mm
    rows = np.clip(roof_y[:, None] + np.arange(-30, 8, 2), 0, hu.shape[1] - 1).astype(int)
    bone = ramp(hu[np.arange(len(hu))[:, None], rows], 80, 300) * (down_mm < 100)[:, None, None]
    bone = smooth(bone, (0, 1, 1.5))
    shifts, out = np.arange(-25, 26), np.arange(1, 32)
    columns = round(canal_zyx[2]) + shifts[:, None]
    left, right = bone[..., columns + out], bone[..., columns - out]
    symmetry = np.minimum(left, right).sum(axis=(1, 3)) / (np.maximum(left, right).sum(axis=(1, 3)) + 20)
    starts, slopes = np.mgrid[-6:7, -0.2:0.21:0.02].reshape(2, -1, 1)
    lines = np.clip(starts + slopes * down_mm, shifts[0], shifts[-1])
    total = symmetry[np.arange(len(hu)), np.rint(lines - shifts[0]).astype(int)].sum(axis=1)
    return round(canal_zyx[2]) + lines[(total - np.abs(slopes[:, 0])).argmax()]


def _between_joints(grid: Grid, hu: FloatImage, midline_x: Floats, roof_y: Floats) -> Mask:
    """The voxels on the inner side of both ilia."""
    sections, out_mm = np.arange(len(hu))[:, None], np.arange(SIDE_MM)
    tried = slice(*JOINT_RANGE_MM)
    behind_canal_mm = np.arange(hu.shape[1]) - (roof_y[:, None] - 10)
    usual_mm = JOINT_MM - JOINT_SLANT * behind_canal_mm.clip(-60, 40)
    unusual = 0.1 * ((out_mm[tried] - usual_mm[..., None]) / 10) ** 2
    left_mm = np.arange(hu.shape[2]) - midline_x[:, None, None]
    unseen = in_slabs(lambda slab: outside_view(grid.hu[slab]), len(hu))

    def inside_ilium(side: int) -> Mask:
        columns = np.clip(np.rint(midline_x[:, None] + side * out_mm), 0, hu.shape[2] - 1).astype(int)
        rays = hu[sections, :, columns].swapaxes(1, 2).clip(0, 700)
        cut = unseen[sections, :, columns].swapaxes(1, 2)
        # The ilium's inner cortex is the first of two, and the joint is a dark line on its inner side.
        inner_edge = ramp(_densest(rays, 1, 4) - rays, 0, 350)
        joint = ramp(np.minimum(_densest(rays, 1, 5), _densest(rays, -5, -1)) - rays, 0, 150)
        # The edge of the field of view may hide the outer cortex, but only of an ilium right beside it.
        outer_cortex = np.maximum(ramp(_densest(rays, 8, 32), 150, 300), _densest(cut * np.float32(1), 8, 14))
        evidence = (inner_edge + 0.5 * joint) * (0.35 + 0.65 * outer_cortex)
        evidence -= 0.5 * _densest(evidence * (out_mm >= tried.start + 5), -18, -8)
        # Below the joint there is no ilium to follow, and the line would take to the sacrum's own cortex.
        far = ((rays[..., 54:76] > 200) | cut[..., 54:76]).any(axis=2) & (np.abs(behind_canal_mm + 15) < 35)
        evidence *= ramp(far.sum(axis=1), 0, 6)[:, None, None]
        evidence = smooth(evidence[..., tried], (2 / grid.section_mm, 1, 0)) - unusual
        # Toward the back a joint runs inward. A line that turns outward has crossed into the ilium.
        costs = {jump: 0.12 * jump**2 + 0.3 * max(jump, 0) for jump in range(-3, 4)}
        joint_mm = tried.start + _best_lines(evidence, costs)
        joint_mm = ndimage.median_filter(joint_mm, (3, 1), mode="nearest")
        return side * left_mm <= joint_mm[..., None] - CLEAR_OF_ILIUM_MM + 1

    return np.logical_and(*in_threads(inside_ilium, (-1, 1)))


def _cortex(
    grid: Grid, hu: FloatImage, midline_x: Floats, roof_y: Floats, length_mm: Floats
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """(sections, columns) each: the rows of the sacrum's front and back. Both run smoothly past vessels."""
    rays = hu.swapaxes(1, 2)
    out_mm = np.abs(np.arange(hu.shape[2]) - midline_x[:, None])[..., None]
    behind_roof_mm = np.arange(hu.shape[1]) - roof_y[:, None, None]
    # A section cuts the sacrum obliquely, and so more of it, where the sacrum runs back.
    slant = np.clip(-np.gradient(length_mm) / grid.section_mm, 1, 1.8) if len(hu) > 1 else 1
    thickest_mm = (np.interp(length_mm, LENGTHS_MM, THICKEST_MM) * slant)[:, None, None]
    reach_mm = np.interp(length_mm, LENGTHS_MM, WING_REACH_MM)[:, None, None] * ramp(out_mm, 15, 45)
    crest_mm = np.interp(out_mm, (6, 14, 26), (22, 12, 5))
    possible = (behind_roof_mm > -thickest_mm - reach_mm) & (behind_roof_mm < crest_mm)
    rays = np.where(possible, rays, np.float32(0))
    costs = {jump: 0.07 * abs(jump) ** 1.3 for jump in range(-5, 6)}
    # The thin cortex of a body or a wing is easily passed over for the thick cortex on its far side.
    has_canal = (out_mm < 9) & (length_mm < 100)[:, None, None]
    from_front = in_slabs(lambda slab: _surface_evidence(rays[slab]), len(rays))
    front_y = _best_lines(from_front - ~possible - (has_canal & (behind_roof_mm > -8)), costs)
    has_wings = (np.interp(length_mm, (5, 15, 60, 80), (0, 1, 1, 0)))[:, None, None]
    from_behind = (
        in_slabs(lambda slab: _surface_evidence(rays[slab, :, ::-1]), len(rays))[..., ::-1] - ~possible
    )
    from_behind -= 0.04 * has_wings * np.clip(-behind_roof_mm - 12, 0, 25)
    back_y = _best_lines(from_behind - (np.arange(hu.shape[1]) < front_y[..., None]), costs)
    front_y, back_y = ndimage.median_filter(np.stack([front_y, back_y]), (1, 3, 1), mode="nearest")
    past_vessels_y = ndimage.grey_closing(front_y, (1, VESSEL_MM))
    return np.where(out_mm[..., 0] < WING_TIP_SIDE_MM, past_vessels_y, front_y), back_y


def _back_wall(grid: Grid, hu: FloatImage, central: Mask, front_y: Floats, roof_y: Floats) -> Floats:
    """For each section, the row where the body ends and the canal begins."""
    middle_hu = (hu * central[:, None]).sum(axis=2) / central.sum(axis=1, keepdims=True)
    boniness = np.sqrt(ramp(middle_hu, 30, 300) + 0.03)
    share = (np.arange(hu.shape[1]) - front_y[:, None]) / (roof_y - front_y)[:, None]
    evidence = _densest(boniness, -2, -1) - _densest(boniness, 2, 4) - 5 * (share - BODY_SHARE) ** 2
    jumps = np.arange(-round(grid.section_mm), round(4 * grid.section_mm) + 1)
    costs = 0.04 * (jumps / grid.section_mm - 0.7) ** 2
    return np.clip(_best_rows(evidence, jumps, costs), front_y + THINNEST_MM * BODY_SHARE, roof_y)


def _tip(grid: Grid, mask: Mask, midline_x: Floats, length_mm: Floats) -> int:
    """The lowest section of the sacrum."""
    central = np.abs(np.arange(mask.shape[2]) - midline_x[:, None]) < 25
    width_mm = ndimage.median_filter((mask.any(axis=1) & central).sum(axis=1), 3, mode="nearest")
    beyond = ((width_mm < NARROWEST_MM) & (length_mm > 30)) | (length_mm > LONGEST_MM)
    return int(np.flatnonzero(beyond).max(initial=-1)) + 1


def _largest_part(mask: Mask) -> Mask:
    parts = cc3d.connected_components(mask, connectivity=6)
    return mask & (parts == np.bincount(parts[mask], minlength=1).argmax())
