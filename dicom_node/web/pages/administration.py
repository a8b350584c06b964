"""The Model, Account, Users, Audit and API pages. Each renders data from the API's own functions."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import JSONResponse

from dicom_node.web.api import audit, reviews, users
from dicom_node.web.caller import Administrator, LoggedIn
from dicom_node.web.console import TheConsole
from dicom_node.web.monitoring.status import node_status
from dicom_node.web.pages.rendering import render
from storage.records.audit import REFUSALS, held_jobs
from storage.states import Role

router = APIRouter(include_in_schema=False)


@router.get("/record")
def record(request: Request, caller: LoggedIn, console: TheConsole) -> Response:
    tables = {by: reviews.get_record(caller, console, by) for by in reviews.GROUPINGS}
    running = {worker.model for worker in node_status(console).workers}
    return render(request, "record", tables=tables, running=sorted(running))


@router.get("/account")
def account(request: Request, caller: LoggedIn, console: TheConsole) -> Response:
    token_days: list[int | None] = [30, 365, None]
    if caller.user.hospital_login and (openid := console.settings.openid):
        token_days = [openid.token_days] if openid.token_days else []
    return render(request, "account", tokens=users.list_tokens(caller, console), token_days=token_days)


@router.get("/users")
def open_users_page(request: Request, caller: Administrator, console: TheConsole) -> Response:
    return render(request, "users", users=users.list_users(caller, console), roles=list(Role))


@router.get("/audit")
def open_audit_page(
    request: Request,
    caller: Administrator,
    console: TheConsole,
    wanted: Annotated[audit.AuditFilter, Query()],
) -> Response:
    entries = audit.list_audit(caller, console, wanted)
    with console.database.reading() as connection:
        held = held_jobs(connection, entries)
    return render(request, "audit", entries=entries, wanted=wanted, held_jobs=held, refusals=REFUSALS)


@router.get("/docs")
def api_page(request: Request, _: LoggedIn) -> Response:
    return render(request, "api")


@router.get("/openapi.json")
def api_description(request: Request, _: LoggedIn) -> Response:
    return JSONResponse(request.app.openapi())
