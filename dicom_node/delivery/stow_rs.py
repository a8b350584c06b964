"""Delivery by STOW-RS (PS3.18 10.5). Each object has a request of its own, so that a revision can stop it."""

import json
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests

from dicom_node.config.settings import Settings
from dicom_node.config.web_server import WebServer
from dicom_node.delivery.http_post import open_server, post
from dicom_node.delivery.statuses import DUPLICATE, status_reply
from dicom_node.delivery.transport import Answer, Reply, Send
from storage.records.results import StoredObject

_FAILED, _OTHER_FAILURES, _REFERENCED = "00081198", "0008119A", "00081199"
_FAILURE_REASON, _WARNING_REASON, _SOP_UID = "00081197", "00081196", "00081155"
# Azure's DICOM service has a code of its own for an object that it already holds.
_HELD_ALREADY = (DUPLICATE, 45070)
_PROCESSING_FAILURE = 0x0110


@contextmanager
def connect(settings: Settings, server: WebServer, objects: Sequence[StoredObject]) -> Iterator[Send]:
    def send(stored: StoredObject, path: Path) -> Reply:
        request = store_request(server, [path.read_bytes()])
        return post(settings, server, session, request, stored.kind, partial(read_response, stored))

    with open_server(settings, server) as session:
        yield send


def store_request(server: WebServer, files: Sequence[bytes]) -> requests.Request:
    url, boundary = urlsplit(server.url), secrets.token_hex(16)
    start = f"--{boundary}\r\nContent-Type: application/dicom\r\n\r\n".encode()
    return requests.Request(
        "POST",
        url._replace(path=f"{url.path.rstrip('/')}/studies").geturl(),
        {
            "Content-Type": f'multipart/related; type="application/dicom"; boundary={boundary}',
            "Accept": "application/dicom+json",
        },
        data=b"".join(start + file + b"\r\n" for file in files) + f"--{boundary}--\r\n".encode(),
    )


def read_response(stored: StoredObject, status: int, body: bytes) -> Reply | None:
    """What the Store Instances Response (PS3.18 I.1) says of the one object in the request."""
    try:
        response = json.loads(body)
    except ValueError:
        response = None
    if failures := _values(response, _FAILED) + _values(response, _OTHER_FAILURES):
        reason = _code(failures[0], _FAILURE_REASON) or _PROCESSING_FAILURE
        reply = status_reply(stored.kind, reason)
        is_failure = reply.answer is Answer.STORED and reason not in _HELD_ALREADY
        return replace(reply, answer=Answer.REFUSED) if is_failure else reply
    if status // 100 != 2:
        return None
    for item in _values(response, _REFERENCED):
        if _values(item, _SOP_UID) == [stored.sop_uid]:
            return replace(status_reply(stored.kind, _code(item, _WARNING_REASON)), answer=Answer.STORED)
    # Only 200 says by itself that all is stored. A login page says 200 too, but is no DICOM response.
    is_dicom = isinstance(response, dict) or not body.strip() or b"NativeDicomModel" in body
    if status == 200 and is_dicom:
        return None
    return Reply(Answer.CUT_OFF, f"its HTTP status {status} does not say that the {stored.kind} was stored")


def _values(item: Any, tag: str) -> list[Any]:
    """An attribute's values in DICOM JSON (PS3.18 F.2), or none if it has any other shape."""
    attribute = item.get(tag) if isinstance(item, dict) else None
    values = attribute.get("Value") if isinstance(attribute, dict) else None
    return values if isinstance(values, list) else []


def _code(item: Any, tag: str) -> int:
    # Some servers write the number as text.
    text = "".join(map(str, _values(item, tag)[:1]))
    return int(text) if text.isdecimal() and len(text) <= 5 else 0
