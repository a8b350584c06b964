"""Checks of each peer, and of where results go."""

from collections.abc import Iterator

from pydicom.uid import generate_uid

from dicom_node.config.destination import Destination
from dicom_node.config.object_kinds import SOP_CLASS_UIDS, ObjectKind
from dicom_node.config.peers import Peer
from dicom_node.config.settings import Settings
from dicom_node.intake.admission import resolve
from dicom_node.network.association import Unreachable, accepted_classes, associate
from dicom_node.network.presentation_contexts import VERIFICATION
from dicom_node.network.query import NoAnswer, count_instances
from dicom_node.service.check.commitment import check_commitment
from dicom_node.service.check.result import CheckResult, Grade
from dicom_node.service.check.transports import check_transports


def check_peers(settings: Settings) -> Iterator[CheckResult]:
    for name, peer in settings.peers.items():
        if not peer.ae_title:  # It speaks only DICOMweb.
            continue
        yield check_peer(settings, name, peer)
        # Without a list of senders, any peer may turn out to be one.
        if peer.may_send or not settings.senders:
            yield _check_query(settings, name, peer)
    yield from check_transports(settings)
    yield from check_commitment(settings)
    yield from _check_routes(settings)


def check_peer(settings: Settings, name: str, peer: Peer) -> CheckResult:
    """Echo a peer, and learn which kinds of result it accepts."""
    subject = f"peer {name}"
    try:
        resolve(peer.host)
        if peer.port is None:
            return CheckResult(Grade.OK, subject, f"{peer} may send; it has no port to echo")
        with associate(settings, peer, [VERIFICATION, *SOP_CLASS_UIDS.values()]) as association:
            accepted = accepted_classes(association)
            echo = association.send_c_echo().get("Status") if VERIFICATION in accepted else None
    except Unreachable as error:
        return CheckResult(Grade.FAILED, subject, str(error))
    except OSError as error:
        return CheckResult(Grade.FAILED, subject, f"{peer.host} cannot be looked up: {error.strerror}")
    taken = [kind for kind in ObjectKind if SOP_CLASS_UIDS[kind] in accepted]
    parts = [
        f"{peer} {'answers' if echo == 0 else 'does not answer'} C-ECHO",
        f"accepts {', '.join(taken) or 'no results'}",
    ]
    if rejected := [kind for kind in ObjectKind if kind not in taken]:
        parts.append(f"rejects {', '.join(rejected)}")
    by_c_store = peer.wants_result(is_sender=True) and not peer.stow_server
    if by_c_store and (wanted := sorted(peer.objects - set(taken))):
        parts.append(f"take {', '.join(wanted)} out of peers.{name}.objects")
        return CheckResult(Grade.FAILED, subject, "; ".join(parts))
    return CheckResult(Grade.OK if echo == 0 else Grade.NOTE, subject, "; ".join(parts))


def _check_query(settings: Settings, name: str, peer: Peer) -> CheckResult:
    """Ask a peer about a study that does not exist, to learn whether it answers queries."""
    subject, grade = f"queries to {name}", Grade.NOTE if peer.may_send else Grade.OK
    if not peer.query:
        return CheckResult(Grade.OK, subject, "switched off")
    if peer.port is None:
        return CheckResult(Grade.OK, subject, "none, as it has no port; its images are not counted")
    try:
        count_instances(settings, peer, generate_uid())
    except NoAnswer as error:
        return CheckResult(grade, subject, f"{error}; images that it sends are not counted")
    return CheckResult(Grade.OK, subject, "it answers C-FIND, and is asked how many images a study has")


def _check_routes(settings: Settings) -> Iterator[CheckResult]:
    for name, to in settings.destinations.items():
        if to.signed_only or to.outcomes != Destination().outcomes:
            which = f"{'signed ' * to.signed_only}results with the outcome {' or '.join(sorted(to.outcomes))}"
            yield CheckResult(Grade.OK, "delivery", f"{name} takes {which}")
    if not any(map(settings.route, ["", *settings.senders])):
        yield CheckResult(Grade.NOTE, "delivery", "results are stored, and sent nowhere")
    elif unrouted := [name for name in settings.senders if not settings.route(name)]:
        detail = f"results of series from {', '.join(unrouted)} are stored, and sent nowhere"
        yield CheckResult(Grade.NOTE, "delivery", f'{detail}: give a peer results = "all"')
