"""Deleting all that a node holds of a patient. The node may run meanwhile."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from sqlalchemy import Connection

from dicom_node.intake.entry_contents import UNREADABLE, read_entry, study_tags
from dicom_node.reading.headers.header import Header
from dicom_node.review import scan_cache
from dicom_node.runtime.outages import outage
from dicom_node.runtime.stores import Stores
from dicom_node.service.maintenance import Refused
from dicom_node.service.maintenance.holdings import Holdings, instances_of
from storage import erasure
from storage.database import UNAVAILABLE
from storage.files import trash
from storage.files.inbox_entries import LossNote, parse_entry
from storage.records import audit, audit_erasure
from storage.records.audit import Actor
from storage.records.events import counted
from storage.records.studies import StudyTags

BUILD_WAIT_S = 120.0
"""How long to wait for a worker that is writing one of the patient's results."""
_SETTLING_S = 3.0
"""How long the files of work in progress get to go by themselves."""


@dataclass
class Report:
    studies: int = 0
    objects: int = 0
    results: int = 0
    requests: int = 0
    """Pulls and fetches."""
    audit_entries: int = 0
    """Those in which the patient was blanked."""
    destinations: set[str] = field(default_factory=set)
    left: list[str] = field(default_factory=list)
    """What could not be deleted."""
    notes: list[str] = field(default_factory=list)
    """Where copies may be that this command can neither find nor rule out."""

    @property
    def found_any(self) -> bool:
        return bool(self.objects or self.requests or self.audit_entries)

    @property
    def counts(self) -> str:
        counts = f"{counted(self.objects, 'object')} and {counted(self.results, 'result')}"
        counts += f" in {counted(self.studies, 'study', 'studies')}"
        if self.requests:
            counts += f", and {counted(self.requests, 'request')} to archives"
        if self.audit_entries:
            entries = counted(self.audit_entries, "audit entry", "audit entries")
            counts += f", and the patient's details in {entries}"
        return counts


def erase(stores: Stores, holdings: Holdings, actor: Actor) -> Report:
    """If nothing is held, this still finishes what an earlier run had to leave."""
    report, give_up_at = Report(), time.monotonic() + BUILD_WAIT_S
    while (series_ids := _delete_rows_and_entries(stores, holdings, actor, report)) is None:
        if time.monotonic() > give_up_at:
            raise Refused("a worker is still making one of this patient's results. Nothing was deleted")
        time.sleep(0.2)
    scan_cache.evict(stores.scratch, series_ids)
    scan_cache.evict_deleted(stores)
    _empty_trash(stores, report)
    _compact(stores, report)
    _note_work_in_progress(stores, report)
    return report


def _delete_rows_and_entries(
    stores: Stores, holdings: Holdings, actor: Actor, report: Report
) -> list[int] | None:
    """Returns the series that were affected, or None if a build is under way and nothing was done."""
    found = holdings.found
    study_uids = {each.study_uid for each in found}
    with stores.inbox.locked(), stores.database.writing() as connection:
        # An image may have been corrected from another study into one of these.
        study_uids |= erasure.studies_with_series(connection, {each.series_uid for each in found} - {""})
        locked = erasure.lock(connection, study_uids | erasure.studies_compared_with(connection, study_uids))
        if erasure.is_building(connection, locked):
            return None
        series_ids = _delete_rows(connection, holdings, locked, actor, report)
        unreadable_names = {Path(each.key).stem for each in found if not each.is_readable}
        erasure.delete_losses(connection, study_uids, unreadable_names)
        _delete_requests(connection, holdings, study_uids, report)
        _delete_loose_files(stores, connection, holdings, report)
        known_as = {(each.who.patient_name, each.who.accession_number) for each in found}
        report.audit_entries = audit_erasure.forget_patient(
            connection, holdings.patient.id, study_uids, known_as
        )
        if report.found_any:
            # The patient's ID is left out: the entries for the studies say whose they were.
            audit.record(connection, actor, "erased a patient", detail=report.counts)
        trash.retry_refused(connection)
    return series_ids


def _delete_rows(
    connection: Connection, holdings: Holdings, studies: Mapping[int, str], actor: Actor, report: Report
) -> list[int]:
    rows = erasure.instances_in(connection, list(studies.values()))
    unreadable = {each.key for each in holdings.found if not each.is_readable} - {""}
    doomed = instances_of(holdings.patient, rows, unreadable)
    series_ids = []
    for study_id, study_uid in studies.items():
        if deleted := erasure.delete_instances(connection, study_id, doomed):
            audit.record(
                connection, actor, "erased a study", deleted.series_ids[0], study=StudyTags(study_uid)
            )
            series_ids += deleted.series_ids
            report.studies += 1
            report.results += deleted.results
            report.destinations |= deleted.destinations
    report.objects += len(doomed)
    # What is left of a study is listed under the patient that it names.
    left = erasure.instances_in(connection, {row.study_uid for row in doomed})
    for row in {row.series_id: row for row in sorted(left, key=lambda row: row.current)}.values():
        if UNREADABLE not in row.header:
            erasure.relabel(connection, row, study_tags(Header.model_validate(row.header)))
    return series_ids


def _delete_requests(
    connection: Connection, holdings: Holdings, study_uids: set[str], report: Report
) -> None:
    accessions = {each.who.accession_number for each in holdings.found}
    shared = bool(holdings.other_issuers)
    requests = erasure.delete_requests(
        connection, holdings.patient.id, study_uids, accessions, id_is_shared=shared
    )
    report.requests = len(requests)
    if any(row.claimed for row in requests):
        report.left.append("an archive was just being asked for this patient, so more images may come")


def _delete_loose_files(stores: Stores, connection: Connection, holdings: Holdings, report: Report) -> None:
    """Delete what is not indexed: objects in the inbox or in work in progress, and notes of refused ones."""
    inbox = stores.inbox
    for path, key in ((each.file, each.key) for each in holdings.found if each.file):
        # The indexer may have set it aside since.
        for file in filter(Path.exists, {path, inbox.set_aside_folder / path.name}):
            file.unlink(missing_ok=True)
            # An indexer that was interrupted has already put it into the store.
            trash.discard(connection, [key])
            report.objects += 1
    study_uids = {each.study_uid for each in holdings.found}
    for path in inbox.files():
        if isinstance(entry := parse_entry(path.parent, path.name), LossNote):
            with suppress(ValueError):
                loss = read_entry(entry).loss
                if loss and any(study_uid in study_uids for study_uid, _ in loss.series):
                    path.unlink()


def _empty_trash(stores: Stores, report: Report) -> None:
    try:
        trash.empty(stores.database, stores.files)
        versions = stores.files.keeps_versions()
    except OSError as error:
        why = outage(error) or error.strerror
        report.left.append(f"the files, which are kept in the trash until the store is back ({why})")
        return
    with stores.database.reading() as connection:
        report.left += trash.describe_refusals(connection)
    if versions:
        report.left.append(
            "the bucket keeps old versions of deleted files. Have its lifecycle rule expire them"
        )
    elif versions is None:
        report.notes.append("The bucket does not say whether it keeps old versions of deleted files.")


def _compact(stores: Stores, report: Report) -> None:
    database = stores.database
    if not database.file:
        report.notes.append(
            "PostgreSQL keeps deleted rows in its own files until VACUUM FULL, and in its archived log."
        )
        return
    why = None
    # SQLite writes a working copy, and then all of that to its log.
    if not stores.inbox.has_room(2 * database.file.stat().st_size):
        why = "rewriting it needs free space of twice its size"
    else:
        try:
            if not database.compact(stores.scratch):
                why = "another program is in the middle of reading it"
        except UNAVAILABLE as error:
            why = outage(error)
    if why:
        report.left.append(f"traces of the deleted rows may be in the database's files: {why}")


def _note_work_in_progress(stores: Stores, report: Report) -> None:
    """Half an upload, or a decoded scan of a killed process, does not say whose it is."""
    paths = [path for path in stores.work_in_progress() if not scan_cache.is_cached_scan(path)]
    give_up_at = time.monotonic() + _SETTLING_S
    while (paths := [path for path in paths if _has_files(path)]) and time.monotonic() < give_up_at:
        time.sleep(0.1)
    if paths:
        report.notes.append(
            f"Work in progress that does not say whose it is: {', '.join(map(str, paths))}. "
            "The node deletes it when the work ends, or after a day."
        )


def _has_files(path: Path) -> bool:
    return path.is_file() or any(each.is_file() for each in path.rglob("*"))
