"""An open MySQL or MariaDB source."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path
from typing import Any

from asyncmy.constants import ER
from asyncmy.errors import MySQLError

from toolbox_mcp.plugin import Call, Limits, Rows, SourceContext, SourceError, ToolError
from toolbox_mcp.plugin.footprint import Footprint, Inconclusive
from toolbox_mcp.sources.mysql.column_grants import readable_columns
from toolbox_mcp.sources.mysql.config import MysqlConfig, read_options
from toolbox_mcp.sources.mysql.driver.connection import MysqlSession
from toolbox_mcp.sources.mysql.driver.errors import code_and_text, connect_error, query_error
from toolbox_mcp.sources.mysql.driver.transaction import Mode, mode_of
from toolbox_mcp.sources.mysql.driver.wire import MysqlWire, Prepared
from toolbox_mcp.sources.mysql.introspection import login_warnings, read_schema
from toolbox_mcp.sources.mysql.rollback import refuse_outside
from toolbox_mcp.sources.mysql.statements import inspect
from toolbox_mcp.sources.mysql.verify import SchemaWatch
from toolbox_mcp.sources.sql.analysis import Statement
from toolbox_mcp.sources.sql.database import Query, query_fault, terms_of
from toolbox_mcp.sources.sql.errors import QueryError, with_readable
from toolbox_mcp.sources.sql.pool import BusyError, Pool
from toolbox_mcp.sources.sql.rollback import Terms
from toolbox_mcp.sources.sql.row_format import bindable
from toolbox_mcp.sources.sql.schema import Table, read_tables, readable_query
from toolbox_mcp.sources.sql.tls import tls_context
from toolbox_mcp.telemetry import DatabaseLabels

_log = logging.getLogger(__name__)

_GRANTS = Query("SHOW GRANTS", Statement(), read_only=True)
_OWN_LIMITS = Limits()
_KILL_ATTEMPTS = 5
_OUTCOME_PATIENCE = 2.0
# The server, or the session, takes no writes.
_READ_ONLY = {"1290", "1792", "1836"}
# A lock, a deadlock, or an interruption.
_NO_VERDICT = {"1205", "1213", "1317", "1969", "3024"}
_HIDDEN_WRITE = "it writes from within a query"
_DENIED = {"1142", "1143"}


class MysqlDatabase:
    def __init__(self, config: MysqlConfig, context: SourceContext) -> None:
        self.labels = DatabaseLabels("mysql", config.name, config.database, config.host, str(config.port))
        self.sql_commenter = context.sql_commenter if config.sql_commenter is None else config.sql_commenter
        self._config = config
        self._options = read_options(config)
        self._tls = tls_context(self._options.tls)
        self._program = context.user_agent
        self._pool = Pool(self._connect, config.pool, MysqlSession.ping)
        self._killing: set[asyncio.Task[None]] = set()
        self._watch = SchemaWatch(self._options.database)

    @property
    def fingerprint(self) -> str | None:
        return self._watch.fingerprint

    async def execute(self, query: Query, values: Sequence[Any], call: Call, comment: str = "") -> Rows:
        bound, seconds = list(map(_bindable, values)), self._config.query_timeout
        terms = terms_of(query, call)
        mode, reconnected = mode_of(query, terms, multi_statements=self._options.multi_statements), False
        try:
            async with asyncio.timeout(seconds):
                while True:
                    try:
                        return await self._run(query, mode, comment + query.sql, bound, call)
                    except QueryError as error:
                        if error.code in _DENIED:
                            raise await self._explain_denial(error) from None
                        if query.read_only or error.code not in _READ_ONLY:
                            raise
                        if mode is Mode.PRESUMED_READ:
                            if terms and terms.counted:
                                raise query_fault(terms.refusal(_HIDDEN_WRITE)) from None
                            mode = Mode.TRANSACTION
                            continue
                        # After a failover the address leads to the primary, but the connections do not.
                        self._pool.clear()
                        if reconnected or call.write.stored:
                            raise
                        reconnected = True
        except TimeoutError:
            raise ToolError(f"the query timed out after the source's queryTimeout of {seconds:g}s") from None

    async def verify(self, query: Query) -> Footprint:
        named = self._watch.note(query.sql)
        try:
            async with self._session(query, Mode.READ, _OWN_LIMITS) as session:
                await session.wire.fetch(f"SET lock_wait_timeout = {not session.wire.mariadb:d}")
                prepared = await session.prepare(query, query.sql)
        except QueryError as error:
            if error.code in _NO_VERDICT:
                raise Inconclusive("it could not be checked in time; is a table locked?") from None
            raise
        return self._watch.footprint(named, prepared)

    async def verify_terms(self, query: Query, terms: Terms) -> None:
        mode = mode_of(query, terms, multi_statements=self._options.multi_statements)
        try:
            async with self._session(query, mode, _OWN_LIMITS) as session:
                if mode is Mode.TRANSACTION:
                    await refuse_outside(terms, session.wire, query)
                else:
                    await session.prepare(query, query.sql)
        except QueryError as error:
            raise query_fault(terms.refusal(_HIDDEN_WRITE)) if error.code in _READ_ONLY else error from None

    async def read_tables(self, call: Call) -> list[Table]:
        return await read_tables(self, readable_query(Path(__file__).parent), call)

    async def describe_schema(self, call: Call) -> Rows:
        return await read_schema(self, call)

    async def check(self) -> Sequence[str]:
        self._pool.trim()
        if not (grants := self._watch.grants):
            await asyncio.to_thread(inspect, "SELECT 1")  # Loads the tokenizer, which would stall a call.
        with suppress(BusyError):
            await self._pool.probe(self._look)
        if grants and grants != self._watch.grants:
            self._pool.clear()  # A connection keeps the global rights and the roles that it began with.
        return login_warnings(self._watch.grants, read_only=self._config.read_only)

    async def _look(self, session: MysqlSession) -> None:
        try:
            await session.wire.finish_reset()
            await self._watch.read(session.wire)
        except MySQLError as error:
            raise connect_error(error, self._options) from None

    async def close(self) -> None:
        self._pool.close()
        await asyncio.gather(*self._killing, return_exceptions=True)

    async def _run(self, query: Query, mode: Mode, sql: str, values: Sequence[Any], call: Call) -> Rows:
        async with self._session(query, mode, call.limits) as session:
            if (terms := terms_of(query, call)) and mode is Mode.TRANSACTION:
                await refuse_outside(terms, session.wire, query)
            prepared = await session.prepare(query, sql, judged=bool(terms))
            if len(values) != (prepared.placeholders if prepared else 0):
                raise ToolError(f"unable to execute query: {_binding_problem(prepared, len(values))}")
            work = session.execute(query, mode, prepared or sql, values, call)
            if mode is not Mode.TRANSACTION:
                return await work
            task = asyncio.create_task(work)
            try:
                await asyncio.wait([task])
            except asyncio.CancelledError:
                await self._await_outcome(session, task)
                raise
            return task.result()

    async def _explain_denial(self, denial: QueryError) -> QueryError:
        try:
            async with self._session(_GRANTS, Mode.READ, _OWN_LIMITS) as session:
                return with_readable(denial, await readable_columns(session.wire, str(denial)))
        except ToolError:
            return denial

    async def _await_outcome(self, session: MysqlSession, task: asyncio.Task[Rows]) -> None:
        """Stop a cancelled write but keep its connection, on which the server says what it has stored."""
        session.abandoned = True
        task.add_done_callback(lambda _: task.cancelled() or task.exception())  # Nobody wants its error.
        kill = self._start_kill(session, "QUERY")
        try:
            await asyncio.wait([task], timeout=_OUTCOME_PATIENCE)
        finally:
            kill.cancel()
            task.cancel()

    async def _connect(self) -> MysqlSession:
        session = MysqlSession(MysqlWire(self._options, self._tls, self._program), self._options)
        try:
            async with asyncio.timeout(self._options.connect_timeout):
                await session.open()
        except (MySQLError, TimeoutError) as error:
            raise connect_error(error, self._options) from None
        finally:
            if not session.usable:
                session.close()
        self.labels = self.labels._replace(system="mariadb" if session.wire.mariadb else "mysql")
        return session

    @asynccontextmanager
    async def _session(self, query: Query, mode: Mode, limits: Limits) -> AsyncIterator[MysqlSession]:
        session = await self._begin(query, mode, limits)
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

    async def _begin(self, query: Query, mode: Mode, limits: Limits, *, retry: bool = True) -> MysqlSession:
        session = await self._pool.acquire()
        try:
            await session.begin(query, mode, limits)
        except BaseException as error:
            self._pool.release(session)
            if not isinstance(error, MySQLError):
                raise
            if not retry:
                raise connect_error(error, self._options) from None
            # The server went away while the connection was idle, so the other idle ones are dead too.
            self._pool.clear()
            return await self._begin(query, mode, limits, retry=False)
        return session

    def _release(self, session: MysqlSession) -> None:
        """Closing the socket does not stop a query. It keeps its place in the pool until KILL has."""
        if session.running:
            session.close()
            self._start_kill(session, "CONNECTION").add_done_callback(lambda _: self._pool.release(session))
        else:
            self._pool.release(session)

    def _start_kill(self, session: MysqlSession, what: str) -> asyncio.Task[None]:
        task = asyncio.create_task(self._kill(session, what))
        self._killing.add(task)
        task.add_done_callback(self._killing.discard)
        return task

    async def _kill(self, session: MysqlSession, what: str) -> None:
        problem = "the address led to other servers"
        try:
            for _ in range(_KILL_ATTEMPTS):
                with closing(await self._connect()) as other:
                    # On another server behind the same address, the number is someone else's connection.
                    if other.server == session.server:
                        async with asyncio.timeout(self._options.connect_timeout):
                            await other.wire.finish_reset()
                            await other.wire.fetch(f"KILL {what} {session.wire.thread_id():d}")
                        return
        except (MySQLError, SourceError, TimeoutError) as error:
            code, problem = code_and_text(error)
            if code == ER.NO_SUCH_THREAD:
                return
        _log.warning("Source %s: could not make sure that a query has ended: %s", self._config.name, problem)


def _binding_problem(prepared: Prepared | None, given: int) -> str:
    if prepared is None:
        return "the server cannot bind values to this kind of statement, or to several"
    return f"the statement has {prepared.placeholders} placeholders, but {given} values are bound"


def _bindable(value: Any) -> Any:
    """The protocol has 64-bit integers, and the server reads a longer one from its digits."""
    return str(value) if type(value) is int and not -(2**63) <= value < 2**64 else bindable(value)
