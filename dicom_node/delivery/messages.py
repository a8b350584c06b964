"""What a RIS or a webhook is told of a result or of its withdrawal, whatever the protocol.

A receiver keeps the latest message about an order. So a withdrawal must never follow the result that has
replaced what it withdraws: it is left out, or goes first if the two are filed under different orders.
Nor may it be the last word on an order under which another study has a result: that result is repeated.
"""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import Any

from sqlalchemy import Row

from dicom_node.config.destination import Destination
from dicom_node.delivery.contents import Files, intact_files, scratch_file
from dicom_node.results import wording
from dicom_node.results.document.patient_and_study import StudyAttributes
from dicom_node.results.document.result_document import FINDINGS_LOST, ResultDocument
from dicom_node.results.result import Result
from dicom_node.results.stored import document_or_remains, objects_of
from dicom_node.runtime.stores import Stores
from storage.queues import deliveries, restored
from storage.queues.deliveries import Delivery
from storage.records.results import FINDINGS_FILE, StoredObject

_ID_LENGTH = 20
"""The most that HL7 allows for a message control ID."""
_ORDER = ("PatientID", "IssuerOfPatientID", "AccessionNumber")


class NotItsTurn(Exception):
    """Another message about the study must reach the destination first."""


class KeptBack(Exception):
    """A restore has kept back the replacement, which the destination may have all the same."""


class Status(StrEnum):
    PRELIMINARY = "preliminary"
    FINAL = "final"
    CORRECTED = "corrected"
    """It follows a final message, whether or not it is signed itself."""


class Conclusion(StrEnum):
    """The outcome for a program that reads nothing else, so that only a whole examination is negative."""

    FINDINGS = "findings"
    NO_FINDINGS = "no_findings"
    PART_UNEXAMINED = "part_unexamined"
    INCOMPLETE = "incomplete"
    NOT_ANALYSED = "not_analysed"
    WITHDRAWN = "withdrawn"
    WRONG_PATIENT = "wrong_patient"


@dataclass(frozen=True)
class Message:
    id: str
    status: Status
    conclusion: Conclusion
    replaces: Sequence[str]
    """The IDs of the messages that it outdates, of those that this destination may have."""
    created_at: datetime
    study: StudyAttributes
    lines: Sequence[str]
    reader: str | None = None
    findings: dict[str, Any] | None = None
    """The content of findings.json, or None in a withdrawal."""

    @property
    def is_withdrawal(self) -> bool:
        return self.findings is None


@contextmanager
def message_to_send(
    stores: Stores, destination: Destination, encode: Callable[[Message], bytes], delivery: Delivery
) -> Iterator[Files]:
    """The message as a file, or nothing if none is needed. Raises the errors above, and `DamagedResult`."""
    document = document_or_remains(stores, delivery.result_id)
    if delivery.withdrawal:
        needed = destination.withdraw and not _is_replaced(stores, delivery, document)
        message = _withdrawal(stores, delivery, document) if needed else None
    else:
        message = _report(stores, delivery, document)
    if message is None or message.id in delivery.sent:
        yield {}
    else:
        kind = "withdrawal" if message.is_withdrawal else "report"
        with scratch_file(stores, encode(message)) as path:
            yield {StoredObject(kind, kind, "", message.id): path}
    if delivery.withdrawal and delivery.sent:
        _repeat_other_studies(stores, delivery, document)


def _report(stores: Stores, delivery: Delivery, document: ResultDocument) -> Message:
    same, other = _by_order(stores, delivery, document, deliveries.of_earlier_results)
    if any(row.withdrawal and row.state == "open" for row in other):
        raise NotItsTurn
    result, objects = objects_of(stores, delivery.result_id)
    with intact_files(stores, result, [each for each in objects if each.name == FINDINGS_FILE]) as files:
        findings = json.loads(Path(*files.values()).read_bytes())
    told, drawn = [row for row in same if row.offered], Result(document, [])
    lines = [
        wording.revision_notice(drawn) if told else None,
        *findings["report_text"].split("\n"),
        wording.sign_off_notice(drawn) or "Not reviewed by a reader.",
        wording.DISCLAIMER,
    ]
    return Message(
        _id(document, f"report {delivery.repeats}"),
        _status(stores, told, Status.FINAL if result.reader else Status.PRELIMINARY),
        _conclusion(result, document),
        _ids(told),
        document.created_at,
        document.study,
        list(filter(None, lines)),
        result.reader,
        findings,
    )


def _withdrawal(stores: Stores, delivery: Delivery, document: ResultDocument) -> Message:
    result, _ = objects_of(stores, delivery.result_id)
    same, _ = _by_order(stores, delivery, document, deliveries.of_earlier_results)
    told = [row for row in same if row.offered]
    why = "it was filed under the wrong patient or study" if result.wrong_patient else "it no longer stands"
    return Message(
        _id(document, "withdrawal"),
        Status.CORRECTED if result.reader else _status(stores, told, Status.PRELIMINARY),
        Conclusion.WRONG_PATIENT if result.wrong_patient else Conclusion.WITHDRAWN,
        [*_ids(told), *sorted(delivery.offered)],
        datetime.fromtimestamp(result.withdrawn_at, document.created_at.tzinfo),
        document.study,
        [
            f"WITHDRAWN: do not use the spinecad result that was sent for this study, as {why}.",
            "This does not mean that there are no lesions.",
            wording.DISCLAIMER,
        ],
    )


def _is_replaced(stores: Stores, delivery: Delivery, document: ResultDocument) -> bool:
    """Whether the destination has a later result for the same order. Raises if it will have one, or may."""
    same, _ = _by_order(stores, delivery, document, deliveries.of_later_results)
    states = {row.state for row in same if not row.withdrawal}
    if "sent" in states:
        return True
    if "open" in states:
        raise NotItsTurn
    if any(map(restored.is_kept_back, same)):
        raise KeptBack(restored.WHY)
    return False


def _repeat_other_studies(stores: Stores, delivery: Delivery, document: ResultDocument) -> None:
    """Follow a withdrawal with the results that stand under its order, as after a move to another study."""
    patient_id, accession = (document.study.get(each, "") for each in ("PatientID", "AccessionNumber"))
    with stores.database.reading() as connection:
        rows = deliveries.current_under_order(connection, delivery.destination, patient_id, accession)
    for row in rows if accession else ():
        if row.offered and _is_same_order(stores, row, document):
            with stores.database.writing() as connection:
                deliveries.repeat(connection, row.id, "another study's result under its order was withdrawn")


def _by_order(
    stores: Stores, delivery: Delivery, document: ResultDocument, related: Callable[[Any, int], list[Row]]
) -> tuple[list[Row], list[Row]]:
    """The related deliveries to this destination: those under the same patient and order, and the others."""
    with stores.database.reading() as connection:
        rows = [
            row for row in related(connection, delivery.result_id) if row.destination == delivery.destination
        ]
    same = [row for row in rows if _is_same_order(stores, row, document)]
    return same, [row for row in rows if row not in same]


def _is_same_order(stores: Stores, delivery: Row, document: ResultDocument) -> bool:
    study = document_or_remains(stores, delivery.result_id).study
    return all(study.get(keyword) == document.study.get(keyword) for keyword in _ORDER)


def _status(stores: Stores, told: Sequence[Row], otherwise: Status) -> Status:
    follows_final = any(objects_of(stores, row.result_id)[0].reader for row in told)
    return Status.CORRECTED if follows_final else otherwise


def _conclusion(result: Row, document: ResultDocument) -> Conclusion:
    if result.outcome != Conclusion.NO_FINDINGS:
        return Conclusion(result.outcome)
    if document.missing_images:
        return Conclusion.INCOMPLETE
    is_partial = document.not_examined or document.reason == FINDINGS_LOST
    return Conclusion.PART_UNEXAMINED if is_partial else Conclusion.NO_FINDINGS


def _id(document: ResultDocument, kind: str) -> str:
    return hashlib.sha256(f"{document.uid_seed} {kind}".encode()).hexdigest()[:_ID_LENGTH]


def _ids(told: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(message_id for row in told for message_id in row.offered))
