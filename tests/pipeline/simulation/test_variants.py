import numpy as np
import pytest

from pipeline.simulation import find_sites
from pipeline.simulation.phantom import make_phantom
from pipeline.simulation.variants import BONE_BEGINS_HU, fill_veins, vary_arches


@pytest.fixture(scope="module")
def volume():
    return make_phantom(vertebrae=4, lesions=False).volume


@pytest.fixture(scope="module")
def sites(volume):
    return find_sites(volume)


def test_arches_vary_alike_on_both_sides_and_the_bodies_stay_as_they_are(volume, sites):
    added_hu = vary_arches(volume, sites, np.random.default_rng(0)).hu - volume.hu
    changed = np.argwhere(np.abs(added_hu) > 20)
    on_grid = np.rint(sites.geometry.to_index(volume.geometry.to_lps(changed))).astype(int)

    assert len(changed) > 500 and sites.depth_mm[tuple(on_grid.T)].max() < 1
    on_left = on_grid[:, 2] > sites.canal_yx[on_grid[:, 0], 1]
    left_hu, right_hu = (added_hu[tuple(changed[side].T)].sum() for side in (on_left, ~on_left))
    assert left_hu == pytest.approx(right_hu, rel=0.3)


def test_veins_are_dense_and_never_lie_in_bone(volume, sites):
    added_hu = fill_veins(volume, sites, np.random.default_rng(0)).hu - volume.hu

    assert added_hu.min() == 0 and added_hu.max() >= 300
    assert not added_hu[volume.hu >= BONE_BEGINS_HU[1]].any()
