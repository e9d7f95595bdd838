"""An open SQLite source: a pool of connections, each used from a worker thread."""

import asyncio
import sqlite3
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar, cast

from toolbox_mcp.plugin import Call, ConfigError, Rows, SourceContext, SourceError
from toolbox_mcp.sources.sql.database import Query, SpanLabels
from toolbox_mcp.sources.sql.pool import Pool
from toolbox_mcp.sources.sql.queries import run_query
from toolbox_mcp.sources.sql.row_format import bindable
from toolbox_mcp.sources.sqlite.authorizer import Authorizer
from toolbox_mcp.sources.sqlite.config import Location, SqliteConfig, resolve
from toolbox_mcp.sources.sqlite.connection import Connection
from toolbox_mcp.sources.sqlite.script import Script, inspect

T = TypeVar("T")

_SCHEMA = Path(__file__).with_name("schema.sql").read_text("utf-8")


class SqliteDatabase:
    sql_commenter = False  # SQLite keeps no log that a comment could appear in.

    def __init__(self, config: SqliteConfig, context: SourceContext) -> None:
        self.span_labels = SpanLabels("sqlite", config.name)
        self._location = Location.of(config)
        self._sandbox = context.sandbox
        self._read_only = config.read_only
        self._pool = Pool(self._new_connection, config.pool)
        # One thread more than connections, so that the health check never queues.
        self._threads = ThreadPoolExecutor(config.pool.max_connections + 1, "sqlite")
        # Connections share a database in memory by its name. It lasts while one of them is open.
        self._memory_uri = f"file:/{uuid.uuid4().hex}?vfs=memdb"
        self._keeper = None if self._location.path else sqlite3.connect(self._memory_uri, uri=True)

    async def execute(self, query: Query, values: Sequence[Any], call: Call, comment: str = "") -> Rows:
        script, bound = cast(Script, query.statement), list(map(bindable, values))
        return await self._in_thread(lambda connection: connection.execute(script, bound, call.limits))

    async def verify(self, query: Query) -> None:
        await self._in_thread(lambda connection: connection.verify(cast(Script, query.statement).steps))

    async def describe_schema(self, call: Call) -> Rows:
        return await run_query(self, Query(_SCHEMA, inspect(_SCHEMA), read_only=True), (), call)

    async def check(self) -> Sequence[str]:
        # An open connection would go on reading a file that has since been replaced.
        self._pool.clear()
        await asyncio.get_running_loop().run_in_executor(self._threads, self._probe)
        return ()

    async def close(self) -> None:
        self._pool.close()
        self._threads.shutdown(wait=False)
        if self._keeper:
            self._keeper.close()

    async def _in_thread(self, work: Callable[[Connection], T]) -> T:
        connection = await self._pool.acquire()
        running = asyncio.get_running_loop().run_in_executor(self._threads, work, connection)
        try:
            return await asyncio.shield(running)
        finally:
            self._release(connection, running)

    def _release(self, connection: Connection, running: asyncio.Future[Any]) -> None:
        if running.done():
            running.exception()  # Marks it as seen, if the call was cancelled.
            self._pool.release(connection)
        else:
            # Repeated, because SQLite forgets an interrupt that comes just before a statement starts.
            connection.interrupt()
            running.get_loop().call_later(0.02, self._release, connection, running)

    async def _new_connection(self) -> Connection:
        return Connection(self._connect, Authorizer(self._read_only, self._sandbox.confined))

    def _connect(self) -> sqlite3.Connection:
        location = self._location
        try:
            uri = resolve(location.path, self._sandbox).as_uri() + "?" if location.path else None
            handle = sqlite3.connect(
                f"{uri or self._memory_uri + '&'}mode={location.mode}&immutable={location.immutable:d}",
                uri=True,
                isolation_level=None,
                check_same_thread=False,
            )
            for pragma in location.pragmas:
                handle.execute(f"PRAGMA {pragma}")
        except (sqlite3.Error, ConfigError) as error:
            raise self._unusable(error) from None
        return handle

    def _probe(self) -> None:
        with closing(self._connect()) as handle:
            try:
                handle.execute("PRAGMA busy_timeout = 0")
                handle.execute("PRAGMA schema_version")
            except sqlite3.Error as error:
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                    raise self._unusable(error) from None

    def _unusable(self, error: Exception) -> SourceError:
        return SourceError(
            "the database file cannot be opened",
            f"cannot open {self._location.path}: {error}; check the path and the file's permissions",
        )
