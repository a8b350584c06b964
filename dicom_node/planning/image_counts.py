"""Asking senders how many images there are in the studies that they send. The planner uses the answers."""

import threading
import time
from collections.abc import Callable

import structlog
from sqlalchemy import Connection, Row

from dicom_node.config.settings import Settings
from dicom_node.network.query import NoAnswer, SeriesCount, count_instances
from dicom_node.runtime.logs import log_fault
from dicom_node.runtime.loops import repeat_in_thread
from storage.clock import read_clock
from storage.database import Database
from storage.records import image_counts, results, studies

log = structlog.get_logger()

_SILENCE_S = 1.0
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 10.0, 600.0


def start_counting(
    settings: Settings, database: Database, stop: threading.Event, announce_work: Callable[[], None]
) -> None:
    """Start a thread for each peer that can be asked, so that none holds up another."""
    for name, peer in settings.peers_with_port.items():
        if peer.query:
            counter = ImageCounter(name, settings, database, announce_work)
            repeat_in_thread(f"querying {name}", counter.step, stop)


class ImageCounter:
    """Asks one peer. After a failure the peer is left alone for a while, and its studies get no count."""

    def __init__(
        self, name: str, settings: Settings, database: Database, announce_work: Callable[[], None]
    ) -> None:
        self._name, self._settings, self._database = name, settings, database
        self._peer, self._announce_work = settings.peers[name], announce_work
        self._pause_s = self._next_try_at = 0.0

    def step(self) -> bool:
        """Count the images of the study that has waited longest. Returns False if none waits."""
        with self._database.reading() as connection:
            now = read_clock(connection)
            study = self._next_study(connection, now)
        if study is None:
            return False
        answer = self._ask(study.study_uid)
        with self._database.writing() as connection:
            image_counts.record(connection, study.study_id, _of_ct(connection, study.study_id, answer), now)
        self._announce_work()
        return True

    def _next_study(self, connection: Connection, now: float) -> Row | None:
        # A study that has several senders is asked about at the one that sent last.
        peer_for = self._settings.peer_to_query
        newest = {row.study_id: row for row in image_counts.arriving_ct(connection) if peer_for(row.sender)}
        silent_since = now - min(_SILENCE_S, self._settings.wait.whole_s)
        due = (row for row in newest.values() if (row.counted_at or 0) < row.last_image_at <= silent_since)
        return next((row for row in due if peer_for(row.sender) is self._peer), None)

    def _ask(self, study_uid: str) -> list[SeriesCount]:
        if time.monotonic() < self._next_try_at:
            return []
        try:
            answer = count_instances(self._settings, self._peer, study_uid)
        except Exception as error:
            if not self._pause_s and isinstance(error, NoAnswer):
                log.warning("images cannot be counted", peer=self._name, why=str(error))
            elif not self._pause_s:
                log_fault("images cannot be counted", error, peer=self._name)
            self._pause_s = min(2 * self._pause_s or _FIRST_PAUSE_S, _LONGEST_PAUSE_S)
            self._next_try_at = time.monotonic() + self._pause_s
            return []
        if self._pause_s:
            log.info("images can be counted again", peer=self._name)
            self._pause_s = 0.0
        return answer


def _of_ct(connection: Connection, study_id: int, answer: list[SeriesCount]) -> dict[str, int]:
    """The counts of the CT series, by UID. The node's own results are left out, whatever their modality."""
    if not answer:
        return {}
    has_ct = {row.series_uid: row.has_ct for row in studies.series_of(connection, study_id)}
    made = results.results_of(connection, study_id)
    own = {stored.series_uid for result in made for stored in results.objects_of(result)}
    # An archive lists a series once for each place that holds some of it. The highest count comes last.
    return {
        each.series_uid: each.instances
        for each in sorted(answer, key=lambda each: each.instances)
        if each.series_uid not in own and has_ct.get(each.series_uid, each.modality == "CT")
    }
