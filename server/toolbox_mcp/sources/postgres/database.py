"""An open PostgreSQL source."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing
from pathlib import Path
from typing import Any

from toolbox_mcp.plugin import Call, Rows, SourceContext, SourceError, ToolError
from toolbox_mcp.sources.postgres.arguments import as_argument, as_array, claim_values
from toolbox_mcp.sources.postgres.config import PostgresConfig
from toolbox_mcp.sources.postgres.connection import Connection
from toolbox_mcp.sources.postgres.messages import Fields
from toolbox_mcp.sources.postgres.options import read_options
from toolbox_mcp.sources.postgres.privileges import login_warnings
from toolbox_mcp.sources.postgres.rows import collect_rows, rows_affected, short_result
from toolbox_mcp.sources.postgres.session import TERMINATE
from toolbox_mcp.sources.postgres.user_types import Types
from toolbox_mcp.sources.sql import failures
from toolbox_mcp.sources.sql.database import Query, SpanLabels, Statement
from toolbox_mcp.sources.sql.pool import BusyError, Pool
from toolbox_mcp.sources.sql.queries import run_query

_log = logging.getLogger(__name__)

_SCHEMA = Query(Path(__file__).with_name("schema.sql").read_text("utf-8"), Statement(), read_only=True)
_CANCEL_PATIENCE = 1.0
_WARNINGS_LIFETIME = 60.0


class PostgresDatabase:
    def __init__(self, config: PostgresConfig, context: SourceContext) -> None:
        self.span_labels = SpanLabels("postgresql", config.name, config.database, config.host, config.port)
        self.sql_commenter = context.sql_commenter if config.sql_commenter is None else config.sql_commenter
        self._config = config
        self._options = read_options(config, context.sandbox, context.user_agent)
        self._pool = Pool(self._connect, config.pool)
        self._types = Types()
        self._array_placeholders: dict[str, list[bool]] = {}
        self._stopping: set[asyncio.Task[None]] = set()
        self._warnings: Sequence[str] = ()
        self._warnings_expire = 0.0

    async def execute(self, query: Query, values: Sequence[Any], call: Call, comment: str = "") -> Rows:
        settings = self._config.claim_settings
        claims = claim_values(settings, call.claims) if settings else ()
        connection = await self._pool.acquire()
        try:
            if list in map(type, values) or tuple in map(type, values):
                texts = await self._bind_lists(connection, query, values, claims)
            else:
                texts = list(map(as_argument, values))
            reply = await connection.run(query, comment, texts, claims, call.limits)
        finally:
            self._release(connection)
        if reply.columns is None:
            return Rows([], rows_affected(reply))
        encoder = self._types.encoders.get(reply.columns) or await self._types.new_encoder(
            reply.columns, self._fetch
        )
        return short_result(reply, encoder, call.limits) or await collect_rows(reply, encoder, call.limits)

    async def _fetch(self, sql: str, values: Fields) -> list[Fields]:
        async with self._borrow() as connection:
            return await connection.fetch(sql, values)

    async def _bind_lists(
        self, connection: Connection, query: Query, values: Sequence[Any], claims: Sequence[bytes]
    ) -> Fields:
        """A list is an array or JSON, depending on its placeholder's type."""
        arrays = self._array_placeholders.get(query.sql)
        if arrays is None:
            arrays = await self._types.are_arrays(
                await connection.describe(query.sql, claims), connection.fetch
            )
            if not query.caller_written:
                self._array_placeholders[query.sql] = arrays
        return [
            as_array(value)
            if isinstance(value, list | tuple) and any(arrays[at : at + 1])
            else as_argument(value)
            for at, value in enumerate(values)
        ]

    async def verify(self, query: Query) -> None:
        async with self._borrow() as connection:
            await connection.describe(query.sql, [b""] * len(self._config.claim_settings))

    async def describe_schema(self, call: Call) -> Rows:
        return await run_query(self, _SCHEMA, (), call)

    async def check(self) -> Sequence[str]:
        self._pool.trim()
        if self._pool.busy and self._warnings_expire:
            return self._warnings
        try:
            async with self._deadline(), self._borrow() as connection:
                if time.monotonic() < self._warnings_expire:
                    await connection.fetch("SELECT 1")
                else:
                    self._warnings = await login_warnings(connection, self._config)
                    self._warnings_expire = time.monotonic() + _WARNINGS_LIFETIME
                    self._array_placeholders.clear()
        except BusyError:
            pass
        except ToolError as error:
            # What answers next may be another server, with other types and rights.
            self._pool.clear()
            self._types, self._warnings_expire = Types(), 0.0
            raise error if isinstance(error, SourceError) else SourceError(str(error)) from None
        return self._warnings

    async def close(self) -> None:
        self._pool.close()
        await asyncio.gather(*self._stopping)

    async def _connect(self) -> Connection:
        async with self._deadline():
            return await Connection.open(self._config, self._options)

    @asynccontextmanager
    async def _deadline(self) -> AsyncIterator[None]:
        seconds = self._options.connect_timeout
        try:
            async with asyncio.timeout(seconds):
                yield
        except TimeoutError:
            raise failures.no_answer(f"{self._config.host}:{self._config.port}", seconds) from None

    @asynccontextmanager
    async def _borrow(self) -> AsyncIterator[Connection]:
        connection = await self._pool.acquire()
        try:
            yield connection
        finally:
            self._release(connection)

    def _release(self, connection: Connection) -> None:
        if connection.running:
            task = asyncio.create_task(self._stop(connection))
            self._stopping.add(task)
            task.add_done_callback(self._stopping.discard)
        else:
            self._pool.release(connection)

    async def _stop(self, connection: Connection) -> None:
        """End a query that nobody waits for. A DO block or a function can catch a cancel, but not this."""
        try:
            if pid := await connection.interrupt(_CANCEL_PATIENCE):
                async with self._deadline():
                    with closing(await Connection.open(self._config, self._options)) as other:
                        await other.fetch(TERMINATE, [pid, connection.server_start])
        except ToolError as error:
            _log.warning(
                "Source %s: could not make sure that a query has ended: %s", self._config.name, error
            )
        finally:
            self._pool.release(connection)
