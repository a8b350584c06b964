"""Scans of spines, made or real, and the things that a hospital does to them."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from dicom_node.reading.scan import read_scan
from pipeline.anatomy import find_anatomy, grow_spine, refine_spine
from pipeline.imaging.geometry import Geometry
from pipeline.imaging.simpleitk import volume_from_image
from pipeline.imaging.volume import AIR_HU, Volume
from pipeline.simulation.phantom import make_phantom
from tests.shared_ct import SHARED_CT

WHOLE_SPINE = [f"T{number}" for number in range(1, 13)] + [f"L{number}" for number in range(1, 6)] + ["S1"]


@cache
def phantom(vertebrae=8):
    """8 vertebrae are T10 to the sacrum, 5 are T12 to L4, and 17 start at T1. T12 is at z = 0."""
    return make_phantom(vertebrae=vertebrae)


@cache
def phantom_anatomy(vertebrae=8):
    return find_anatomy(phantom(vertebrae).volume)


def find_spine(volume):
    return refine_spine(grow_spine(volume))


@cache
def phantom_spine(vertebrae=8):
    return find_spine(phantom(vertebrae).volume)


@cache
def shared(folder):
    return read_scan(sorted((SHARED_CT / folder).iterdir())).volume


@cache
def shared_anatomy(name):
    return find_anatomy(shared(f"scans/{name}"))


def shared_centres(name):
    vertebrae = json.loads((SHARED_CT / "scans.json").read_bytes())[name]["vertebrae"]
    return {each["level"]: np.array([each["x"], each["y"], each["z"]], float) for each in vertebrae}


def centres(anatomy):
    return {each.level: np.array(each.centre_lps_mm) for each in anatomy.vertebrae if each.level}


def z_mm(volume):
    return volume.geometry.positions_lps_mm[:, 2]


def with_slices(volume, keep):
    geometry = replace(volume.geometry, positions_lps_mm=volume.geometry.positions_lps_mm[keep])
    return Volume(volume.hu[keep], geometry)


def between(volume, low_mm, high_mm):
    return with_slices(volume, (z_mm(volume) >= low_mm) & (z_mm(volume) <= high_mm))


def without(volume, low_mm, high_mm):
    return with_slices(volume, (z_mm(volume) < low_mm) | (z_mm(volume) > high_mm))


def with_hu(volume, hu):
    return Volume(np.clip(hu, AIR_HU, 3071).astype(np.int16), volume.geometry)


def moved(volume, slices, by_lps_mm):
    positions = volume.geometry.positions_lps_mm + np.outer(slices, by_lps_mm)
    return Volume(volume.hu, replace(volume.geometry, positions_lps_mm=positions))


def extended(volume, hu, *, below):
    """The scan with more slices at one end."""
    step = np.array([0, 0, volume.geometry.spacing_zyx_mm[0]])
    parts = [hu, volume.hu] if below else [volume.hu, hu]
    first = volume.geometry.positions_lps_mm[0] - below * len(hu) * step
    positions = first + np.outer(np.arange(len(hu) + len(volume.hu)), step)
    return Volume(np.concatenate(parts), replace(volume.geometry, positions_lps_mm=positions))


def soft_tissue(volume, length_mm):
    count = round(length_mm / volume.geometry.spacing_zyx_mm[0])
    return np.full((count, *volume.hu.shape[1:]), 40, np.int16)


def roll_matrix(degrees):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def rolled(volume, degrees):
    turn, old = roll_matrix(degrees), volume.geometry
    steps = turn @ old.row_step_lps_mm, turn @ old.column_step_lps_mm
    return Volume(volume.hu, Geometry(old.positions_lps_mm @ turn.T, *steps, old.thickness_mm))


def voxels_lps_mm(volume):
    return volume.geometry.to_lps(np.moveaxis(np.indices(volume.hu.shape), 0, -1))


def tilted(volume, degrees):
    """The same patient, scanned with the gantry tilted about y = 0."""
    old = volume.geometry
    slope = np.array([0, 0, np.tan(np.radians(degrees))])
    positions = old.positions_lps_mm + old.positions_lps_mm[:, 1:2] * slope
    row_step = old.row_step_lps_mm + old.row_step_lps_mm[1] * slope
    new = Volume(volume.hu, Geometry(positions, row_step, old.column_step_lps_mm, old.thickness_mm))
    index = np.moveaxis(old.to_index(voxels_lps_mm(new)), -1, 0)
    return with_hu(new, ndimage.map_coordinates(volume.hu, index, order=1, mode="nearest"))


def with_rod(volume, centre_lps_mm, *, radius_mm, length_mm, hu):
    """An upright cylinder."""
    y, x = volume.geometry.to_index(centre_lps_mm)[1:]
    rows, columns = np.indices(volume.hu.shape[1:])
    disc = np.hypot(rows - y, columns - x) * volume.geometry.spacing_zyx_mm[1] <= radius_mm
    along = np.abs(z_mm(volume) - centre_lps_mm[2]) <= length_mm / 2
    return with_hu(volume, np.where(along[:, None, None] & disc, hu, volume.hu))


def holds(grid, mask, points_lps_mm):
    """Whether each point is in a mask on a grid."""
    index = np.rint(grid.geometry.to_index(points_lps_mm)).astype(int)
    inside = ((index >= 0) & (index < mask.shape)).all(axis=-1)
    return inside & mask[tuple(np.moveaxis(index * inside[..., None], -1, 0))]


def dice(spine, other, turn=np.eye(3)):
    points = spine.grid.geometry.to_lps(np.argwhere(spine.mask)) @ turn.T
    return 2 * holds(other.grid, other.mask, points).sum() / (spine.mask.sum() + other.mask.sum())


@cache
def lidc_0001_vertebrae():
    """Another model's labels for that scan's vertebrae, on its own voxels: C1 is 1, T1 is 8 and L1 is 20."""
    return volume_from_image(sitk.ReadImage(SHARED_CT / "lidc-0001-vertebrae.nii.gz")).hu
