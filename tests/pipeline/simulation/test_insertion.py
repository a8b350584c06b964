from dataclasses import replace

import numpy as np
import pytest

from pipeline.cases import LabelledScan
from pipeline.imaging.filters import dilate
from pipeline.imaging.sampling import sample
from pipeline.simulation import HELD_OUT_STYLE, STYLES, find_sites, insert_lesions, insertion
from pipeline.simulation.phantom import make_phantom
from pipeline.simulation.shapes import draw_appearance
from tests.pipeline.spine_scans import find_spine


@pytest.fixture(scope="module")
def clean():
    return make_phantom(vertebrae=6, lesions=False)


@pytest.fixture(scope="module")
def spine(clean):
    return find_spine(clean.volume)


@pytest.fixture(scope="module")
def sites(clean):
    return find_sites(clean.volume)


def test_a_seed_fixes_the_lesions_and_the_scan_given_is_left_alone(clean, sites):
    before = clean.volume.hu.copy()
    one, same, other = (insert_lesions(clean, seed=seed, count=4, sites=sites) for seed in (1, 1, 2))
    assert np.array_equal(one.volume.hu, same.volume.hu)
    assert not np.array_equal(one.volume.hu, other.volume.hu)
    assert np.array_equal(clean.volume.hu, before)


@pytest.mark.parametrize("style", [*STYLES, HELD_OUT_STYLE])
def test_a_lesion_has_its_stated_contrast_and_stays_in_bone(clean, sites, spine, style):
    scan = insert_lesions(clean, seed=3, count=2, styles=[style], sites=sites)
    assert {lesion.style for lesion in scan.lesions} == {style}
    added_hu = scan.volume.hu - clean.volume.hu
    for lesion in scan.lesions:
        assert added_hu[lesion.outline.box][lesion.outline.mask].mean() == pytest.approx(
            lesion.contrast_hu, rel=0.1
        )
    changed = spine.grid.geometry.to_index(scan.volume.geometry.to_lps(np.argwhere(added_hu > 60)))
    within_blur = dilate(spine.mask, 2)
    assert (sample(within_blur.astype(np.float32), changed) > 0).mean() > 0.98
    assert sample(spine.canal.astype(np.float32), changed).mean() < 0.03


def test_an_insertion_with_no_contrast_leaves_no_trace(clean, sites, monkeypatch):
    monkeypatch.setattr(
        insertion, "draw_appearance", lambda rng, style: replace(draw_appearance(rng, style), contrast_hu=0)
    )
    scan = insert_lesions(clean, seed=0, count=10, sites=sites)
    assert len(scan.lesions) >= 8
    assert np.array_equal(scan.volume.hu, clean.volume.hu)


def test_lesions_keep_clear_of_each_other_and_of_ignored_foci(clean, sites):
    foci = [lesion.outline for lesion in insert_lesions(clean, seed=5, count=6, sites=sites).lesions]
    scan = insert_lesions(LabelledScan(clean.volume, ignored=tuple(foci)), seed=5, count=25, sites=sites)
    outlines = [*foci, *(lesion.outline for lesion in scan.lesions)]
    assert len(scan.lesions) > 12
    assert not any(a.shared_voxels(b) for i, a in enumerate(outlines) for b in outlines[:i])


def test_a_third_of_lesions_are_faint_and_lengths_are_like_real_ones():
    rng = np.random.default_rng(0)
    appearances = [draw_appearance(rng, "round") for _ in range(3000)]
    contrasts_hu = np.array([appearance.contrast_hu for appearance in appearances])
    assert contrasts_hu.min() >= 80
    assert (contrasts_hu < 250).mean() == pytest.approx(1 / 3, abs=0.03)
    assert np.percentile([appearance.length_mm for appearance in appearances], (5, 50, 95)) == pytest.approx(
        (6, 13, 30), rel=0.15
    )


def test_an_unknown_style_is_refused_by_name(clean):
    with pytest.raises(ValueError, match="lytic"):
        insert_lesions(clean, seed=0, styles=["lytic"])
