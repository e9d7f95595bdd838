"""What differs between the types of auth service: where keys come from, and who vouches for opaque tokens."""

from base64 import b64encode
from collections.abc import Mapping
from typing import Any, Protocol
from urllib.parse import quote_plus, urlsplit

from toolbox_mcp.access.config import GenericConfig, GoogleConfig, KubernetesConfig
from toolbox_mcp.access.jose import Key, parse_keys
from toolbox_mcp.access.keys import Published
from toolbox_mcp.access.outbound import Rejected, fetch_json
from toolbox_mcp.access.refusals import BadToken, Unavailable

GOOGLE_ISSUER = "https://accounts.google.com"
GOOGLE_KEYS_URL = "https://www.googleapis.com/oauth2/v3/certs"
GOOGLE_TOKENINFO_URL = "https://oauth2.googleapis.com/tokeninfo"


class Provider(Protocol):
    audience: str
    authorization_server: str | None
    """Where an OAuth client can get a token; None when there is no such place."""

    async def publish(self) -> Published: ...

    async def introspect(self, token: str, endpoint: str) -> dict[str, Any]:
        """The claims of a live opaque token. Raises BadToken or Unavailable."""


class Generic:
    def __init__(self, config: GenericConfig) -> None:
        self._config = config
        self.audience = config.audience
        self.authorization_server: str | None = config.authorization_server

    async def publish(self) -> Published:
        metadata = await self._discover()
        issuer = metadata.get("issuer")
        keys_url = self._link(metadata, "jwks_uri")
        endpoint = self._config.introspection_endpoint or self._link(metadata, "introspection_endpoint")
        if not (isinstance(issuer, str) and issuer and (keys_url or endpoint)):
            raise Unavailable("the provider's metadata lacks its issuer or jwks_uri")
        return Published(
            (issuer,), await _fetch_keys(keys_url, self._config.ca) if keys_url else (), endpoint
        )

    async def _discover(self) -> dict[str, Any]:
        base = self._config.authorization_server.rstrip("/")
        try:
            return await fetch_json("GET", f"{base}/.well-known/openid-configuration", ca=self._config.ca)
        except Rejected:
            parts = urlsplit(base)
            plain_oauth = parts._replace(path=f"/.well-known/oauth-authorization-server{parts.path}")
            return await fetch_json("GET", plain_oauth.geturl(), ca=self._config.ca)

    def _link(self, metadata: Mapping[str, Any], name: str) -> str | None:
        url = metadata.get(name)
        if not isinstance(url, str):
            return None
        if urlsplit(self._config.authorization_server).scheme == "https" and not url.startswith("https://"):
            raise Unavailable(f"the provider's {name} is not an https URL")
        return url

    async def introspect(self, token: str, endpoint: str) -> dict[str, Any]:
        config = self._config
        headers = {"Accept": "application/json"}
        if config.introspection_client_id and config.introspection_client_secret:
            client = config.introspection_client_id, config.introspection_client_secret.get_secret_value()
            headers["Authorization"] = (
                f"Basic {b64encode(':'.join(map(quote_plus, client)).encode()).decode()}"
            )
        form = {config.introspection_param_name: token}
        claims = await fetch_json(
            config.introspection_method,
            endpoint,
            ca=config.ca,
            headers=headers,
            params=form if config.introspection_method == "GET" else None,
            data=form if config.introspection_method == "POST" else None,
        )
        if claims.get("active") is not True:
            raise BadToken("its issuer says that it is not active")
        if str(claims.get("token_type", "")).lower().startswith("refresh"):
            raise BadToken("it is a refresh token")
        return claims


class Google:
    def __init__(self, config: GoogleConfig) -> None:
        self.audience = config.audience or config.client_id or ""
        self.authorization_server: str | None = GOOGLE_ISSUER

    async def publish(self) -> Published:
        issuers = GOOGLE_ISSUER, GOOGLE_ISSUER.removeprefix("https://")
        return Published(issuers, await _fetch_keys(GOOGLE_KEYS_URL), GOOGLE_TOKENINFO_URL)

    async def introspect(self, token: str, endpoint: str) -> dict[str, Any]:
        try:
            claims = await fetch_json("POST", endpoint, data={"access_token": token})
        except Rejected as error:
            if error.status == 400:
                raise BadToken("Google does not know it, or it has expired") from None
            raise
        # tokeninfo spells every value as a string, where an ID token has a boolean.
        if "email_verified" in claims:
            claims["email_verified"] = claims["email_verified"] in (True, "true")
        return claims


class Kubernetes:
    def __init__(self, config: KubernetesConfig) -> None:
        self._published = Published((config.issuer,), parse_keys(config.keys))
        self.audience = config.audience
        self.authorization_server: str | None = None

    async def publish(self) -> Published:
        return self._published

    async def introspect(self, token: str, endpoint: str) -> dict[str, Any]:
        raise BadToken("it is not a JWT")


PROVIDERS: Mapping[type, Any] = {GenericConfig: Generic, GoogleConfig: Google, KubernetesConfig: Kubernetes}


async def _fetch_keys(url: str, ca: str | None = None) -> tuple[Key, ...]:
    key_set = await fetch_json("GET", url, ca=ca)
    try:
        return parse_keys(key_set)
    except ValueError:
        if "keys" in key_set:
            return ()  # Every key was withdrawn, so those that we hold must go too.
        raise Unavailable("the provider's jwks_uri does not serve a key set") from None
