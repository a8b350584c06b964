"""Find the spinal column in a whole scan, coarsely, by following its canal from section to section."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from scipy import ndimage

from pipeline.geometry import Floats
from pipeline.grid import Grid, Image, corners_lps_mm, resample, runs
from pipeline.volume import Mask, Volume

# The filter for the canal looks this far from its centre.
REACH_MM = 26
LEAST_SIGHT = 0.2
# The canal bends too little in this length to leave a straight track: two arches removed, say.
LONGEST_BLIND_MM = 70


@dataclass(frozen=True)
class TrackingParameters:
    pixel_mm: float = 2.0
    """The canal is at least 12 mm across, so this is fine enough to find it."""
    least_likeness: float = 0.18
    """A section adds to the track when it looks more like a canal than this, and costs it otherwise."""
    bend_cost: float = 0.12
    """The cost, per mm of height, of a track that leans at 45 degrees."""
    steepest: float = 1.3
    """Sideways mm per mm of height: kyphosis and the sacrum lean up to about 50 degrees."""
    jump_cost: float = 4
    """The cost of moving any distance in a gap, which a centimetre of clear canal beyond it repays."""
    end_mm: float = 15
    """The arch is open for up to this long at each disc, so a scan may end there with no canal in sight."""
    surroundings_mm: float = 80
    """To either side of the canal: well past the longest transverse process."""


@dataclass(frozen=True, eq=False)
class Track:
    grid: Grid
    """The canal's surroundings, coarsely, out to the ribs and pelvis."""
    index_zyx: Floats
    """The canal's centre on each section of `grid`."""
    likeness: Floats
    """How much each point looks like a canal, from 0 to 1; 0 in a gap."""
    roll_degrees: float = 0
    """How far `grid` is turned with the patient."""

    @property
    def followed(self) -> Mask:
        """(sections,): False in a gap, and where the track crosses a long way without sight of the canal."""
        followed = self.grid.real.copy()
        for blind in runs(self.likeness < LEAST_SIGHT):
            if self.grid.real[blind].sum() * self.grid.section_mm > LONGEST_BLIND_MM:
                followed[blind] = False
        return followed


def track_canal(volume: Volume, parameters: TrackingParameters = TrackingParameters()) -> Track:
    """The path through the scan that looks most like a spinal canal, however little that is."""
    roll_degrees = 0.0
    canal_lps_mm = _follow(volume, roll_degrees, parameters)
    grid = resample(
        volume,
        canal_lps_mm,
        pixel_mm=parameters.pixel_mm,
        margin_mm=np.array([56, parameters.surroundings_mm]),
        average=False,
        roll_degrees=roll_degrees,
    )
    centres = grid.geometry.to_index(canal_lps_mm).round()
    likeness = _likeness_along(grid, centres.astype(int)) * grid.real
    # Each side of a gap is smoothed alone, since the patient may have moved between them.
    for run in runs(grid.real):
        centres[run, 1:] = ndimage.gaussian_filter1d(
            centres[run, 1:], 4 / grid.section_mm, axis=0, mode="nearest"
        )
    return Track(grid, centres, likeness, roll_degrees)


def _follow(volume: Volume, roll_degrees: float, parameters: TrackingParameters) -> Floats:
    """The best path, in patient coordinates. It needs one coarse copy of the scan, which it overwrites."""
    grid = resample(
        volume, corners_lps_mm(volume), pixel_mm=parameters.pixel_mm, average=False, roll_degrees=roll_degrees
    )
    gain = grid.hu
    for z in range(0, len(gain), 16):
        gain[z : z + 16] = _canal_likeness(gain[z : z + 16], grid.pixel_mm)
    gain -= parameters.least_likeness
    gain *= np.float32(grid.section_mm) * grid.real[:, None, None]
    return grid.geometry.to_lps(_best_path(gain, grid, parameters))


def _likeness_along(grid: Grid, path_zyx: NDArray[np.intp]) -> Floats:
    reach = round(REACH_MM / grid.pixel_mm)
    patches = np.stack(
        [grid.hu[z, y - reach : y + reach + 1, x - reach : x + reach + 1] for z, y, x in path_zyx]
    )
    return _canal_likeness(patches, grid.pixel_mm)[:, reach, reach].astype(float)


def _canal_likeness(hu: Image, pixel_mm: float) -> Image:
    """A matched filter for a disc of soft tissue with a body in front of it and an arch behind it."""
    reach = round(REACH_MM / pixel_mm)
    padded = F.pad(torch.from_numpy(hu), (reach,) * 4, value=-1000)
    rows, columns = hu.shape[1:]

    def over(
        image: torch.Tensor, y_mm: tuple[int, int], x_mm: tuple[int, int], join: Callable
    ) -> torch.Tensor:
        """The sum or the maximum over a rectangle placed relative to each pixel."""
        y, x = (range(reach + round(a / pixel_mm), reach + round(b / pixel_mm) + 1) for a, b in (y_mm, x_mm))
        down = image[:, y[0] : y[0] + rows].clone()
        for at in y[1:]:
            join(down, image[:, at : at + rows], out=down)
        across = down[:, :, x[0] : x[0] + columns].clone()
        for at in x[1:]:
            join(across, down[:, :, at : at + columns], out=across)
        return across / (len(y) * len(x)) if join is torch.add else across

    def ramp(low_hu: float, high_hu: float) -> torch.Tensor:
        return ((padded - low_hu) / (high_hu - low_hu)).clamp_(0, 1)

    soft = over(ramp(-200, -80) * ramp(200, 90), (-4, 4), (-4, 4), torch.add)
    body = over(ramp(40, 140), (-26, -12), (-8, 8), torch.add)
    bone = ramp(120, 320)
    wall = over(bone, (-14, -6), (-4, 4), torch.maximum)
    arch = torch.minimum(
        over(bone, (6, 16), (-12, -4), torch.maximum), over(bone, (6, 16), (4, 12), torch.maximum)
    )
    sides = torch.minimum(
        over(bone, (-4, 4), (-18, -8), torch.maximum), over(bone, (-4, 4), (8, 18), torch.maximum)
    )
    return (soft**3 * body * (0.5 + 0.5 * wall) * arch * (0.6 + 0.4 * sides)).numpy()


def _best_path(gain: Image, grid: Grid, parameters: TrackingParameters) -> np.ndarray:
    """The run of one pixel per section, of any length, with the most gain less bending. Overwrites `gain`."""
    reach = int(np.ceil(parameters.steepest * grid.section_mm / grid.pixel_mm))
    slopes = np.arange(-reach, reach + 1) * grid.pixel_mm / grid.section_mm
    cost = (parameters.bend_cost * grid.section_mm * slopes**2).astype(np.float32)
    for z in range(1, len(gain)):
        best = gain[z - 1]
        for _ in range(2):  # the cost is separable: rows, then columns
            before, best = best, best.copy()
            for shift in range(1, reach + 1):
                np.maximum(best[shift:], before[:-shift] - cost[reach + shift], out=best[shift:])
                np.maximum(best[:-shift], before[shift:] - cost[reach + shift], out=best[:-shift])
            best = best.T
        if not grid.real[z]:
            best = np.maximum(best, best.max() - parameters.jump_cost)
        gain[z] += np.maximum(best, 0)

    path = [np.array(np.unravel_index(gain.argmax(), gain.shape))]
    for z in range(path[0][0] - 1, -1, -1):
        y, x = path[-1][1:]
        window = np.pad(gain[z], reach, constant_values=-np.inf)[y : y + len(cost), x : x + len(cost)]
        window = window - cost[:, None] - cost
        jump = -np.inf if grid.real[z + 1] else gain[z].max() - parameters.jump_cost
        if max(window.max(), jump) <= 0:
            break
        if jump > window.max():
            path.append(np.r_[z, np.unravel_index(gain[z].argmax(), gain[z].shape)])
        else:
            path.append(np.r_[z, np.array(np.unravel_index(window.argmax(), window.shape)) + (y, x) - reach])
    return _to_the_ends(np.array(path[::-1]), grid, parameters.end_mm)


def _to_the_ends(path: NDArray[np.intp], grid: Grid, within_mm: float) -> NDArray[np.intp]:
    """Carry the path straight on to an end of the scan that it stops just short of."""
    short = np.array([path[0, 0], len(grid.hu) - 1 - path[-1, 0]])
    below, above = np.where(short * grid.section_mm <= within_mm, short, 0)
    longer = np.pad(path, ((below, above), (0, 0)), mode="edge")
    longer[:, 0] = np.arange(len(longer)) + path[0, 0] - below
    return longer
