"""Reading labels from NIfTI or NRRD masks, including 3D Slicer's layered `.seg.nrrd`."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from dicom_node.datasets.labels.grids import MaskGrid, place_mask
from dicom_node.datasets.labels.outlines import ScanLabels, require_bone
from dicom_node.datasets.labels.segments import ANATOMY_CODES, Segment, segment_kinds
from dicom_node.datasets.labels.vocabulary import Kind, Vocabulary
from dicom_node.datasets.problems import DatasetError
from dicom_node.datasets.scans.image_file import read_image
from dicom_node.datasets.tables import words
from pipeline.cases import KnownLesion
from pipeline.imaging.volume import Outline, Volume

# About twice a whole spine.
LARGEST_LABEL_ML = 2000
# An entry reads "context~scheme^code^meaning~...", and its first code is the category.
_CATEGORY = re.compile(r"TerminologyEntry:[^~]*~[^^~]*\^([^^~]*)")
_SEGMENT_KEY = re.compile(r"Segment(\d+)_")


def read_mask(
    path: Path, volume: Volume, described: Mapping[int, Mapping[str, Any]], vocabulary: Vocabulary
) -> ScanLabels:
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

    described_by = _slicer_segments(image)
    present = np.unique(np.column_stack([voxels[:, 3], values.astype(int)]), axis=0).tolist()
    segments = []
    for layer, value in present:
        own = (voxels[:, 3] == layer) & (values == value)
        name, coded_as_anatomy = described_by.get((layer, value), ("", False))
        segments.append(
            Segment(name, Outline.from_indices(placement.on_scan(voxels[own, :3])), coded_as_anatomy)
        )
    if is_ignore_mask(path):
        return sum((ScanLabels.from_segment(each.outline, ignored=True) for each in segments), ScanLabels())

    labels = ScanLabels()
    kinds = segment_kinds(segments, volume, vocabulary)
    for (_, value), segment, kind in zip(present, segments, kinds, strict=True):
        if kind is Kind.LESION and value in described:
            labels += ScanLabels((replace(KnownLesion(segment.outline), **described[value]),))
        elif kind is not Kind.ANATOMY:
            labels += ScanLabels.from_segment(segment.outline, ignored=kind is Kind.IGNORE)
    require_bone(labels, volume)
    return labels


def is_ignore_mask(path: Path) -> bool:
    return not {"ignore", "ignored"}.isdisjoint(words(path.name))


def _slicer_segments(image: sitk.Image) -> dict[tuple[int, int], tuple[str, bool]]:
    """For each (layer, value): 3D Slicer's segment name, and whether it is coded as anatomy."""
    keys = [key for key in image.GetMetaDataKeys() if key.startswith("Segment")]
    fields = {key: image.GetMetaData(key) for key in keys}
    described = {}
    for number in {found[1] for key in keys if (found := _SEGMENT_KEY.match(key))}:
        name, tags, layer, value = (
            fields.get(f"Segment{number}_{key}", "") for key in ("Name", "Tags", "Layer", "LabelValue")
        )
        # Older files give each segment a layer of its own, and say neither layer nor value.
        place = (int(layer or 0), int(value)) if value else (int(number), 1)
        described[place] = name, not ANATOMY_CODES.isdisjoint(_CATEGORY.findall(tags))
    return described
