from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from pipeline.anatomy import find_anatomy
from pipeline.anatomy.spine_coordinates import in_neighbouring_vertebrae, to_spine_coordinates
from pipeline.cascade import detect
from pipeline.cases import LabelledScan
from pipeline.simulation.diffuse import add_diffuse_sclerosis
from pipeline.simulation.insertion import insert_lesions
from pipeline.simulation.sites import find_sites
from pipeline.stages.density import measure_density
from tests.pipeline import spine_scans as scans
from tests.shared_ct import needs_shared_ct

# Patient coordinates. Those on real scans are model-labelled, on axial slices.
POINTS = {
    "phantom": {
        "bodies": [(0, -22, -206), (0, -14, -217)],
        "wings": [(-38, -6, -211), (38, -6, -211)],
        "outside": [(0, 6, -213), (-64, -4, -211), (64, -4, -211), (46, 28, -211)],
    },
    "sts-007": {
        "bodies": [(0, 53, -625.3)],
        "wings": [(-38, 65, -625.3), (33, 62, -625.3)],
        "outside": [(-3, 84, -625.3), (-60, 73, -625.3), (-50, 95, -625.3)],
    },
    "pelvic-ref-003": {
        "bodies": [(19, 161, 273.5), (16, 186, 225.5)],
        "wings": [(-20, 158, 273.5), (60, 158, 273.5)],
        "outside": [(18, 179, 273.5), (-39, 176, 273.5), (74, 182, 273.5)],
    },
}
PELVES = ["phantom", *(pytest.param(name, marks=needs_shared_ct) for name in list(POINTS)[1:])]


def pelvis(name):
    return scans.phantom(8).volume if name == "phantom" else scans.shared(f"scans/{name}")


def anatomy_of(name):
    return scans.phantom_anatomy(8) if name == "phantom" else scans.shared_anatomy(name)


@cache
def sites_of(name):
    return find_sites(pelvis(name))


def assert_outlined(anatomy, name, turn=np.eye(3)):
    bodies, wings, outside = (np.array(each) @ turn.T for each in POINTS[name].values())
    assert scans.holds(anatomy.grid, anatomy.sacrum & (anatomy.body_depth_mm > 0), bodies).all()
    assert scans.holds(anatomy.grid, anatomy.wings & anatomy.examined_mask, wings).all()
    assert not scans.holds(anatomy.grid, anatomy.mask, outside).any()


def test_a_spine_that_ends_above_the_pelvis_has_no_sacrum():
    anatomy = scans.phantom_anatomy(5)

    assert not anatomy.sacrum.any() and not anatomy.wings.any() and anatomy.sacral_vertebrae == 0


@pytest.mark.parametrize("name", PELVES)
def test_bodies_and_wings_are_in_the_mask_and_the_canal_and_the_ilia_are_not(name):
    assert_outlined(anatomy_of(name), name)


@needs_shared_ct
def test_the_outline_turns_with_a_pelvis_that_lies_askew():
    anatomy = find_anatomy(scans.rolled(pelvis("pelvic-ref-003"), 14))

    assert_outlined(anatomy, "pelvic-ref-003", scans.roll_matrix(14))


@needs_shared_ct
def test_the_outline_holds_in_diffuse_sclerosis():
    name = "sts-007"
    diseased = add_diffuse_sclerosis(pelvis(name), anatomy_of(name), sites_of(name), seed=0).volume

    anatomy = find_anatomy(diseased)

    assert (
        anatomy.grid.hu[anatomy.wings].mean() > 100 + anatomy_of(name).grid.hu[anatomy_of(name).wings].mean()
    )
    assert_outlined(anatomy, name)


@needs_shared_ct
def test_no_vertebra_and_no_mask_lies_in_the_hip():
    anatomy, s1_x_mm = anatomy_of("sts-007"), scans.shared_centres("sts-007")["S1"][0]

    mask_lps_mm = anatomy.grid.geometry.to_lps(np.argwhere(anatomy.mask))

    assert all(abs(each.centre_lps_mm[0] - s1_x_mm) < 12 for each in anatomy.vertebrae)
    assert np.abs(mask_lps_mm[:, 0] - s1_x_mm).max() < 65 and mask_lps_mm[:, 2].min() > -705


@pytest.mark.parametrize("depth_mm", [8, 14, 30])
def test_a_scan_may_end_anywhere_in_the_wings(depth_mm):
    top_mm = scans.phantom_spine(8).column.centreline.sacrum.canal_lps_mm[2]

    anatomy = find_anatomy(scans.between(pelvis("phantom"), top_mm - depth_mm, top_mm + 70))

    assert anatomy.wings.any() and anatomy.coverage.not_examined == ()


@needs_shared_ct
def test_a_faint_lesion_in_fatty_wing_marrow_is_detected():
    volume, centre = pelvis("pelvic-ref-003"), POINTS["pelvic-ref-003"]["wings"][0]
    volume = scans.between(volume, centre[2] - 40, centre[2] + 90)
    rod = scans.with_rod(scans.with_hu(volume, 0 * volume.hu), centre, radius_mm=5, length_mm=10, hu=150)

    found = detect(scans.with_hu(volume, volume.hu + rod.hu))

    centres = found.anatomy.grid.geometry.to_lps(found.centres_zyx)
    assert np.linalg.norm(centres - centre, axis=1).min() < 3


def test_a_wholly_sclerotic_sacrum_does_not_pass_for_normal():
    anatomy = anatomy_of("phantom")
    dense = replace(
        anatomy, grid=replace(anatomy.grid, hu=anatomy.grid.hu + np.float32(300) * anatomy.sacrum)
    )

    density = measure_density(dense)

    assert np.median((density.hu - density.normal_hu)[anatomy.wings]) > 250


def test_a_wing_is_compared_with_the_other_wing():
    anatomy, (right, left) = anatomy_of("phantom"), POINTS["phantom"]["wings"]
    geometry = anatomy.grid.geometry

    matches, seen = in_neighbouring_vertebrae(
        anatomy, to_spine_coordinates(anatomy, geometry.to_index([right]))
    )

    assert seen.all() and np.linalg.norm(geometry.to_lps(matches[0]) - left, axis=1).max() < 3


def test_the_simulator_places_lesions_in_sacral_bodies_and_both_wings():
    anatomy, sites = anatomy_of("phantom"), sites_of("phantom")
    only_sacrum = replace(sites, starts={"sacrum": sites.starts["sacrum"]})

    scan = insert_lesions(LabelledScan(pelvis("phantom"), ()), seed=1, count=12, sites=only_sacrum)

    points = [each.outline.points_lps_mm(scan.volume.geometry) for each in scan.lesions]
    assert all(scans.holds(anatomy.grid, anatomy.sacrum, each).mean() > 0.7 for each in points)
    assert {int(np.digitize(each[:, 0].mean(), (-20, 20))) for each in points} == {0, 1, 2}
