"""A connection pool that hands out the connection used last, so that few stay warm and the rest expire."""

import asyncio
import random
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextvars import Context, ContextVar
from operator import attrgetter
from typing import Generic, Protocol, TypeVar

from msgspec import Struct

from toolbox_mcp.plugin import ToolError
from toolbox_mcp.plugin.errors import Inconclusive
from toolbox_mcp.sources.sql.config import PoolConfig

# A firewall or a failover can leave a connection silent, and a call that was sent on it cannot be repeated.
_PING_AFTER = 1.0
_PING_TIMEOUT = 1.0
_PROBE_TIMEOUT = 2.0
_LONGEST_PROBE = 6.0

_FEWEST_TO_SHARE = 3
# All callers without a token have this name, so they have no share as one caller.
_ANONYMOUS = "anonymous"


class Turn(Struct, frozen=True, gc=False):
    """Whom a connection is for. A check has no tool."""

    caller: str = _ANONYMOUS
    tool: str = ""


TURN: ContextVar[Turn] = ContextVar("turn", default=Turn())  # noqa: B039
_caller_of, _tool_of = attrgetter("caller"), attrgetter("tool")


class Poolable(Protocol):
    @property
    def usable(self) -> bool:
        """Open, idle, and free of anything that a call did to it."""

    def close(self) -> None:
        """Close without waiting. It may be called twice."""


class BusyError(Inconclusive):
    """Every connection stayed in use for as long as a call may wait."""


ConnectionT = TypeVar("ConnectionT", bound=Poolable)


class Pool(Generic[ConnectionT]):
    """Each `acquire` takes one of a fixed number of places, and each `release` gives one back.

    Those who wait take turns. One tool or one caller gets all places but one, and one caller of one tool all
    but two, so that neither slow queries nor a locked table shut out the rest.

    `ping` makes one round trip, or raises ToolError. A connection that has lain idle must pass it.
    """

    def __init__(
        self,
        connect: Callable[[], Awaitable[ConnectionT]],
        config: PoolConfig,
        ping: Callable[[ConnectionT], Awaitable[object]] | None = None,
    ) -> None:
        self._connect = connect
        self._ping = ping
        self._config = config
        self._size = config.max_connections
        self._idle: list[tuple[ConnectionT, float]] = []
        self._retire_at: dict[ConnectionT, float] = {}
        self._called_at: dict[ConnectionT, float] = {}
        """When a call last gave each back. A check does not keep a connection open."""
        self._places: list[Turn] = []
        """Those that are taken."""
        self._holders: dict[ConnectionT, Turn] = {}
        self._trim_timer: asyncio.TimerHandle | None = None
        self._waiters: dict[Turn, deque[tuple[asyncio.Future[bool], float]]] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._closed = False
        self._probe_took = 0.0

    @property
    def busy(self) -> bool:
        return not self._has_place_for(TURN.get())

    async def acquire(self, *, ping: bool = True) -> ConnectionT:
        """Raises BusyError, or whatever connecting raises."""
        turn = TURN.get()
        if turn not in self._waiters and self._has_place_for(turn):
            self._places.append(turn)
        else:
            await self._wait_for_place(turn)
        try:
            while self._idle:
                connection, since = self._idle.pop()
                now = time.monotonic()
                if not connection.usable or now >= self._retire_at[connection]:
                    self._discard(connection)
                elif not ping or now - since < _PING_AFTER or await self._passes_ping(connection):
                    self._holders[connection] = turn
                    return connection
            connection = await self._connect()
        except BaseException:
            self._give_place(turn)
            raise
        self._holders[connection] = turn
        # Connections that were opened together are not all replaced together.
        self._retire_at[connection] = time.monotonic() + self._config.max_lifetime * random.uniform(0.9, 1)
        return connection

    async def probe(self, ask: Callable[[ConnectionT], Awaitable[None]]) -> None:
        """A health check, whose query stands in for the ping. Raises as `acquire` and `ask` do.

        Only a new connection's failure counts, and a server that has just let us log in is at worst busy.
        """
        known = set(self._retire_at)
        try:
            async with asyncio.timeout(_PROBE_TIMEOUT if self.busy else None):
                connection = await self.acquire(ping=False)
        except TimeoutError:
            raise BusyError("the source is busy") from None
        began, old = time.monotonic(), connection in known
        seconds = _PROBE_TIMEOUT + 2 * self._probe_took if old else _LONGEST_PROBE
        try:
            async with asyncio.timeout(min(seconds, _LONGEST_PROBE)):
                await ask(connection)
            self._probe_took = time.monotonic() - began
            return
        except BaseException as error:
            connection.close()
            if isinstance(error, TimeoutError) and not old:
                raise BusyError("the source is busy") from None
            if not (old and isinstance(error, OSError | ToolError)):
                raise
            self.clear()
        finally:
            self.release(connection)
        await self.probe(ask)

    def release(self, connection: ConnectionT) -> None:
        """Keep the connection if it is usable, and otherwise close it."""
        turn = self._holders.pop(connection)
        if connection.usable and not self._closed:
            now = time.monotonic()
            self._idle.append((connection, now))
            if turn.tool:
                self._called_at[connection] = now
            if self._trim_timer is None:
                self._trim_later()
        else:
            self._discard(connection)
        self._give_place(turn)

    def close_uncalled(self) -> None:
        """Close the idle connections that only checks have used."""
        self._close_idle(lambda connection, _: connection not in self._called_at)

    def clear(self) -> None:
        """Use no present connection again: when one has died or leads to the wrong server, so may all."""
        while self._idle:
            self._discard(self._idle.pop()[0])
        self._retire_at = dict.fromkeys(self._retire_at, 0.0)

    def close(self) -> None:
        self._closed = True
        if self._trim_timer:
            self._trim_timer.cancel()
        self.clear()

    def _discard(self, connection: ConnectionT) -> None:
        self._retire_at.pop(connection, None)
        self._called_at.pop(connection, None)
        connection.close()

    def _close_idle(self, is_unwanted: Callable[[ConnectionT, float], bool]) -> None:
        idle, self._idle = self._idle, []
        for connection, since in idle:
            if is_unwanted(connection, since):
                self._discard(connection)
            else:
                self._idle.append((connection, since))

    def _expiry(self, connection: ConnectionT, idle_since: float) -> float:
        unused_since = self._called_at.get(connection, idle_since)
        return min(unused_since + self._config.idle_timeout, self._retire_at[connection])

    def _trim_later(self) -> None:
        left = min(self._expiry(*each) for each in self._idle) - time.monotonic()
        self._trim_timer = asyncio.get_running_loop().call_later(left + 0.001, self._trim, context=Context())

    def _trim(self) -> None:
        """Close the idle connections that are too old, or that no call has used for too long."""
        self._trim_timer, now = None, time.monotonic()
        self._close_idle(lambda connection, since: now >= self._expiry(connection, since))
        if self._idle:
            self._trim_later()

    async def _passes_ping(self, connection: ConnectionT) -> bool:
        if self._ping is None:
            return True
        try:
            async with asyncio.timeout(_PING_TIMEOUT):
                await self._ping(connection)
        except BaseException as error:
            self._discard(connection)
            if not isinstance(error, OSError | ToolError):
                raise
            self.clear()
            return False
        return True

    def _has_place_for(self, turn: Turn) -> bool:
        free = self._size - len(self._places)
        if free > 2 or not free or self._size < _FEWEST_TO_SHARE or not turn.tool:
            return free > 0
        is_known = turn.caller != _ANONYMOUS
        if is_known and self._places.count(turn) >= self._size - 2:
            return False
        return free > 1 or not (
            set(map(_tool_of, self._places)) == {turn.tool}
            or (is_known and set(map(_caller_of, self._places)) == {turn.caller})
        )

    async def _wait_for_place(self, turn: Turn) -> None:
        loop = self._loop = self._loop or asyncio.get_running_loop()
        waiter = loop.create_future()
        deadline = time.monotonic() + self._config.acquire_timeout
        self._waiters.setdefault(turn, deque()).append((waiter, deadline))
        if self._timer is None:
            self._expire_waiters()
        try:
            placed = await waiter
        except asyncio.CancelledError:
            if waiter.done() and not waiter.cancelled() and waiter.result():
                self._give_place(turn)
            raise
        if not placed:
            # Set on the future, the error would form a cycle with this frame, and keep the whole call alive.
            size = self._size
            if len(self._places) < size:
                raise BusyError(
                    f"the source is busy: calls like this one hold their share of its {size} connections; "
                    "try again soon"
                )
            raise BusyError(f"the source is busy: all {size} of its connections are in use; try again soon")

    def _give_place(self, leaving: Turn) -> None:
        self._places.remove(leaving)
        while self._waiters:
            turn = next(filter(self._has_place_for, self._waiters), None)
            if turn is None:
                return
            queue = self._waiters.pop(turn)
            waiter, _ = queue.popleft()
            if queue:
                self._waiters[turn] = queue
            if not waiter.done():
                self._places.append(turn)
                waiter.set_result(True)
                if turn == leaving:
                    return  # The same places are taken as before, when the others had none.

    def _expire_waiters(self) -> None:
        # Deadlines come in order, so one timer serves all waiters.
        self._timer, now = None, time.monotonic()
        for queue in self._waiters.values():
            while queue and queue[0][1] <= now:
                waiter, _ = queue.popleft()
                if not waiter.done():
                    waiter.set_result(False)
        self._waiters = {turn: queue for turn, queue in self._waiters.items() if queue}
        if self._waiters:
            left = min(queue[0][1] for queue in self._waiters.values()) - now
            # The timer would otherwise hold the context of the call that started it.
            self._timer = asyncio.get_running_loop().call_later(left, self._expire_waiters, context=Context())
