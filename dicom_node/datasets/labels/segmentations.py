"""Reading labels from DICOM Segmentation objects (PS3.3 A.51): binary, fractional or label map.

Frames are placed one by one, because highdicom's `get_volume` refuses a SEG on tilted or uneven slices.
"""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom import Dataset

from dicom_node.datasets.labels.grids import MaskGrid, place_mask
from dicom_node.datasets.labels.outlines import ScanLabels, require_bone
from dicom_node.datasets.labels.segments import ANATOMY_CODES, Segment, segment_kinds
from dicom_node.datasets.labels.vocabulary import Kind, Vocabulary
from dicom_node.datasets.problems import DatasetError
from dicom_node.datasets.scans.inventory import is_made_by_spinecad
from pipeline.imaging.volume import Outline, Volume


def read_segmentation(path: Path, volume: Volume, vocabulary: Vocabulary) -> ScanLabels:
    """Read each connected part of each segment as a lesion, skipping segments that outline anatomy."""
    try:
        dataset = pydicom.dcmread(path)
        items = {item.SegmentNumber: item for item in dataset.SegmentSequence}
        if dataset.SegmentationType == "LABELMAP":
            items.pop(dataset.get("PixelPaddingValue", 0), None)
        voxels = _voxels_by_segment(dataset, set(items), volume)
    except DatasetError:
        raise
    except (AttributeError, IndexError, OSError, RuntimeError, TypeError, ValueError) as error:
        raise DatasetError(f"it cannot be read as a segmentation: {error}") from None

    segments = [
        _segment(items[number], Outline.from_indices(np.concatenate(parts)), is_made_by_spinecad(dataset))
        for number, parts in sorted(voxels.items())
    ]
    labels = ScanLabels()
    for segment, kind in zip(segments, segment_kinds(segments, volume, vocabulary), strict=True):
        if kind is not Kind.ANATOMY:
            labels += ScanLabels.from_segment(segment.outline, ignored=kind is Kind.IGNORE)
    require_bone(labels, volume)
    return labels


def _segment(item: Dataset, outline: Outline, is_ours: bool) -> Segment:
    name = str(item.get("SegmentLabel", ""))
    if is_ours:  # In a signed result, "Lesion 2" or "Diffuse sclerosis" is followed by the place.
        name = re.split(r"[:(]", name)[0]
    categories = {each.get("CodeValue") for each in item.get("SegmentedPropertyCategoryCodeSequence", [])}
    return Segment(name, outline, bool(categories & ANATOMY_CODES))


def _voxels_by_segment(
    dataset: Dataset, wanted: set[int], volume: Volume
) -> dict[int, list[NDArray[np.intp]]]:
    shared = (dataset.get("SharedFunctionalGroupsSequence") or [Dataset()])[0]
    frames = dataset.pixel_array.reshape(-1, dataset.Rows, dataset.Columns)
    voxels = defaultdict(list)
    for frame, own in zip(frames, dataset.PerFrameFunctionalGroupsSequence, strict=True):
        if dataset.SegmentationType == "LABELMAP":
            marked = {number: frame == number for number in wanted.intersection(np.unique(frame).tolist())}
        else:
            number = _group("SegmentIdentificationSequence", own, shared).ReferencedSegmentNumber
            full = dataset.get("MaximumFractionalValue", 1)
            marked = {number: frame >= full / 2} if number in wanted else {}
        for number, mask in marked.items():
            if mask.any():
                placement = place_mask(_frame_grid(own, shared, frame.shape), volume)
                voxels[number].append(placement.on_scan(np.argwhere(mask)))
    return voxels


def _frame_grid(own: Dataset, shared: Dataset, shape: tuple[int, ...]) -> MaskGrid:
    position = _group("PlanePositionSequence", own, shared).ImagePositionPatient
    cosines = np.array(_group("PlaneOrientationSequence", own, shared).ImageOrientationPatient, float)
    spacing_mm = np.array(_group("PixelMeasuresSequence", own, shared).PixelSpacing, float)
    # The first three cosines run along a row, and the first spacing is between rows (PS3.3 C.7.6.2.1.1).
    return MaskGrid(np.array(position, float), cosines.reshape(2, 3)[::-1] * spacing_mm[:, None], shape)


def _group(keyword: str, own: Dataset, shared: Dataset) -> Dataset:
    return getattr(own if keyword in own else shared, keyword)[0]
