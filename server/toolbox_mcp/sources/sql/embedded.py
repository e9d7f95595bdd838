"""An open source whose engine is a library, such as SQLite. The library runs in a process of `worker.py`.

A statement that ignores its interrupt is ended by killing that process. The other calls in it start again in
the next one, unless they may have stored something.
"""

import asyncio
import itertools
import mmap
import os
import pickle
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any, cast
from weakref import WeakSet

from toolbox_mcp.budget import BUDGET
from toolbox_mcp.plugin import (
    Call,
    Limits,
    RowCollector,
    Rows,
    Sandbox,
    SourceContext,
    SourceError,
    ToolError,
    Write,
)
from toolbox_mcp.plugin.call import Column, StatementInfo
from toolbox_mcp.plugin.errors import Inconclusive
from toolbox_mcp.sources.sql.analysis import Step
from toolbox_mcp.sources.sql.config import SqlSourceConfig
from toolbox_mcp.sources.sql.database import Database, OpenTransaction
from toolbox_mcp.sources.sql.errors import QueryError
from toolbox_mcp.sources.sql.plan import ExecutionPlan
from toolbox_mcp.sources.sql.pool import Pool
from toolbox_mcp.sources.sql.transaction import WriteLimits
from toolbox_mcp.sources.sql.worker import CLOSING, GRACE, NOT_MADE, NUMBER, Request, frame
from toolbox_mcp.telemetry import DatabaseLabels

_MAIN = "from toolbox_mcp.sources.sql.worker import main; main()"
_ALLOCATOR = {
    # glibc would otherwise keep what each thread has freed, which counts against the worker's limit.
    "MALLOC_ARENA_MAX": "2",
    "MALLOC_MMAP_THRESHOLD_": str(1 << 20),
    # Compiling a statement frees small blocks by the hundred, and by default a thread reuses 7 of each size.
    "GLIBC_TUNABLES": "glibc.malloc.tcache_count=64",
}

_WRITE_STEPS = {"committed": Write.committed, "rolled_back": Write.rolled_back}
_MOST_UNREAD = 128 * 1024
_SOURCE_NUMBERS = itertools.count()


def database_path(path: str, sandbox: Sandbox) -> Path:
    """Outside a cluster a relative path starts at the working directory, as in Toolbox. Links are kept."""
    return (sandbox.folder / path if sandbox.confined else Path(path)).absolute()


def data_roots(sandbox: Sandbox) -> list[str] | None:
    """The sandbox as `worker.real_path` takes it."""
    return list(map(str, sandbox.data_roots)) if sandbox.confined else None


class Scratch:
    """A temporary folder. It passes from a source to its edited version, and so does a database in it."""

    def __init__(self, prefix: str) -> None:
        self.path = tempfile.mkdtemp(prefix=prefix)
        self._users = 0

    @classmethod
    def acquire(cls, config: SqlSourceConfig, context: SourceContext) -> "Scratch":
        scratch: Scratch | None = context.kept.get(config.name)
        if scratch is None or not scratch._users:
            scratch = context.kept[config.name] = cls(f"toolbox-{config.type}-")
        scratch._users += 1
        return scratch

    async def release(self) -> None:
        self._users -= 1
        if not self._users:
            await asyncio.to_thread(shutil.rmtree, self.path, ignore_errors=True)


class _WorkerLost(ToolError):
    def __init__(self, worker: "_Worker") -> None:
        super().__init__("the database's process ended during the call, perhaps for lack of memory")
        # A crash fails only the call that finds it, so that a call that causes crashes cannot go on for ever.
        self.expected = worker.killed
        worker.kill()


class _Worker:
    def __init__(self, module: str, memory: int) -> None:
        self._control, theirs = socket.socketpair()
        self._control.setblocking(False)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _MAIN, module, str(memory)],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                env=os.environ | _ALLOCATOR,
                start_new_session=True,  # Ctrl-C must not reach it while the server drains.
            )
        BUDGET.workers.add(self._process)
        self.numbers = itertools.count()
        self.connections: WeakSet[_Connection] = WeakSet()
        self.killed = False

    @property
    def running(self) -> bool:
        return not self.killed and self._process.poll() is None

    async def connect(self) -> "_Connection":
        ours, theirs = socket.socketpair()
        try:
            with theirs, _shared_byte() as doubt:
                connection = _Connection(self, mmap.mmap(doubt.fileno(), 1))
                await self.tell(connection.number, theirs.fileno(), doubt.fileno())
        except BaseException:
            ours.close()
            raise
        await asyncio.get_running_loop().create_unix_connection(lambda: connection, sock=ours)
        return connection

    async def tell(self, number: int, *descriptors: int) -> None:
        while True:
            try:
                socket.send_fds(self._control, [NUMBER.pack(number)], descriptors)
            except BlockingIOError:
                await asyncio.sleep(0.01)
            except OSError:
                return  # It has ended, which each of its connections sees.
            else:
                return

    def kill(self) -> None:
        if not self.killed:
            self.killed = True
            self._process.kill()
            self._control.close()
            threading.Thread(target=self._process.wait, daemon=True).start()

    async def close(self) -> None:
        await self.tell(CLOSING)
        self._control.close()  # This tells it to exit.
        try:
            await asyncio.to_thread(self._process.wait, 2 * GRACE)
        except subprocess.TimeoutExpired:
            self.kill()


@dataclass(slots=True)
class Engine:
    """Keeps one worker for the sources that share this object. `memory` bounds all that it allocates."""

    module: str
    memory: int
    bindable: Callable[[Any], Any]
    sources: int = 0
    _worker: _Worker | None = None

    def worker(self) -> _Worker:
        if self._worker is None or not self._worker.running:
            if self._worker:
                self._worker.kill()
            self._worker = _Worker(self.module, self.memory)
        return self._worker

    async def release(self) -> None:
        self.sources -= 1
        if not self.sources and (worker := self._worker):
            self._worker = None
            await worker.close()


def _shared_byte() -> IO[bytes]:
    """A file without a name, for `Channel`'s doubt. On Linux it needs no folder that can be written."""
    if hasattr(os, "memfd_create"):  # Even on Linux, conda-forge's Python has none.
        file: IO[bytes] = open(os.memfd_create("doubt"), "r+b", buffering=0)  # noqa: SIM115
    else:
        file = tempfile.TemporaryFile()  # noqa: SIM115
    file.truncate(1)
    return file


class _Connection(asyncio.Protocol):
    _transport: asyncio.Transport

    def __init__(self, worker: _Worker, doubt: mmap.mmap) -> None:
        self.worker = worker
        self.number = next(worker.numbers)
        self._doubt = doubt
        self._loop = asyncio.get_running_loop()
        self._unread = bytearray()
        self._arrival: asyncio.Future[None] | None = None
        self.busy = self._interrupted = self._ended = False
        worker.connections.add(self)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._unread += data
        if self._arrival and not self._arrival.done():
            self._arrival.set_result(None)
        elif len(self._unread) > _MOST_UNREAD:
            self._transport.pause_reading()

    def connection_lost(self, _error: Exception | None) -> None:
        self._ended = True
        if self._arrival and not self._arrival.done():
            self._arrival.set_result(None)

    @property
    def usable(self) -> bool:
        return not (self.busy or self._interrupted or self._ended or self.worker.killed)

    @property
    def is_committing(self) -> bool:
        return self.busy and bool(self._doubt[0])

    def close(self) -> None:
        self._transport.close()

    def retire(self) -> None:
        self._interrupted = True

    def send(self, *message: Any) -> None:
        if self._transport.is_closing():
            raise _WorkerLost(self.worker)
        self._doubt[0] = False
        self._transport.write(frame(*message))
        self.busy = True

    async def receive(self, write: Write) -> Sequence[Any]:
        """The next message that is not about the write. Cancelling it loses none."""
        unread = self._unread
        while True:
            end = NUMBER.size + (NUMBER.unpack_from(unread)[0] if len(unread) >= NUMBER.size else 0)
            if len(unread) >= end:
                message: Sequence[Any] = pickle.loads(unread[NUMBER.size : end])
                del unread[:end]
                if message[0] == "write":
                    for step in message[1:]:
                        _WRITE_STEPS[step](write)
                    continue
                if message[0] != "rows":
                    self._finish(write, has_succeeded=message[0] == "done")
                return message
            if self._ended:
                self._finish(write, has_succeeded=False)
                raise _WorkerLost(self.worker)
            self._transport.resume_reading()
            self._arrival = self._loop.create_future()
            await self._arrival

    def _finish(self, write: Write, *, has_succeeded: bool) -> None:
        self.busy = False
        self._transport.resume_reading()  # An idle connection must see the worker end.
        if self._doubt[0]:
            write.sent()
        if has_succeeded and write.stored:
            write.committed()

    async def stop(self, write: Write) -> None:
        """End the running statement, and learn what became of its write."""
        self._interrupted = True
        if await self._ends_in_time(write):
            return
        # Killing the worker during a commit would leave its outcome unknown.
        with suppress(TimeoutError):
            async with asyncio.timeout(GRACE):
                others = self.worker.connections
                while any(each.is_committing for each in others if each is not self):  # noqa: ASYNC110
                    await asyncio.sleep(0.005)
        if self.is_committing and await self._ends_in_time(write):
            return
        self.worker.kill()
        if not await self._ends_in_time(write):
            write.sent()

    async def _ends_in_time(self, write: Write) -> bool:
        with suppress(TimeoutError, _WorkerLost):
            async with asyncio.timeout(GRACE):
                await self.worker.tell(self.number)
                while self.busy:
                    await self.receive(write)
        return not self.busy


class _Steps(OpenTransaction):
    """The first statement takes the database's write lock, so every transaction is isolated."""

    def __init__(self, send: Callable[[Request, Limits], Awaitable[Rows]]) -> None:
        self._send = send
        self._has_failed = False
        self.is_open = False

    async def execute(
        self, plan: ExecutionPlan, values: Sequence[Any], call: Call, comment: str = ""
    ) -> Rows:
        request = Request("execute", plan.sql, plan.analysis.steps, plan.limits, values)
        if plan.read_only and not self.is_open:
            return await self._send(request, call.limits)  # A read of the journal, which needs no lock.
        self.is_open = request.holds = True
        self._has_failed = True
        rows = await self._send(request, call.limits)
        self._has_failed = False
        self.changed += rows.affected or 0
        if rows.columns:
            rows.affected = None
        return rows

    async def commit(self) -> None:
        await self._end(WriteLimits())

    async def close(self) -> None:
        if self.is_open and not self._has_failed:
            await self._end(WriteLimits(dry_run=True))

    async def _end(self, limits: WriteLimits) -> None:
        self._has_failed = True
        ending = [Step("COMMIT", "COMMIT", 0)]
        await self._send(Request("execute", "COMMIT", ending, limits), Limits())
        self.is_open = False


class EmbeddedDatabase(Database):
    """`settings` go to each of the engine's connections."""

    repeat_mark: str
    """As in `Rows`: the engine numbers the repeated columns of a subquery or view."""
    drift: re.Pattern[str]
    """Matches the code and message of an error about a missing object."""
    busy: str
    """How the code begins when a check has met a lock, or other calls have all the memory."""
    about_data: re.Pattern[str]
    """Matches how an error begins whose remainder may quote a stored value."""
    stored_value: re.Pattern[str]
    """Finds those values, for `QueryError.hide_values`."""

    def __init__(
        self, config: SqlSourceConfig, engine: Engine, settings: dict[str, Any], scratch: Scratch | None
    ) -> None:
        super().__init__(DatabaseLabels(config.type, config.name))
        self._engine = engine
        self._settings = settings | {"source": next(_SOURCE_NUMBERS)}
        self._scratch = scratch
        self._read_only = config.read_only
        self._pool: Pool[_Connection] = Pool(self._connect, config.pool)
        # The health check has a pool of its own, so that it never queues behind calls.
        self._probes = Pool(self._connect, config.pool)
        self._closed = False
        engine.sources += 1

    async def check(self) -> Sequence[str]:
        try:
            [fingerprint] = (await self._request(Request("probe"), Limits(), Write())).columns
        except SourceError:
            raise
        except ToolError as error:
            raise self._unusable(error) from None
        self.fingerprint = fingerprint or self.fingerprint
        return [f"{self._settings['path']}: {NOT_MADE}"] if fingerprint == NOT_MADE else ()

    async def execute(
        self, plan: ExecutionPlan, values: Sequence[Any], call: Call, comment: str = ""
    ) -> Rows:
        bound = list(map(self._engine.bindable, values))
        steps = plan.analysis.steps
        request = Request(
            "execute", plan.sql, steps, plan.limits, bound, plan.read_only, plan.caller_written, plan.writes
        )
        return await self._request(request, call.limits, call.write)

    @asynccontextmanager
    async def transaction(
        self, call: Call, *, is_isolated: bool = False, has_caller: bool = True
    ) -> AsyncIterator[OpenTransaction]:
        connection = await self._pool.acquire()

        async def send(request: Request, limits: Limits) -> Rows:
            request.values = list(map(self._engine.bindable, request.values))
            return await self._exchange(connection, request, limits, call.write)

        steps = _Steps(send)
        try:
            async with steps:
                yield steps
        finally:
            if connection.busy:
                await self._abandon(self._pool, connection, call.write)
            else:
                if steps.is_open:
                    connection.retire()  # The worker then rolls back.
                self._pool.release(connection)

    async def verify(self, plan: ExecutionPlan) -> StatementInfo:
        request = Request("verify", plan.sql, plan.analysis.steps, plan.limits, writes=plan.writes)
        try:
            columns: Sequence[Any] = (await self._request(request, Limits(), Write())).columns
        except QueryError as error:
            if error.code.startswith(self.busy):
                raise Inconclusive(f"it could not be checked: {error}") from None
            raise
        return replace(await self.tables_of(plan), columns=tuple(map(Column._make, columns)))

    async def close(self) -> None:
        self._closed = True
        self._pool.close()
        self._probes.close()
        await self._engine.release()
        if self._scratch:
            await self._scratch.release()

    async def _request(self, request: Request, limits: Limits, write: Write) -> Rows:
        pool = self._probes if request.action == "probe" else self._pool
        while True:
            connection = await pool.acquire()
            try:
                return await self._exchange(connection, request, limits, write)
            except _WorkerLost as lost:
                if write.stored or not lost.expected:
                    raise
            finally:
                if connection.busy:
                    await self._abandon(pool, connection, write)
                else:
                    pool.release(connection)

    async def _exchange(
        self, connection: _Connection, request: Request, limits: Limits, write: Write
    ) -> Rows:
        connection.send(request.flattened(), limits.max_rows, limits.max_bytes)
        collector = RowCollector(limits)
        rows = collector.rows
        while True:
            message = await connection.receive(write)
            if message[0] == "failed":
                raise self._query_error(*message[1:])
            if message[0] == "unusable":
                raise self._unusable(message[1])
            items, had = message[1], len(rows.items)
            while not (rows.truncated or collector.extend(items[len(rows.items) - had :])):
                await collector.add_when_free(items[len(rows.items) - had])
            if message[0] == "done":
                _, _, is_too_large, rows.columns, rows.affected = message
                if is_too_large and not rows.truncated:
                    collector.overflow()
                rows.repeat_mark = self.repeat_mark
                return rows

    def _query_error(self, message: str, code: str) -> QueryError:
        drifted = bool(self.drift.match(f"{code} {message}"))
        error = QueryError(f"unable to execute query: {message}", code, suggests_drift=drifted)
        if start := self.about_data.match(message):
            error.hide_values(self.stored_value, message[start.end() :])
        return error

    async def _abandon(self, pool: Pool[_Connection], connection: _Connection, write: Write) -> None:
        async def stop() -> None:
            try:
                await connection.stop(write)
            finally:
                pool.release(connection)
            if connection.worker.killed and not (self._closed or self._read_only):
                # Opening the file undoes the half-written transaction, which a read-only reader cannot do.
                with suppress(ToolError):
                    await self.check()

        task = self._start_stopping(stop())
        if not self._read_only:
            try:
                await asyncio.shield(task)
            finally:
                if connection.busy:  # Cancelled once more, before the outcome was known.
                    write.sent()

    async def _connect(self) -> _Connection:
        while True:
            try:
                connection = await self._engine.worker().connect()
            except OSError as error:
                raise self._unusable(error) from None
            try:
                connection.send(self._settings, self._scratch and self._scratch.path)
                await connection.receive(Write())
            except BaseException as error:
                connection.close()
                if not (isinstance(error, _WorkerLost) and error.expected):
                    raise
            else:
                return connection

    def _unusable(self, cause: object) -> SourceError:
        return SourceError(
            "the database file cannot be opened",
            f"cannot open {self._settings['path']}: {cause}; check the path and the file's permissions",
        )
