"""Reading a job's images from the file store, each checked against its checksum."""

from pydicom import Dataset, FileMetaDataset
from pydicom.config import IGNORE
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import DataElement, RawDataElement
from pydicom.tag import Tag
from pydicom.uid import UID
from sqlalchemy import Row

from dicom_node.reading.headers.files import open_file
from dicom_node.reading.headers.header import Header
from dicom_node.reading.job_input import JobInput
from dicom_node.reading.scan import Scan, read_assessed, read_scan
from dicom_node.reading.series.assessment import Assessment, Eligibility
from dicom_node.reading.series.stack import Slice, Stack
from dicom_node.reading.source import Source
from dicom_node.runtime import garbage_collection
from dicom_node.runtime.stores import Stores
from storage.files.store import fetch_intact
from storage.records import instances


class LostImages(Exception):
    """Stored images are missing or damaged. Their rows have been marked, so the study is planned again."""


@garbage_collection.paused()
def read_stored(stores: Stores, job_input: JobInput, *, last_try: bool = False) -> Scan:
    """Read the stack that the planner chose. Raises `LostImages`, or `NoScan` with the reason.

    An I/O error is raised as it is, since it may be temporary. With `last_try` the file is marked as lost.
    """
    with stores.database.reading() as connection:
        rows = instances.get_instances(connection, job_input.instance_ids)
    places = [*job_input.slices, job_input.reference] if job_input.slices else []
    used = sorted({index for index, _ in places}) or range(len(rows))
    checksums = {rows[index].file: rows[index].sha256 for index in used}
    with fetch_intact(stores.files, checksums, unreadable_is_lost=last_try) as paths:
        if lost := [rows[index] for index in used if rows[index].file not in paths]:
            with stores.database.writing() as connection:
                instances.mark_lost(connection, lost)
            raise LostImages(f"{len(lost)} stored images are missing or damaged: send the series again")
        if not places:
            return read_scan(paths.values())
        files = {index: open_file(paths[rows[index].file]) for index in used}
        *slices, reference = (Slice(index, frame, files[index].header) for index, frame in places)
        assessment = Assessment(
            Eligibility.ELIGIBLE,
            reference.header,
            stack=Stack(tuple(slices), reference),
            **job_input.model_dump(include={"notes", "missing_images", "axial_z_mm"}),
        )
        return read_assessed(assessment, files)


def stored_source(stores: Stores, job_input: JobInput, *, from_index: bool) -> Source:
    """The patient, study and series of a job's images, for a result that needs no pixels.

    They are taken from the index if the first file cannot be read, or if `from_index` says not to try.
    """
    with stores.database.reading() as connection:
        row, *others = instances.get_instances(connection, job_input.instance_ids)
    checksums = {} if from_index else {row.file: row.sha256}
    with fetch_intact(stores.files, checksums, unreadable_is_lost=True) as paths:
        first = open_file(paths[row.file]).dataset() if paths else _dataset_from(row)
    return Source(first, others=tuple(Header.model_validate(each.header) for each in others))


def _dataset_from(instance: Row) -> Dataset:
    """What the index knows of an instance."""
    header = Header.model_validate(instance.header)
    who = header.identity
    values = {
        "SpecificCharacterSet": "ISO_IR 192",
        "SOPClassUID": header.sop_class_uid,
        "SOPInstanceUID": header.sop_instance_uid,
        "SeriesInstanceUID": header.series_uid,
        "SeriesNumber": header.tags.get("SeriesNumber", ""),
        "StudyInstanceUID": header.study_uid,
        "StudyDate": header.study_date,
        "AccessionNumber": who.accession_number,
        "PatientID": who.patient_id,
        "IssuerOfPatientID": who.issuer_of_patient_id,
        "PatientName": who.patient_name,
        "PatientBirthDate": who.patient_birth_date,
        "PatientSex": who.patient_sex,
    }
    dataset = Dataset()
    for keyword, value in values.items():
        dataset.add(
            DataElement(
                keyword, dictionary_VR(keyword), value, already_converted=True, validation_mode=IGNORE
            )
        )
    for keyword, letters in header.encoded_identity.items():
        tag, encoded = Tag(keyword), letters.encode("latin_1")
        dataset[tag] = RawDataElement(tag, dictionary_VR(tag), len(encoded), encoded, 0, False, True)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = UID(header.transfer_syntax_uid)
    return dataset
