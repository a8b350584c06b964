"""References to the source images, and the numbers by which a reader finds them in a viewer."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydicom import Dataset

from dicom_node.reading.headers.character_set import attributes_of
from dicom_node.reading.headers.header import Header
from dicom_node.reading.source import Source
from dicom_node.results.elements import item_of
from pipeline.imaging.volume import Volume


@dataclass(frozen=True)
class ImageReference:
    """Identifies the instance, or the frame of one, that a slice came from."""

    sop_class_uid: str
    sop_instance_uid: str
    frame_number: int | None = None
    instance_number: int | None = None
    lossy: bool = False

    def reference(self, *, whole_object: bool = False) -> Dataset:
        """Make an item for a Referenced Image Sequence or a similar sequence."""
        item = item_of(
            ReferencedSOPClassUID=self.sop_class_uid, ReferencedSOPInstanceUID=self.sop_instance_uid
        )
        if self.frame_number and not whole_object:
            item.ReferencedFrameNumber = self.frame_number
        return item


class SourceImages:
    """One series' volume, and an `ImageReference` for each of its slices, by slice index."""

    def __init__(self, source: Source, volume: Volume | None) -> None:
        self.source, self._volume = source, volume
        self.has_volume = volume is not None
        self.header = attributes_of(source.dataset)
        self.series_uid = self.header.text("SeriesInstanceUID")
        self.series_number = self.header.integer("SeriesNumber")
        self._slices = [_image(each.header, each.frame_number) for each in source.slices]
        own = ImageReference(self.header.text("SOPClassUID"), self.header.text("SOPInstanceUID"))
        images = self._slices or [own, *map(_image, source.others)]
        self.objects = list({image.sop_instance_uid: image for image in images}.values())
        """One reference for each source instance, however many frames it has."""

    def __getitem__(self, index: int) -> ImageReference:
        return self._slices[index]

    def __len__(self) -> int:
        return len(self._slices)

    @property
    def volume(self) -> Volume:
        assert self._volume is not None
        return self._volume

    @property
    def unit(self) -> str:
        """What `label` gives: "image" or "frame" numbers, or "z" if those are missing or out of order."""
        return self._numbering[0]

    def label(self, index: int) -> str:
        return str(self._numbering[1][index])

    def name(self, first: int, last: int | None = None) -> str:
        """Name a slice or a range of slices, such as "image 12" or "images 12-40"."""
        numbers = self._numbering[1]
        low, high = sorted((numbers[first], numbers[first if last is None else last]))
        if self.unit == "z":
            return f"z {low} mm" if low == high else f"z {low} to {high} mm"
        return f"{self.unit} {low}" if low == high else f"{self.unit}s {low}-{high}"

    @cached_property
    def _numbering(self) -> tuple[str, list[int]]:
        one_object = len(self.objects) == 1 and self.objects[0].frame_number is not None
        given = [image.frame_number if one_object else image.instance_number for image in self._slices]
        numbers = [number for number in given if number is not None]
        steps = np.diff(numbers)
        if len(numbers) == len(given) and (np.all(steps > 0) or np.all(steps < 0)):
            return "frame" if one_object else "image", numbers
        return "z", [round(z) for z in self.volume.geometry.positions_lps_mm[:, 2].tolist()]


def _image(header: Header, frame_number: int | None = None) -> ImageReference:
    uids = header.sop_class_uid, header.sop_instance_uid
    return ImageReference(*uids, frame_number, header.instance_number, header.lossy)
