"""Answering senders' requests for storage commitment.

A request is a file in DATA/commitment/ from before it is accepted until its report is taken, so it outlasts
a restart and an outage of the database. It stays with the node whose inbox has the images.
"""

import os
import secrets
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import structlog
from pydantic import BaseModel, Field, ValidationError
from pydicom import Dataset
from pynetdicom import build_role

from dicom_node.config.settings import Settings
from dicom_node.network.association import Unreachable, accepted_classes, associate
from dicom_node.network.commitment import PUSH_MODEL, PUSH_MODEL_INSTANCE, Failure, Reference, build_report
from dicom_node.runtime.stores import Stores
from storage.files.store import fetch_intact, make_private_folder
from storage.queues.leases import backoff_s
from storage.records.instances import current_versions, note_committed

log = structlog.get_logger()

RELEASED_WITHIN_S = 1.0
"""A sender that does not want the report on the same association has released it by then."""
GIVE_UP_AFTER_S = 24 * 3600.0
_FILES_AT_ONCE = 64

ReportHere = Callable[[int, Dataset], int | None]
"""Sends a report on the association of its request. Returns the status, or None if none came."""


class Request(BaseModel):
    sender: str
    transaction_uid: str
    references: list[Reference]
    received_at: float = Field(default_factory=time.time)


def requests_folder(settings: Settings) -> Path:
    return settings.data / "commitment"


class CommitmentReports:
    def __init__(self, settings: Settings, stores: Callable[[], Stores]) -> None:
        self._settings, self._stores, self._folder = settings, stores, requests_folder(settings)
        self._report_here: dict[Path, ReportHere] = {}
        self._failures: Counter[str] = Counter()
        self._next_try_at: dict[str, float] = {}

    def add(self, request: Request, report_here: ReportHere) -> None:
        """Keep a request. Once this returns it is on disk; else it raises OSError."""
        make_private_folder(self._folder)
        path = self._folder / f"{request.sender.encode().hex()}-{secrets.token_hex(8)}.json"
        partial = self._stores().scratch / path.name
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(request.model_dump_json().encode())
            file.flush()
            self._report_here[path] = report_here
            partial.rename(path)
            os.fsync(file.fileno())

    def step(self) -> None:
        """Report on each request whose images have been indexed, unless its sender was down just now."""
        for path in sorted(self._folder.glob("*.json"), key=lambda path: path.stat().st_mtime):
            of_sender = path.name.partition("-")[0]
            if time.monotonic() < self._next_try_at.get(of_sender, 0):
                continue
            try:
                request = Request.model_validate_json(path.read_bytes())
            except ValidationError:  # A power cut came before it was accepted.
                path.unlink()
                continue
            age_s = time.time() - request.received_at
            if abs(age_s) < RELEASED_WITHIN_S or self._stores().inbox.oldest_waiting_s() > age_s > 0:
                continue
            try:
                self._report(request, self._report_here.get(path))
                del self._failures[of_sender]
            except Unreachable as error:
                if age_s < GIVE_UP_AFTER_S and request.sender in self._settings.peers_with_port:
                    self._try_later(path, of_sender, request, str(error))
                    continue
                log.error("storage commitment given up", to=request.sender, why=str(error))
            self._report_here.pop(path, None)
            path.unlink(missing_ok=True)

    def _try_later(self, path: Path, of_sender: str, request: Request, why: str) -> None:
        self._failures[of_sender] += 1
        self._next_try_at[of_sender] = time.monotonic() + backoff_s(self._failures[of_sender])
        self._report_here.pop(path, None)
        path.touch()  # The sender's other requests go first.
        if self._failures[of_sender] == 1:
            log.warning("storage commitment not reported yet", to=request.sender, why=why)

    def _report(self, request: Request, report_here: ReportHere | None) -> None:
        answers: dict[Reference, Failure | None] = {}
        for start in range(0, len(request.references), _FILES_AT_ONCE):
            answers |= commit(self._stores(), request.references[start : start + _FILES_AT_ONCE])
        event_type, report = build_report(request.transaction_uid, answers)
        status = report_here(event_type, report) if report_here else None
        if status is None:
            status = self._report_anew(request.sender, event_type, report)
        failed = sum(failure is not None for failure in answers.values())
        (log.warning if failed or status else log.info)(
            "storage commitment reported",
            to=request.sender,
            committed=len(answers) - failed,
            failed=failed,
            status=f"{status:04X}",
        )

    def _report_anew(self, sender: str, event_type: int, report: Dataset) -> int:
        peer = self._settings.peers_with_port.get(sender)
        if peer is None:
            raise Unreachable("its association has ended, and it has no port")
        roles = [build_role(PUSH_MODEL, scp_role=True)]
        with associate(self._settings, peer, [PUSH_MODEL], roles) as association:
            if PUSH_MODEL not in accepted_classes(association) or not association.is_established:
                raise Unreachable(f"{peer} does not accept storage commitment reports")
            response, _ = association.send_n_event_report(report, event_type, PUSH_MODEL, PUSH_MODEL_INSTANCE)
        if "Status" not in response:
            raise Unreachable(f"{peer} did not answer the report")
        return int(response.Status)


def commit(stores: Stores, references: Sequence[Reference]) -> dict[Reference, Failure | None]:
    """None for each object that is indexed, came whole, and whose stored file still has its checksum."""
    sop_uids = [each.sop_uid for each in references]
    with stores.database.writing() as connection:
        # First, or retention could delete a file between its check and the report.
        note_committed(connection, sop_uids)
        rows = current_versions(connection, sop_uids)
    with fetch_intact(
        stores.files, {row.file: row.sha256 for row in rows}, unreadable_is_lost=True
    ) as intact:
        sound = [row for row in rows if row.file in intact and not row.damaged]

    def failure(reference: Reference) -> Failure | None:
        classes = {row.header.get("sop_class_uid") for row in sound if row.sop_uid == reference.sop_uid} - {
            None
        }
        if classes:
            return None if reference.sop_class_uid in classes else Failure.CLASS_INSTANCE_CONFLICT
        is_known = any(row.file and row.sop_uid == reference.sop_uid for row in rows)
        return Failure.PROCESSING_FAILURE if is_known else Failure.NO_SUCH_OBJECT_INSTANCE

    return {reference: failure(reference) for reference in references}
