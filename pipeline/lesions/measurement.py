"""A lesion's volume, diameters and attenuation, on the source's own voxels."""

import cv2
import numpy as np
from skimage.measure import find_contours

from pipeline.findings import Measurements
from pipeline.imaging.geometry import Floats, Geometry
from pipeline.imaging.volume import Mask, Outline, Volume

# Ulano et al., AJR 2016. The rule failed on biopsied lesions (Azar et al., AJR 2021), so it only flags.
BONE_ISLAND_MEAN_HU = 885
# The mean of the metastases in that study. Three quarters of a bone island are denser, its blurred rim not.
BONE_ISLAND_QUARTILE_HU = 654
# A larger one is rare enough to have a name of its own, "giant".
BONE_ISLAND_MM = 20
# From a pixel's centre to the middle of each of its sides, in half pixels.
_SIDES = np.array([(0, 1), (1, 0), (0, -1), (-1, 0)], dtype=np.int32)


def measure(volume: Volume, outline: Outline) -> Measurements:
    """The long axis is the longest diameter on any slice; the short axis is the longest across it there."""
    geometry = volume.geometry
    hu = volume.hu[outline.box][outline.mask]
    pixels = outline.mask.sum(axis=(1, 2))
    # Where spacing is uneven, a voxel counts for the volume that it stands for.
    mean_hu = round(float(np.average(hu, weights=np.repeat(geometry.voxel_ml[outline.box[0]], pixels))), 6)

    hulls = {int(z): _hull_mm(outline.mask[z], geometry) for z in np.flatnonzero(pixels)}
    middle = np.average(np.arange(len(pixels)), weights=pixels)
    key = max(hulls, key=lambda z: (round(_chords(hulls[z])[1].max(), 3), pixels[z], -abs(z - middle)))
    long_axis_mm, short_axis_mm = _diameters_mm(hulls[key])
    craniocaudal_mm = float(np.ptp(geometry.slabs_mm[outline.box[0]]))
    # The slices at its two ends may each hold only a sliver of it.
    small = max(long_axis_mm, craniocaudal_mm - geometry.spacing_zyx_mm[0]) <= BONE_ISLAND_MM
    dense = mean_hu >= BONE_ISLAND_MEAN_HU and np.percentile(hu, 25) >= BONE_ISLAND_QUARTILE_HU
    return Measurements(
        volume_ml=outline.volume_ml(geometry),
        mean_hu=mean_hu,
        max_hu=float(hu.max()),
        long_axis_mm=long_axis_mm,
        short_axis_mm=short_axis_mm,
        key_slice=outline.corner_zyx[0] + key,
        possible_bone_island=bool(small and dense),
        craniocaudal_mm=round(craniocaudal_mm, 3),
    )


def edges(section: Mask) -> list[Floats]:
    """Closed lines, as (points, 2) rows and columns, halfway between the pixels inside and outside."""
    return [line - 1 for line in find_contours(np.pad(section, 1), 0.5, fully_connected="high")]


def _hull_mm(section: Mask, geometry: Geometry) -> Floats:
    """The corners of the convex hull of a section's `edges`."""
    centres = cv2.convexHull(np.argwhere(section).astype(np.int32))
    sides = (2 * centres.reshape(-1, 1, 2) + _SIDES).reshape(-1, 2)
    return cv2.convexHull(sides).reshape(-1, 2) / 2 * geometry.spacing_zyx_mm[1:]


def _chords(hull: Floats) -> tuple[Floats, Floats]:
    """The vectors from each corner to each, and their lengths."""
    chords = (hull[:, None] - hull).reshape(-1, 2)
    return chords, np.sqrt(np.einsum("ij,ij->i", chords, chords))


def _diameters_mm(hull: Floats) -> tuple[float, float]:
    chords, lengths = _chords(hull)
    # Of equally long chords take the one with most across it, so that mirror images agree.
    longest = chords[lengths > lengths.max() - 1e-6] / lengths.max()
    return float(lengths.max()), max(_longest_across(hull, direction) for direction in longest)


def _longest_across(hull: Floats, direction: Floats) -> float:
    """The longest chord of a convex polygon at right angles to its diameter, which starts at a corner."""
    along, across = hull @ direction, hull @ (direction[::-1] * (1, -1))
    order = np.argsort(along)
    along, across = along[order], across[order] - across[order[0]]
    left, right = (np.interp(along, along[side], across[side]) for side in (across > -1e-6, across < 1e-6))
    return float((left - right).max())
