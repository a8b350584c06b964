"""Checks of the peers from which priors are fetched and studies are pulled."""

from collections.abc import Iterator
from uuid import uuid4

from dicom_node.config.settings import Settings
from dicom_node.network.archive import open_archive
from dicom_node.network.archive.search import find_ct_studies
from dicom_node.network.association import Unreachable
from dicom_node.network.query import NoAnswer
from dicom_node.service.check.result import CheckResult, Grade
from storage.queues.pulls import Wanted


def check_archives(settings: Settings) -> Iterator[CheckResult]:
    if not settings.priors.compare:
        yield CheckResult(Grade.OK, "priors", "switched off")
    else:
        places = " and ".join(["the node's own store", *settings.priors.archives])
        yield CheckResult(Grade.OK, "priors", f"looked for in {places}")
    for name in settings.archives:
        yield _check_archive(settings, name)


def _check_archive(settings: Settings, name: str) -> CheckResult:
    """Ask about a patient who does not exist. No image is fetched."""
    peer, subject = settings.archives[name], f"retrieval from {name}"
    # Any peer can be pulled from, but most are there only to get results.
    is_needed = name in settings.priors.archives or peer.retrieve_by is not None
    if not (is_needed or peer.query):
        return CheckResult(Grade.OK, subject, "not tried, as queries are switched off")
    try:
        with open_archive(settings, name) as archive:
            find_ct_studies(archive, Wanted(patient_id=uuid4().hex))
    except (NoAnswer, Unreachable) as error:
        if is_needed:
            return CheckResult(Grade.FAILED, subject, str(error))
        return CheckResult(Grade.OK, subject, f"nothing can be pulled: {error}")
    if peer.retrieval == "wado-rs":
        return CheckResult(Grade.OK, subject, "it answers QIDO-RS; studies are fetched by WADO-RS")
    detail = f"it answers C-FIND and accepts {peer.retrieval.upper()}"
    if peer.retrieval == "c-get":
        return CheckResult(Grade.OK, subject, detail)
    if (
        settings.senders
        and not peer.may_send
        and not any(each.host == peer.host for each in settings.senders.values())
    ):
        return CheckResult(Grade.FAILED, subject, f"C-MOVE needs may_send = true in [peers.{name}]")
    return CheckResult(Grade.OK, subject, f"{detail}; it must know {settings.ae_title} as a destination")
