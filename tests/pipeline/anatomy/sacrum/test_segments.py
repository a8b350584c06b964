import numpy as np
import pytest

from pipeline.anatomy import find_anatomy
from tests.pipeline import spine_scans as scans
from tests.shared_ct import needs_shared_ct

pytestmark = needs_shared_ct

# How far below the disc above S1 each ridge lies, model-labelled on the straightened sacrum.
RIDGES_MM = {"colonog-0518": (32, 57, 77, 94), "pelvic-ref-003": (30, 63, 89, 112)}


@pytest.mark.parametrize("name", RIDGES_MM)
def test_a_short_and_a_long_real_sacrum_are_split_at_their_ridges(name):
    anatomy = scans.shared_anatomy(name)

    assert [each.level for each in anatomy.vertebrae[-6:]] == ["L5", "S1", "S2", "S3", "S4", "S5"]
    np.testing.assert_allclose(anatomy.discs_mm[4] - anatomy.discs_mm[3::-1], RIDGES_MM[name], atol=5)


def test_the_junction_of_s1_and_s2_is_not_taken_for_the_disc_above_the_sacrum():
    anatomy = scans.shared_anatomy("sts-007")

    assert [each.level for each in anatomy.vertebrae[-6:]] == ["L5", "S1", "S2", "S3", "S4", "S5"]


def test_a_sacrum_that_the_scan_cuts_off_is_named_from_its_top():
    s2_z_mm = scans.centres(scans.shared_anatomy("pelvic-ref-003"))["S2"][2]

    anatomy = find_anatomy(scans.between(scans.shared("scans/pelvic-ref-003"), s2_z_mm - 5, np.inf))

    assert [each.level for each in anatomy.vertebrae[-3:]] == ["L5", "S1", "S2"]
