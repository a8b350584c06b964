from dataclasses import replace

import numpy as np
import pytest

from pipeline.simulation import add_wear, find_sites, insert_lesions
from pipeline.simulation.mimics import MIMICS
from pipeline.simulation.phantom import DISC_HU, MARROW_HU, make_phantom
from pipeline.simulation.wear import render_painting


@pytest.fixture(scope="module")
def clean():
    return make_phantom(vertebrae=5, lesions=False)


@pytest.fixture(scope="module")
def sites(clean):
    return find_sites(clean.volume)


def _changes(clean, disc, name):
    """For some mimics of one kind: the HU that each adds to its voxels, and their height above the disc."""
    for seed in range(8):
        rendered = render_painting(clean.volume, MIMICS[name](disc, np.random.default_rng(seed)))
        added_hu = np.zeros(clean.volume.hu.shape, dtype=np.float32)
        added_hu[rendered.box] = rendered.added_hu
        outline = rendered.outline
        up_mm = disc.offsets_mm(outline.points_lps_mm(clean.volume.geometry))[:, 0]
        yield added_hu[outline.box][outline.mask], up_mm


def test_the_discs_are_found_between_their_endplates(sites):
    assert len(sites.discs) == 4
    for disc in sites.discs:
        assert disc.disc_hu == pytest.approx(DISC_HU, abs=15)
        assert disc.marrow_hu == pytest.approx(MARROW_HU, abs=25)
        inside = disc.walls_mm[0, 0] > 4
        # The phantom's endplates are 10 to 13 mm apart, and its slices 2.5 mm thick.
        assert 10 - 2.5 < np.median(disc.endplates_mm.sum(axis=0)[inside]) < 13 + 2.5


def test_no_lesion_can_fill_a_disc(sites):
    fillable_lps_mm = sites.geometry.to_lps(np.argwhere((sites.fillable > 0.5) & (sites.depth_mm > 0)))
    for disc in sites.discs:
        assert disc.beyond_endplate_mm(disc.offsets_mm(fillable_lps_mm)).min() > -1


def test_a_seed_fixes_the_wear_and_the_scan_given_is_left_alone(clean, sites):
    before = clean.volume.hu.copy()
    one, same, other = (add_wear(clean, seed=seed, sites=sites, count=3) for seed in (1, 1, 2))
    assert len(one.wear) == 3
    assert not one.lesions
    assert np.array_equal(one.volume.hu, same.volume.hu)
    assert not np.array_equal(one.volume.hu, other.volume.hu)
    assert np.array_equal(clean.volume.hu, before)


def test_wear_leaves_lesions_and_ignored_foci_as_they_were(clean, sites):
    scan = insert_lesions(clean, seed=0, count=8, sites=sites)
    outlines = [lesion.outline for lesion in scan.lesions]
    scan = replace(scan, lesions=scan.lesions[:4], ignored=tuple(outlines[4:]))
    worn = add_wear(scan, seed=0, sites=sites, count=10)
    assert len(worn.wear) >= 3
    assert (worn.lesions, worn.ignored) == (scan.lesions, scan.ignored)
    changed_hu = np.abs(worn.volume.hu - scan.volume.hu)
    assert max(changed_hu[each.box][each.mask].max() for each in outlines) <= 40


@pytest.mark.parametrize("name", MIMICS)
def test_a_mimic_is_dense_and_lies_at_its_disc(clean, sites, name):
    for added_hu, up_mm in _changes(clean, sites.discs[1], name):
        assert added_hu.max() > 80
        assert np.abs(up_mm).min() < 6.5 + 2.5  # within a slice of an endplate
        assert np.abs(up_mm).max() < 33


def test_discogenic_sclerosis_is_on_both_sides_of_the_disc(clean, sites):
    for added_hu, up_mm in _changes(clean, sites.discs[1], "discogenic sclerosis"):
        above, below = (added_hu[side * up_mm > 3].clip(0).sum() for side in (1, -1))
        assert min(above, below) > 0.15 * max(above, below)


def test_calcium_stays_between_the_endplates(clean, sites):
    for _, up_mm in _changes(clean, sites.discs[1], "calcium in a disc"):
        assert np.abs(up_mm).max() < 8
