"""The DICOM nodes that this one knows."""

import ipaddress
import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, ValidationError, ValidationInfo, field_validator, model_validator

from dicom_node.config.destination import AnyCase, Destination
from dicom_node.config.location import ConfigError
from dicom_node.config.object_kinds import DEFAULT_KINDS, ObjectKind
from dicom_node.config.web_server import WebServer


def _ae_title(title: str) -> str:
    # PS3.5 6.2: spaces at either end are not significant.
    if not re.fullmatch(r"[ -\[\]-~]{1,16}", title.strip()):
        raise ValueError(f"an AE title is 1 to 16 ASCII characters, with no backslash, not {title!r}")
    return title.strip()


def _host(host: str) -> str:
    host = host.strip()
    if re.fullmatch(r"[\d.]*|.*[:/].*", host):
        try:
            ipaddress.ip_network(host, strict=False)
        except ValueError:
            raise ValueError(f"{host!r} is not a host name, an IP address or a network") from None
    elif not re.fullmatch(r"[\w-]{1,63}(\.[\w-]{1,63})*\.?", host, re.ASCII):
        raise ValueError(f"{host!r} is not a host name")
    return host


AeTitle = Annotated[str, AfterValidator(_ae_title)]
Host = Annotated[str, AfterValidator(_host)]
PeerName = Annotated[str, Field(pattern=r"^[ -~]{1,64}$")]
Retrieval = Literal["c-move", "c-get", "wado-rs"]


class Peer(Destination):
    dicomweb: WebServer | None = None
    ae_title: AeTitle = Field(default="", validate_default=True)
    """Empty, like `host`, for a peer that speaks only DICOMweb."""
    host: Host = Field(default="", validate_default=True)
    """A name or an address. A peer that only sends may be a network, such as 10.1.2.0/24."""
    port: int | None = Field(default=None, ge=1, le=65535)
    deliver_by: Annotated[Literal["c-store", "stow-rs"], AnyCase] | None = None
    """The default is C-STORE if it has a port."""
    retrieve_by: Annotated[Retrieval, AnyCase] | None = None
    may_send: bool = True
    results: Annotated[Literal["all", "own", "none"], AnyCase] | None = None
    """Which results it gets. The default is "own" if it may send, "all" if not, "none" with no address."""
    objects: frozenset[Annotated[ObjectKind, AnyCase]] = Field(default=DEFAULT_KINDS, min_length=1)
    query: bool = True
    """Whether it is asked by C-FIND how many images it has of a study that it sends. That needs a port."""
    commit_images: bool = False
    """Whether its requests for storage commitment of what it sent are answered."""
    confirm_results: bool = False
    """Whether it is asked for storage commitment of the results that it is sent."""
    tls: bool | None = None
    """Whether it uses TLS. By default it does if the node has a `[tls]` table."""
    tls_name: str | None = None
    """The name in its certificate, if that is not `host`."""

    @model_validator(mode="before")
    @classmethod
    def _dicomweb_only(cls, values: Any) -> Any:
        is_web_only = isinstance(values, dict) and "dicomweb" in values and "ae_title" not in values
        return {"may_send": False} | values if is_web_only else values

    @field_validator("ae_title", "host", mode="wrap")
    @classmethod
    def _required_for_dimse(cls, value: Any, validate: Callable[[Any], str], info: ValidationInfo) -> str:
        # A dicomweb table that is not valid is absent from `info.data`, and has its own error.
        if value == "" and info.data.get("dicomweb", True) is None:
            raise ValueError("is required")
        return value if value == "" else validate(value)

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        speaks_dimse = self.ae_title or self.host or self.port or self.may_send
        if speaks_dimse and not (self.ae_title and self.host):
            raise ValueError("a peer that speaks more than DICOMweb needs both ae_title and host")
        if self.results in ("all", "own") and not self.can_be_sent_to:
            raise ValueError(f"results = {self.results!r} needs a port or a dicomweb table")
        if self.deliver_by == "c-store" and self.port is None:
            raise ValueError("deliver_by = 'c-store' needs a port")
        if self.deliver_by == "stow-rs" and self.dicomweb is None:
            raise ValueError("deliver_by = 'stow-rs' needs a dicomweb table")
        if self.confirm_results and self.port is None:
            raise ValueError("confirm_results = true needs a port")
        if self.commit_images and not self.may_send:
            raise ValueError("commit_images = true needs may_send = true")
        if self.retrieve_by == "wado-rs" and self.dicomweb is None:
            raise ValueError("retrieve_by = 'wado-rs' needs a dicomweb table")
        if self.retrieve_by in ("c-move", "c-get") and self.port is None:
            raise ValueError(f"retrieve_by = {self.retrieve_by!r} needs a port")
        if self.results == "own" and not self.may_send:
            raise ValueError("results = 'own' needs may_send = true")
        if self.port is not None and "/" in self.host:
            raise ValueError(f"a peer with a port needs one host, not the network {self.host}")
        return self

    @property
    def can_be_sent_to(self) -> bool:
        return self.port is not None or self.dicomweb is not None

    @property
    def stow_server(self) -> WebServer | None:
        """Where its results go, unless they go by C-STORE."""
        return self.dicomweb if self.deliver_by == "stow-rs" or self.port is None else None

    @property
    def protocol(self) -> str | None:
        return "STOW-RS" if self.stow_server else "C-STORE" if self.port else None

    @property
    def retrieval(self) -> Retrieval:
        """How studies are fetched from it. A peer that sends to the node knows it, as C-MOVE needs."""
        if self.retrieve_by:
            return self.retrieve_by
        return "c-move" if self.port and self.may_send else "wado-rs" if self.dicomweb else "c-get"

    def wants_result(self, *, is_sender: bool) -> bool:
        if not self.can_be_sent_to:
            return False
        results = self.results or ("own" if self.may_send else "all")
        return results == "all" or (results == "own" and is_sender)

    def __str__(self) -> str:
        if not self.ae_title:
            return str(self.dicomweb)
        return f"{self.ae_title}@{self.host}" + (f":{self.port}" if self.port else "")


def with_destination(peers: dict[str, Peer], address: str) -> dict[str, Peer]:
    """Add a `--send-to` peer. It is named by its AE title, so waiting results follow a change of address."""
    parts = re.fullmatch(r"(.+)@\[?([^@\]]+)\]?:(\d+)", address.strip())
    if parts is None:
        raise ConfigError(f"--send-to takes AE@HOST:PORT, such as PACS@10.0.0.5:104, not {address!r}")
    try:
        new = Peer(ae_title=parts[1], host=parts[2], port=int(parts[3]), may_send=False)
    except ValidationError as error:
        # The field names are left out, or `ae_title` and `port` would be mistaken for the node's own.
        problems = "; ".join(problem["msg"].removeprefix("Value error, ") for problem in error.errors())
        raise ConfigError(f"--send-to {address}: {problems}") from None
    for name, peer in peers.items():
        if str(peer) == str(new):
            return peers | {name: peer.model_copy(update={"results": "all"})}
    return peers | {str(new)[-64:] if new.ae_title in peers else new.ae_title: new}
