"""Uploads, and STOW-RS (PS3.18 10.5)."""

import errno
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from fastapi import APIRouter, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from python_multipart.multipart import parse_options_header

from dicom_node.intake.upload_files import UploadedFile
from dicom_node.web.api.upload_summary import UploadSummary, summarise
from dicom_node.web.caller import Caller, LoggedIn
from dicom_node.web.console import Console, TheConsole
from storage.files.inbox import NoRoom
from storage.records import audit
from storage.records.events import counted

if TYPE_CHECKING:
    from dicom_node.intake.uploads import UploadOutcome

router = APIRouter(tags=["uploads"])

_FILE = {"type": "string", "format": "binary"}
_FORM = {"type": "object", "properties": {"files": {"type": "array", "items": _FILE}}, "required": ["files"]}


def _request_body(*media_types: str) -> dict[str, Any]:
    content = {each: {"schema": _FORM if each == "multipart/form-data" else _FILE} for each in media_types}
    return {"requestBody": {"required": True, "content": content}}


@router.post(
    "/api/uploads", openapi_extra=_request_body("application/zip", "application/dicom", "multipart/form-data")
)
async def upload(request: Request, console: TheConsole, caller: LoggedIn) -> UploadSummary:
    """Analyse DICOM files or zips of them: one as the body, or any number as a form."""
    started_at = time.time()
    outcome = await _receive(request, console, caller)
    if not outcome.taken:
        reasons = [failure.why for failure in outcome.failed] or outcome.passed_over
        more = [f"and {counted(len(reasons) - 3, 'more file')}"] if len(reasons) > 3 else []
        why = "; ".join(reasons[:3] + more) or "it holds no files"
        raise HTTPException(400, f"the upload holds no DICOM object that can be read: {why}")
    return await run_in_threadpool(summarise, console.database, outcome, started_at)


@router.post("/dicomweb/studies", openapi_extra=_request_body("multipart/related"))
async def store_instances(request: Request, console: TheConsole, caller: LoggedIn) -> JSONResponse:
    """STOW-RS, for `multipart/related; type="application/dicom"`. Answers in DICOM JSON."""
    return await _stow(request, console, caller, None)


@router.post("/dicomweb/studies/{study_uid}", openapi_extra=_request_body("multipart/related"))
async def store_study(
    study_uid: str, request: Request, console: TheConsole, caller: LoggedIn
) -> JSONResponse:
    """STOW-RS for one study. Objects of any other study fail."""
    return await _stow(request, console, caller, study_uid)


async def _stow(request: Request, console: Console, caller: Caller, study_uid: str | None) -> JSONResponse:
    from dicom_node.intake.uploads import UploadFailure
    from dicom_node.web.api.stow_response import stow_response

    kind, options = parse_options_header(request.headers.get("content-type"))
    part_type = options.get(b"type", b"application/dicom")
    if kind.lower() != b"multipart/related" or part_type.lower() != b"application/dicom":
        raise HTTPException(415, 'send multipart/related; type="application/dicom"')
    outcome = await _receive(request, console, caller, study_uid)
    failed = outcome.failed + [UploadFailure(why) for why in outcome.passed_over]
    if not outcome.taken and not failed:
        raise HTTPException(400, "the body has no parts")
    status = 200 if not failed else 202 if outcome.taken else 409
    if not outcome.taken:
        why = "store instances: none of its objects can be stored"
        await run_in_threadpool(console.access_log.record, caller.actor, audit.REFUSED, detail=why)
    return JSONResponse(stow_response(outcome.taken, failed), status, media_type="application/dicom+json")


async def _receive(
    request: Request, console: Console, caller: Caller, study_uid: str | None = None
) -> "UploadOutcome":
    # Imported here, so that the port answers before pydicom has loaded.
    from dicom_node.intake.entry_contents import study_tags
    from dicom_node.intake.uploads import BadUpload, TooLarge, UploadLimits, store_upload
    from dicom_node.web.api.upload_body import save_body

    web, inbox = console.settings.web, console.stores.inbox
    limits = UploadLimits(web.upload_gb, web.upload_files)

    def take(parts: list[UploadedFile]) -> "UploadOutcome":
        outcome = store_upload(parts, inbox, limits, sender=f"upload:{caller.user.name}", study_uid=study_uid)
        with console.database.writing() as connection:
            audit.record_upload(connection, caller.actor, map(study_tags, outcome.taken))
        return outcome

    scratch = TemporaryDirectory(dir=console.stores.scratch)
    try:
        return await run_in_threadpool(take, await save_body(request, Path(scratch.name), inbox, limits))
    except BadUpload as error:
        raise HTTPException(413 if isinstance(error, TooLarge) else 400, str(error)) from error
    except NoRoom as error:
        raise HTTPException(507, str(error)) from error
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise HTTPException(507, "the disk is too full for this upload") from error
    finally:
        await run_in_threadpool(scratch.cleanup)
