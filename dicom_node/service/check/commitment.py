"""Checks of storage commitment, in each direction for which a peer is configured."""

from collections.abc import Iterator

from pynetdicom import build_role

from dicom_node.config.peers import Peer
from dicom_node.config.settings import Settings
from dicom_node.intake.commitment_reports import requests_folder
from dicom_node.network.association import Unreachable, accepted_classes, associate
from dicom_node.network.commitment import PUSH_MODEL
from dicom_node.service.check.result import CheckResult, Grade


def check_commitment(settings: Settings) -> Iterator[CheckResult]:
    for name, peer in settings.peers.items():
        if peer.confirm_results:
            yield _check_requests(settings, f"commitment by {name}", peer)
        if peer.commit_images:
            yield _check_reports(settings, f"commitment for {name}", peer)
    if waiting := len(list(requests_folder(settings).glob("*.json"))):
        yield CheckResult(Grade.NOTE, "commitment", f"{waiting} requests of senders wait for their report")


def _check_requests(settings: Settings, subject: str, peer: Peer) -> CheckResult:
    if why := _why_not_accepted(settings, peer, as_scp=False):
        return CheckResult(Grade.FAILED, subject, why)
    where = f"{settings.ae_title} on {settings.host} port {settings.port}"
    return CheckResult(Grade.OK, subject, f"it takes requests; its reports must be able to reach {where}")


def _check_reports(settings: Settings, subject: str, peer: Peer) -> CheckResult:
    why = "it has no port" if peer.port is None else _why_not_accepted(settings, peer, as_scp=True)
    if why:
        return CheckResult(
            Grade.NOTE, subject, f"{why}; it gets a report only if it keeps its association open"
        )
    return CheckResult(Grade.OK, subject, "it takes reports on a new association")


def _why_not_accepted(settings: Settings, peer: Peer, *, as_scp: bool) -> str | None:
    roles = [build_role(PUSH_MODEL, scp_role=True)] if as_scp else []
    try:
        with associate(settings, peer, [PUSH_MODEL], roles) as association:
            return (
                None
                if PUSH_MODEL in accepted_classes(association)
                else f"{peer} does not accept storage commitment"
            )
    except Unreachable as error:
        return str(error)
