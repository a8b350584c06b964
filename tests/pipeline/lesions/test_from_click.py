from dataclasses import replace

import numpy as np
import pytest

from pipeline.anatomy.vertebra_labels import label_points
from pipeline.imaging.volume import Outline, Volume
from pipeline.lesions.from_click import ClickableScan, NoOutline
from pipeline.simulation.phantom import make_phantom


@pytest.fixture(scope="module")
def healthy():
    return ClickableScan.on(make_phantom(vertebrae=4, lesions=False).volume)


@pytest.fixture(scope="module")
def bodies(healthy):
    return np.array([each.centre_lps_mm for each in healthy.anatomy.vertebrae])


def with_sclerosis(scan, centre_lps_mm, radii_mm, added_hu):
    """The scan with an ellipsoid of its bone made denser, and that bone's outline."""
    geometry, middle = scan.volume.geometry, np.rint(scan.volume.geometry.to_index(centre_lps_mm)).astype(int)
    box, around = Outline(tuple(middle), np.ones((1, 1, 1), bool)).with_margin(
        np.ceil(np.max(radii_mm) / np.array(geometry.spacing_zyx_mm)), scan.volume.hu.shape
    )
    voxels = np.argwhere(np.ones_like(around)) + [side.start for side in box]
    voxels = voxels[np.linalg.norm((geometry.to_lps(voxels) - centre_lps_mm) / radii_mm, axis=1) <= 1]
    points = geometry.to_lps(voxels)
    in_disc = label_points(scan.anatomy, scan.anatomy.grid.geometry.to_index(points)).in_disc
    voxels, hu = voxels[(scan.vertebrae_at(points) >= 0) & ~in_disc], scan.volume.hu.copy()
    hu[tuple(voxels.T)] += added_hu
    return ClickableScan.on(Volume(hu, geometry)), Outline.from_indices(voxels)


def dice(one, other):
    return 2 * one.shared_voxels(other) / (one.mask.sum() + other.mask.sum())


@pytest.fixture(scope="module")
def faint(healthy, bodies):
    return with_sclerosis(healthy, bodies[1], (6, 6, 6), 130)


@pytest.mark.parametrize("miss_mm", [0, 3.5])
def test_a_click_outlines_a_faint_lesion_from_anywhere_in_it(faint, bodies, miss_mm):
    scan, truth = faint
    found = scan.lesion_at(tuple(bodies[1] + (miss_mm, 0, 0)))
    assert dice(found.outline, truth) > 0.75
    assert (found.number, found.vertebra_index, found.place.part) == (0, 1, "body")


def test_a_large_lesion_is_outlined_whole_but_only_in_the_vertebra_that_was_clicked(healthy, bodies):
    scan, truth = with_sclerosis(healthy, bodies[1:3].mean(axis=0), (17, 9, 40), 300)
    vertebrae = healthy.vertebrae_at(truth.points_lps_mm(scan.volume.geometry))
    own = Outline.from_indices(truth.indices_zyx[vertebrae == healthy.vertebrae_at(bodies[1:2])])
    found = scan.lesion_at(tuple(bodies[1] + (8, 0, -3))).outline
    assert dice(found, own) > 0.8
    assert found.shared_voxels(truth) == found.shared_voxels(own)


def test_a_hidden_candidate_under_the_click_is_used_and_outlined_afresh(faint, healthy, bodies):
    scan, truth = faint

    def fragment(at, number):
        corner = np.rint(scan.volume.geometry.to_index(at)).astype(int) - 1
        lesion = scan.measured(Outline(tuple(corner.tolist()), np.ones((3, 3, 3), bool)))
        return replace(lesion, number=number, score=number / 20)

    under, elsewhere = fragment(bodies[1], 4), fragment(bodies[2], 5)
    found = scan.lesion_at(tuple(bodies[1]), [under, elsewhere])
    assert (found.number, found.score) == (4, 0.2)
    assert dice(found.outline, truth) > 0.75
    assert healthy.lesion_at(tuple(bodies[1]), [under, elsewhere]) is under


def test_a_click_on_marrow_or_on_a_disc_is_refused(healthy, bodies):
    with pytest.raises(NoOutline, match="where marrow has"):
        healthy.lesion_at(tuple(bodies[1]))
    with pytest.raises(NoOutline, match="only a disc"):
        healthy.lesion_at(tuple(np.add(bodies[1:3].mean(axis=0), (0, 0, 2))))


@pytest.mark.parametrize("offset_mm", [(0, -45, 0), (900, 0, 0), (0, 0, -900)])
def test_a_click_beside_the_spine_is_refused(healthy, bodies, offset_mm):
    with pytest.raises(NoOutline, match="not in the spine"):
        healthy.lesion_at(tuple(bodies[1] + offset_mm))
