"""The destinations that get a message about each result, and no DICOM: HL7 listeners and webhooks."""

from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from dicom_node.config.destination import Destination
from dicom_node.config.peers import Host
from dicom_node.config.web_server import HeaderSecret, WebServer

_Hl7Name = Annotated[str, Field(pattern=r"^[ -~]{0,180}$")]


class Hl7Listener(Destination):
    """A RIS or an interface engine that takes HL7 v2 over MLLP."""

    host: Host
    port: int = Field(ge=1, le=65535)
    application: _Hl7Name = ""
    facility: _Hl7Name = ""
    """The receiving facility, and the sending one too."""
    version: Literal["2.3.1", "2.4", "2.5", "2.5.1"] = "2.5.1"
    character_set: Literal["UNICODE UTF-8", "8859/1"] = "UNICODE UTF-8"
    tls: bool | None = None
    tls_name: str | None = None

    @model_validator(mode="after")
    def _check_host(self) -> Self:
        if "/" in self.host:
            raise ValueError(f"needs one host, not the network {self.host}")
        return self

    @property
    def protocol(self) -> str:
        return "HL7"

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


class Webhook(Destination, WebServer):
    secret: HeaderSecret | None = None
    secret_header: str = Field(default="X-Spinecad-Secret", pattern=r"^[A-Za-z][A-Za-z0-9-]*$")

    @property
    def protocol(self) -> str:
        return "webhook"

    def __str__(self) -> str:
        """Its server alone, as the path of a webhook is often its secret."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc}"
