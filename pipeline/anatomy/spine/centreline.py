"""Find the spinal column in a whole scan, coarsely, by following its canal from section to section."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from pipeline.anatomy.spine.canal_filter import PIXEL_MM, score_canal
from pipeline.anatomy.spine.check import LEAST_CONFIDENCE, check_path
from pipeline.anatomy.spine.sacrum_top import UNTRACKED_MM, WING_HEIGHT_MM, SacrumTop, find_sacrum_top
from pipeline.anatomy.spine.scan_limits import SHORTEST_SPINE_MM
from pipeline.anatomy.value import NoSpine
from pipeline.imaging.geometry import Floats
from pipeline.imaging.grid import Grid, corners_lps_mm, resample, runs
from pipeline.imaging.threads import in_slabs
from pipeline.imaging.volume import Mask, Volume

# The arch is open for up to this long at each disc, and the filter does not see the canal there.
OPEN_ARCH_MM = 15
VISIBLE_SCORE = 0.2
# Over this length, such as two removed arches, the canal can be taken to run straight while unseen.
LONGEST_BLIND_MM = 70
# A centreline that leans more than this with no canal in sight has left the spine.
STEEPEST_BLIND = 0.8
# The canal never moves this far to one side while out of sight, and the ilium is further from it than this.
WIDEST_BLIND_MM = 25
# The centreline ends this far below the top of the sacrum's wings, which is at about the bottom of S1.
INTO_SACRUM_MM = 28
# The sacral canal is never in sight for this long, so wings with so much canal below them are something else.
LONGEST_SACRAL_CANAL_MM = 90


@dataclass(frozen=True)
class CentrelineParameters:
    least_canal_score: float = 0.18
    """A section counts toward a path when its score is above this, and against it otherwise."""
    bend_cost: float = 0.12
    """The cost, per mm of height, of a centreline that leans at 45 degrees."""
    steepest: float = 1.3
    """Sideways mm per mm of height: kyphosis and the sacrum lean up to about 50 degrees."""
    jump_cost: float = 4
    """The cost of any sideways jump across missing slices. A centimetre of clear canal outweighs it."""
    tries: int = 4
    """How many paths are tried: both hips or thighs may score above the spine."""
    upright_degrees: float = 20
    """The grid is turned only for a patient who is rolled further than this."""
    surroundings_mm: float = 80
    """To either side of the canal: well past the longest transverse process."""


@dataclass(frozen=True, eq=False)
class Centreline:
    grid: Grid
    """The canal's surroundings, coarsely, out to the ribs and pelvis."""
    index_zyx: Floats
    """The canal's centre on each section of `grid`."""
    canal_score: Floats
    """How much each point looks like a canal, from 0 to 1; 0 in a gap."""
    roll_degrees: float
    """How far `grid` is turned with the patient."""
    sacrum: SacrumTop | None
    """None unless the centreline reaches the sacrum. It then ends in the sacral canal, behind S1 or S2."""

    @property
    def followed(self) -> Mask:
        """(sections,): False in a gap, and where the centreline goes far without sight of the canal."""
        followed = self.grid.real.copy()
        for blind in runs(self.canal_score < VISIBLE_SCORE):
            length_mm = self.grid.real[blind].sum() * self.grid.section_mm
            aside_mm = np.linalg.norm(np.ptp(self.index_zyx[blind, 1:], axis=0)) * self.grid.pixel_mm
            if length_mm > LONGEST_BLIND_MM or OPEN_ARCH_MM < length_mm < aside_mm / STEEPEST_BLIND:
                followed[blind] = False
        return followed


@dataclass(frozen=True, eq=False)
class _Path:
    lps_mm: Floats
    canal_score: Floats
    confidence: float
    roll_degrees: float


def find_centreline(volume: Volume, parameters: CentrelineParameters = CentrelineParameters()) -> Centreline:
    """The path through the scan that looks most like a spinal canal. Raises `NoSpine` if none does."""
    coarse = partial(resample, volume, pixel_mm=PIXEL_MM, average=False)

    def around(points_lps_mm: Floats, roll_degrees: float) -> Grid:
        margin_mm = np.array([56, parameters.surroundings_mm])
        return coarse(points_lps_mm, margin_mm=margin_mm, roll_degrees=roll_degrees)

    path = _follow(coarse(corners_lps_mm(volume)), parameters)
    roll_degrees = 0.0
    if abs(path.roll_degrees) > parameters.upright_degrees and path.confidence > LEAST_CONFIDENCE / 2:
        # The filter finds a rolled canal, but not its centre. If the roll is real, turning does better.
        turned = _follow(around(path.lps_mm, path.roll_degrees), parameters)
        if turned.confidence > path.confidence and abs(turned.roll_degrees) <= parameters.upright_degrees:
            path, roll_degrees = turned, path.roll_degrees + turned.roll_degrees
    below_lps_mm = path.lps_mm[0] - (0, 0, UNTRACKED_MM + WING_HEIGHT_MM)
    grid = around(np.vstack([below_lps_mm, path.lps_mm]), roll_degrees)
    sacrum = find_sacrum_top(grid, grid.geometry.to_index(path.lps_mm).round(6))
    if sacrum and _canal_below_mm(path, sacrum, grid) > LONGEST_SACRAL_CANAL_MM:
        sacrum = None
    if sacrum:
        path = _ended_in_sacrum(path, sacrum, grid)
    if sacrum or len(grid.hu) != len(path.lps_mm):
        grid = around(path.lps_mm, roll_degrees)
    centres = grid.geometry.to_index(path.lps_mm).round(6)
    # Each side of a gap is smoothed alone, since the patient may have moved between them.
    for run in runs(grid.real):
        centres[run, 1:] = ndimage.gaussian_filter1d(centres[run, 1:], 4 / grid.section_mm, 0, mode="nearest")
    centreline = Centreline(grid, centres, path.canal_score, roll_degrees, sacrum)
    if path.confidence < LEAST_CONFIDENCE or centreline.followed.sum() * grid.section_mm < SHORTEST_SPINE_MM:
        doubt = ", which holds no air or fat and so may not be in Hounsfield units"
        raise NoSpine(f"no spine was found in the scan{'' if volume.holds_air_or_fat else doubt}")
    return centreline


def _canal_below_mm(path: _Path, sacrum: SacrumTop, grid: Grid) -> float:
    """For how long the path sees a canal straight below the top of the sacrum."""
    offsets = grid.geometry.to_index(path.lps_mm) - grid.geometry.to_index(sacrum.canal_lps_mm)
    below = (offsets[:, 0] < 0) & (np.abs(offsets[:, 2]) * grid.pixel_mm < WIDEST_BLIND_MM)
    return float((below & (path.canal_score >= VISIBLE_SCORE)).sum() * grid.section_mm)


def _ended_in_sacrum(path: _Path, sacrum: SacrumTop, grid: Grid) -> _Path:
    """The path, with its lower end led down the sacral canal. The filter takes fatty wings for canal."""
    index_zyx, top_zyx = grid.geometry.to_index(path.lps_mm), grid.geometry.to_index(sacrum.canal_lps_mm)
    top = round(top_zyx[0])
    down = np.arange(min(round(INTO_SACRUM_MM / grid.section_mm), top), -1, -1)
    sacral_lps_mm = sacrum.canal_lps_mm + np.outer(down * grid.section_mm, sacrum.canal_step_lps_mm)
    # The path may have begun to stray a little above the wings.
    kept = index_zyx[:, 0] > top + 8 / grid.section_mm
    kept[-1] |= index_zyx[-1, 0] > top + 0.5
    known_zyx = np.vstack([grid.geometry.to_index(sacral_lps_mm), index_zyx[kept]])
    sections = np.arange(top - down[0], round(known_zyx[-1, 0]) + 1)
    led_zyx = np.stack([np.interp(sections, known_zyx[:, 0], column) for column in known_zyx.T], axis=1)
    canal_score = np.r_[np.full(len(sections) - kept.sum(), VISIBLE_SCORE), path.canal_score[kept]]
    return replace(path, lps_mm=grid.geometry.to_lps(led_zyx), canal_score=canal_score * grid.real[sections])


def _follow(grid: Grid, parameters: CentrelineParameters) -> _Path:
    """The best path that passes for a spine, or else the last one tried."""
    canal_score = in_slabs(lambda slab: score_canal(grid.hu[slab]), len(grid.hu))
    canal_score[~grid.real] = 0

    for _ in range(parameters.tries):
        path = _best_path(canal_score, grid, parameters)
        path = _to_the_ends(path[_trim(path, canal_score[tuple(path.T)] / 255, grid)], grid)
        along = canal_score[tuple(path.T)] / 255
        confidence, roll_degrees = check_path(grid, path, along)
        # A spine runs on out of the scan, so a short centreline in a longer scan is in doubt.
        share = grid.real[path[:, 0]].sum() / min(grid.real.sum(), 80 / grid.section_mm)
        confidence *= float(np.interp(share, [0.3, 0.9], [0.5, 1]))
        if confidence >= LEAST_CONFIDENCE or not along.any():
            break
        # A long hip or thigh can outscore a short spine.
        reach = round(20 / grid.pixel_mm)
        for z, y, x in path:
            canal_score[z, max(y - reach, 0) : y + reach, max(x - reach, 0) : x + reach] = 0
    return _Path(grid.geometry.to_lps(path), along, confidence, roll_degrees)


def _trim(path: NDArray[np.intp], canal_score: Floats, grid: Grid) -> slice:
    """The path without any end that has crossed over to something else, as from the sacrum to the ilium."""
    in_sight = np.ones(len(path), dtype=bool)
    for blind in runs(canal_score < VISIBLE_SCORE):
        in_sight[blind] = (blind.stop - blind.start) * grid.section_mm < OPEN_ARCH_MM
    pieces = runs(in_sight)
    if len(pieces) <= 1:
        return pieces[0] if pieces else slice(None)
    checked = [(check_path(grid, path[at], canal_score[at])[0], at) for at in pieces]
    passed = [(confidence, at) for confidence, at in checked if confidence >= LEAST_CONFIDENCE]
    if not passed:
        return slice(None)

    # The pieces that passed, joined wherever the path does not cross sideways between them.
    stretches = passed[:1]
    for confidence, upper in passed[1:]:
        best, lower = stretches[-1]
        if _crosses_sideways(path[lower.stop - 1 : upper.start + 1], grid):
            stretches.append((confidence, upper))
        else:
            stretches[-1] = (max(best, confidence), slice(lower.start, upper.stop))
    # A few sections of a hip can look more like a spine than the spine does, so length counts too.
    return max(stretches, key=lambda stretch: stretch[0] * (stretch[1].stop - stretch[1].start))[1]


def _crosses_sideways(blind: NDArray[np.intp], grid: Grid) -> bool:
    """Whether a path moves further to one side than a canal could. In a gap, the patient may have moved."""
    aside_mm = abs(blind[-1, 2] - blind[0, 2]) * grid.pixel_mm
    widest_mm = max(WIDEST_BLIND_MM, STEEPEST_BLIND * len(blind) * grid.section_mm)
    return bool(aside_mm > widest_mm and grid.real[blind[:, 0]].all())


def _best_path(
    canal_score: NDArray[np.uint8], grid: Grid, parameters: CentrelineParameters
) -> NDArray[np.intp]:
    """The run of one pixel per section, of any length, with the highest score after the cost of bending."""
    gain = canal_score * np.float32(grid.section_mm / 255)
    gain -= np.float32(parameters.least_canal_score * grid.section_mm) * grid.real[:, None, None]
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
    padded = np.pad(gain[0], reach, constant_values=-np.inf)
    for z in range(path[0][0] - 1, -1, -1):
        y, x = path[-1][1:]
        padded[reach:-reach, reach:-reach] = gain[z]
        window = padded[y : y + len(cost), x : x + len(cost)] - cost[:, None] - cost
        jump = -np.inf if grid.real[z + 1] else gain[z].max() - parameters.jump_cost
        if max(window.max(), jump) <= 0:
            break
        if jump > window.max():
            path.append(np.r_[z, np.unravel_index(gain[z].argmax(), gain[z].shape)])
        else:
            step_y, step_x = np.unravel_index(window.argmax(), window.shape)
            path.append(np.array([z, y - reach + step_y, x - reach + step_x]))
    return np.array(path[::-1])


def _to_the_ends(path: NDArray[np.intp], grid: Grid) -> NDArray[np.intp]:
    """Extend a path that stops just short of an end of the scan to that end."""
    short = np.array([path[0, 0], len(grid.hu) - 1 - path[-1, 0]])
    below, above = np.where(short * grid.section_mm <= OPEN_ARCH_MM, short, 0)
    longer = np.pad(path, ((below, above), (0, 0)), mode="edge")
    longer[:, 0] = np.arange(len(longer)) + path[0, 0] - below
    return longer
