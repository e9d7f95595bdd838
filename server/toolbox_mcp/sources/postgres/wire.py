"""Sending a batch of statements and reading the reply, on a socket that asyncpg has logged in.

The driver takes a round trip for each statement, and holds whatever the server sends. Here a query and its
guards travel together, and rows past the byte limit are dropped as they arrive.
"""

import asyncio
from struct import Struct

import msgspec

from toolbox_mcp.outbox import outbox_of
from toolbox_mcp.plugin import SourceError
from toolbox_mcp.sources.postgres.messages import read_error

_header = Struct("!BI").unpack_from
_ROW, _READY, _COLUMNS, _PARAMETERS, _ERROR, _SETTING, _IDLE = b"DZTtESI"
_ENDS_STATEMENT = b"CIs"
_BEGINS_COPY = b"GHW"
_BOUND_AND_COLUMNS = b"2\0\0\0\x04T"
_END_OF_ONE_ROW = b"C\0\0\0\x0dSELECT 1\0Z\0\0\0\x05I"

# An error can quote a value of any size. The widest RowDescription is 136 kB.
_LONGEST_MESSAGE = 256 * 1024
# Dropping this much costs less than a new connection would.
_WORTH_DRAINING = 8 * 1024 * 1024
_FULL_READ = 200_000


class Reply(msgspec.Struct, gc=False):
    """What came back for the one statement of a batch that is wanted."""

    before: int
    """How many statements must still end before the wanted one; negative once that has ended."""
    room: int
    """Bytes of rows that may still be kept; negative once a row was dropped."""
    may_abandon: bool = False
    """Stop waiting for the end once many rows were dropped."""
    runs: list[tuple[bytes, int]] = []
    """Consecutive DataRow messages, and how many."""
    earlier_row: bytes = b""
    columns: bytes | None = None
    parameters: bytes = b"\0\0"
    tag: bytes = b""
    error: dict[str, str] | None = None
    settings_changed: bool = False
    in_transaction: bool = False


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
        self.reply = Reply(0, 0)
        self.open = True
        self.running = False
        """The server has not finished the last batch."""
        transport.set_protocol(self)

    def send(self, batch: bytes, reply: Reply) -> asyncio.Future[Reply]:
        """`batch` ends with its only SYNC. The future raises SourceError if the connection is lost."""
        self.reply = reply
        self._waiter = self._loop.create_future()
        if self.open and not self._transport.is_closing():
            self.running = True
            self._outbox.add(self._transport, batch)
        else:
            self.connection_lost(None)
        return self._waiter

    async def finish(self) -> None:
        """Wait for the end of a batch whose caller has gone."""
        if self.running and self.open:
            self.reply.may_abandon = False
            self._waiter = self._loop.create_future()
            await self._waiter

    def connection_lost(self, exc: Exception | None) -> None:
        self.open = False
        if not self._waiter.done():
            cause = (self.reply.error or {}).get("M") or exc or "it was closed"
            message = "the connection to the database was lost"
            self._waiter.set_exception(SourceError(message, f"{message}: {cause}"))

    def data_received(self, data: bytes) -> None:
        if len(data) > _FULL_READ:
            # The loop would go on reading this socket for megabytes before it served another.
            self._transport.pause_reading()
            self._loop.call_soon(self._resume)
        if self._to_drop:
            data, self._to_drop = data[self._to_drop :], max(0, self._to_drop - len(data))
        if self._partial:
            self._partial.append(data)
            self._missing -= len(data)
            if self._missing > 0:
                return
            data = b"".join(self._partial)
            self._partial.clear()
        if data.endswith(_END_OF_ONE_ROW) and self._take_one_row(data):
            return
        at, end = 0, len(data)
        while end - at >= 5:
            kind, size = _header(data, at)
            size += 1
            if kind == _ROW and not self.reply.before:
                if size > self.reply.room:
                    self._drop_row(size)
                    at += size
                    continue
                if at + size > end:
                    break
                at = self._keep_rows(data, at)
            elif at + size > end and end - at < _LONGEST_MESSAGE:
                self._hold(data[at:], min(size, _LONGEST_MESSAGE))
                return
            else:
                if kind > 64:  # Digits only acknowledge a step.
                    self._note(kind, data[at + 5 : at + size])
                at += size
        if at < end:
            self._hold(data[at:], 5 if end - at < 5 else size)
        elif at > end:
            self._to_drop = at - end

    def _take_one_row(self, data: bytes) -> bool:
        """The commonest reply in one step: a prepared statement's columns, one row, and the end."""
        reply = self.reply
        if reply.before or len(data) > reply.room or not data.startswith(_BOUND_AND_COLUMNS):
            return False
        start, end = 6 + _header(data, 5)[1], len(data) - len(_END_OF_ONE_ROW)
        if start > end or _header(data, start) != (_ROW, end - start - 1):
            return False
        reply.columns, reply.tag, reply.before = data[10:start], b"SELECT 1\0", -1
        reply.runs.append((data[start:end], 1))
        reply.room -= end - start
        self._note(_READY, b"I")
        return True

    def _resume(self) -> None:
        if not self._transport.is_closing():
            self._transport.resume_reading()

    def _hold(self, start: bytes, size: int) -> None:
        self._partial.append(start)
        self._missing = size - len(start)

    def _keep_rows(self, data: bytes, start: int) -> int:
        """Keep the whole rows from `start` on that fit, and return where they end."""
        reply = self.reply
        at, count, end = start, 0, min(len(data), start + reply.room)
        while end - at >= 5:
            kind, size = _header(data, at)
            if kind != _ROW or at + size >= end:
                break
            at += size + 1
            count += 1
        reply.runs.append((data[start:at], count))
        reply.room -= at - start
        return at

    def _drop_row(self, size: int) -> None:
        reply = self.reply
        reply.room = min(reply.room, 0) - size
        if reply.may_abandon and reply.room < -_WORTH_DRAINING and not self._waiter.done():
            self._waiter.set_result(reply)

    def _note(self, kind: int, body: bytes) -> None:
        reply = self.reply
        if kind in _ENDS_STATEMENT:
            if not reply.before:
                reply.tag = body
            reply.before -= 1
        elif kind == _READY:
            reply.in_transaction = body[0] != _IDLE
            self.running = False
            if not self._waiter.done():
                self._waiter.set_result(reply)
        elif kind == _COLUMNS:
            reply.columns = body
        elif kind == _ROW and reply.before > 0:
            reply.earlier_row = b"D\0\0\0\0" + body
        elif kind == _PARAMETERS:
            reply.parameters = body
        elif kind == _SETTING:
            reply.settings_changed = True
        elif kind == _ERROR:
            reply.error = read_error(body)
            # Between batches, only a server that is about to hang up says anything.
            self.open = self.open and self.running
        elif kind in _BEGINS_COPY:
            self._transport.abort()
