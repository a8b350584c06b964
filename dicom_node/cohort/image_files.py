"""Reading a NIfTI, NRRD or MetaImage file as a scan that a result can be made of."""

import math
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from pydicom import Dataset, FileMetaDataset, uid

from dicom_node.cohort.input_scan import InputScan
from dicom_node.datasets.problems import DatasetError
from dicom_node.datasets.scans.image_file import read_image, read_image_header, states_no_orientation
from dicom_node.reading.headers.from_dataset import summarise
from dicom_node.reading.limits import GIB, MAX_VOLUME_BYTES
from dicom_node.reading.scan import NoScan, Scan
from dicom_node.reading.source import Source, SourceSlice
from dicom_node.results.document.uids import uid_from
from pipeline.imaging.simpleitk import volume_from_image

# With no air, a CT is offset by 1,024 or scaled to a window, and either has hundreds of values. An atlas of
# the whole body has about 120 labels.
_MOST_LABELS = 200
_NO_ORIENTATION = "The file states no orientation, so left and right may be swapped."
_STAND_IN_PATIENT = "image file"


class IsMask(Exception):
    """The image file is no scan at all."""


def read_image_scan(scan: InputScan) -> Scan:
    """Raises `IsMask`, or `NoScan` with the reason."""
    try:
        header = read_image_header(scan.path)
        _refuse_by_header(scan, header)
        image = read_image(scan.path)
        volume = volume_from_image(image)
    except (DatasetError, ValueError) as error:
        raise NoScan(str(error)) from None
    if not volume.holds_air_or_fat:
        if (
            scan.named_as_mask
            or len(np.unique(sitk.GetArrayViewFromImage(image)[::3, ::3, ::3])) <= _MOST_LABELS
        ):
            raise IsMask
        raise NoScan("it holds no air or fat, so its values are not Hounsfield units")
    notes = (_NO_ORIENTATION,) if states_no_orientation(header) else ()
    source = _stand_in_source(scan.path, len(volume.hu))
    return Scan(volume, source, notes, missing_images=(), left_out=(), undecodable=frozenset())


def _refuse_by_header(scan: InputScan, header: sitk.ImageFileReader) -> None:
    if scan.named_as_mask and "unsigned" in sitk.GetPixelIDValueAsString(header.GetPixelID()):
        raise IsMask
    if (size := 2 * math.prod(header.GetSize())) > MAX_VOLUME_BYTES:
        raise ValueError(f"it would take {size / GIB:.1f} GiB; the limit is {MAX_VOLUME_BYTES // GIB} GiB")


def _stand_in_source(path: Path, slices: int) -> Source:
    """The header that a result's words and pictures need. No object that holds it is ever written.

    All image files have one patient: whoever gives one as the prior of another vouches for that.
    """
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.SOPClassUID, dataset.PatientID = uid.CTImageStorage, _STAND_IN_PATIENT
    for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"):
        setattr(dataset, keyword, uid_from(keyword, ascii(path.resolve())))
    header = summarise(dataset, uid.ExplicitVRLittleEndian, name=path.name)
    return Source(dataset, (SourceSlice(header, None, (1.0, 0.0)),) * slices)
