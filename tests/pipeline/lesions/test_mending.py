import math
from dataclasses import replace

import numpy as np
import pytest

from pipeline.lesions.from_click import ClickableScan, NoOutline
from pipeline.lesions.mending import Slab, grown, redrawn, shrunk
from pipeline.simulation.phantom import make_phantom

X, Y, Z = np.eye(3)
PLANES = {"axial": (X, Y), "sagittal": (Y, -Z), "coronal": (X, -Z)}


@pytest.fixture(scope="module")
def phantom():
    return make_phantom(vertebrae=4)


@pytest.fixture(scope="module")
def scan(phantom):
    return ClickableScan.on(phantom.volume)


@pytest.fixture(scope="module")
def lesion(phantom, scan):
    largest = max((each.outline for each in phantom.lesions), key=lambda outline: outline.mask.sum())
    found = scan.measured(largest)
    return replace(found, number=7, score=0.9, place=replace(found.place, level="T3", region="thoracic"))


def slab_through(scan, lesion, plane="axial", thickness_mm=0):
    geometry = scan.volume.geometry
    voxel = np.rint(geometry.to_index(lesion.centre_lps_mm))
    return Slab(geometry.to_lps(voxel), *PLANES[plane], thickness_mm)


def square(slab, half_mm):
    corners = half_mm * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
    return (slab.point_lps_mm + corners @ [slab.right, slab.down]).tolist()


def steps(step, scan, lesion):
    """The lesion after each step, and why no more could be taken."""
    taken = [lesion]
    for _ in range(60):
        try:
            taken.append(step(scan, taken[-1]))
        except NoOutline as refusal:
            return taken, str(refusal)
    pytest.fail("the steps never end")


def test_growing_adds_to_the_outline_until_it_fills_its_own_vertebra(scan, lesion):
    taken, refusal = steps(grown, scan, lesion)
    assert "edge of its vertebra" in refusal
    assert 1 <= taken[1].measurements.long_axis_mm - lesion.measurements.long_axis_mm <= 3
    assert np.all(np.diff([each.measurements.volume_ml for each in taken]) > 0)
    last = taken[-1].outline
    assert last.shared_voxels(lesion.outline) == lesion.outline.mask.sum()
    vertebrae = scan.vertebrae_at(last.points_lps_mm(scan.volume.geometry))
    assert len(set(vertebrae[vertebrae >= 0])) == 1


def test_shrinking_takes_from_the_outline_and_never_all_of_it(scan, lesion):
    taken, refusal = steps(shrunk, scan, lesion)
    assert "nothing would be left" in refusal
    assert 1 <= lesion.measurements.long_axis_mm - taken[1].measurements.long_axis_mm <= 3
    assert np.all(np.diff([each.measurements.volume_ml for each in taken]) < 0)


def test_growing_reaches_a_dense_slice_that_the_outline_had_lost(scan, lesion):
    slab = slab_through(scan, lesion)
    one_slice = redrawn(scan, None, slab, square(slab, 3))
    assert (len(one_slice.outline.mask), len(grown(scan, one_slice).outline.mask)) == (1, 3)


def test_a_mended_lesion_keeps_its_number_its_score_and_its_level(scan, lesion):
    mended = shrunk(scan, lesion)
    assert (mended.number, mended.score, mended.place.level) == (7, 0.9, "T3")


@pytest.mark.parametrize("plane", PLANES)
def test_a_drawing_replaces_the_outline_on_its_slice_alone(scan, lesion, plane):
    slab, geometry = slab_through(scan, lesion, plane), scan.volume.geometry
    erased, drawn = (redrawn(scan, lesion, slab, polygon).outline for polygon in ([], square(slab, 3.2)))
    assert not slab.holds(geometry, erased.indices_zyx).any()
    assert erased.mask.sum() == (~slab.holds(geometry, lesion.outline.indices_zyx)).sum()
    added = drawn.indices_zyx[~erased.holds(drawn.indices_zyx)]
    assert len(added) == drawn.mask.sum() - erased.mask.sum()
    offsets_mm = geometry.to_lps(added) - slab.point_lps_mm
    assert offsets_mm @ np.cross(slab.right, slab.down) == pytest.approx(0, abs=1e-6)
    assert 2 <= np.abs(offsets_mm).max() <= 3.2


def test_a_drawing_starts_a_new_lesion_as_thick_as_its_slab(scan, lesion):
    slab = slab_through(scan, lesion, "sagittal", thickness_mm=5)
    new = redrawn(scan, None, slab, square(slab, 4))
    assert new.number == 0
    assert new.measurements.volume_ml == pytest.approx(0.32, rel=0.35)


def test_a_drawing_that_gives_no_outline_is_refused(phantom, scan, lesion):
    slab = slab_through(scan, lesion)
    beside, above = (replace(slab, point_lps_mm=slab.point_lps_mm + by) for by in (-55 * Y, 900 * Z))
    lesions = (scan.measured(each.outline) for each in phantom.lesions)
    other = slab_through(
        scan, max(lesions, key=lambda each: math.dist(each.centre_lps_mm, lesion.centre_lps_mm))
    )
    for reason, mark, on, polygon in [
        ("mm from the outline", lesion, other, square(other, 3)),
        ("encloses no pixel", lesion, above, square(above, 5)),
        ("encloses no pixel", lesion, slab, [slab.point_lps_mm + 0.3 * X]),
        ("outside the spine", None, beside, square(beside, 3)),
        ("mm wide", lesion, slab, square(slab, 1e5)),
        ("no outline on this slice", lesion, above, []),
        ("no outline on this slice", None, slab, []),
        ("nothing would be left", redrawn(scan, None, slab, square(slab, 3)), slab, []),
    ]:
        with pytest.raises(NoOutline, match=reason):
            redrawn(scan, mark, on, polygon)
