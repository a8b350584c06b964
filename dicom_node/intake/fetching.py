"""Fetching one study from an archive into the inbox, where it is taken in like any other."""

from collections.abc import Callable
from dataclasses import dataclass, field

from sqlalchemy import Connection, Row

from dicom_node.config.settings import Settings
from dicom_node.intake.file_meta import file_meta_bytes
from dicom_node.network.archive import open_archive
from dicom_node.network.archive.interface import Archive, Retrieved
from dicom_node.network.archive.search import list_ct_series
from dicom_node.network.query import NoAnswer, SeriesCount
from dicom_node.reading.formats import CT_SOP_CLASSES
from dicom_node.runtime.stores import Stores
from storage import indexing, priorities
from storage.files.inbox import Inbox, new_transfer
from storage.queues import fetches
from storage.records import studies
from storage.records.studies import Origin


def fetch_study(settings: Settings, stores: Stores, fetch: Row, check: Callable[[], None]) -> None:
    """Fetch the CT series that the node lacks. `check` raises an error when the work is to stop.

    Raises `Unreachable`, or `NoAnswer` once every series has been tried.
    """
    with open_archive(settings, fetch.archive) as archive:
        listed = list_ct_series(archive, fetch.study_uid)
        by_move = settings.archives[fetch.archive].retrieval == "c-move"
        with stores.database.writing() as connection:
            if fetch.pull_id and listed:
                indexing.raise_origin(
                    connection, fetch.study_uid, Origin.PULLED, fetch.priority, fetch.archive
                )
            if lacking := _lacking(connection, fetch, listed):
                fetches.note_start(connection, fetch, by_move=by_move)
        errors = []
        for series in lacking:
            transfer = _Transfer(stores.inbox, fetch.archive, check)
            try:
                transfer.get(archive, fetch.study_uid, series, by_move=by_move)
            except NoAnswer as error:
                errors.append(error)
        if errors:
            raise errors[0]


def _lacking(connection: Connection, fetch: Row, listed: list[SeriesCount]) -> list[SeriesCount]:
    origin, held = studies.ct_held(connection, fetch.study_uid)
    # More series could revise a result that has long been reported, so only a pull that names it adds any.
    if origin == Origin.PUSHED and not (fetch.pull_id and fetch.priority < priorities.BACKFILL):
        return []

    def is_held(series: SeriesCount) -> bool:
        count, is_whole = held.get(series.series_uid, (0, False))
        return count >= series.instances if series.instances else is_whole

    return [series for series in listed if not is_held(series)]


@dataclass
class _Transfer:
    """One series on its way into the inbox. Unless it is released, it counts as cut off."""

    inbox: Inbox
    sender: str
    check: Callable[[], None]
    _name: str = field(default_factory=new_transfer)
    _kept_as_ct: list[bool] = field(default_factory=list)

    def get(self, archive: Archive, study_uid: str, series: SeriesCount, *, by_move: bool) -> None:
        self.inbox.require_room(0)
        archive.retrieve(study_uid, series.series_uid, self)
        if not by_move and (count := len(self._kept_as_ct)) < max(series.instances, 1):
            raise NoAnswer(f"{self.sender} sent {count:,} images of a series that it lists with more")
        for ct in set(self._kept_as_ct):
            self.inbox.release(self._name, ct=ct)

    def take(self, retrieved: Retrieved) -> None:
        self.check()
        uids = retrieved.sop_class_uid, retrieved.sop_instance_uid, retrieved.transfer_syntax_uid
        chunks = [retrieved.content] if retrieved.is_file else [file_meta_bytes(*uids), retrieved.content]
        ct = retrieved.sop_class_uid in CT_SOP_CLASSES
        self.inbox.put(chunks, sender=self.sender, transfer=self._name, ct=ct, fetched=True)
        self._kept_as_ct.append(ct)
