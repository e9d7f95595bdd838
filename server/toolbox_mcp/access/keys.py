"""Keeps a provider's signing keys fresh, without letting callers decide how often it is asked."""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from time import monotonic

from toolbox_mcp.access.jose import Key
from toolbox_mcp.access.refusals import Unavailable

log = logging.getLogger(__name__)

FRESH_FOR = 300.0
USABLE_FOR = 3600.0
LEAST_INTERVAL = 3.0


@dataclass(frozen=True, slots=True)
class Published:
    """What a provider says about itself."""

    issuers: tuple[str, ...]
    keys: tuple[Key, ...]
    introspection_endpoint: str | None = None


class KeyCache:
    def __init__(self, service: str, fetch: Callable[[], Awaitable[Published]]) -> None:
        self._service = service
        self._fetch = fetch
        self._published: Published | None = None
        self._fetched_at = self._tried_at = -math.inf
        self._refreshing: asyncio.Task[None] | None = None

    def is_current(self, published: Published) -> bool:
        """Whether what was verified with `published` may still be believed without another look."""
        return published is self._published and monotonic() - self._fetched_at < FRESH_FOR

    async def get(self, *, renew: bool = False) -> Published:
        """`renew` is for a token whose key is unknown. Raises Unavailable."""
        age = monotonic() - self._fetched_at
        if renew or age >= FRESH_FOR:
            if not self._refreshing and monotonic() - self._tried_at >= LEAST_INTERVAL:
                self._refreshing = asyncio.create_task(self._refresh())
            # During an outage, callers whose key is known do not queue behind each retry.
            riding_out = self._tried_at > self._fetched_at and age < USABLE_FOR and not renew
            if self._refreshing and not riding_out:
                await asyncio.shield(self._refreshing)
        if self._published is None or monotonic() - self._fetched_at >= USABLE_FOR:
            raise Unavailable("its keys could not be fetched")
        return self._published

    async def _refresh(self) -> None:
        try:
            self._published = await self._fetch()
            self._fetched_at = self._tried_at = monotonic()
        except Unavailable as error:
            self._tried_at = monotonic()
            log.warning("Auth service %s cannot fetch its keys: %s", self._service, error)
        finally:
            self._refreshing = None
