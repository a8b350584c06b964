"""A scan on disk, as a DICOM series or as one image file."""

from dataclasses import dataclass
from pathlib import Path

from dicom_node.datasets.problems import DatasetError
from dicom_node.datasets.scans.image_file import read_image
from dicom_node.reading.errors import ReadError
from dicom_node.reading.scan import Scan, read_scan
from dicom_node.reading.scan_facts import read_scan_facts
from pipeline.cases import LabelledScan
from pipeline.imaging.simpleitk import volume_from_image

SIMULATED_DESCRIPTION = "SIMULATED LESIONS, research use only"


@dataclass(frozen=True, eq=False)
class FoundScan:
    name: str
    parts: tuple[str, ...]
    """The parts of its path within the set, without generic folder names such as "images"."""
    patient: str
    files: tuple[Path, ...]
    series_uid: str = ""
    """Empty for an image file."""
    study_uid: str = ""
    chosen: bool = True
    """False if the node would analyse another series of the study instead."""
    image_numbers: tuple[int | None, ...] = ()
    """Each slice's Instance Number, from feet to head."""
    simulated: bool = False
    """Whether `spinecad simulate` wrote it."""

    def read(self) -> LabelledScan:
        if self.series_uid:
            try:
                return unlabelled(read_scan(self.files))
            except ReadError as error:
                raise DatasetError(str(error)) from None
        image = read_image(self.files[0])
        try:
            volume = volume_from_image(image)
        except ValueError as error:
            raise DatasetError(str(error)) from None
        if not volume.holds_air_or_fat:
            raise DatasetError(
                "it holds no air or fat, so it is not a CT in Hounsfield units; "
                'if it is a mask, put "_mask" in its name'
            )
        return LabelledScan(volume)


def unlabelled(scan: Scan) -> LabelledScan:
    return LabelledScan(scan.volume, facts=read_scan_facts(scan.source.dataset))
