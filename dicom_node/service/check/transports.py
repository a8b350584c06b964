"""Checks of the destinations that are reached by HTTP or MLLP. None of them is sent anything to keep."""

from collections.abc import Iterator

import requests

from dicom_node.config.message_destinations import Hl7Listener, Webhook
from dicom_node.config.settings import Settings
from dicom_node.config.web_server import WebServer
from dicom_node.delivery import mllp, stow_rs, webhook
from dicom_node.delivery.http_post import NOT_LOGGED_IN, open_server
from dicom_node.network.association import Unreachable
from dicom_node.network.dicomweb import describe_failure, timeouts_s
from dicom_node.service.check.result import CheckResult, Grade

_TAKES_STOW = (200, 202, 204, 400, 409, 415)
"""What servers answer to a STOW-RS request with no object in it."""


def check_transports(settings: Settings) -> Iterator[CheckResult]:
    for name, peer in settings.peers.items():
        if peer.stow_server and peer.results != "none":
            yield _check_stow(settings, f"STOW-RS to {name}", peer.stow_server)
    for name, listener in settings.hl7.items():
        yield _check_listener(settings, f"HL7 to {name}", listener)
    for name, hook in settings.webhooks.items():
        yield _check_webhook(settings, f"webhook {name}", hook)


def _check_stow(settings: Settings, subject: str, server: WebServer) -> CheckResult:
    try:
        status = _status_of(settings, server, stow_rs.store_request(server, []))
    except Unreachable as error:
        return CheckResult(Grade.FAILED, subject, str(error))
    detail = f"{server} answers an empty request with HTTP status {status}"
    if status in _TAKES_STOW:
        return CheckResult(Grade.OK, subject, detail)
    if status // 100 == 5:
        return CheckResult(Grade.NOTE, subject, f"{detail}, so only a result will show whether it works")
    return CheckResult(
        Grade.FAILED, subject, f"{detail}: is the {'login' if status in NOT_LOGGED_IN else 'URL'} right?"
    )


def _check_listener(settings: Settings, subject: str, listener: Hl7Listener) -> CheckResult:
    try:
        with mllp.connect(settings, listener, []):
            return CheckResult(Grade.OK, subject, f"{listener} takes connections; no message was sent")
    except Unreachable as error:
        return CheckResult(Grade.FAILED, subject, str(error))


def _check_webhook(settings: Settings, subject: str, hook: Webhook) -> CheckResult:
    try:
        status = _status_of(settings, hook, requests.Request("HEAD", hook.url, webhook.secret_header(hook)))
    except Unreachable as error:
        return CheckResult(Grade.FAILED, subject, str(error))
    detail = f"{hook} answers HEAD with HTTP status {status}; nothing was posted"
    # A server that takes only POST may answer so too.
    if status in (*NOT_LOGGED_IN, 404):
        return CheckResult(Grade.NOTE, subject, f"{detail}: are the URL and the secret right?")
    return CheckResult(Grade.OK, subject, detail)


def _status_of(settings: Settings, server: WebServer, request: requests.Request) -> int:
    try:
        with open_server(settings, server) as session:
            return session.send(session.prepare_request(request), timeout=timeouts_s(settings)).status_code
    except requests.RequestException as error:
        raise Unreachable(describe_failure(server, error)) from None
