"""The requests in progress, so that a disconnect or notifications/cancelled can end one."""

import asyncio
from types import TracebackType
from typing import Any

from msgspec import Struct

from toolbox_mcp.calls.outcomes import with_notice
from toolbox_mcp.protocol.context import RequestContext
from toolbox_mcp.protocol.jsonrpc import RequestId

# Watching for a disconnect takes a task. Most calls finish sooner than this, and never get one.
_WATCH_AFTER_SECONDS = 0.05

SHUTTING_DOWN = "cancelled, because the server is shutting down"


class CancelScope(Struct, eq=False):
    """A block of the current task. If it is stopped, the code after it runs, and finds `stopped` set."""

    _in_flight: "InFlight"
    context: RequestContext
    request_id: RequestId | None = None
    caller_id: str = ""
    stopped: bool = False
    message: str = "cancelled"
    """What the client is told if the block was stopped."""
    watcher: asyncio.Task[None] | None = None
    _task: Any = None

    def __enter__(self) -> "CancelScope":
        self._task = self._in_flight.add(self)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> bool:
        self._in_flight.scopes.discard(self)
        if self.watcher:
            self.watcher.cancel()
        if self.stopped and error:
            self.message = with_notice(self.message, error)
        return self.stopped and self._task.uncancel() == 0 and kind is asyncio.CancelledError

    def stop(self, message: str = "cancelled") -> None:
        if not self.stopped:
            self.stopped, self.message = True, message
            self._task.cancel()

    async def stop_if_abandoned(self) -> None:
        if await self.context.has_left():
            self.stop()


class InFlight:
    def __init__(self) -> None:
        self.scopes: set[CancelScope] = set()
        self.is_shut = False
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None

    def add(self, scope: CancelScope) -> asyncio.Task[Any] | None:
        """Returns the current task."""
        self.scopes.add(scope)
        if self._timer is None:
            self._timer = self._loop.call_later(_WATCH_AFTER_SECONDS, self._watch)
        return asyncio.current_task(self._loop)

    def cancel(self, context: RequestContext, caller_id: str, request_id: RequestId | None) -> None:
        """Stop the sender's own request. Two that look alike are two clients', so neither stops."""
        matches = [
            scope
            for scope in self.scopes
            if scope.request_id == request_id
            and scope.caller_id == caller_id
            and scope.context.sender == context.sender
        ]
        if len(matches) == 1:
            matches[0].stop()

    def cancel_all(self, context: RequestContext) -> None:
        for scope in self.scopes:
            if scope.context.sender == context.sender:
                scope.stop()

    def shut_down(self) -> None:
        """Stop every request, but not the streams that are to carry their answers."""
        self.is_shut = True
        for scope in self.scopes:
            if scope.request_id is not None:
                scope.stop(SHUTTING_DOWN)

    def _watch(self) -> None:
        self._timer = None
        for scope in self.scopes:
            if scope.watcher is None:
                scope.watcher = asyncio.create_task(scope.stop_if_abandoned())
