"""Every setting, with its default. docs/configuration.md describes them."""

import ipaddress
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    DirectoryPath,
    Field,
    FilePath,
    IPvAnyAddress,
    SecretStr,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from dicom_node.config.choice_rules import ChoiceRules
from dicom_node.config.destination import AnyCase, Destination
from dicom_node.config.location import DEFAULT_DATA, ENV_PREFIX
from dicom_node.config.machine import default_workers
from dicom_node.config.message_destinations import Hl7Listener, Webhook
from dicom_node.config.openid import OpenIdSettings
from dicom_node.config.peers import AeTitle, Host, Peer, PeerName
from dicom_node.config.retrieval import PriorSettings, PullSettings
from dicom_node.config.table import ConfigTable

LOOPBACK = ipaddress.ip_address("127.0.0.1")
DEFAULT_WEB_PORT = 11180

Port = Annotated[int, Field(ge=0, le=65535)]
Positive = Annotated[float, Field(gt=0)]
NotNegative = Annotated[float, Field(ge=0)]


class TlsSettings(ConfigTable):
    certificate: FilePath
    key: FilePath
    ca: FilePath


class S3Settings(ConfigTable):
    url: str = Field(pattern=r"^s3://[^/]+")
    endpoint: str | None = Field(default=None, pattern=r"^https?://")
    region: str | None = None
    key: str | None = None
    secret: SecretStr | None = None


class LimitSettings(ConfigTable):
    # pynetdicom watches its sockets with select(), which stops at 1,024 open files.
    associations: int = Field(default=64, ge=1, le=500)
    handshake_s: Positive = 10
    idle_s: Positive = 120
    reply_s: Positive = 60
    commitment_s: Positive = 600
    drain_s: NotNegative = 25
    stall_s: Positive = 120
    min_free_gb: NotNegative | None = None


class WaitSettings(ConfigTable):
    whole_s: NotNegative = 4
    unsure_s: NotNegative = 30
    incomplete_s: NotNegative = 90


class WorkerSettings(ConfigTable):
    count: int = Field(default_factory=default_workers, ge=0, le=256)
    timeout_s: Positive = 900
    memory_gb: Positive | None = None
    tries: int = Field(default=5, ge=1)
    nice: int = Field(default=10, ge=0, le=19)
    lease_s: float = Field(default=20, ge=2)


class WebSettings(ConfigTable):
    host: IPvAnyAddress = LOOPBACK
    port: Port | None = None
    certificate: FilePath | None = None
    key: FilePath | None = None
    session_hours: float = Field(default=12, gt=0, le=24 * 365)
    upload_gb: Positive = 10
    upload_files: int = Field(default=50_000, ge=1)

    @model_validator(mode="after")
    def _check_security(self) -> Self:
        if (self.certificate is None) != (self.key is None):
            raise ValueError("certificate and key go together")
        if not self.host.is_loopback and self.certificate is None:
            raise ValueError(
                f"listening on {self.host} needs a certificate and its key, "
                "or passwords and patients would cross the network in the clear"
            )
        return self


class ReviewSettings(ConfigTable):
    hold: bool = False
    organisation: str | None = None
    cache_gb: NotNegative = 4


class RetentionSettings(ConfigTable):
    days: Positive | None = None
    other_objects_days: Positive = 7


class LogSettings(ConfigTable):
    level: Annotated[Literal["debug", "info", "warning", "error"], AnyCase] = "info"
    format: Annotated[Literal["auto", "json", "text"], AnyCase] = "auto"


class SyslogSettings(ConfigTable):
    host: Host
    port: int = Field(default=514, ge=1, le=65535)
    protocol: Annotated[Literal["tcp", "udp", "tls"], AnyCase] = "tcp"
    ca: FilePath | None = None
    patient_data: bool = False

    @model_validator(mode="after")
    def _check_security(self) -> Self:
        if self.ca and self.protocol != "tls":
            raise ValueError('ca: needs protocol = "tls"')
        if (
            self.patient_data
            and self.protocol != "tls"
            and self.host not in ("127.0.0.1", "::1", "localhost")
        ):
            raise ValueError(
                'patient_data: needs protocol = "tls", or it would cross the network in the clear'
            )
        return self


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        frozen=True, extra="forbid", env_prefix=ENV_PREFIX, env_nested_delimiter="__", env_ignore_empty=True
    )

    ae_title: AeTitle = "SPINECAD"
    host: IPvAnyAddress = LOOPBACK
    port: Port = 11112
    data: Path = DEFAULT_DATA
    database: SecretStr | None = None
    model: DirectoryPath | None = None
    threshold: float | None = Field(default=None, ge=0, le=1)
    deliver: bool = True
    peers: dict[PeerName, Peer] = {}
    hl7: dict[PeerName, Hl7Listener] = {}
    webhooks: dict[PeerName, Webhook] = {}
    tls: TlsSettings | None = None
    s3: S3Settings | None = None
    choice: ChoiceRules = ChoiceRules()
    priors: PriorSettings = PriorSettings()
    pull: PullSettings = PullSettings()
    wait: WaitSettings = WaitSettings()
    limits: LimitSettings = LimitSettings()
    workers: WorkerSettings = Field(default_factory=WorkerSettings)
    web: WebSettings = WebSettings()
    openid: OpenIdSettings | None = None
    review: ReviewSettings = ReviewSettings()
    retention: RetentionSettings = RetentionSettings()
    log: LogSettings = LogSettings()
    syslog: SyslogSettings | None = None

    @classmethod
    def settings_customise_sources(
        cls, settings_cls: type[BaseSettings], init_settings: PydanticBaseSettingsSource, *_: Any, **__: Any
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        """Ignore the environment, so the demo cannot use a real node's data. `load_settings` reads it."""
        return (init_settings,)

    @field_validator("host", mode="before")
    @classmethod
    def _localhost(cls, host: object) -> object:
        return LOOPBACK if str(host).lower() == "localhost" else host

    @model_validator(mode="after")
    def _check_security(self) -> Self:
        if not self.host.is_loopback and not self.senders:
            raise ValueError(
                f"host: listening on {self.host} needs a list of who may send. "
                "Add a [peers.NAME] table with the ae_title and host of each"
            )
        for table in ("peers", "hl7"):
            for name, peer in getattr(self, table).items():
                if peer.tls and self.tls is None:
                    raise ValueError(f"{table}.{name}.tls: needs a [tls] table with certificate, key and ca")
        return self

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        names = [*self.peers, *self.hl7, *self.webhooks]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"the name {twice[0]!r} is used in more than one of peers, hl7 and webhooks")
        return self

    @model_validator(mode="after")
    def _check_archives(self) -> Self:
        if unknown := [name for name in self.priors.archives if name not in self.archives]:
            raise ValueError(f"priors.archives: {unknown[0]!r} is not a peer with a port or a dicomweb table")
        return self

    @property
    def database_url(self) -> str | None:
        """The database's URL, password included."""
        return self.database.get_secret_value() if self.database else None

    @property
    def senders(self) -> dict[str, Peer]:
        return {name: peer for name, peer in self.peers.items() if peer.may_send}

    @property
    def peers_with_port(self) -> dict[str, Peer]:
        return {name: peer for name, peer in self.peers.items() if peer.port is not None}

    @property
    def archives(self) -> dict[str, Peer]:
        """The peers that can be asked for studies."""
        return {name: peer for name, peer in self.peers.items() if peer.can_be_sent_to}

    @property
    def destinations(self) -> dict[str, Destination]:
        """All that can be sent to."""
        return {**self.archives, **self.hl7, **self.webhooks}

    def route(self, sender: str) -> list[str]:
        """The destinations for the result of a series from `sender`. Each may take only some outcomes."""
        wanting = (
            name for name, to in self.destinations.items() if to.wants_result(is_sender=name == sender)
        )
        return list(wanting) if self.deliver else []

    def peer_to_query(self, sender: str) -> Peer | None:
        """The peer to ask how many images there are in a study from `sender`, if it can be asked."""
        # Without a list of senders, a sender is named by its calling AE title.
        peers = (peer for name, peer in self.peers_with_port.items() if sender in (name, peer.ae_title))
        return next((peer for peer in peers if peer.query), None)

    def needs_tls(self, peer: Peer | Hl7Listener | None) -> bool:
        return self.tls is not None and (peer is None or peer.tls is not False)
