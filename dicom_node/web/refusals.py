"""Records in the audit trail the requests of a known user that the node turned down."""

from fastapi import Request

from dicom_node.web.api.fields import MAX_ID
from dicom_node.web.caller import SAFE_METHODS, UPLOAD_PATHS
from dicom_node.web.console import Console
from storage.records import audit

_REFUSED_CHANGES = (400, 409, 413, 415, 422, 507)
"""The statuses of a change that was asked for and not made."""
_OF_UPLOADS = {400: "it cannot be read", 413: "it is too large"}
"""In place of reasons that quote the names of files, which may be patients' and could not be erased."""


def record_refusal(request: Request, status: int, why: str) -> None:
    caller = getattr(request.state, "caller", None)
    is_refused_change = request.method not in SAFE_METHODS and status in _REFUSED_CHANGES
    if not caller or not (status == 403 or is_refused_change):
        return
    if request.url.path.startswith(UPLOAD_PATHS):
        why = _OF_UPLOADS.get(status, why)
    job = request.path_params.get("job_id", "")
    job_id = int(job) if job.isdecimal() and len(job) < len(str(MAX_ID)) else None
    console: Console = request.app.state.console
    console.access_log.record(caller.actor, audit.REFUSED, job_id, f"{_attempt(request)}: {why}"[:500])


def _attempt(request: Request) -> str:
    """What was tried, by the name of its route: "change user ann"."""
    named = (value for name, value in request.path_params.items() if name != "job_id")
    return " ".join((request.scope["route"].name.replace("_", " "), *named))
