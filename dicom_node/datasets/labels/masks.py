"""Reading labels from NIfTI or NRRD masks, including 3D Slicer's layered `.seg.nrrd`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from dicom_node.datasets.labels.grids import MaskGrid, place_mask
from dicom_node.datasets.labels.outlines import ScanLabels, is_anatomy_name, is_ignored_name, require_bone
from dicom_node.datasets.problems import DatasetError
from dicom_node.datasets.scans.image_file import read_image
from dicom_node.datasets.tables import words
from pipeline.cases import KnownLesion
from pipeline.imaging.volume import Outline, Volume

# About twice a whole spine.
LARGEST_LABEL_ML = 2000


def read_mask(path: Path, volume: Volume, described: Mapping[int, Mapping[str, Any]]) -> ScanLabels:
    """Read each connected part of each value as a lesion. A value in `described` stays one lesion."""
    image = read_image(path)
    if image.GetDimension() != 3:
        raise DatasetError(f"a mask must be 3D, not {image.GetDimension()}D")
    grid = MaskGrid.of_image(image)
    placement = place_mask(grid, volume)

    layers = sitk.GetArrayViewFromImage(image).reshape(*grid.shape, -1)
    if np.count_nonzero(layers) * abs(np.linalg.det(grid.steps_lps_mm)) / 1000 > LARGEST_LABEL_ML:
        raise DatasetError(f"it marks more than {LARGEST_LABEL_ML} ml, so it is not a mask of lesions")
    voxels = np.argwhere(layers)
    values = layers[tuple(voxels.T)]
    if np.any(values < 0) or np.any(values != np.rint(values)):
        raise DatasetError("a mask must hold whole numbers from 0 up, with 0 for the background")

    names = _segment_names(image)
    if names and all(map(is_anatomy_name, names.values())):
        raise DatasetError("its segments are all anatomy; none is a lesion")
    all_ignored = not {"ignore", "ignored"}.isdisjoint(words(path.name))
    labels = ScanLabels()
    for layer, value in np.unique(np.column_stack([voxels[:, 3], values.astype(int)]), axis=0):
        name = names.get((layer, value), "")
        if is_anatomy_name(name):
            continue
        own = (voxels[:, 3] == layer) & (values == value)
        outline = Outline.from_indices(placement.on_scan(voxels[own, :3]))
        ignored = all_ignored or is_ignored_name(name)
        if value in described and not ignored:
            labels += ScanLabels((replace(KnownLesion(outline), **described[value]),))
        else:
            labels += ScanLabels.from_segment(outline, ignored=ignored)
    require_bone(labels, volume)
    return labels


def _segment_names(image: sitk.Image) -> dict[tuple[int, int], str]:
    """3D Slicer's segment name for each (layer, value)."""
    keys = [key for key in image.GetMetaDataKeys() if key.startswith("Segment")]
    fields = {key: image.GetMetaData(key) for key in keys}
    segments = [key.removesuffix("_LabelValue") for key in keys if key.endswith("_LabelValue")]
    return {
        (int(fields.get(f"{s}_Layer", 0)), int(fields[f"{s}_LabelValue"])): fields.get(f"{s}_Name", "")
        for s in segments
    }
