"""Where in the prior each bone may lie, going by the two spines' looks alone and not by their levels.

Both spines are straightened along their canals, and each stretch of one is slid along the other.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from pipeline.comparison.pair import Pair
from pipeline.findings import Findings, Registration
from pipeline.imaging.filters import smooth
from pipeline.imaging.geometry import Floats
from pipeline.imaging.grid import Grid
from pipeline.imaging.sampling import sample_oblique
from pipeline.imaging.volume import FloatImage

STEP_MM, PLANE_PIXELS = 2.5, 32
# The planes are centred this far in front of the canal, so that they hold the body and the arch.
FORWARD_MM = 5
# The canal's course, and the way that the bodies face, are averaged over this.
COURSE_MM = 15
# A stretch of about three vertebrae is matched at a time, over which posture changes little.
STRETCH_MM = 80
LEAST_OVERLAP_MM = 25
# Bone or not: marrow, and a lesion in it, count alike.
BONE_HU = (0, 250)
GUESSES_PER_BONE = 2


@dataclass(frozen=True, eq=False)
class Guess:
    bone: int
    likeness: float
    registration: Registration


@dataclass(frozen=True, eq=False)
class Straightened:
    points_lps_mm: Floats
    """(planes, 3): along the canal, from feet to head."""
    axes: Floats
    """(planes, 3, 3): the unit vectors up, back and left."""
    planes: FloatImage
    """(planes, pixels): what sets each plane apart from those around it; zero where not examined."""


def straighten(findings: Findings, grid: Grid) -> Straightened:
    canal = np.array(findings.canal_lps_mm)
    z_mm = np.arange(canal[0, 2], canal[-1, 2] + 2, 1.0)
    course = _smoothed(_at_heights(z_mm, canal), COURSE_MM / 3)
    course[:, 2] = z_mm
    along_mm = np.r_[0, np.linalg.norm(np.diff(course, axis=0), axis=1).cumsum()]
    wanted_mm = np.arange(0, along_mm[-1] + STEP_MM, STEP_MM)
    points = _at_heights(np.interp(wanted_mm, along_mm, z_mm), course)
    up = _unit(_smoothed(np.gradient(points, axis=0), COURSE_MM / STEP_MM))

    bodies = np.reshape([each.centre_lps_mm for each in findings.vertebrae[::-1]], (-1, 3))
    back = np.tile([0.0, 1, 0], (len(points), 1))
    if len(bodies):
        nearest = np.linalg.norm(bodies[:, None] - points, axis=-1).argmin(axis=1)
        toward_canal = np.c_[_unit(points[nearest] - bodies), points[nearest, 2]]
        back = np.stack([np.interp(points[:, 2], toward_canal[:, 3], each) for each in toward_canal.T[:3]], 1)
    left = _unit(_smoothed(np.cross(back, up), COURSE_MM / STEP_MM))
    back = _unit(np.cross(up, left))
    axes = np.stack([up, back, np.cross(back, up)], axis=1)

    centres = points - FORWARD_MM * back
    index = grid.geometry.to_index(centres)
    steps = grid.geometry.to_index(centres[:, None] + axes[:, 1:] * STEP_MM / 2) - index[:, None]
    fine = sample_oblique(grid.hu, index, steps, 2 * PLANE_PIXELS)
    planes = smooth(fine.clip(*BONE_HU), (0.6, 1.2, 1.2))[:, ::2, ::2].reshape(len(points), -1)
    planes = planes - smooth(planes, [STRETCH_MM / 4 / STEP_MM])
    planes[np.abs(points[:, 2, None] - canal[:, 2]).min(axis=1) > grid.section_mm] = 0
    return Straightened(points, axes, planes)


def guess_places(pair: Pair) -> list[Guess]:
    """The likeliest places of the scan's bones in the prior, the likeliest first."""
    scan, prior = pair.scan, pair.prior
    now, then = straighten(scan.findings, scan.anatomy.grid), straighten(prior.findings, prior.grid)
    reach = round(STRETCH_MM / 2 / STEP_MM)
    products = np.pad(now.planes @ then.planes.T, reach)
    energies = [np.pad((each.planes**2).sum(axis=1), reach) for each in (now, then)]
    window = np.arange(2 * reach + 1)
    columns = np.arange(len(then.planes))[:, None] + window
    guesses = []
    for at, bone in enumerate(scan.bones):
        own = int(np.linalg.norm(now.points_lps_mm - bone.centre_lps_mm, axis=1).argmin())
        mine, theirs = energies[0][own + window], energies[1][columns]
        both = (mine > 0) & (theirs > 0)
        norm = np.sqrt((mine * both).sum(axis=1) * (theirs * both).sum(axis=1)) + 1e-6
        # A short overlap is alike by chance more easily.
        likeness = products[own + window, columns].sum(axis=1) / norm * both.mean(axis=1) ** 0.25
        likeness[(both.sum(axis=1) * STEP_MM < LEAST_OVERLAP_MM) | ~both[:, reach]] = 0
        peaks = np.flatnonzero((likeness == ndimage.maximum_filter1d(likeness, 9)) & (likeness > 0))
        for peak in peaks[np.argsort(-likeness[peaks])][:GUESSES_PER_BONE]:
            rotation = then.axes[peak].T @ now.axes[own]
            translation_mm = then.points_lps_mm[peak] - rotation @ now.points_lps_mm[own]
            registration = Registration.of(pair.prior_series, rotation, translation_mm)
            guesses.append(Guess(at, float(likeness[peak]), registration))
    return sorted(guesses, key=lambda guess: -guess.likeness)


def _at_heights(z_mm: Floats, line: Floats) -> Floats:
    return np.stack([np.interp(z_mm, line[:, 2], each) for each in line.T], axis=1)


def _smoothed(values: Floats, sigma: float) -> Floats:
    return ndimage.gaussian_filter1d(values, sigma, axis=0, mode="nearest")


def _unit(vectors: Floats) -> Floats:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)
