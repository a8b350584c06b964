"""Find the spinal column in a whole scan, coarsely, by following its canal from section to section."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage

from pipeline.geometry import Floats
from pipeline.grid import Grid, Image, corners_lps_mm, resample
from pipeline.volume import Volume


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


@dataclass(frozen=True, eq=False)
class Track:
    grid: Grid
    """The whole scan, coarsely."""
    index_zyx: Floats
    """The canal's centre on consecutive sections of `grid`."""
    likeness: Floats
    """How much each point looks like a canal, from 0 to 1."""


def track_canal(volume: Volume, parameters: TrackingParameters = TrackingParameters()) -> Track:
    """The path through the scan that looks most like a spinal canal, however little that is."""
    grid = resample(volume, corners_lps_mm(volume), pixel_mm=parameters.pixel_mm, average=False)
    likeness = np.concatenate(
        [_canal_likeness(grid.hu[z : z + 16], grid.pixel_mm) for z in range(0, len(grid.hu), 16)]
    )
    gain = (likeness - np.float32(parameters.least_likeness)) * np.float32(grid.section_mm)
    gain[~grid.real] = 0
    path = _best_path(gain, grid, parameters)
    centres = path.astype(float)
    centres[:, 1:] = ndimage.gaussian_filter1d(centres[:, 1:], 4 / grid.section_mm, axis=0, mode="nearest")
    return Track(grid, centres, likeness[tuple(path.T)].astype(float))


def _canal_likeness(hu: Image, pixel_mm: float) -> Image:
    """A matched filter for a disc of soft tissue with a body in front of it and an arch behind it."""
    reach = round(30 / pixel_mm)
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
        gain[z] += np.maximum(best, 0)

    path = [np.array(np.unravel_index(gain.argmax(), gain.shape))]
    for z in range(path[0][0] - 1, -1, -1):
        y, x = path[-1][1:]
        window = np.pad(gain[z], reach, constant_values=-np.inf)[y : y + len(cost), x : x + len(cost)]
        window = window - cost[:, None] - cost
        if window.max() <= 0:
            break
        path.append(np.r_[z, np.array(np.unravel_index(window.argmax(), window.shape)) + (y, x) - reach])
    return np.array(path[::-1])
