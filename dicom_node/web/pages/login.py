"""Logging in as a local user, logging out, and what the hospital login shares with them."""

import re
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Form, Query, Request, Response
from fastapi.responses import RedirectResponse

from dicom_node.web.auth.logins import LoginRefused
from dicom_node.web.caller import LoggedIn, address_of, cookie_name
from dicom_node.web.console import Console, TheConsole
from dicom_node.web.pages.rendering import render
from storage.records import accounts, audit
from storage.records.audit import Actor

router = APIRouter(include_in_schema=False)

_YEAR_S = 365 * 24 * 3600


def on_this_site(wanted: Annotated[str, Query(alias="next")] = "") -> str:
    """The page to go to after the login. Browsers read //host and /\\host as other sites."""
    return wanted if re.fullmatch(r"/(?![/\\])[!-~]{0,1000}", wanted) else "/"


NextPage = Annotated[str, Depends(on_this_site)]
FormField = Annotated[str, Form()]


def ask_again_cookie(request: Request) -> str:
    return f"{cookie_name(request)}-ask-again"


def ask_again_next_time(request: Request, response: Response) -> None:
    """The provider still knows this browser, and would take the next person for the last."""
    response.set_cookie(ask_again_cookie(request), "1", _YEAR_S, httponly=True, samesite="lax")


def show_form(
    request: Request, console: Console, next_page: str, refusal: LoginRefused | None = None, name: str = ""
) -> Response:
    with console.database.reading() as connection:
        has_local_users = any(not user.hospital_login for user in accounts.all_users(connection))
    openid = console.settings.openid
    return render(
        request,
        "login",
        refusal.status if refusal else 200,
        has_local_users=has_local_users,
        hospital_login=openid and openid.login_url,
        query=f"?{urlencode({'next': next_page})}" if next_page != "/" else "",
        name=name,
        error=refusal and str(refusal),
    )


def start_session(
    request: Request, console: Console, actor: Actor, next_page: str, *, secure: bool, detail: str = ""
) -> Response:
    with console.database.writing() as connection:
        secret = accounts.issue(connection, actor.name, "session", console.settings.web.session_hours * 3600)
        audit.record(connection, actor, "logged in", detail=detail)
    response = RedirectResponse(next_page, 303)
    response.set_cookie(cookie_name(request), secret, httponly=True, samesite="lax", secure=secure)
    return response


@router.get("/login")
def login_form(request: Request, console: TheConsole, next_page: NextPage) -> Response:
    return show_form(request, console, next_page)


@router.post("/login")
def log_in(
    request: Request, console: TheConsole, next_page: NextPage, name: FormField = "", password: FormField = ""
) -> Response:
    try:
        actor = console.logins.check(name, password, address_of(request))
    except LoginRefused as refusal:
        return show_form(request, console, next_page, refusal, name)
    return start_session(request, console, actor, next_page, secure=request.url.scheme == "https")


@router.post("/logout", status_code=204)
def log_out(request: Request, response: Response, console: TheConsole, caller: LoggedIn) -> None:
    with console.database.writing() as connection:
        accounts.end_session(connection, caller.session or "")
        audit.record(connection, caller.actor, "logged out")
    response.delete_cookie(cookie_name(request))
    if caller.user.hospital_login:
        ask_again_next_time(request, response)
