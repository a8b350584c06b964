"""The two steps of the hospital login: to the OpenID provider, and back.

What links them is kept in a cookie, so the answer counts only in the browser that asked, and on any node.
Authlib is imported when it is first needed, as most nodes never use it.
"""

import re
from typing import Annotated
from urllib.parse import parse_qsl, urlencode

import structlog
from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from dicom_node.config.openid import CALLBACK_PATH, LOGIN_PATH, OpenIdSettings
from dicom_node.web.auth.logins import LoginRefused
from dicom_node.web.caller import address_of, cookie_name
from dicom_node.web.console import Console, TheConsole
from dicom_node.web.pages.login import (
    NextPage,
    ask_again_cookie,
    ask_again_next_time,
    on_this_site,
    show_form,
    start_session,
)
from storage.records import accounts, audit
from storage.records.audit import Actor

log = structlog.get_logger()
router = APIRouter(include_in_schema=False)

_ANSWER_WITHIN_S = 15 * 60


async def _settings(console: TheConsole) -> OpenIdSettings:
    if console.settings.openid is None:
        raise HTTPException(404, "this node has no hospital login")
    return console.settings.openid


OpenId = Annotated[OpenIdSettings, Depends(_settings)]


def _pending_cookie(state: str) -> str:
    """Each tab's login has its own."""
    return f"spinecad-login-{state}"


def _may_be_someone_else(request: Request, console: Console) -> bool:
    """Whether this browser's last session has ended. Its user then saw the login page, and may have left."""
    if ask_again_cookie(request) in request.cookies:
        return True
    if not (session := request.cookies.get(cookie_name(request))):
        return False
    with console.database.reading() as connection:
        return accounts.user_with(connection, "session", session) is None


@router.get(LOGIN_PATH)
def go_to_provider(request: Request, console: TheConsole, settings: OpenId, next_page: NextPage) -> Response:
    from dicom_node.web.auth.openid import Provider, ProviderError

    try:
        started = Provider(settings).start_login(ask_again=_may_be_someone_else(request, console))
    except ProviderError as error:
        return show_form(request, console, next_page, _failure(request, console, error))
    response = RedirectResponse(started.url, 303)
    response.set_cookie(
        _pending_cookie(started.state),
        urlencode({"nonce": started.nonce, "code_verifier": started.code_verifier, "next": next_page}),
        _ANSWER_WITHIN_S,
        path=CALLBACK_PATH,
        httponly=True,
        samesite="lax",
        secure=settings.console_is_https,
    )
    return response


@router.get(CALLBACK_PATH)
def come_back(
    request: Request, console: TheConsole, settings: OpenId, state: str = "", code: str = "", error: str = ""
) -> Response:
    from dicom_node.web.auth.hospital_users import admit
    from dicom_node.web.auth.openid import Provider, ProviderError

    pending = dict(parse_qsl(request.cookies.get(_pending_cookie(state), "")))
    if not re.fullmatch("[A-Za-z0-9]+", state) or pending.keys() != {"nonce", "code_verifier", "next"}:
        refusal = LoginRefused("this login is too old, or was begun in another browser: try again", 400)
        return show_form(request, console, "/", refusal)
    next_page = on_this_site(pending["next"])
    try:
        if not code:
            raise _declined(request, console, error)
        claims = Provider(settings).claims(code, pending["nonce"], pending["code_verifier"])
        actor = admit(console.database, settings, claims, address_of(request))
    except ProviderError as failure:
        response = show_form(request, console, next_page, _failure(request, console, failure))
    except LoginRefused as refusal:
        response = show_form(request, console, next_page, refusal)
        ask_again_next_time(request, response)
    else:
        secure = settings.console_is_https
        response = start_session(
            request, console, actor, next_page, secure=secure, detail="by the hospital login"
        )
        response.delete_cookie(ask_again_cookie(request))
    response.delete_cookie(_pending_cookie(state), path=CALLBACK_PATH)
    return response


def _declined(request: Request, console: Console, error: str) -> LoginRefused:
    # The text comes by way of the browser, so only a plain error code is kept (RFC 6749 4.1.2.1).
    code = error.replace("_", " ") if re.fullmatch("[a-z_]{1,30}", error) else "no reason given"
    _record(request, console, f"the provider declined: {code}")
    return LoginRefused(f"the hospital login did not let you in ({code})", 403)


def _failure(request: Request, console: Console, error: Exception) -> LoginRefused:
    log.warning("the hospital login failed", why=str(error))
    _record(request, console, str(error))
    return LoginRefused(
        "the hospital login cannot be used at present: try again, or tell the administrator", 503
    )


def _record(request: Request, console: Console, why: str) -> None:
    actor = Actor("", address_of(request))
    console.access_log.record(actor, audit.FAILED_LOGIN, detail=f"hospital login: {why}")
