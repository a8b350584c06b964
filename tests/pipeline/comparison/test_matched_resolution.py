from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pipeline.comparison import then_and_now
from pipeline.findings import SAME_PLACE, Registration
from pipeline.imaging.geometry import Geometry
from pipeline.imaging.volume import Volume
from tests.pipeline.random_geometry import random_geometry
from tests.pipeline.spine_scans import voxels_lps_mm, without


def random_registration(rng):
    return Registration.of(0, Rotation.random(rng=rng).as_matrix(), rng.uniform(-500, 500, 3))


def plate(step_mm, first_mm):
    """A plate of 1000 HU, 4 mm thick around z = 0, as slices of `step_mm` show it."""
    z_mm = np.arange(first_mm - 40, 40, step_mm)
    inside_mm = (np.minimum(z_mm + step_mm / 2, 2) - np.maximum(z_mm - step_mm / 2, -2)).clip(0)
    hu = np.broadcast_to(np.rint(1000 * inside_mm / step_mm)[:, None, None], (len(z_mm), 8, 8))
    geometry = Geometry(np.outer(z_mm, (0, 0, 1)), np.array([0, 1.0, 0]), np.array([1.0, 0, 0]), step_mm)
    return Volume(hu.astype(np.int16), geometry)


@pytest.mark.parametrize("seed", range(10))
def test_a_registration_keeps_distances_and_is_undone_by_its_inverse(seed):
    rng = np.random.default_rng(seed)
    registration, points = random_registration(rng), rng.uniform(-300, 300, (2, 5, 3))

    moved = registration.to_prior(points)

    assert registration.from_prior(moved) == pytest.approx(points, abs=1e-3)
    apart = [np.linalg.norm(each[0] - each[1], axis=-1) for each in (points, moved)]
    assert apart[0] == pytest.approx(apart[1], abs=1e-3)


@pytest.mark.parametrize("seed", range(10))
def test_both_scans_are_read_at_the_same_place_in_any_geometry(seed):
    rng = np.random.default_rng(seed)
    shape, slope = np.array([40, 60, 60]), rng.uniform(-8, 8, 3)
    geometries = []
    for geometry in (random_geometry(rng, 40), random_geometry(rng, 40)):
        ends = geometry.positions_lps_mm[[0, -1]]
        geometries.append(replace(geometry, positions_lps_mm=np.linspace(*ends, 40)))
    middles = [each.to_lps(shape / 2) for each in geometries]
    turn = Rotation.random(rng=rng).as_matrix()
    registration = Registration.of(0, turn, middles[1] - turn @ middles[0])
    now, then = (voxels_lps_mm(Volume(np.zeros(shape, np.int16), each)) for each in geometries)
    scan, prior = (
        Volume(np.rint((points - middles[0]) @ slope).astype(np.int16), geometry)
        for points, geometry in zip((now, registration.from_prior(then)), geometries, strict=True)
    )
    offsets = rng.uniform(-2, 2, (20, 3))

    for hu in then_and_now(scan, prior, registration, middles[0] + offsets):
        assert hu == pytest.approx(offsets @ slope, abs=1.5)


@pytest.mark.parametrize("first_mm", [0, 1.2, 2.5])
def test_a_plate_is_as_blurred_in_thin_slices_as_in_thick_wherever_they_fall(first_mm):
    z_mm = np.arange(-20, 20.1, 0.5)

    thick, thin = then_and_now(
        plate(1, 0), plate(5, first_mm), SAME_PLACE, np.array([(4, 4, z) for z in z_mm])
    )

    assert thick.sum() == pytest.approx(thin.sum(), rel=0.02)
    widths_mm = [np.sqrt(np.cov(z_mm, aweights=hu, ddof=0)) for hu in (thick, thin)]
    assert widths_mm[0] == pytest.approx(widths_mm[1], rel=0.2)


def test_a_point_in_a_gap_or_beyond_the_prior_has_no_value():
    points = np.array([(4, 4, 0), (4, 4, 20), (4, 4, 60), (30, 4, 0)], dtype=float)

    then, now = then_and_now(plate(1, 0), without(plate(1, 0), 15, 25), SAME_PLACE, points)

    assert np.isnan(then).tolist() == [False, True, True, True]
    assert np.isnan(now).tolist() == [False, False, True, True]
