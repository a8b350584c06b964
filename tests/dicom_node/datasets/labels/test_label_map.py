import gzip
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

from dicom_node.datasets.ct_writer import write_ct_series
from dicom_node.datasets.labels.grids import lies_evenly_stacked, stack_grid
from dicom_node.datasets.labels.label_map import encode_label_map
from dicom_node.reading.scan import read_scan
from pipeline.imaging.volume import Outline
from tests.dicom_node.reading.variants import small_volume


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("stack", ["even", "uneven", "tilted"])
def test_it_matches_a_series_as_itk_reads_it_voxel_for_voxel(tmp_path, stack, mirrored):
    volume = small_volume([0, 2, 4, 6, 9, 12, 15, 18] if stack == "uneven" else None)
    geometry = replace(volume.geometry, column_step_lps_mm=np.array([-4.0 if mirrored else 4.0, 0, 0]))
    if stack == "tilted":
        geometry = replace(geometry, row_step_lps_mm=4.5 * np.array([0, np.cos(0.3), np.sin(0.3)]))
    volume = read_scan(write_ct_series(replace(volume, geometry=geometry), tmp_path / "ct")).volume
    outlines = {
        1: Outline((1, 17, 9), np.ones((3, 5, 4), bool)),
        300: Outline((3, 18, 10), np.ones((1, 1, 2), bool)),
    }

    encoded = encode_label_map(outlines, volume, stack_grid(volume))

    (tmp_path / "map.nii").write_bytes(gzip.decompress(encoded))
    ct = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(tmp_path / "ct"))
    measured = sitk.LabelStatisticsImageFilter()
    measured.Execute(ct, sitk.ReadImage(tmp_path / "map.nii"))  # It refuses another grid.
    large, small = (int(volume.hu[each.box].sum()) for each in outlines.values())
    assert (measured.GetSum(1), measured.GetSum(300)) == (large - small, small)
    assert lies_evenly_stacked(volume) == (stack == "even")
