"""The coordinator's task that deletes what has been kept for long enough."""

import threading

import structlog

from dicom_node.config.settings import RetentionSettings
from dicom_node.review import scan_cache
from dicom_node.runtime.loops import repeat_in_thread
from dicom_node.runtime.stores import Stores
from storage import retention
from storage.files import trash

log = structlog.get_logger()

_DAY_S = 24 * 3600.0
_REQUEST_DAYS = 30


def start_retention(settings: RetentionSettings, stores: Stores, stop: threading.Event) -> None:
    every_s = min(60.0, (settings.days or 1) * _DAY_S, settings.other_objects_days * _DAY_S)
    repeat_in_thread("retention", lambda: apply_retention(settings, stores), stop, every_s)


def apply_retention(settings: RetentionSettings, stores: Stores) -> None:
    database = stores.database
    if settings.days and (studies := retention.delete_finished(database, settings.days * _DAY_S)):
        log.info("old studies deleted", studies=studies)
    if files := retention.delete_other_objects(database, settings.other_objects_days * _DAY_S):
        log.info("files of other objects deleted", files=files)
    retention.delete_stray_losses(database, (settings.days or settings.other_objects_days) * _DAY_S)
    retention.delete_old_requests(database, min(settings.days or _REQUEST_DAYS, _REQUEST_DAYS) * _DAY_S)
    if refused := trash.empty(database, stores.files):
        log.error("the store would not delete files, so they are kept in the trash", files=refused)
    stores.delete_abandoned()
    scan_cache.evict_deleted(stores)
