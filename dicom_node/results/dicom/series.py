"""The attributes that all the objects of a result share: patient, study, series and equipment."""

from copy import copy
from typing import Any

import highdicom as hd
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.uid import CTImageStorage

from dicom_node.config.object_kinds import MANUFACTURER, ObjectKind
from dicom_node.results import wording
from dicom_node.results.dicom.series_numbers import series_number
from dicom_node.results.document.patient_and_study import TYPE_2, study_dataset
from dicom_node.results.document.uids import uid_from
from dicom_node.results.elements import item_of
from dicom_node.results.result import Result
from dicom_node.results.source_images import SourceImages
from dicom_node.results.wording import long_string

ALGORITHM = "spinecad"
_NAMES = {
    ObjectKind.PICTURES: "images",
    ObjectKind.SR: "report",
    ObjectKind.SEG: "SEG",
    ObjectKind.GSPS: "marks",
    ObjectKind.KOS: "key",
}
# highdicom fills these from the clock.
_DATES_AND_TIMES = (
    ("InstanceCreationDate", "InstanceCreationTime"),
    ("ContentDate", "ContentTime"),
    ("DateOfSecondaryCapture", "TimeOfSecondaryCapture"),
    ("PresentationCreationDate", "PresentationCreationTime"),
)


def device_uid(result: Result) -> str:
    """A UID that changes with the software version and with the model."""
    return uid_from("device", result.document.software_version, result.findings.model_version)


class ResultSeries:
    """A new series for the objects of one kind.

    highdicom refuses or copies the invalid values in real headers, so it is given a valid placeholder source.
    `finish` then fills in the real patient and study.
    """

    def __init__(self, result: Result, kind: ObjectKind, series_index: int = 0) -> None:
        """`series_index` names the source series of a SEG or a presentation state."""
        self._result, self._kind, self._series_index = result, kind, series_index
        self._count = 0
        self._study = study_dataset(result.document.study)
        self._description = wording.series_description(result, _NAMES[kind])

    def placeholder_source(self, images: SourceImages) -> Dataset:
        """A minimal valid CT dataset with the UIDs of a source series' first instance."""
        empty = dict.fromkeys((*TYPE_2, "PatientName", "PatientID", "AccessionNumber"))
        uids = {"SOPInstanceUID": images.objects[0].sop_instance_uid, "SeriesInstanceUID": images.series_uid}
        dataset = item_of(SOPClassUID=CTImageStorage, Modality="CT", **uids, **empty)
        dataset.add(self._study["StudyInstanceUID"])
        return dataset

    def next_arguments(self, name: str) -> dict[str, Any]:
        """The arguments that every highdicom constructor takes, for the series' next file, of this name."""
        self._count += 1
        document = self._result.document
        return {
            "series_instance_uid": document.series_uid(self._kind, self._series_index),
            "series_number": series_number(document, self._kind, self._series_index),
            "series_description": self._description,
            "sop_instance_uid": document.sop_uid(name),
            "instance_number": self._count,
            "manufacturer": MANUFACTURER,
            "manufacturer_model_name": ALGORITHM,
            "software_versions": [document.software_version, long_string(f"model {document.model_version}")],
            "device_serial_number": device_uid(self._result),
        }

    def finish(self, built: Dataset) -> Dataset:
        dataset = Dataset(built)
        dataset.file_meta, dataset.preamble = built.file_meta, built.preamble
        for element in self._study:
            dataset.add(copy(element))
        created_at = self._result.document.created_at
        for date, time in _DATES_AND_TIMES:
            if date in dataset:
                setattr(dataset, date, f"{created_at:%Y%m%d}")
                setattr(dataset, time, f"{created_at:%H%M%S.%f}")
        dataset.SeriesDate, dataset.SeriesTime = dataset.InstanceCreationDate, dataset.InstanceCreationTime
        # IHE AI Results names the algorithm here.
        algorithm = Dataset()
        algorithm.PurposeOfReferenceCodeSequence = [
            hd.sr.CodedConcept.from_code(codes.DCM.ProcessingEquipment)
        ]
        algorithm.DeviceUID = device_uid(self._result)
        for keyword in ("Manufacturer", "ManufacturerModelName", "SoftwareVersions"):
            algorithm.add(copy(dataset[keyword]))
        algorithm.ContributionDescription = wording.DISCLAIMER
        dataset.ContributingEquipmentSequence = [algorithm]
        return dataset


def source_series(images: SourceImages) -> Dataset:
    """An item of the Common Instance Reference Module's Referenced Series Sequence."""
    references = [image.reference(whole_object=True) for image in images.objects]
    return item_of(SeriesInstanceUID=images.series_uid, ReferencedInstanceSequence=references)
