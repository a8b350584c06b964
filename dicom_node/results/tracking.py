"""Tracking UIDs, which stay with a lesion when its number changes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from uuid import NAMESPACE_OID, uuid5

import numpy as np
from pydicom import Dataset

from dicom_node.results.images import SourceImages
from pipeline.findings import Lesion

_TRACKING_UID = "112040"


@dataclass(frozen=True)
class Mark:
    """The middle of a lesion's box in a report."""

    tracking_uid: str
    sop_instance_uid: str
    frame_number: int | None
    row: float
    column: float


def uid_from(*names: object) -> str:
    """The same UID whenever the names are the same (PS3.5 B.2)."""
    return f"2.25.{uuid5(NAMESPACE_OID, '/'.join(map(str, ('spinecad', *names)))).int}"


def tracking_uids(
    lesions: Sequence[Lesion], images: SourceImages, earlier_reports: Sequence[Dataset]
) -> dict[int, str]:
    """A lesion that covers an earlier report's mark takes its UID; any other gets one made from its place."""
    uids: dict[int, str] = {}
    slices = {(images[z].sop_instance_uid, images[z].frame_number): z for z in range(len(images))}
    low = np.array([lesion.outline.corner_zyx for lesion in lesions]).reshape(-1, 3) - 0.5
    size = np.array([lesion.outline.mask.shape for lesion in lesions]).reshape(-1, 3)
    for mark in (mark for report in reversed(earlier_reports) for mark in marks_in(report)):
        z = slices.get((mark.sop_instance_uid, mark.frame_number))
        if z is None or mark.tracking_uid in uids.values():
            continue
        off_centre = np.abs(((z, mark.row, mark.column) - low) / size - 0.5).max(axis=1)
        for index in np.argsort(off_centre)[: np.count_nonzero(off_centre <= 0.5)]:
            if lesions[index].number not in uids:
                uids[lesions[index].number] = mark.tracking_uid
                break
    for lesion in lesions:
        place = [round(value * 10) for value in lesion.centre_lps_mm], np.count_nonzero(lesion.outline.mask)
        uids.setdefault(lesion.number, uid_from("lesion", images.series_uid, *place))
    return uids


def marks_in(item: Dataset) -> Iterator[Mark]:
    """One for each lesion in a report of ours."""
    children = item.get("ContentSequence", ())
    regions = [child for child in children if child.ValueType == "SCOORD"]
    if item.get("ContentTemplateSequence") and item.ContentTemplateSequence[0].TemplateIdentifier == "1410":
        uid = next(
            each.UID for each in children if each.ConceptNameCodeSequence[0].CodeValue == _TRACKING_UID
        )
        image = regions[0].ContentSequence[0].ReferencedSOPSequence[0]
        column, row = np.reshape(regions[0].GraphicData, (-1, 2))[:4].mean(axis=0) - 0.5
        yield Mark(uid, image.ReferencedSOPInstanceUID, image.get("ReferencedFrameNumber"), row, column)
    else:
        for child in children:
            if child.ValueType == "CONTAINER":
                yield from marks_in(child)
