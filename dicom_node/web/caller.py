"""Route dependencies that identify the user behind a request and check the user's role."""

import hmac
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from dicom_node.web.console import TheConsole
from storage.records import accounts, audit
from storage.records.accounts import User
from storage.records.audit import Actor
from storage.states import Role

CSRF_HEADER = "X-CSRF-Token"
SAFE_METHODS = ("GET", "HEAD")
UPLOAD_PATHS = ("/api/uploads", "/dicomweb/studies")

_bearer = HTTPBearer(scheme_name="token", description="From `spinecad tokens add`.", auto_error=False)


@dataclass(frozen=True)
class Caller:
    user: User
    actor: Actor
    session: str | None
    """The secret in the browser's cookie; None for a script with a token."""

    @property
    def is_administrator(self) -> bool:
        return self.user.role is Role.ADMINISTRATOR

    @property
    def csrf_token(self) -> str:
        return hmac.digest((self.session or "").encode(), b"csrf", "sha256").hex()


def cookie_name(request: Request) -> str:
    # Cookies ignore ports, and one machine may run two nodes.
    return f"spinecad-{request.scope['server'][1]}"


def address_of(request: Request) -> str:
    return request.client.host if request.client else ""


def _authenticate(
    request: Request,
    console: TheConsole,
    token: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)],
) -> Caller:
    session = None if token else request.cookies.get(cookie_name(request))
    user = None
    if secret := token.credentials if token else session:
        with console.database.reading() as connection:
            user = accounts.user_with(connection, "token" if token else "session", secret)
    if user is None or (user.hospital_login and not console.settings.openid):
        if token:
            why = "a token that is unknown, expired or revoked"
            console.access_log.record(Actor("", address_of(request)), audit.FAILED_LOGIN, detail=why)
        raise HTTPException(401, "log in, or send a valid token", {"WWW-Authenticate": "Bearer"})
    caller = Caller(user, Actor(user.name, address_of(request)), session)
    request.state.caller = caller
    shown = request.headers.get(CSRF_HEADER, "").encode()
    changes = request.method not in SAFE_METHODS
    if session and changes and not hmac.compare_digest(shown, caller.csrf_token.encode()):
        raise HTTPException(403, "this page is from an earlier login: load it again")
    return caller


LoggedIn = Annotated[Caller, Depends(_authenticate)]
"""A caller of any role, with a valid session or token."""


async def _administrator(caller: LoggedIn) -> Caller:
    if not caller.is_administrator:
        raise HTTPException(403, "only an administrator may do this")
    return caller


Administrator = Annotated[Caller, Depends(_administrator)]
