"""Who may send to the node."""

import ipaddress
import socket
from contextlib import suppress
from dataclasses import dataclass

from dicom_node.config.settings import Settings

Network = ipaddress.IPv4Network | ipaddress.IPv6Network


@dataclass(frozen=True)
class Rejection(Exception):
    reason: str
    answer: tuple[int, int, int]
    """Result, source and reason of the A-ASSOCIATE-RJ (PS3.8 9.3.4)."""


def resolve(host: str) -> list[Network]:
    """The addresses of a host name, IP address or network. Raises OSError for an unknown name."""
    try:
        return [ipaddress.ip_network(host, strict=False)]
    except ValueError:
        return [ipaddress.ip_network(found[4][0]) for found in socket.getaddrinfo(host, None)]


def plain_title(sent: str) -> str:
    """An AE title without padding or control characters. Some senders end it with NUL, like a C string."""
    return "".join(filter(str.isprintable, sent.partition("\0")[0])).strip()


class Admission:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        # An archive that confirms results calls back with its report. `CommitmentScp` lets it do no more.
        confirming = [
            name for name, peer in settings.peers.items() if peer.confirm_results and settings.senders
        ]
        self._networks: dict[str, list[Network]] = {name: [] for name in (*settings.senders, *confirming)}

    def look_up_peers(self) -> None:
        """Resolve the peers' host names again. A name that cannot be resolved keeps its last addresses."""
        for name in self._networks:
            with suppress(OSError):
                self._networks[name] = resolve(self._settings.peers[name].host)

    def knows(self, address: str) -> bool:
        return bool(self._peers_at(address)) if self._networks else ipaddress.ip_address(address).is_loopback

    def admit(self, address: str, calling: str, called: str, *, tls: bool) -> str:
        """Return the sender's peer name, or its AE title if no peer may send. Raises `Rejection`."""
        settings, name, peer = self._settings, calling, None
        if self._networks:
            if called != settings.ae_title:
                raise Rejection(f"it called another AE title than {settings.ae_title}", (1, 1, 7))
            names = [name for name in self._peers_at(address) if settings.peers[name].ae_title == calling]
            if not names:
                raise Rejection("no peer has this AE title at this address", (1, 1, 3))
            name, peer = names[0], settings.peers[names[0]]
        if settings.needs_tls(peer) and not tls:
            raise Rejection("it must use TLS", (1, 1, 1))
        return name

    def _peers_at(self, address: str) -> list[str]:
        found = ipaddress.ip_address(address)
        found = getattr(found, "ipv4_mapped", None) or found
        return [name for name, networks in self._networks.items() if any(found in each for each in networks)]
