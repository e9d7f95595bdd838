"""An open MySQL or MariaDB source."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing
from pathlib import Path
from typing import Any

from asyncmy.constants import ER
from asyncmy.errors import MySQLError

from toolbox_mcp.plugin import Call, Limits, Rows, SourceContext, SourceError, ToolError
from toolbox_mcp.sources.mysql.config import MysqlConfig
from toolbox_mcp.sources.mysql.documents import as_documents
from toolbox_mcp.sources.mysql.errors import code_and_text, connect_error, query_error
from toolbox_mcp.sources.mysql.options import read_options
from toolbox_mcp.sources.mysql.privileges import login_warnings
from toolbox_mcp.sources.mysql.session import Session
from toolbox_mcp.sources.mysql.statements import inspect
from toolbox_mcp.sources.mysql.wire import Wire
from toolbox_mcp.sources.sql.database import Query, SpanLabels, Statement
from toolbox_mcp.sources.sql.pool import BusyError, Pool
from toolbox_mcp.sources.sql.queries import run_query
from toolbox_mcp.sources.sql.row_format import bindable
from toolbox_mcp.sources.sql.tls import tls_context

_log = logging.getLogger(__name__)

_SCHEMA = Query(Path(__file__).with_name("schema.sql").read_text("utf-8"), Statement(), read_only=True)
_GRANTS = Query("SHOW GRANTS", Statement(), read_only=True)
_OWN_LIMITS = Limits()
_KILL_ATTEMPTS = 5


class MysqlDatabase:
    def __init__(self, config: MysqlConfig, context: SourceContext) -> None:
        self.span_labels = SpanLabels("mysql", config.name, config.database, config.host, config.port)
        self.sql_commenter = context.sql_commenter if config.sql_commenter is None else config.sql_commenter
        self._config = config
        self._options = read_options(config)
        self._tls = tls_context(self._options.tls)
        self._program = context.user_agent
        self._pool = Pool(self._connect, config.pool)
        self._killing: set[asyncio.Task[None]] = set()
        self._warnings: Sequence[str] | None = None

    async def execute(self, query: Query, values: Sequence[Any], call: Call, comment: str = "") -> Rows:
        bound, seconds = list(map(_bindable, values)), self._config.query_timeout
        try:
            async with asyncio.timeout(seconds), self._session(query, call.limits) as session:
                return await session.execute(query, comment + query.sql, bound, call.limits)
        except UnicodeDecodeError:
            raise ToolError("a text value in the result is not valid UTF-8; select it with HEX()") from None
        except TimeoutError:
            raise ToolError(f"the query timed out after the source's queryTimeout of {seconds:g}s") from None

    async def verify(self, query: Query) -> None:
        async with self._session(query, _OWN_LIMITS) as session:
            await session.prepare(query, query.sql)

    async def describe_schema(self, call: Call) -> Rows:
        return as_documents(await run_query(self, _SCHEMA, (), call))

    async def check(self) -> Sequence[str]:
        self._pool.trim()
        if self._warnings is None:
            await asyncio.to_thread(inspect, "SELECT 1")  # Loads the tokenizer, which would stall a call.
        if self._pool.busy and self._warnings is not None:
            return self._warnings
        try:
            async with self._session(_GRANTS, _OWN_LIMITS) as session:
                grants = [line for line, *_ in await session.wire.fetch(_GRANTS.sql)]
            self._warnings = login_warnings(grants, read_only=self._config.read_only)
        except BusyError:
            pass
        return self._warnings or ()

    async def close(self) -> None:
        self._pool.close()
        await asyncio.gather(*self._killing)

    async def _connect(self) -> Session:
        session = Session(Wire(self._options, self._tls, self._program), self._options)
        try:
            async with asyncio.timeout(self._options.connect_timeout):
                await session.open()
        except (MySQLError, TimeoutError) as error:
            raise connect_error(error, self._options) from None
        finally:
            if not session.usable:
                session.close()
        return session

    @asynccontextmanager
    async def _session(self, query: Query, limits: Limits) -> AsyncIterator[Session]:
        session = await self._begin(query, limits)
        try:
            yield session
            await session.end(query)
        except MySQLError as error:
            session.running = False
            if not isinstance(failure := query_error(error), SourceError):
                await session.end(query)
            raise failure from None
        finally:
            self._release(session)

    async def _begin(self, query: Query, limits: Limits, *, retry: bool = True) -> Session:
        session = await self._pool.acquire()
        try:
            await session.begin(query, limits)
        except BaseException as error:
            self._pool.release(session)
            if not isinstance(error, MySQLError):
                raise
            if not retry:
                raise connect_error(error, self._options) from None
            # The server went away while the connection was idle, so the other idle ones are dead too.
            self._pool.clear()
            return await self._begin(query, limits, retry=False)
        return session

    def _release(self, session: Session) -> None:
        if session.running:
            session.close()
            task = asyncio.create_task(self._kill(session))
            self._killing.add(task)
            task.add_done_callback(self._killing.discard)
        else:
            self._pool.release(session)

    async def _kill(self, session: Session) -> None:
        """Closing the socket does not stop a query. It keeps its place in the pool until this has."""
        problem = "the address led to other servers"
        try:
            for _ in range(_KILL_ATTEMPTS):
                with closing(await self._connect()) as other:
                    # On another server behind the same address, the number is someone else's connection.
                    if other.server == session.server:
                        async with asyncio.timeout(self._options.connect_timeout):
                            await other.wire.fetch(f"KILL {session.wire.thread_id():d}")
                        return
        except (MySQLError, SourceError, TimeoutError) as error:
            code, problem = code_and_text(error)
            if code == ER.NO_SUCH_THREAD:
                return
        finally:
            self._pool.release(session)
        _log.warning("Source %s: could not make sure that a query has ended: %s", self._config.name, problem)


def _bindable(value: Any) -> Any:
    """The protocol has 64-bit integers, and the server reads a longer one from its digits."""
    return str(value) if type(value) is int and not -(2**63) <= value < 2**64 else bindable(value)
