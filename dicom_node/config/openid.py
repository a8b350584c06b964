"""The hospital's OpenID Connect provider, and which of its groups may do what."""

from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, FilePath, SecretStr, model_validator

from dicom_node.config.table import ConfigTable

LOGIN_PATH = "/login/openid"
CALLBACK_PATH = f"{LOGIN_PATH}/callback"


def _safe_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or "@" in parts.netloc:
        raise ValueError("expected a URL such as https://name.example.org, with no login or query")
    if parts.scheme == "http" and parts.hostname not in ("127.0.0.1", "::1", "localhost"):
        raise ValueError("needs https, or logins would cross the network in the clear")
    return url


def _without_path(url: str) -> str:
    if urlsplit(url).path not in ("", "/"):
        raise ValueError("the console needs a host name or a port of its own, so give no path")
    return url.rstrip("/")


Text = Annotated[str, Field(min_length=1)]


class OpenIdSettings(ConfigTable):
    issuer: Annotated[str, AfterValidator(_safe_url)]
    client_id: Text
    client_secret: SecretStr
    console_url: Annotated[str, AfterValidator(_safe_url), AfterValidator(_without_path)]
    """Where browsers find the console. It is not taken from a request, which a proxy may have changed."""
    reader_groups: tuple[Text, ...] = ()
    administrator_groups: tuple[Text, ...] = ()
    groups_claim: Text = "groups"
    name_claim: Text = "preferred_username"
    scopes: tuple[Text, ...] = ("profile",)
    ca: FilePath | None = None
    token_days: int = Field(default=7, ge=0, le=3650)

    @model_validator(mode="after")
    def _check_groups(self) -> Self:
        if not self.reader_groups and not self.administrator_groups:
            raise ValueError("give reader_groups or administrator_groups, or nobody could log in")
        return self

    @property
    def login_url(self) -> str:
        return self.console_url + LOGIN_PATH

    @property
    def redirect_uri(self) -> str:
        return self.console_url + CALLBACK_PATH

    @property
    def console_is_https(self) -> bool:
        return urlsplit(self.console_url).scheme == "https"
