"""The requests and reports of the Storage Commitment Push Model (PS3.4 J.3), for either role."""

from collections.abc import Collection, Iterable, Mapping
from enum import IntEnum
from typing import NamedTuple

from pydicom import Dataset
from pydicom.config import IGNORE
from pydicom.dataelem import DataElement

from dicom_node.reading.headers.attributes import Attributes, items_of
from storage.database import Database
from storage.queues import confirmations

PUSH_MODEL, PUSH_MODEL_INSTANCE = "1.2.840.10008.1.20.1", "1.2.840.10008.1.20.1.1"
REQUEST = 1
"""The Action Type ID."""


class Failure(IntEnum):
    """Why an object is not committed (PS3.3 C.14.1.1), or a message is not taken (PS3.7 C)."""

    PROCESSING_FAILURE = 0x0110
    NO_SUCH_OBJECT_INSTANCE = 0x0112
    INVALID_ARGUMENT_VALUE = 0x0115
    CLASS_INSTANCE_CONFLICT = 0x0119
    NO_SUCH_ACTION = 0x0123
    NOT_AUTHORISED = 0x0124
    RESOURCE_LIMITATION = 0x0213


class Reference(NamedTuple):
    sop_class_uid: str
    sop_uid: str


def build_request(transaction_uid: str, references: Iterable[Reference]) -> Dataset:
    request = _with_uids(TransactionUID=transaction_uid)
    request.ReferencedSOPSequence = list(map(_item, references))
    return request


def build_report(transaction_uid: str, answers: Mapping[Reference, Failure | None]) -> tuple[int, Dataset]:
    """The Event Type ID and the Event Information. An object with no failure is committed."""
    report = _with_uids(TransactionUID=transaction_uid)
    committed: list[Dataset] = []
    failed: list[Dataset] = []
    for reference, failure in answers.items():
        item = _item(reference)
        if failure:
            item.FailureReason = int(failure)
        (failed if failure else committed).append(item)
    if committed:
        report.ReferencedSOPSequence = committed
    if failed:
        report.FailedSOPSequence = failed
    return 2 if failed else 1, report


def transaction_of(message: Dataset) -> str:
    return _values(message).text("TransactionUID")


def references_in(message: Dataset, sequence: str = "ReferencedSOPSequence") -> list[Reference]:
    items = map(_values, items_of(message, sequence))
    return [
        Reference(item.text("ReferencedSOPClassUID"), item.text("ReferencedSOPInstanceUID")) for item in items
    ]


def take_report(database: Database, destinations: Collection[str], report: Dataset) -> int:
    """Record the report of one of these destinations, and return the status with which to answer it.

    One that nothing waits for any more, as after a revision, is no fault of the archive's.
    """
    failed = {each.sop_uid for each in references_in(report, "FailedSOPSequence")}
    committed = {each.sop_uid for each in references_in(report)} - failed
    reasons = {_values(item).binary("FailureReason") or 0 for item in items_of(report, "FailedSOPSequence")}
    failures = ", ".join(f"failure reason {reason:04X}" for reason in sorted(reasons)[:4])
    with database.writing() as connection:
        confirmations.record_report(connection, transaction_of(report), destinations, committed, failures)
    return 0


def _values(dataset: Dataset) -> Attributes:
    return Attributes([dataset], ["latin_1"])


def _item(reference: Reference) -> Dataset:
    return _with_uids(
        ReferencedSOPClassUID=reference.sop_class_uid, ReferencedSOPInstanceUID=reference.sop_uid
    )


def _with_uids(**uids: str) -> Dataset:
    """A sender's UIDs go back as they came, valid or not."""
    dataset = Dataset()
    for keyword, uid in uids.items():
        dataset.add(DataElement(keyword, "UI", uid, validation_mode=IGNORE))
    return dataset
