"""Sending a batch of statements and reading the reply, on a socket that asyncpg has logged in.

The driver takes a round trip for each statement, and holds whatever the server sends. Here a query and its
guards travel together, and rows past the limits are dropped as they arrive.
"""

import asyncio
import sys
from functools import lru_cache
from struct import Struct
from typing import Any

import msgspec

from toolbox_mcp.budget import BUDGET, SMALL_RESULT
from toolbox_mcp.outbox import outbox_of
from toolbox_mcp.plugin import SourceError
from toolbox_mcp.sources.postgres.driver.messages import UTF8, read_error

_header = Struct("!BI").unpack_from
_ROW, _READY, _COLUMNS, _PARAMETERS, _ERROR, _SETTING, _IDLE, _NO_COLUMNS, _NOTICE = b"DZTtESInN"
_ENDS_STATEMENT = b"CIs"
_LAST_DIGIT = ord("9")
_BEGINS_COPY = b"GHW"
_ACKNOWLEDGEMENTS = b"123CTD"

# An error can quote a value of any size. The widest RowDescription is 136 kB.
_LONGEST_MESSAGE = 256 * 1024
# Dropping rows for this many seconds costs less than a new connection would.
_WORTH_DRAINING = 0.01
_FULL_READ = 200_000
_MOST_WARNINGS = 10
_LONGEST_ENDING = 2048


class Reply(msgspec.Struct, gc=False):
    """What came back for the one statement of a batch that is wanted."""

    before: int
    """How many statements must still end before the wanted one; negative once that has ended."""
    room: int
    """Bytes of rows that may still be kept; negative once the result is cut."""
    rows_left: int = sys.maxsize
    """One row more than this is kept, which shows that the limit was passed."""
    may_abandon: bool = False
    """Stop waiting for the end soon after the result is cut."""
    started: bool = False
    """The statement was accepted with its values, so some of it may have run."""
    runs: list[tuple[bytes, int]] = []
    """Consecutive DataRow messages, and how many."""
    received: int = 0
    earlier_row: bytes = b""
    columns: bytes | None = None
    parameters: bytes = b"\0\0"
    tag: bytes = b""
    error: dict[str, str] | None = None
    warnings: tuple[dict[str, str], ...] = ()
    settings_changed: bool = False
    in_transaction: bool = False


@lru_cache(maxsize=64)
def _ends_quietly(data: bytes) -> bool:
    """Whether these messages only acknowledge statements and end the batch, as those for our guards do."""
    at = 0
    while len(data) - at > 6 and data[at] in _ACKNOWLEDGEMENTS:
        at += _header(data, at)[1] + 1
    return len(data) - at == 6 and data[at] == _READY


class Wire(asyncio.Protocol):
    """One batch at a time."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._loop = asyncio.get_running_loop()
        self._outbox = outbox_of(self._loop)
        self._waiter: asyncio.Future[Reply] = self._loop.create_future()
        self._waiter.cancel()
        self._partial: list[bytes] = []
        self._missing = 0
        self._to_drop = 0
        self._last_bytes: bytes | None = None
        """Set once the batch is abandoned."""
        self._caller: asyncio.Task[Any] | None = None
        self._asking: asyncio.Task[None] | None = None
        """Set while reading has stopped until the memory budget has room."""
        self.encoding = UTF8
        self.reply = Reply(0, 0)
        self.open = True
        self.running = False
        """The server has not finished the last batch."""
        transport.set_protocol(self)

    def send(self, batch: bytes, reply: Reply) -> asyncio.Future[Reply]:
        """`batch` ends with its only SYNC. The future raises SourceError if the connection is lost."""
        self.reply, self._caller = reply, asyncio.current_task(self._loop)
        self._waiter = self._loop.create_future()
        if self.open and not self._transport.is_closing():
            self.running = True
            self._outbox.add(self._transport, batch)
        else:
            self.connection_lost(None)
        return self._waiter

    @property
    def idle(self) -> bool:
        return self.open and not self.running and self._last_bytes is None

    async def finish(self, seconds: float) -> None:
        """Wait for the end of a batch whose caller has gone, or for the connection's."""
        if self.running and self.open:
            self.reply.may_abandon = False
            self._waiter = waiter = self._loop.create_future()
            try:
                await asyncio.wait([waiter], timeout=seconds)
            finally:
                if not waiter.cancel():
                    waiter.exception()

    def connection_lost(self, exc: Exception | None) -> None:
        self.open = False
        if not self._waiter.done():
            cause = (self.reply.error or {}).get("M") or exc or "it was closed"
            message = "the connection to the database was lost"
            self._waiter.set_exception(SourceError(message, f"{message}: {cause}"))

    def data_received(self, data: bytes) -> None:
        reply = self.reply
        reply.received += len(data)
        if reply.received > _FULL_READ or self._partial or self._to_drop or self._last_bytes is not None:
            data = self._continue_with(data)
        at, end = 0, len(data)
        last_header = end - 5
        while at <= last_header:
            if data[at] <= _LAST_DIGIT:  # These only acknowledge a step, and have no body.
                at += 5
                continue
            kind, size = _header(data, at)
            after = at + size + 1
            if kind == _ROW and not reply.before:
                if size >= reply.room:
                    self._cut()
                elif after > end:
                    self._hold(data[at:], size + 1)
                    return
                else:
                    after = self._keep_rows(data, at)
            elif after > end and end - at < _LONGEST_MESSAGE:
                self._hold(data[at:], min(size + 1, _LONGEST_MESSAGE))
                return
            elif kind == _COLUMNS:
                reply.columns, reply.started = data[at + 5 : after], True
            elif kind not in _ENDS_STATEMENT:
                self._note(kind, data[at + 5 : after])
            elif reply.before:
                reply.before -= 1
            else:
                reply.tag, reply.before = data[at + 5 : after], -1
                if end - after < _LONGEST_ENDING and _ends_quietly(data[after:]):
                    self._end_batch(data[-1])
                    return
            at = after
        if at < end:
            self._hold(data[at:], 5)
        elif at > end:
            self._to_drop = at - end

    def _continue_with(self, data: bytes) -> bytes:
        """What is to be read now, of a reply that is large or that came in parts."""
        if len(data) > _FULL_READ:
            # The loop would go on reading this socket for megabytes before it served another.
            self._transport.pause_reading()
            self._loop.call_soon(self._resume)
        if self._last_bytes is not None:
            self._watch_for_end(self._last_bytes + data[-6:])
            return b""
        if self.reply.received > SMALL_RESULT:
            self._count(self.reply)
        if self._to_drop:
            data, self._to_drop = data[self._to_drop :], max(0, self._to_drop - len(data))
        if self._partial:
            self._partial.append(data)
            self._missing -= len(data)
            if self._missing > 0:
                return b""
            data = b"".join(self._partial)
            self._partial.clear()
        return data

    def _count(self, reply: Reply) -> None:
        if reply.room < 0 or self._asking or self._caller is None or self._caller.done():
            return
        if not BUDGET.try_result(reply.received, self._caller):
            self._transport.pause_reading()
            self._asking = self._loop.create_task(self._wait_for_room(reply, self._caller, self._waiter))

    async def _wait_for_room(
        self, reply: Reply, caller: asyncio.Task[Any], end: asyncio.Future[Reply]
    ) -> None:
        """It gives up as soon as the batch has ended, or its caller has gone."""
        asking = asyncio.ensure_future(BUDGET.admit_result(reply.received, caller))
        either: list[asyncio.Future[Any]] = [asking, end]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        asking.cancel()
        if self.reply is reply and (end.cancelled() or not (end.done() or asking.result())):
            self._cut()
        self._asking = None
        self._resume()

    def _resume(self) -> None:
        if not (self._asking or self._transport.is_closing()):
            self._transport.resume_reading()

    def _hold(self, start: bytes, size: int) -> None:
        self._partial.append(start)
        self._missing = size - len(start)

    def _keep_rows(self, data: bytes, start: int) -> int:
        """Keep the whole rows from `start` on that fit, and return where they end."""
        reply = self.reply
        at, end = start, min(len(data), start + reply.room)
        last_header, count, most = end - 5, 0, reply.rows_left
        while at <= last_header and count <= most:
            kind, size = _header(data, at)
            if kind != _ROW or (after := at + size + 1) > end:
                break
            at = after
            count += 1
        reply.runs.append((data[start:at], count))
        reply.room -= at - start
        reply.rows_left -= count
        if reply.rows_left < 0:
            self._cut()
        return at

    def _cut(self) -> None:
        if self.reply.room >= 0 and self.reply.may_abandon:
            self._loop.call_later(_WORTH_DRAINING, self._abandon, self._waiter)
        self.reply.room = -1

    def _abandon(self, waiter: asyncio.Future[Reply]) -> None:
        if not waiter.done():
            self._last_bytes = b""
            waiter.set_result(self.reply)

    def _watch_for_end(self, data: bytes) -> None:
        """Megabytes of rows may be on their way. They go unread, so the connection is not used again."""
        self._last_bytes = data[-6:]
        if self._last_bytes.startswith(b"Z\0\0\0\x05"):
            self._end_batch(data[-1])

    def _end_batch(self, status: int) -> None:
        self.reply.in_transaction = status != _IDLE
        self.running = False
        if not self._waiter.done():
            self._waiter.set_result(self.reply)

    def _note(self, kind: int, body: bytes) -> None:
        reply = self.reply
        if kind == _READY:
            self._end_batch(body[0])
        elif kind == _NO_COLUMNS:
            reply.started = True
        elif kind == _ROW and reply.before > 0:
            reply.earlier_row = b"D\0\0\0\0" + body
        elif kind == _PARAMETERS:
            reply.parameters = body
        elif kind == _SETTING:
            reply.settings_changed = True
        elif kind == _ERROR:
            reply.error = read_error(body, self.encoding)
            # Between batches, only a server that is about to hang up says anything.
            self.open = self.open and self.running
        elif kind == _NOTICE and len(reply.warnings) < _MOST_WARNINGS:
            if (notice := read_error(body, self.encoding)).get("V") == "WARNING":
                reply.warnings += (notice,)
        elif kind in _BEGINS_COPY:
            self._transport.abort()
