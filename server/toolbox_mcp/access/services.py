"""Turns a token into an identity, and remembers the answer for as long as it is safe to."""

import logging
import math
from collections import OrderedDict
from collections.abc import Mapping
from hashlib import sha256
from time import time
from typing import Any, NamedTuple

from toolbox_mcp.access import jose
from toolbox_mcp.access.config import AuthServiceConfig, KubernetesConfig
from toolbox_mcp.access.keys import KeyCache, Published
from toolbox_mcp.access.parties import Identity, claim_values
from toolbox_mcp.access.providers import PROVIDERS, Provider
from toolbox_mcp.access.refusals import BadToken, Unavailable

log = logging.getLogger(__name__)

MAX_TOKEN_LENGTH = 16 * 1024
MAX_REMEMBERED = 4096
MAX_INTROSPECTIONS = 64
INTROSPECTION_HOLDS_FOR = 30.0


class _Verified(NamedTuple):
    identity: Identity
    until: float
    published: Published


class AuthService:
    def __init__(self, config: AuthServiceConfig) -> None:
        self.config = config
        self.provider: Provider = PROVIDERS[type(config)](config)
        self._keys = KeyCache(config.name, self.provider.publish)
        self._verified: OrderedDict[bytes, _Verified] = OrderedDict()
        self._introspections = 0

    def recall(self, token: str) -> Identity | None:
        """The identity of a token that was verified before, has not expired, and whose keys still stand."""
        known = self._verified.get(_digest(token))
        if known and time() < known.until and self._keys.is_current(known.published):
            return known.identity
        return None

    async def verify(self, token: str) -> Identity:
        """Raises BadToken or Unavailable."""
        if not (0 < len(token) <= MAX_TOKEN_LENGTH and token.isascii() and token.isprintable()):
            raise BadToken("it is malformed")
        published = await self._keys.get()
        if jose.is_jwt(token) and (published.keys or not published.introspection_endpoint):
            try:
                claims = jose.verify(token, published.keys, published.issuers, self.provider.audience)
            except jose.UnknownKey:
                published = await self._keys.get(renew=True)
                claims = jose.verify(token, published.keys, published.issuers, self.provider.audience)
            until = _time(claims, "exp", 0)
        else:
            claims = await self._introspect(token, published)
            until = min(_time(claims, "exp", math.inf), time() + INTROSPECTION_HOLDS_FOR)
        identity = self._identity(claims)
        self._verified[_digest(token)] = _Verified(identity, until, published)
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
        if self.provider.audience not in claim_values(claims, "aud"):
            raise BadToken("it is for another audience")
        if claims.get("iss", published.issuers[0]) not in published.issuers:
            raise BadToken("it is from another issuer")
        if _time(claims, "exp", math.inf) + jose.CLOCK_SKEW <= time():
            raise BadToken("it has expired")
        if _time(claims, "nbf", 0) - jose.CLOCK_SKEW > time():
            raise BadToken("it is not valid yet")
        return claims

    def _identity(self, claims: Mapping[str, Any]) -> Identity:
        subject = next(
            (text for name in ("sub", "client_id", "azp") for text in claim_values(claims, name)), ""
        )
        groups = claim_values(claims, self.config.groups_claim)
        scopes = " ".join(claim_values(claims, "scope") + claim_values(claims, "scp")).split()
        account = None
        if isinstance(self.config, KubernetesConfig):
            match subject.split(":"):
                case ["system", "serviceaccount", namespace, name]:
                    account = f"{namespace}/{name}"
                    groups += "system:serviceaccounts", f"system:serviceaccounts:{namespace}"
                case _:
                    raise BadToken("it is not a ServiceAccount's")
        return Identity(self.config.name, claims, subject, frozenset(groups), frozenset(scopes), account)


def _digest(token: str) -> bytes:
    return sha256(token.encode(errors="backslashreplace")).digest()


def _time(claims: Mapping[str, Any], name: str, default: float) -> float:
    try:
        return int(claims[name]) if name in claims else default
    except (TypeError, ValueError, OverflowError):
        raise BadToken(f"its {name} claim is not a time") from None
