import numpy as np
import pytest

from pipeline.lesions.from_click import ClickableScan, NoOutline
from pipeline.simulation.phantom import make_phantom


@pytest.fixture(scope="module")
def scan():
    return make_phantom(vertebrae=4)


@pytest.fixture(scope="module")
def clickable(scan):
    return ClickableScan.on(scan.volume)


@pytest.mark.parametrize("miss_mm", [0, 2.5])
def test_a_click_outlines_the_lesion_under_it(scan, clickable, miss_mm):
    for known in scan.lesions:
        centre = known.outline.points_lps_mm(scan.volume.geometry).mean(axis=0)
        found = clickable.lesion_at(tuple(centre + np.array([miss_mm, 0, 0]))).outline
        assert 2 * found.shared_voxels(known.outline) / (found.mask.sum() + known.outline.mask.sum()) > 0.6


def test_a_click_on_normal_marrow_is_refused():
    clickable = ClickableScan.on(make_phantom(vertebrae=4, lesions=False).volume)
    with pytest.raises(NoOutline, match="nothing dense"):
        clickable.lesion_at(clickable.anatomy.vertebrae[1].centre_lps_mm)


@pytest.mark.parametrize("offset_mm", [(0, -45, 0), (900, 0, 0), (0, 0, -900)])
def test_a_click_beside_the_spine_is_refused(clickable, offset_mm):
    with pytest.raises(NoOutline):
        clickable.lesion_at(tuple(np.add(clickable.anatomy.vertebrae[1].centre_lps_mm, offset_mm)))
