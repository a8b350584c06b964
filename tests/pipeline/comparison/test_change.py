import numpy as np
import pytest

from pipeline.comparison.change import measure_focus
from pipeline.comparison.difference import Difference
from pipeline.findings import ChangeKind
from pipeline.imaging.filters import smooth
from pipeline.imaging.geometry import Geometry
from pipeline.imaging.grid import Grid
from pipeline.imaging.volume import Outline

SHAPE = (48, 48, 48)
FROM_CENTRE_MM = np.linalg.norm(np.indices(SHAPE) - 24, axis=0)


def faint_lesion_hu(radius_mm):
    return smooth(150 + 130 * (radius_mm > FROM_CENTRE_MM), (2.2, 2.2, 2.2))


@pytest.mark.parametrize(("now_mm", "kind"), [(8.8, ChangeKind.LARGER), (7.2, ChangeKind.UNCHANGED)])
def test_a_faint_lesion_that_has_doubled_is_larger_though_no_voxel_has_risen_by_more_than_noise(now_mm, kind):
    now_hu, then_hu, everywhere = faint_lesion_hu(now_mm), faint_lesion_hu(7), np.ones(SHAPE, dtype=bool)
    positions_lps_mm = np.arange(SHAPE[0])[:, None] * np.array([0.0, 0, 1])
    geometry = Geometry(positions_lps_mm, np.array([0.0, 1, 0]), np.array([1.0, 0, 0]), 1)
    grid = Grid(now_hu, geometry, everywhere[:, 0, 0])
    difference = Difference(grid, now_hu, then_hu, *[everywhere] * 3, np.zeros(SHAPE, np.int8), 50, 1)

    assert (now_hu - then_hu).max() < difference.least_rise_hu
    assert measure_focus(difference, Outline.around(now_mm > FROM_CENTRE_MM), ~everywhere).kind is kind
