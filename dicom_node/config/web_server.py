"""How to reach a server that speaks HTTP, such as an archive with DICOMweb."""

from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, FilePath, SecretStr, model_validator

from dicom_node.config.table import ConfigTable


def _url(url: str) -> str:
    parts = urlsplit(url.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("expected a URL such as https://pacs.example.org/dicom-web")
    if parts.username is not None:
        raise ValueError("give the login as user and password, not in the URL, which is logged")
    return parts.geturl()


def _header_value(secret: SecretStr) -> SecretStr:
    text = secret.get_secret_value()
    if not (text.isascii() and text.isprintable() and text == text.strip()):
        raise ValueError("must be printable ASCII, with no space at either end")
    return secret


HeaderSecret = Annotated[SecretStr, AfterValidator(_header_value)]


class WebServer(ConfigTable):
    url: Annotated[str, AfterValidator(_url)]
    user: str | None = None
    password: SecretStr | None = None
    token: HeaderSecret | None = None
    """A bearer token, in place of a user and a password."""
    ca: FilePath | None = None
    """The CA certificates that the server's is verified against. By default, the public ones."""
    certificate: FilePath | None = None
    """The certificate that the node shows, with `key`, to a server that asks for one."""
    key: FilePath | None = None

    @model_validator(mode="after")
    def _check_login(self) -> Self:
        if (self.user is None) != (self.password is None):
            raise ValueError("user and password go together")
        if self.user is not None and self.token is not None:
            raise ValueError("give a user or a token, not both")
        if (self.certificate is None) != (self.key is None):
            raise ValueError("certificate and key go together")
        if (self.ca or self.certificate) and not self.url.startswith("https:"):
            raise ValueError("ca and certificate need a URL that starts with https")
        return self

    def __str__(self) -> str:
        """Its address, without a query, which may hold a secret."""
        return self.url.partition("?")[0]
