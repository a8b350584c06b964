"""Refuses cross-site and oversized requests, and adds security headers to every response."""

from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dicom_node.web.caller import SAFE_METHODS, UPLOAD_PATHS

MAX_BODY_BYTES = 64 * 1024
"""The limit for every request but an upload, which is read only after a login and has its own limits."""

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; base-uri 'none'; "
        "form-action 'self'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class SecurityMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = _refusal(scope) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send_with_headers)


def _refusal(scope: Scope) -> JSONResponse | None:
    if scope["method"] in SAFE_METHODS:
        return None
    headers = Headers(scope=scope)
    if _is_cross_site(headers):
        return JSONResponse({"detail": "requests from other sites are refused"}, 403)
    if not scope["path"].startswith(UPLOAD_PATHS):
        if "transfer-encoding" in headers:
            return JSONResponse({"detail": "the request needs a Content-Length"}, 411)
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return JSONResponse({"detail": f"the request is over {MAX_BODY_BYTES:,} bytes"}, 413)
    return None


def _is_cross_site(headers: Headers) -> bool:
    """Whether the browser says that another site made the request. The login form has no other defence."""
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    return "origin" in headers and urlsplit(headers["origin"]).netloc != headers.get("host")
