"""What STOW-RS and webhooks share: a POST, and what its HTTP status means."""

import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

import requests

from dicom_node.config.settings import Settings
from dicom_node.config.web_server import WebServer
from dicom_node.delivery.transport import Answer, Reply
from dicom_node.network.association import Unreachable
from dicom_node.network.dicomweb import describe_failure, open_session, timeouts_s

NOT_LOGGED_IN = (401, 403)
_NOT_NOW = (408, 425, 429, 503)
_MOST_BODY_BYTES = 2**20

ReadResponse = Callable[[int, bytes], Reply | None]
"""Given a response's status and body, says what became of the object, or None to leave that to the status."""


@contextmanager
def open_server(settings: Settings, server: WebServer) -> Iterator[requests.Session]:
    """A session with a server that takes connections, so that what is then posted may really have arrived."""
    url = urlsplit(server.url)
    address = url.hostname, url.port or (443 if url.scheme == "https" else 80)
    try:
        socket.create_connection(address, settings.limits.handshake_s).close()
    except OSError as error:
        raise Unreachable(f"cannot connect to {server}: {error.strerror or error}") from error
    with open_session(server) as session:
        yield session


def post(
    settings: Settings,
    server: WebServer,
    session: requests.Session,
    request: requests.Request,
    what: str,
    read_response: ReadResponse = lambda status, body: None,
) -> Reply:
    """Send a request that carries one object, called `what`. Raises `Unreachable`."""
    try:
        prepared = session.prepare_request(request)
        with session.send(prepared, timeout=timeouts_s(settings), stream=True) as response:
            status, body = response.status_code, _start_of_body(response)
    except (requests.exceptions.SSLError, requests.ConnectTimeout, requests.TooManyRedirects) as error:
        raise Unreachable(describe_failure(server, error)) from None
    except requests.RequestException as error:
        return Reply(Answer.CUT_OFF, describe_failure(server, error))
    if status in NOT_LOGGED_IN:
        raise Unreachable(f"{server} answered with HTTP status {status}: is the login right?")
    # The body is not quoted, as it may name the patient.
    remark = "" if status // 100 == 2 else f"it answered the {what} with HTTP status {status}"
    return read_response(status, body) or Reply(read_http_status(status), remark)


def read_http_status(status: int) -> Answer:
    if status // 100 == 2:
        return Answer.STORED
    if status in _NOT_NOW:
        return Answer.BUSY
    # A gateway may have passed the request on before it failed.
    return Answer.CUT_OFF if status // 100 == 5 else Answer.REFUSED


def _start_of_body(response: requests.Response) -> bytes:
    body = b""
    for part in response.iter_content(2**16):
        body += part
        if len(body) > _MOST_BODY_BYTES:
            break
    return body
