"""Turns an exception into a response: JSON for the API, and an error page for a browser."""

from collections.abc import Mapping
from concurrent.futures.process import BrokenProcessPool
from typing import Any
from urllib.parse import urlencode

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from dicom_node.delivery.resend import CannotResend
from dicom_node.results.stored import LostFindings
from dicom_node.review.errors import ReviewError
from dicom_node.runtime.logs import log_fault
from dicom_node.runtime.outages import outage
from dicom_node.web.auth.account_rules import AccountError
from dicom_node.web.auth.logins import LoginRefused
from dicom_node.web.pages.rendering import render
from dicom_node.web.refusals import record_refusal
from storage.database import UNAVAILABLE

_STATUS_OF = {
    AccountError: 400,
    ReviewError: 409,
    LostFindings: 409,
    CannotResend: 409,
    ClientDisconnect: 400,
}


def handle_errors(app: FastAPI) -> None:
    expected = (HTTPException, RequestValidationError, LoginRefused, BrokenProcessPool, OSError)
    for kind in (*expected, *_STATUS_OF, *UNAVAILABLE, Exception):
        app.add_exception_handler(kind, _answer)


def _answer(request: Request, error: Exception) -> Response:
    status, why, headers = _explain(error)
    if not isinstance(error, LoginRefused):  # `Logins` has recorded those.
        try:
            record_refusal(request, status, why)
        except UNAVAILABLE as fault:
            log_fault("a refusal was not recorded", fault)
    if request.method != "GET" or request.url.path.startswith(("/api/", "/dicomweb/", "/openapi.json")):
        return JSONResponse({"detail": why}, status, headers)
    if status == 401:
        # Without the query, which may name a patient.
        here = request.url.path
        return RedirectResponse("/login" + (f"?{urlencode({'next': here})}" if here != "/" else ""), 303)
    if isinstance(error, RequestValidationError):
        why = _why_not_understood(error.errors()[0])
    return render(request, "error", status, why="there is no such page" if why == "Not Found" else why)


def _why_not_understood(fault: Mapping[str, Any]) -> str:
    """For a page, as pydantic's own messages are written for programmers."""
    if fault["loc"][0] == "path":
        return "there is no such page"
    return fault["msg"] if fault["type"] == "year" else "the search cannot be understood"


def _explain(error: Exception) -> tuple[int, str, Mapping[str, str] | None]:
    if isinstance(error, HTTPException):
        return error.status_code, error.detail, error.headers
    if isinstance(error, RequestValidationError):
        # The rejected values are left out, as they may be passwords.
        return 422, "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors()), None
    if isinstance(error, LoginRefused):
        return error.status, str(error), None
    if type(error) in _STATUS_OF:
        return _STATUS_OF[type(error)], str(error), None
    log_fault("a request failed", error)
    if isinstance(error, BrokenProcessPool):
        return 503, "the process that reads scans ran out of time or memory, or crashed: try again", None
    if isinstance(error, FileNotFoundError):
        return 500, "a stored file is missing", None
    if outage(error):
        return 503, "the database or the file store cannot be used at present: try again", None
    return 500, f"an internal error ({type(error).__name__}); the node's log says where", None
