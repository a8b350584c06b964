"""Join the sacrum to the spine above it: one grid, one mask, one axis and one list of vertebrae."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from pipeline.anatomy.levels.naming import REGIONS
from pipeline.anatomy.levels.vertebrae import HALF_DISC_MM, Vertebrae, find_axis
from pipeline.anatomy.sacrum.outline import BONE_HU, Sacrum, outline_sacrum
from pipeline.anatomy.sacrum.segments import SEGMENTS, find_sacral_junctions
from pipeline.anatomy.spine.bodies import DIRECTIONS_YX, RADII_MM, Bodies, depth_in_rings
from pipeline.anatomy.spine.canal import Spine
from pipeline.anatomy.spine.column import SpinalColumn
from pipeline.anatomy.spine.sacrum_top import SacrumTop
from pipeline.anatomy.value import Axis
from pipeline.imaging.filters import dilate, erode, smooth
from pipeline.imaging.geometry import Floats
from pipeline.imaging.grid import Grid, resample
from pipeline.imaging.sampling import sample_planes
from pipeline.imaging.volume import Mask, Volume

# The grid reaches this far beyond the sacrum, so that a view of a wing's edge shows the ilium too.
MARGIN_MM = 14
# The rest were set by eye on the public scans.
# Over these lengths along the sacrum, its own outline takes over from the rings and the centreline.
TAKES_OVER_MM = (4, 20)
# By the length along the sacrum: how far from the midline the body ends, and the foramina beside it.
LENGTHS_MM, BODY_SIDE_MM, FORAMINA_SIDE_MM = (10, 30, 55, 100), (25, 18, 13, 10), (30, 28, 25, 19)
CANAL_SIDE_MM = (14, 11, 8, 5)
# Further along than this, the sacrum is too thin to have much marrow.
MARROW_ENDS_MM = 80
# The wings rise this far above the plane of the endplate of S1. There they lie this far from the midline.
WINGS_RISE_MM, RISEN_WINGS_SIDE_MM = 12, 36
# The arch of S1 begins at this length along the sacrum. Above there, what lies behind the canal is L5's.
ARCH_BEGINS_MM = 2
# The disc above S1 lies within this of its endplate.
ENDPLATE_WITHIN_MM = 16
# An endplate this far below the disc above S1 is a line in its marrow. Further down, it is the next junction.
INSIDE_S1_MM = (11, 25)


def add_sacrum(volume: Volume, spine: Spine, vertebrae: Vertebrae) -> tuple[Spine, Vertebrae, Mask, Mask]:
    """The spine and its vertebrae down to the sacrum's tip, and the masks of the sacrum and of its wings."""
    centreline = spine.column.centreline
    if (top := centreline.sacrum) is None:
        return spine, vertebrae, np.zeros_like(spine.mask), np.zeros_like(spine.mask)
    top = _under_counted_disc(top, spine.grid, vertebrae)
    sacrum = outline_sacrum(volume, top, centreline.roll_degrees)
    grid = _grid_around(volume, spine, sacrum)
    sacrum = _moved_onto(grid, sacrum)
    whole = _joined(grid, spine, sacrum)
    vertebrae = _with_sacral_vertebrae(vertebrae, spine.grid, whole, top)
    return whole, vertebrae, *_sacral_parts(whole, sacrum, top)


def _under_counted_disc(top: SacrumTop, grid: Grid, vertebrae: Vertebrae) -> SacrumTop:
    """The top of the sacrum, with an endplate that was found inside S1 moved up to the disc above S1."""
    if "S1" not in vertebrae.levels[:-1]:
        return top
    disc_mm = vertebrae.axis.points_zyx_mm[int(vertebrae.discs_mm[vertebrae.levels.index("S1")])]
    above_mm = (
        grid.geometry.to_lps(disc_mm / grid.geometry.spacing_zyx_mm) - top.endplate_lps_mm
    ) @ top.up_lps
    if not INSIDE_S1_MM[0] < above_mm < INSIDE_S1_MM[1]:
        return top
    return replace(top, endplate_lps_mm=top.endplate_lps_mm + (above_mm - HALF_DISC_MM) * top.up_lps)


def _grid_around(volume: Volume, spine: Spine, sacrum: Sacrum) -> Grid:
    """A grid that holds the spine's box and the sacrum. The voxels of that box coincide with its own."""
    box_lps_mm = spine.grid.geometry.to_lps([(0, 0, 0), np.array(spine.mask.shape) - 1])
    pixels_yx = np.vstack([np.argwhere(sacrum.mask.any(axis=0)), (sacrum.wall_y[0], sacrum.midline_x[0])])
    around_yx = (pixels_yx[:, None] + MARGIN_MM * np.r_[np.eye(2), -np.eye(2)]).reshape(-1, 2)
    points_lps_mm = np.vstack([box_lps_mm, sacrum.grid.geometry.to_lps(np.pad(around_yx, ((0, 0), (1, 0))))])
    roll_degrees = spine.column.centreline.roll_degrees
    return resample(volume, points_lps_mm, pixel_mm=spine.grid.pixel_mm, roll_degrees=roll_degrees)


def _corner(grid: Grid, other: Grid) -> NDArray[np.intp]:
    """The index on `grid` of the first voxel of `other`."""
    return np.rint(grid.geometry.to_index(other.geometry.positions_lps_mm[0])).astype(np.intp)


def _pasted(image: NDArray, corner: NDArray[np.intp], shape: tuple[int, ...], fill: float = 0) -> NDArray:
    """An image of some shape that holds as much of `image` as fits, starting at `corner`."""
    pasted = np.full(shape, fill, dtype=image.dtype)
    low, high = np.maximum(corner, 0), np.minimum(corner + image.shape, shape)
    pasted[tuple(map(slice, low, high))] = image[tuple(map(slice, low - corner, high - corner))]
    return pasted


def _moved_onto(grid: Grid, sacrum: Sacrum) -> Sacrum:
    """The sacrum on the lowest sections of `grid`. Below its tip, its lines run straight on."""
    own, first = sacrum.grid.geometry, _corner(grid, sacrum.grid)[0]
    lowest = grid.sections(slice(first + len(sacrum.mask)))
    same = (np.arange(len(lowest.hu)) - first).clip(0)
    front, wall, roof = (
        grid.geometry.to_index(own.to_lps(np.c_[same, rows_y[same], sacrum.midline_x[same]]))
        for rows_y in (sacrum.front_y, sacrum.wall_y, sacrum.roof_y)
    )
    firsts_zyx = own.to_index(lowest.geometry.positions_lps_mm[first:]) + np.array([0, 1, 1])
    padded = np.pad(sacrum.mask, ((0, 0), (1, 1), (1, 1))).astype(np.float32)
    mask = np.zeros(lowest.hu.shape, dtype=bool)
    mask[first:] = sample_planes(padded, firsts_zyx, grid.geometry.steps_on(own), mask[0].shape) > 0.5
    down, across = own.steps_on(grid.geometry)[0]
    length_mm = sacrum.length_mm[same]
    return Sacrum(lowest, mask, wall[:, 2], front[:, 1], wall[:, 1], roof[:, 1], length_mm, across / down)


def _on_midline(sacrum: Sacrum, rows_y: Floats) -> Floats:
    """(sections, 2): the midline's point in a row of each section."""
    return np.c_[rows_y, sacrum.midline_x + sacrum.lean * (rows_y - sacrum.wall_y)]


def _side_mm(sacrum: Sacrum) -> Floats:
    """How far from the midline each voxel is."""
    behind_wall = np.arange(sacrum.mask.shape[1]) - sacrum.wall_y[:, None]
    midline_x = sacrum.midline_x[:, None] + sacrum.lean * behind_wall
    return np.abs(np.arange(sacrum.mask.shape[2]) - midline_x[..., None]) / np.hypot(1, sacrum.lean)


def _beyond(sacrum: Sacrum, sides_mm: tuple[int, ...]) -> Mask:
    """The voxels further from the midline than a distance given by `LENGTHS_MM`."""
    return _side_mm(sacrum) > np.interp(sacrum.length_mm, LENGTHS_MM, sides_mm)[:, None, None]


def _joined(grid: Grid, spine: Spine, sacrum: Sacrum) -> Spine:
    corner, low = _corner(grid, spine.grid), slice(len(sacrum.mask))
    same = (np.arange(len(grid.hu)) - corner[0]).clip(0)
    share = np.interp(sacrum.length_mm, TAKES_OVER_MM, (0, 1))
    share[: corner[0]] = 1

    def blended(above: Floats, sacral: Floats) -> Floats:
        values = above[same].astype(float)
        values[low] += share[:, None] * (smooth(sacral, [3 / grid.section_mm]) - values[low])
        return values

    half_depth_mm = (sacrum.wall_y - sacrum.front_y) / 2
    half_axes_mm = np.c_[half_depth_mm, np.interp(sacrum.length_mm, LENGTHS_MM, BODY_SIDE_MM)]
    # A sacral body is squarer than an ellipse.
    radii_mm = 1 / np.linalg.norm(DIRECTIONS_YX / half_axes_mm[:, None], ord=3, axis=2)
    radii_mm = blended(spine.bodies.radii_mm, radii_mm)
    body_yx = _on_midline(sacrum, sacrum.front_y + half_depth_mm)
    body_yx = blended(spine.bodies.centre_yx + corner[1:], body_yx)
    canal_yx = _on_midline(sacrum, 0.6 * sacrum.wall_y + 0.4 * sacrum.roof_y)
    canal_yx = blended(spine.column.canal_yx + corner[1:], canal_yx)
    depth_mm = _pasted(spine.bodies.depth_mm, corner, grid.hu.shape, -RADII_MM[-1])
    depth_mm[low] = depth_in_rings(sacrum.grid, body_yx[low], radii_mm[low])

    bone, mask, canal, smooth_hu = (
        _pasted(each, corner, grid.hu.shape)
        for each in (spine.column.bone, spine.mask, spine.canal, spine.column.smooth_hu)
    )
    smooth_hu[low] = smooth(sacrum.grid.hu, grid.voxels(0, 0.8))
    dense, in_body = smooth_hu[low] > BONE_HU, depth_mm[low] > -0.5
    rows = np.arange(grid.hu.shape[1])[:, None]
    behind_body = (rows > sacrum.wall_y[:, None, None]) & (rows < sacrum.roof_y[:, None, None])
    behind_body = behind_body & ~_beyond(sacrum, CANAL_SIDE_MM)
    sacral_canal = dilate(erode(behind_body & ~dense, 2), 2)
    taken_over = (share == 1)[:, None, None]
    canal[low] = np.where(taken_over, sacral_canal, canal[low]) & ~in_body
    # Above the wings the outline also spans the soft tissue between L5 and the ilia.
    outlined = sacrum.mask & ((sacrum.length_mm > 0)[:, None, None] | erode(dilate(dense, 2), 2))
    # There the iliac vessels lie beside the front of the body, and no wing does.
    before_wings = (rows < body_yx[low, :1, None] - 6) & (sacrum.length_mm < TAKES_OVER_MM[0])[:, None, None]
    outlined &= ~before_wings | in_body
    # The outline may pass over a thin roof, or over a body with no cortex to be seen.
    outlined |= dense & dilate(behind_body, 3)
    outlined |= in_body & (sacrum.length_mm < MARROW_ENDS_MM)[:, None, None]
    # Beside the wings, what was grown from the canal may be ilium.
    grown = mask[low] & ~taken_over & ((sacrum.length_mm < 0)[:, None, None] | ~_beyond(sacrum, BODY_SIDE_MM))
    mask[low] = dilate(erode((outlined | grown) & ~canal[low], 1), 1) & sacrum.grid.real[:, None, None]
    column = SpinalColumn(grid, smooth_hu, canal_yx, bone, spine.column.centreline)
    return Spine(column, Bodies(body_yx, radii_mm, depth_mm), mask, canal)


def _sacral_parts(spine: Spine, sacrum: Sacrum, top: SacrumTop) -> tuple[Mask, Mask]:
    """The part of the spine's mask that is sacrum, and the part of that which is wing."""
    geometry, low = spine.grid.geometry, slice(len(sacrum.mask))
    rows, columns = np.arange(spine.mask.shape[1])[:, None], np.arange(spine.mask.shape[2])
    steps = np.stack([geometry.row_step_lps_mm, geometry.column_step_lps_mm]) @ top.up_lps
    corners_mm = (geometry.positions_lps_mm[low] - top.endplate_lps_mm) @ top.up_lps
    above_endplate_mm = corners_mm[:, None, None] + rows * steps[0] + columns * steps[1]
    whole, wings = np.zeros_like(spine.mask), np.zeros_like(spine.mask)
    below = (above_endplate_mm < 0) & (sacrum.length_mm > ARCH_BEGINS_MM)[:, None, None]
    risen = (above_endplate_mm < WINGS_RISE_MM) & (_side_mm(sacrum) > RISEN_WINGS_SIDE_MM)
    whole[low] = spine.mask[low] & (below | risen)
    wings[low] = whole[low] & _beyond(sacrum, FORAMINA_SIDE_MM)
    return whole, wings


def _along_mm(axis: Axis, point_zyx_mm: Floats) -> float:
    return float(np.linalg.norm(axis.points_zyx_mm - point_zyx_mm, axis=1).argmin())


def _with_sacral_vertebrae(vertebrae: Vertebrae, counted_on: Grid, spine: Spine, top: SacrumTop) -> Vertebrae:
    """The vertebrae on the longer axis. What the count saw below S1 gives way to the sacral segments."""
    grid, axis, old = spine.grid, find_axis(spine), vertebrae.axis
    heights_mm = np.interp(vertebrae.discs_mm, np.arange(len(old.up)), old.points_zyx_mm[:, 0])
    heights_mm += _corner(grid, counted_on)[0] * grid.section_mm
    discs_mm = np.interp(heights_mm, axis.points_zyx_mm[:, 0], np.arange(len(axis.up)))
    endplate_mm = _along_mm(axis, grid.geometry.to_index(top.endplate_lps_mm) * grid.geometry.spacing_zyx_mm)
    first = int(np.searchsorted(discs_mm, endplate_mm - ENDPLATE_WITHIN_MM))
    # The junction of S1 and S2 may lie that near too. The disc is then the nearer of the two.
    if len(near := np.abs(discs_mm[first : first + 2] - endplate_mm)) == 2 and near[1] < near[0]:
        first += 1
    discs_mm, levels, regions = discs_mm[first:], vertebrae.levels[first:], vertebrae.regions[first:]
    if len(discs_mm) and discs_mm[0] < endplate_mm + ENDPLATE_WITHIN_MM:
        regions = (regions[0] or "sacral", *regions[1:])
        below_mm = find_sacral_junctions(grid, axis, discs_mm[0])
    else:
        below_mm = np.array([endplate_mm] if endplate_mm > 0 else [])
    names = SEGMENTS[len(below_mm) : 0 : -1] if levels[0] == "S1" else (None,) * len(below_mm)
    discs_mm, levels = np.r_[below_mm, discs_mm], (*names, *levels)
    regions = (REGIONS["S"],) * len(below_mm) + regions
    followed = spine.column.followed[axis.sections(grid)]
    count = replace(vertebrae.count, discs_mm=discs_mm)
    return replace(vertebrae, axis=axis, followed=followed, count=count, levels=levels, regions=regions)
