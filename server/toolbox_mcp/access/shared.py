"""The Valkey or Redis server in which a catalog's replicas keep what they must agree on.

Importing this module loads the client library. Nothing connects until the store is watched or used.
"""

import asyncio
import hmac
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from contextvars import Context
from time import monotonic
from typing import Any
from urllib.parse import urlsplit

import msgspec
from redis import ReadOnlyError, RedisError
from redis.asyncio import BlockingConnectionPool, Connection, Redis, SSLConnection
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from toolbox_mcp.access.config import SharedStateConfig
from toolbox_mcp.access.errors import Unavailable

log = logging.getLogger(__name__)

PATIENCE = 2.0
COUNT_PATIENCE = 0.5
"""Shorter, since a call that is only being counted can do without the store."""
PROBE_INTERVAL = 10.0
OUTAGE_PROBE_INTERVAL = 1.0
MAX_CONNECTIONS = 16

# rates.py's arithmetic, in microseconds of the store's clock. ARGV has each key's cost and period.
_COUNT = """
local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]
local owed, waits, fits = {}, {}, true
for i, key in ipairs(KEYS) do
  owed[i] = math.max((redis.call('GET', key) or now) - now, 0) + ARGV[2 * i - 1]
  waits[i] = owed[i] - ARGV[2 * i]
  fits = fits and waits[i] <= 0
end
for i, key in ipairs(fits and KEYS or {}) do
  local lasts = string.format('%.0f', owed[i] / 1000 + 1)
  redis.call('SET', key, string.format('%.0f', now + owed[i]), 'PX', lasts)
end
return waits
"""

Count = tuple[Any, int, float]
"""What is counted, and how many requests fit in how many seconds."""


class SharedState:
    """Servers with the same `scope` share their keys, which reveal no caller's name."""

    def __init__(self, config: SharedStateConfig, scope: bytes) -> None:
        self.config, self.scope = config, scope
        self._pool = _pool(config)
        self._client = Redis(connection_pool=self._pool)
        self.outage: str | None = None
        """Why it is down, while it is."""
        self.on_change: Callable[[], None] = lambda: None
        self._watcher: asyncio.Task[None] | None = None

    def watch(self) -> None:
        """Keep `outage` true with no call made, until the store is closed."""
        self._watcher = self._watcher or asyncio.create_task(self._keep_probing(), context=Context())

    async def put(self, name: str, seconds: int) -> None:
        """Raises Unavailable."""
        await self._ask(self._client.set(self._key(name), 1, ex=seconds), PATIENCE)

    async def take(self, name: str) -> bool:
        """True for the one taker who finds what was `put`. Raises Unavailable."""
        return bool(await self._ask(self._client.delete(self._key(name)), PATIENCE))

    async def count(self, counts: Sequence[Count]) -> list[float] | None:
        """The seconds until each has room. If all have it now, the call is counted. None in an outage."""
        if self.outage is None:
            return await self._try_to_count(counts, COUNT_PATIENCE)
        self.watch()
        return None

    async def close(self) -> None:
        """A call that still runs keeps its connection."""
        if self._watcher:
            self._watcher.cancel()
            await asyncio.wait([self._watcher], timeout=PATIENCE)
        await self._pool.disconnect(inuse_connections=False)

    async def _keep_probing(self) -> None:
        due = 0.0
        while True:
            if self.outage or monotonic() >= due:
                # Not PING, which a full or read-only server answers too.
                await self._try_to_count([("probe", 1, 0.0)], PATIENCE)
                due = monotonic() + PROBE_INTERVAL
            await asyncio.sleep(OUTAGE_PROBE_INTERVAL)

    async def _try_to_count(self, counts: Sequence[Count], patience: float) -> list[float] | None:
        keys: list[str] = []
        numbers: list[int] = []
        for subject, requests, period in counts:
            cost = int(period * 1e6 / requests)
            keys.append(self._key(subject))
            numbers += cost, cost * requests
        # Sent whole, since after a failover a script may be loaded on one server and then run on another.
        counting = self._client.eval(_COUNT, len(keys), *keys, *numbers)
        try:
            return [wait / 1e6 for wait in await self._ask(counting, patience)]
        except Unavailable:
            return None

    async def _ask(self, command: Awaitable[Any], patience: float) -> Any:
        try:
            async with asyncio.timeout(patience):
                answer = await command
        except (RedisError, OSError) as error:
            # After a failover the address leads to the new primary, and our other connections do not.
            with suppress(RedisError, OSError):
                await self._pool.disconnect(inuse_connections=False)
            if self.outage is None:
                self.outage = (
                    f"sharedState at {self.config.url} is down ({self._explain(error)}): calls that need a "
                    "confirmation are refused, and rate limits count for each replica"
                )
                log.warning("%s", self.outage)
                self.on_change()
            raise Unavailable("sharedState is down") from None
        if self.outage is not None:
            log.info("sharedState at %s answers again", self.config.url)
            self.outage = None
            self.on_change()
        return answer

    def _explain(self, error: Exception) -> str:
        reason = str(error) or "no answer in time"
        # A server that lacks a command quotes its arguments.
        password = self.config.password and self.config.password.get_secret_value()
        return type(error).__name__ if password and password[:8] in reason else reason

    def _key(self, subject: Any) -> str:
        return f"toolbox:{hmac.digest(self.scope, msgspec.json.encode(subject), 'sha256')[:16].hex()}"


def _pool(config: SharedStateConfig) -> BlockingConnectionPool:
    url = urlsplit(config.url)
    tls: dict[str, Any] = {"ssl_ca_data": config.ca, "ssl_check_hostname": True} if config.uses_tls else {}
    return BlockingConnectionPool(
        connection_class=SSLConnection if tls else Connection,
        max_connections=MAX_CONNECTIONS,
        host=url.hostname,
        port=url.port or 6379,
        db=int(url.path.strip("/") or 0),
        username=config.username,
        password=config.password and config.password.get_secret_value(),
        # For a connection that died while idle, or whose server has become a replica. A repeated command
        # can only refuse more.
        retry=Retry(NoBackoff(), 1),
        retry_on_error=[ReadOnlyError],
        **tls,
    )
