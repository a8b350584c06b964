"""Records in the audit trail who viewed or was refused what. A repeat is recorded once in ten minutes."""

import threading
import time

from storage.database import Database
from storage.records import audit
from storage.records.audit import Actor

REPEAT_AFTER_S = 600.0


class AccessLog:
    def __init__(self, database: Database) -> None:
        self._database, self._lock = database, threading.Lock()
        self._recorded: dict[tuple[Actor, str, int | None, str], float] = {}

    def record(self, actor: Actor, action: str, series_id: int | None = None, detail: str = "") -> None:
        """Record a view. Call this before showing anything, so that nothing is shown if recording fails."""
        entry, since = (actor, action, series_id, detail), time.monotonic() - REPEAT_AFTER_S
        if self._recorded.get(entry, since) > since:
            return
        with self._database.writing() as connection:
            audit.record(connection, *entry)
        with self._lock:
            recent = {each: at for each, at in self._recorded.items() if at > since}
            self._recorded = recent | {entry: time.monotonic()}
