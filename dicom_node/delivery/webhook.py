"""Delivery of a message as JSON, by an HTTP POST."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import requests

from dicom_node.config.message_destinations import Webhook
from dicom_node.config.settings import Settings
from dicom_node.delivery.http_post import open_server, post
from dicom_node.delivery.messages import Message
from dicom_node.delivery.transport import Reply, Send
from storage.records.results import StoredObject


def encode(message: Message) -> bytes:
    body = {
        "id": message.id,
        "event": "withdrawal" if message.is_withdrawal else "result",
        "status": message.status,
        "conclusion": message.conclusion,
        "replaces": message.replaces,
        "created_at": message.created_at.isoformat(timespec="seconds"),
        "patient_id": message.study.get("PatientID", ""),
        "accession": message.study.get("AccessionNumber", ""),
        "study_uid": message.study.get("StudyInstanceUID", ""),
        "text": "\n".join(message.lines),
        "findings": message.findings,
    }
    return json.dumps(body).encode()


def secret_header(webhook: Webhook) -> dict[str, str]:
    return {webhook.secret_header: webhook.secret.get_secret_value()} if webhook.secret else {}


@contextmanager
def connect(settings: Settings, webhook: Webhook, objects: Sequence[StoredObject]) -> Iterator[Send]:
    def send(stored: StoredObject, path: Path) -> Reply:
        headers = {"Content-Type": "application/json", "Idempotency-Key": stored.sop_uid}
        headers |= secret_header(webhook)
        request = requests.Request("POST", webhook.url, headers, data=path.read_bytes())
        return post(settings, webhook, session, request, stored.kind)

    with open_server(settings, webhook) as session:
        yield send
