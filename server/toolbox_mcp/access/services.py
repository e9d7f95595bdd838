"""An auth service turns a token into an identity, and remembers the answer for as long as it is safe to.

Its `Provider` is what differs between the types: where keys come from, and who vouches for opaque tokens.
"""

import logging
import math
from base64 import b64encode
from collections import OrderedDict
from collections.abc import Mapping
from hashlib import sha256
from time import time
from typing import Any, NamedTuple, Protocol
from urllib.parse import quote_plus, urlsplit

from toolbox_mcp.access import keys
from toolbox_mcp.access.config import AuthServiceConfig, GenericConfig, GoogleConfig, KubernetesConfig
from toolbox_mcp.access.errors import BadToken, Unavailable, UnexpectedStatus
from toolbox_mcp.access.identity import Identity, claim_values, has_claim
from toolbox_mcp.access.keys import Key, KeyCache, Published, parse_keys
from toolbox_mcp.access.outbound import fetch_json

log = logging.getLogger(__name__)

MAX_TOKEN_LENGTH = 16 * 1024
MAX_REMEMBERED = 4096
MAX_INTROSPECTIONS = 64
INTROSPECTION_HOLDS_FOR = 30.0

GOOGLE_ISSUER = "https://accounts.google.com"
GOOGLE_KEYS_URL = "https://www.googleapis.com/oauth2/v3/certs"
GOOGLE_TOKENINFO_URL = "https://oauth2.googleapis.com/tokeninfo"


class _Verified(NamedTuple):
    identity: Identity
    audiences: list[str]
    until: float
    published: Published


class AuthService:
    def __init__(self, config: AuthServiceConfig) -> None:
        self.config = config
        self.provider: Provider = PROVIDERS[type(config)](config)
        self.audiences = frozenset((self.provider.audience, *config.audiences))
        self._audience_claim = config.audience_claim if isinstance(config, GenericConfig) else "aud"
        self._keys = KeyCache(config.name, self.provider.publish)
        self._verified: OrderedDict[bytes, _Verified] = OrderedDict()
        self._introspections = 0

    async def authorization_server(self) -> str | None:
        """Clients compare this with the issuer in the provider's metadata, character by character."""
        configured = self.provider.authorization_server
        if not isinstance(self.config, GenericConfig):
            return configured
        try:
            issuer = (await self._keys.get()).issuers[0]
        except Unavailable:
            return configured
        # Entra ID's endpoints for many tenants give a template.
        return issuer if issuer.startswith(("https://", "http://")) and "{" not in issuer else configured

    def recall(self, token: str, audiences: frozenset[str]) -> Identity | None:
        """The identity of a token that was verified before, has not expired, and whose keys still stand."""
        known = self._verified.get(_digest(token))
        if known and time() < known.until and self._keys.is_current(known.published):
            return None if audiences.isdisjoint(known.audiences) else known.identity
        return None

    async def verify(self, token: str, audiences: frozenset[str]) -> Identity:
        """Raises BadToken or Unavailable."""
        if not (0 < len(token) <= MAX_TOKEN_LENGTH and token.isascii() and token.isprintable()):
            raise BadToken("it is malformed")
        published = await self._keys.get()
        if keys.is_jwt(token) and (published.keys or not published.introspection_endpoint):
            try:
                claims = keys.verify(token, published.keys, published.issuers)
            except keys.UnknownKey:
                published = await self._keys.get(renew=True)
                claims = keys.verify(token, published.keys, published.issuers)
            if self.config.refuse_id_tokens and not keys.is_access_token(token, claims):
                raise BadToken("it may be an ID token, and an access token is needed")
            until = _time(claims, "exp", 0)
        else:
            claims = await self._introspect(token, published)
            until = min(_time(claims, "exp", math.inf), time() + INTROSPECTION_HOLDS_FOR)
        intended = claim_values(claims, self._audience_claim)
        if audiences.isdisjoint(intended):
            reason = (
                "it is for another audience" if intended else f"it lacks the claim {self._audience_claim}"
            )
            raise BadToken(reason)
        identity = identity_of(self.config, claims)
        self._verified[_digest(token)] = _Verified(identity, intended, until, published)
        if len(self._verified) > MAX_REMEMBERED:
            self._verified.popitem(last=False)
        return identity

    async def _introspect(self, token: str, published: Published) -> dict[str, Any]:
        if not published.introspection_endpoint:
            raise BadToken("it is not a JWT")
        if self._introspections >= MAX_INTROSPECTIONS:
            raise Unavailable("too many tokens are waiting for introspection")
        self._introspections += 1
        try:
            claims = await self.provider.introspect(token, published.introspection_endpoint)
        except Unavailable as error:
            log.warning("Auth service %s cannot introspect a token: %s", self.config.name, error)
            raise
        finally:
            self._introspections -= 1
        if claims.get("iss", published.issuers[0]) not in published.issuers:
            raise BadToken("it is from another issuer")
        if _time(claims, "exp", math.inf) + keys.CLOCK_SKEW <= time():
            raise BadToken("it has expired")
        if _time(claims, "nbf", 0) - keys.CLOCK_SKEW > time():
            raise BadToken("it is not valid yet")
        return claims


def identity_of(config: AuthServiceConfig, claims: Mapping[str, Any]) -> Identity:
    """Who the claims of a verified token say that its bearer is. Raises BadToken."""
    claims = {name: value for name, value in claims.items() if not _is_unverified(claims, name)}
    subject = next((text for name in ("sub", "client_id", "azp") for text in claim_values(claims, name)), "")
    groups = claim_values(claims, config.groups_claim)
    scopes = " ".join(claim_values(claims, "scope") + claim_values(claims, "scp")).split()
    account = None
    if isinstance(config, KubernetesConfig):
        match subject.split(":"):
            case ["system", "serviceaccount", namespace, name]:
                account = f"{namespace}/{name}"
                groups += "system:serviceaccounts", f"system:serviceaccounts:{namespace}"
            case _:
                raise BadToken("it is not a ServiceAccount's")
    known_groups = frozenset(groups) if groups or has_claim(claims, config.groups_claim) else None
    return Identity(config.name, claims, subject, known_groups, frozenset(scopes), account)


def _is_unverified(claims: Mapping[str, Any], name: str) -> bool:
    """Anyone can type another person's address into a profile. Some providers send the flag as text."""
    flag = claims.get(f"{name}_verified") if name in ("email", "phone_number") else None
    return flag is not None and str(flag).lower() != "true"


def _digest(token: str) -> bytes:
    return sha256(token.encode(errors="backslashreplace")).digest()


def _time(claims: Mapping[str, Any], name: str, default: float) -> float:
    try:
        return int(claims[name]) if name in claims else default
    except (TypeError, ValueError, OverflowError):
        raise BadToken(f"its {name} claim is not a time") from None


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
        found = await _fetch_keys(keys_url, self._config.ca) if keys_url else ()
        return Published((issuer, *self._config.issuers), found, endpoint)

    async def _discover(self) -> dict[str, Any]:
        base = self._config.authorization_server.rstrip("/")
        try:
            return await fetch_json("GET", f"{base}/.well-known/openid-configuration", ca=self._config.ca)
        except UnexpectedStatus:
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
        except UnexpectedStatus as error:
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
