"""Opening an HTTP session with a server, and a DICOMweb client on it."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

import requests
from dicomweb_client import DICOMwebClient

from dicom_node.config.settings import Settings
from dicom_node.config.web_server import WebServer

# Both would log URLs, and a query's URL names a patient.
for _library in ("dicomweb_client", "urllib3"):
    logging.getLogger(_library).setLevel(logging.CRITICAL)


def open_session(server: WebServer) -> requests.Session:
    """A session that logs in to the server, and talks to no other."""
    session = requests.Session()
    session.trust_env = False  # No proxy and no .netrc.
    # A redirect could lead anywhere, and turns a POST into a GET that seems to succeed.
    session.max_redirects = 0
    session.verify = str(server.ca) if server.ca else True
    if server.certificate:
        session.cert = (str(server.certificate), str(server.key))
    if server.user is not None and server.password is not None:
        session.auth = requests.auth.HTTPBasicAuth(
            server.user.encode(), server.password.get_secret_value().encode()
        )
    if server.token is not None:
        session.headers["Authorization"] = f"Bearer {server.token.get_secret_value()}"
    return session


def timeouts_s(settings: Settings) -> tuple[float, float]:
    """The time to connect, and the longest silence after that."""
    return settings.limits.handshake_s, settings.limits.reply_s


class _PlainQueries(requests.adapters.HTTPAdapter):
    """Unescapes what a query may hold as it is (RFC 3986 3.4), since Orthanc 1.10 decodes nothing there."""

    def request_url(self, request: requests.PreparedRequest, proxies: Any) -> str:
        path, mark, query = super().request_url(request, proxies).partition("?")
        return path + mark + re.sub("%(2F|3A|3F|40)", lambda escape: unquote(escape[0]), query)


@contextmanager
def open_dicomweb(settings: Settings, server: WebServer) -> Iterator[DICOMwebClient]:
    """A client that tries each request once. `describe_failure` explains its errors."""
    with open_session(server) as session:
        session.mount(server.url.rstrip("/"), _PlainQueries())
        client = DICOMwebClient(
            server.url.rstrip("/"), session=session, permissive_uid=True, timeout=timeouts_s(settings)
        )
        client.set_http_retry_params(retry=False)
        # The client sends this as the Host header, and would leave the port out.
        client.host = server.url.split("/")[2]
        yield client


def describe_failure(server: WebServer | str, error: requests.RequestException) -> str:
    """Why a request failed. The error's own message is not for logs, as it quotes the URL."""
    if isinstance(error, requests.TooManyRedirects):
        return f"{server} answered with a redirect, which is not followed: is the URL right?"
    if error.response is not None:
        hint = ": is the login right?" if error.response.status_code in (401, 403) else ""
        return f"{server} answered with HTTP status {error.response.status_code}{hint}"
    if isinstance(error, requests.exceptions.SSLError):
        return f"no TLS with {server}: do the two sides trust each other's certificates?"
    if isinstance(error, requests.Timeout):
        return f"{server} did not answer in time"
    if isinstance(error, requests.ConnectionError):
        return f"cannot connect to {server}, or the connection was lost"
    return f"{server} gave an answer that was cut short or cannot be read"
