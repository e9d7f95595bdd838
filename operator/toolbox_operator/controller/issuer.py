"""The issuer and keys of the cluster's ServiceAccount tokens, which server pods cannot ask for themselves."""

import logging
import math
import time

import msgspec

from toolbox_operator.controller.cluster import ApiError, Cluster
from toolbox_operator.render.environment import Issuer

logger = logging.getLogger(__name__)

_FRESH_SECONDS = 20.0


class _Discovery(msgspec.Struct):
    issuer: str


class IssuerCache:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._issuer: Issuer | None = None
        self._fetched = -math.inf

    async def current(self) -> Issuer | None:
        """The last answer stands while the API server gives none."""
        if time.monotonic() - self._fetched > _FRESH_SECONDS:
            try:
                discovery = await self._cluster.request("GET", "/.well-known/openid-configuration")
                keys = await self._cluster.request("GET", "/openid/v1/jwks")
                self._issuer = Issuer(msgspec.json.decode(discovery, type=_Discovery).issuer, keys.decode())
                self._fetched = time.monotonic()
            except (ApiError, msgspec.DecodeError) as error:
                logger.warning("cannot read the cluster's ServiceAccount keys: %s", error)
        return self._issuer
