"""The coordinator's task that sends the audit trail to syslog. Entries wait in the database until then."""

import json
import threading

import structlog

from dicom_node.config.settings import SyslogSettings
from dicom_node.network import syslog
from dicom_node.runtime.loops import repeat_in_thread
from storage.database import Database
from storage.records import audit
from storage.records.audit import AuditEntry

log = structlog.get_logger()

RETRY_S = 60.0
_EVERY_S = 1.0
_LONGEST_DETAIL = 1000
_SAFE_DETAILS = frozenset(
    {
        *("added a user", "changed a user", "made a token", "revoked a token"),
        *("logged in", audit.FAILED_LOGIN),
        *("resent", "cancelled", "erased a patient", "made a backup", "restored a backup"),
    }
)
"""The actions whose details hold no patient data. Those of a search, for one, hold the words searched for."""


def start_forwarding(server: SyslogSettings | None, database: Database, stop: threading.Event) -> None:
    if server:
        repeat_in_thread("syslog", lambda: forward(server, database, stop), stop, _EVERY_S)


def forward(server: SyslogSettings, database: Database, stop: threading.Event) -> bool:
    """Send a batch of entries. Returns False if there is none, or if the server did not take it."""
    if not (entries := audit.claim_for_forwarding(database, RETRY_S)):
        return False
    try:
        syslog.send(server, [_message(entry, server) for entry in entries])
    except OSError as error:
        log.warning("audit entries not sent to syslog", why=error.strerror or str(error))
        stop.wait(RETRY_S)
        return False
    with database.writing() as connection:
        audit.note_forwarded(connection, entries)
    return True


def _message(entry: AuditEntry, server: SyslogSettings) -> bytes:
    fields = {
        "id": entry.id,
        "user": entry.user_name,
        "address": entry.address,
        "action": entry.action,
        "job": entry.job_id,
    }
    if server.patient_data:
        fields["study_uid"] = entry.study_uid
    if server.patient_data or entry.action in _SAFE_DETAILS:
        fields["detail"] = entry.detail[:_LONGEST_DETAIL]
    text = json.dumps({name: value for name, value in fields.items() if value})
    return syslog.message(entry.at, text, warning=entry.action in audit.REFUSALS)
