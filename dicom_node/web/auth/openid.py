"""Asks the hospital's OpenID Connect provider who a user is, by the authorization code flow with PKCE."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import requests
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import BaseApp, FrameworkIntegration, OAuth2Mixin, OpenIDMixin
from authlib.integrations.requests_client import OAuth2Session
from joserfc.errors import JoseError

from dicom_node.config.openid import OpenIdSettings
from dicom_node.network.dicomweb import describe_failure

_TIMEOUT_S = 10.0


class ProviderError(Exception):
    """The message is for the administrator, and holds no secret."""


@dataclass(frozen=True)
class StartedLogin:
    url: str
    """Where to send the browser."""
    state: str
    nonce: str
    code_verifier: str


class _Client(OAuth2Mixin, OpenIDMixin, BaseApp):
    """Authlib's client without a web framework: its own for Starlette needs a session middleware."""

    client_cls = OAuth2Session


class Provider:
    """Make one for each step of a login. It keeps nothing, so new keys count at once, and an outage shows."""

    def __init__(self, settings: OpenIdSettings) -> None:
        self._settings = settings
        self._client = _Client(
            FrameworkIntegration("openid"),
            client_id=settings.client_id,
            client_secret=settings.client_secret.get_secret_value(),
            server_metadata_url=f"{settings.issuer.rstrip('/')}/.well-known/openid-configuration",
            issuer=settings.issuer,
            client_kwargs={
                "scope": " ".join(dict.fromkeys(["openid", *settings.scopes])),
                "code_challenge_method": "S256",
                "default_timeout": _TIMEOUT_S,
                "verify": str(settings.ca) if settings.ca else True,
                "trust_env": False,  # No proxy, no .netrc and no other CA than the one that is set.
            },
        )

    def start_login(self, *, ask_again: bool) -> StartedLogin:
        """With `ask_again`, the provider asks for the password even if it still knows the browser."""
        prompt = {"prompt": "login"} if ask_again else {}
        with self._asking():
            started = self._client.create_authorization_url(self._settings.redirect_uri, **prompt)
        return StartedLogin(**{name: started[name] for name in StartedLogin.__annotations__})

    def claims(self, code: str, nonce: str, code_verifier: str) -> Mapping[str, Any]:
        """What the provider says of the user who came back with this code, with its signature checked."""
        settings = self._settings
        with self._asking():
            token = self._redeem(code, code_verifier)
            if not (claims := self._client.parse_id_token(token, nonce)):
                raise ProviderError("the provider sent no ID token")
            is_whole = all(claim(claims, name) for name in (settings.name_claim, settings.groups_claim))
            if is_whole or "userinfo_endpoint" not in self._client.server_metadata:
                return claims
            return {**self._client.userinfo(token={**token, "userinfo": claims}), **claims}

    def check(self) -> None:
        """Raises `ProviderError` unless the provider answers, shows its keys and knows the client."""
        with self._asking():
            self._client.fetch_jwk_set()
            try:
                self._redeem("spinecad-check", "0" * 43)
            except AuthlibBaseError as error:
                # The code is made up, so only what is said of the client counts (RFC 6749 5.2).
                if error.error in ("invalid_client", "unauthorized_client"):
                    raise ProviderError("the provider refuses client_id and client_secret") from None

    def _redeem(self, code: str, code_verifier: str) -> dict[str, Any]:
        methods = self._client.load_server_metadata().get("token_endpoint_auth_methods_supported") or ()
        if "client_secret_post" in methods and "client_secret_basic" not in methods:
            self._client.client_kwargs["token_endpoint_auth_method"] = "client_secret_post"
        redirect_uri = self._settings.redirect_uri
        return self._client.fetch_access_token(redirect_uri, code=code, code_verifier=code_verifier)

    @contextmanager
    def _asking(self) -> Iterator[None]:
        issuer = self._settings.issuer
        try:
            yield
        except (AuthlibBaseError, JoseError) as error:
            raise ProviderError(f"{issuer}: {str(error).rstrip(': ')[:300]}") from None
        except requests.RequestException as error:
            raise ProviderError(describe_failure(issuer, error)) from None
        except (RuntimeError, ValueError, LookupError, TypeError, AttributeError):
            raise ProviderError(f"{issuer} does not answer as an OpenID provider does") from None


def claim(claims: Mapping[str, Any], name: str) -> Any:
    """A claim, or None. A name such as "realm_access.roles" may lead into another claim."""
    if name in claims:
        return claims[name]
    outer, _, inner = name.partition(".")
    return claim(claims[outer], inner) if isinstance(claims.get(outer), Mapping) else None
