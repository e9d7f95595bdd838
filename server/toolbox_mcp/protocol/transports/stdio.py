"""The stdio transport: one message a line."""

import asyncio
import contextlib
import os
import select
import sys
from collections import deque
from collections.abc import Callable

from toolbox_mcp import telemetry
from toolbox_mcp.access import ANONYMOUS
from toolbox_mcp.budget import BUDGET, SMALL_RESULT
from toolbox_mcp.protocol.context import MAX_CONCURRENT_REQUESTS, RequestContext
from toolbox_mcp.protocol.dispatch import Dispatcher
from toolbox_mcp.protocol.jsonrpc import too_large
from toolbox_mcp.protocol.sessions import McpSession
from toolbox_mcp.telemetry.log_stream import Sink

MAX_UNANSWERED = 1024
"""With so many replies unread, input is left unread too."""
_CHUNK = 64 * 1024
_STDIN, _STDOUT = 0, 1


async def serve_stdio(dispatcher: Dispatcher, stopping: asyncio.Event) -> None:
    """Serve until the input ends or `stopping` is set, and then until every request has its reply."""
    limit, loop = dispatcher.options.max_request_bytes, asyncio.get_running_loop()
    context = _StdioContext(loop)
    unanswered = 0

    async def answer(line: bytes | None, busy: bool) -> None:
        nonlocal unanswered
        if (
            reply := too_large(limit).reply()
            if line is None
            else await dispatcher.receive(line, context, busy)
        ):
            size, line = len(reply.body), b""
            if size > SMALL_RESULT or BUDGET.leases:
                BUDGET.keep_only(size)
            await context.push(reply.body)
        unanswered -= 1
        lines.resume()

    def take(line: bytes | None) -> bool:
        nonlocal unanswered
        if line is None or line.strip():
            group.create_task(answer(line, unanswered >= MAX_CONCURRENT_REQUESTS))
            unanswered += 1
        return unanswered < MAX_UNANSWERED

    # A plugin's stray print would corrupt the stream.
    with contextlib.redirect_stdout(sys.stderr), telemetry.timed_session("stdio"):
        async with asyncio.TaskGroup() as group:
            group.create_task(dispatcher.relay_notifications(context, ANONYMOUS))
            with contextlib.closing(lines := _Input(loop, limit, take)):
                ends = [group.create_task(lines.ended.wait()), group.create_task(stopping.wait())]
                await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
            for end in ends:
                end.cancel()
            dispatcher.notifier.end()
            dispatcher.server_requests.abandon()


class _Input:
    """Gives each line to `take`, or None for one that is too long. When that returns False, it pauses."""

    def __init__(
        self, loop: asyncio.AbstractEventLoop, limit: int, take: Callable[[bytes | None], bool]
    ) -> None:
        self._loop, self._limit, self._take = loop, limit, take
        self._lines: deque[bytes | None] = deque()
        self._begun = bytearray()
        self._is_watched = self._is_paused = self._is_exhausted = False
        self.ended = asyncio.Event()
        loop.call_soon(self._go_on)

    def resume(self) -> None:
        if self._is_paused:
            self._is_paused = False
            self._loop.call_soon(self._go_on)

    def close(self) -> None:
        self.ended.set()
        self._stop_watching()

    def _read(self) -> None:
        try:
            chunk = os.read(_STDIN, _CHUNK)
        except BlockingIOError:  # Another program that shares the stream was quicker.
            self._go_on()
            return
        except OSError:
            chunk = b""
        self._is_exhausted = not chunk
        *ends, rest = (chunk or b"\n").split(b"\n")
        for end in ends:
            fits = len(self._begun) + len(end) <= self._limit
            self._lines.append(b"".join((self._begun, end)) if fits else None)
            self._begun.clear()
        if len(self._begun) <= self._limit:
            self._begun += rest
        self._go_on()

    def _go_on(self) -> None:
        """One line in each turn of the loop, or a burst of quick requests would count as running at once."""
        if self.ended.is_set():
            return
        if self._lines and not self._take(self._lines.popleft()):
            self._stop_watching()
            self._is_paused = True
        elif self._lines:
            self._stop_watching()
            self._loop.call_soon(self._go_on)
        elif self._is_exhausted:
            self.close()
        elif not self._is_watched:
            self._await_input()

    def _await_input(self) -> None:
        # A plain file is always ready, so the loop, which cannot watch one, is never asked to.
        if select.select((_STDIN,), (), (), 0)[0]:
            self._loop.call_soon(self._read)
        else:
            self._is_watched = True
            _watch(self._loop.add_reader, _STDIN, self._read)

    def _stop_watching(self) -> None:
        if self._is_watched:
            self._is_watched = False
            self._loop.remove_reader(_STDIN)


class _StdioContext(RequestContext):
    """Writes never block, since the client may never read."""

    transport = "stdio"
    can_push = True

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.session = McpSession()
        self._loop = loop
        self._sink = Sink(_STDOUT)
        self._unsent: deque[tuple[memoryview, asyncio.Future[None]]] = deque()

    async def push(self, message: bytes) -> None:
        """The line is written whole, even if this is cancelled."""
        rest = memoryview(message.replace(b"\n", b" ").replace(b"\r", b" ") + b"\n")
        if not self._unsent:
            if not (rest := self._write(rest)):
                return
            _watch(self._loop.add_writer, _STDOUT, self._write_unsent)
        self._unsent.append((rest, sent := self._loop.create_future()))
        await sent

    def _write_unsent(self) -> None:
        while self._unsent:
            rest, sent = self._unsent.popleft()
            if rest := self._write(rest):
                self._unsent.appendleft((rest, sent))
                return
            if not sent.cancelled():
                sent.set_result(None)
        self._loop.remove_writer(_STDOUT)

    def _write(self, rest: memoryview) -> memoryview:
        """What the stream cannot take now. Nothing is kept for a client that has closed it."""
        try:
            while rest and (written := self._sink.write(rest)):
                rest = rest[written:]
        except OSError:
            return rest[:0]
        return rest


def _watch(
    add: Callable[[int, Callable[[], None]], None], descriptor: int, ready: Callable[[], None]
) -> None:
    was_blocking = os.get_blocking(descriptor)
    add(descriptor, ready)
    # The loop has made the stream non-blocking, also for every other program that shares it.
    os.set_blocking(descriptor, was_blocking)
