import os

import numpy as np
import pytest
import SimpleITK as sitk

from dicom_node.datasets.labels.grids import MaskGrid
from dicom_node.datasets.problems import DatasetError
from dicom_node.datasets.scans.image_file import read_image, read_image_header, states_no_orientation

HU = np.random.default_rng(0).integers(-1000, 1000, (20, 64, 64), np.int16)
IMAGE = sitk.GetImageFromArray(HU)


def reads_back(path):
    return np.array_equal(sitk.GetArrayFromImage(read_image(path)), HU)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd"])
def test_one_wrong_bit_in_compressed_voxels_is_refused(tmp_path, suffix):
    path = tmp_path / f"ct{suffix}"
    sitk.WriteImage(IMAGE, path, useCompression=True)
    assert reads_back(path)
    voxels = max(tmp_path.iterdir(), key=os.path.getsize)
    content = bytearray(voxels.read_bytes())
    content[len(content) * 3 // 4] ^= 1
    voxels.write_bytes(content)
    with pytest.raises(DatasetError, match=r"corrupt|cannot be read"):
        read_image(path)


def test_a_nifti_file_is_not_given_the_voxels_of_its_namesake(tmp_path):
    sitk.WriteImage(IMAGE, tmp_path / "ct.nii.gz")
    sitk.WriteImage(IMAGE * 0, tmp_path / "ct.nii")
    assert reads_back(tmp_path / "ct.nii.gz") and not reads_back(tmp_path / "ct.nii")


@pytest.mark.parametrize("name", ["ct.Nii.gz", "CT.MHA", "ct.mhd"])
def test_neither_capitals_nor_a_path_in_another_encoding_stop_the_reading(tmp_path, name):
    (tmp_path / "plain").mkdir()
    sitk.WriteImage(IMAGE, tmp_path / "plain" / name.lower())
    folder = (tmp_path / "plain").rename(tmp_path / os.fsdecode("Müller".encode("latin-1")))
    assert reads_back((folder / name.lower()).rename(folder / name))


def test_a_nrrd_file_with_no_space_states_no_orientation(tmp_path):
    header = "NRRD0004\ntype: uchar\ndimension: 3\nsizes: 2 2 2\nspacings: 1 1 2\nencoding: raw\n\n"
    (tmp_path / "bare.nrrd").write_text(header + "a" * 8)
    sitk.WriteImage(IMAGE, tmp_path / "placed.nrrd")
    said = [
        states_no_orientation(read_image_header(tmp_path / name)) for name in ("bare.nrrd", "placed.nrrd")
    ]
    assert said == [True, False]


def test_a_tilted_grid_is_told_from_a_turned_one():
    tilted, turned = sitk.Image(IMAGE), sitk.Image(IMAGE)
    tilted.SetDirection((1, 0, 0, 0, 1, 0.28, 0, 0, 0.96))
    turned.SetDirection((1, 0, 0, 0, 0.96, 0.28, 0, -0.28, 0.96))
    assert MaskGrid.of_image(tilted).is_sheared and not MaskGrid.of_image(turned).is_sheared
