"""A connection pool that hands out the connection used last, so that few stay warm and the rest expire."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Generic, Protocol, TypeVar

from toolbox_mcp.plugin import ToolError
from toolbox_mcp.sources.sql.config import PoolConfig


class Poolable(Protocol):
    @property
    def usable(self) -> bool:
        """Open, idle, and free of anything that a call did to it."""

    def close(self) -> None:
        """Close without waiting. It may be called twice."""


class BusyError(ToolError):
    """Every connection stayed in use for as long as a call may wait."""


ConnectionT = TypeVar("ConnectionT", bound=Poolable)


class Pool(Generic[ConnectionT]):
    """Each `acquire` takes one of a fixed number of places, and each `release` gives one back."""

    def __init__(self, connect: Callable[[], Awaitable[ConnectionT]], config: PoolConfig) -> None:
        self._connect = connect
        self._config = config
        self._free_places = config.max_connections
        self._idle: list[tuple[ConnectionT, float]] = []
        self._waiters: deque[tuple[asyncio.Future[None], float]] = deque()
        self._timer: asyncio.TimerHandle | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._closed = False

    @property
    def busy(self) -> bool:
        return not self._free_places

    async def acquire(self) -> ConnectionT:
        """Raises BusyError, or whatever connecting raises."""
        if self._free_places:
            self._free_places -= 1
        else:
            await self._wait_for_place()
        while self._idle:
            connection, _ = self._idle.pop()
            if connection.usable:
                return connection
            connection.close()
        try:
            return await self._connect()
        except BaseException:
            self._give_place()
            raise

    def release(self, connection: ConnectionT) -> None:
        """Keep the connection if it is usable, and otherwise close it."""
        if connection.usable and not self._closed:
            self._idle.append((connection, time.monotonic()))
        else:
            connection.close()
        self._give_place()

    def trim(self) -> None:
        """Close the connections that have been idle for too long."""
        oldest_kept = time.monotonic() - self._config.idle_timeout
        while self._idle and self._idle[0][1] < oldest_kept:
            self._idle.pop(0)[0].close()

    def clear(self) -> None:
        """Close every idle connection: when one has died, the others probably have too."""
        while self._idle:
            self._idle.pop()[0].close()

    def close(self) -> None:
        self._closed = True
        self.clear()

    async def _wait_for_place(self) -> None:
        loop = self._loop = self._loop or asyncio.get_running_loop()
        waiter = loop.create_future()
        self._waiters.append((waiter, time.monotonic() + self._config.acquire_timeout))
        if self._timer is None:
            self._expire_waiters()
        try:
            await waiter
        except asyncio.CancelledError:
            if waiter.done() and not waiter.cancelled() and not waiter.exception():
                self._give_place()
            raise

    def _give_place(self) -> None:
        while self._waiters:
            waiter, _ = self._waiters.popleft()
            if not waiter.done():
                waiter.set_result(None)
                return
        self._free_places += 1

    def _expire_waiters(self) -> None:
        # Deadlines come in order, so one timer serves all waiters.
        self._timer = None
        while self._waiters:
            waiter, deadline = self._waiters[0]
            if (left := deadline - time.monotonic()) > 0:
                self._timer = asyncio.get_running_loop().call_later(left, self._expire_waiters)
                return
            self._waiters.popleft()
            if not waiter.done():
                size = self._config.max_connections
                waiter.set_exception(
                    BusyError(f"the source is busy: all {size} of its connections are in use; try again soon")
                )
