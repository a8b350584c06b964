import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from dicom_node.results.document.findings_codec import dump
from dicom_node.results.document.prior_spine import MOST_ERROR_HU, PriorSpine
from pipeline.findings import Findings
from pipeline.imaging.volume import AIR_HU
from tests.dicom_node.results.examples import noise

SLOPES_HU_PER_MM = (3, -2, 4)


@pytest.mark.parametrize(("step_mm", "pixel_mm"), [(0.7, 0.45), (5, 0.9)])
def test_the_kept_voxels_lie_where_they_did_and_none_spans_a_gap(step_mm, pixel_mm):
    heights_mm = step_mm * np.r_[:10, 30:41]
    tilt = Rotation.from_euler("x", 12, degrees=True).as_matrix()
    volume = noise((len(heights_mm), 380, 380), heights_mm, tilt, (pixel_mm, pixel_mm))

    def slope_hu(each):
        return 700 + each.geometry.to_lps(np.moveaxis(np.indices(each.hu.shape), 0, -1)) @ SLOPES_HU_PER_MM

    volume.hu[:] = slope_hu(volume).round()
    findings = Findings(0.5, "test-1", canal_lps_mm=volume.geometry.to_lps([(0, 185, 190), (20, 205, 190)]))
    kept = PriorSpine.from_json(json.loads(dump(PriorSpine.cut(volume, findings).to_json()))).volume

    shown = kept.hu > AIR_HU + MOST_ERROR_HU
    assert np.abs(kept.hu - slope_hu(kept))[shown].max() <= MOST_ERROR_HU + 1
    assert shown.sum(axis=(1, 2)) * kept.geometry.spacing_zyx_mm[1] ** 2 == pytest.approx(136**2, rel=0.05)
    assert np.abs(kept.geometry.heights_mm[:, None] - volume.geometry.heights_mm).min(axis=1).max() < 0.01
