"""The stdio transport: one message a line."""

import asyncio
import contextlib
import os
import select
import sys
import threading
from collections.abc import AsyncIterator
from concurrent.futures import Future
from queue import SimpleQueue

from toolbox_mcp import telemetry
from toolbox_mcp.access import ANONYMOUS
from toolbox_mcp.budget import BUDGET, SMALL_RESULT
from toolbox_mcp.protocol.context import MAX_CONCURRENT_REQUESTS, RequestContext
from toolbox_mcp.protocol.dispatch import Dispatcher
from toolbox_mcp.protocol.jsonrpc import too_large
from toolbox_mcp.protocol.sessions import McpSession

MAX_UNANSWERED = 1024
"""With so many replies unread, input is left unread too."""
_CHUNK = 64 * 1024


class _StdioContext(RequestContext):
    """A write that could block is left to a thread, which no exit waits for: the client may never read."""

    transport = "stdio"

    def __init__(self) -> None:
        self.session = McpSession()
        self._unsent: SimpleQueue[tuple[bytes, Future[None]]] = SimpleQueue()
        self._queued = self._written = 0
        threading.Thread(target=self._write_queue, name="stdout", daemon=True).start()

    @property
    def can_push(self) -> bool:
        return True

    async def push(self, message: bytes) -> None:
        # A pipe that is ready takes this much without blocking.
        if len(message) < select.PIPE_BUF and self._queued == self._written and _has_room():
            _write_line(message)
            return
        sent: Future[None] = Future()
        self._queued += 1
        self._unsent.put((message, sent))
        await asyncio.wrap_future(sent)

    def _write_queue(self) -> None:
        while True:
            self._write(*self._unsent.get())
            self._written += 1

    def _write(self, message: bytes, sent: Future[None]) -> None:
        if sent.set_running_or_notify_cancel():
            _write_line(message)
            sent.set_result(None)


def _has_room() -> bool:
    try:
        return bool(select.select((), (1,), (), 0)[1])
    except OSError:
        return False


def _write_line(message: bytes) -> None:
    rest = memoryview(message.replace(b"\n", b" ").replace(b"\r", b" ") + b"\n")
    with contextlib.suppress(OSError):
        while rest:
            try:
                rest = rest[os.write(1, rest) :]
            except BlockingIOError:  # Whoever made the pipe may have made it non-blocking.
                select.select((), (1,), ())


async def serve_stdio(dispatcher: Dispatcher, stopping: asyncio.Event) -> None:
    """Serve until the input ends or `stopping` is set, and then until every request has its reply."""
    limit = dispatcher.options.max_request_bytes
    context = _StdioContext()
    tasks: set[asyncio.Task[None]] = set()

    async def answer(line: bytes, busy: bool) -> None:
        if reply := await dispatcher.receive(line, context, busy):
            size, line = len(reply.body), b""
            if size > SMALL_RESULT or BUDGET.leases:
                BUDGET.keep_only(size)
            await context.push(reply.body)

    async def take_requests() -> None:
        async for line in _input_lines(limit):
            if line is None:
                await context.push(too_large(limit).reply().body)
            elif line.strip():
                task = group.create_task(answer(line, len(tasks) >= MAX_CONCURRENT_REQUESTS))
                tasks.add(task)
                task.add_done_callback(tasks.discard)
            if len(tasks) >= MAX_UNANSWERED:
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)

    # A plugin's stray print would corrupt the stream.
    with contextlib.redirect_stdout(sys.stderr), telemetry.SessionTimer("stdio"):
        async with asyncio.TaskGroup() as group:
            group.create_task(dispatcher.relay_notifications(context, ANONYMOUS))
            ends = [group.create_task(take_requests()), group.create_task(stopping.wait())]
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
            for end in ends:
                end.cancel()
            dispatcher.notifier.end()
            dispatcher.server_requests.abandon()


async def _input_lines(limit: int) -> AsyncIterator[bytes | None]:
    """None stands for a line that is too long."""
    stream, begun = _Input(), bytearray()
    while chunk := await stream.read():
        *ends, rest = chunk.split(b"\n")
        for number, end in enumerate(ends):
            if number:
                await asyncio.sleep(0)  # Or a burst of quick requests would count as running all at once.
            yield bytes(begun) + end if len(begun) + len(end) <= limit else None
            begun.clear()
        if len(begun) <= limit:
            begun += rest
    yield bytes(begun) if len(begun) <= limit else None


class _Input:
    """A plain file is always ready, so the loop, which cannot watch one, is never asked to."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._ready = asyncio.Event()
        self._is_watched = False

    async def read(self) -> bytes:
        if _has_input():
            await asyncio.sleep(0)  # Calls go on while input keeps coming.
        else:
            await self._wait()
        return os.read(0, _CHUNK)

    async def _wait(self) -> None:
        while True:
            self._ready.clear()
            if not self._is_watched:
                self._is_watched, was_blocking = True, os.get_blocking(0)
                self._loop.add_reader(0, self._notice)
                # The loop has made the stream non-blocking, also for every other program that shares it.
                os.set_blocking(0, was_blocking)
            await self._ready.wait()
            if _has_input():
                return

    def _notice(self) -> None:
        if self._ready.is_set():
            # Nobody is reading, and the loop would call this at every turn.
            self._is_watched = False
            self._loop.remove_reader(0)
        self._ready.set()


def _has_input() -> bool:
    return bool(select.select((0,), (), (), 0)[0])
