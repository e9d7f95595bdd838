"""An open MySQL or MariaDB source."""

import asyncio
import logging
import re
import time
from collections.abc import AsyncIterator, Collection, Coroutine, Mapping, Sequence
from contextlib import asynccontextmanager, closing, suppress
from contextvars import Context
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from asyncmy.constants import ER
from asyncmy.errors import MySQLError

from toolbox_mcp.plugin import Call, Limits, Rows, SourceContext, SourceError, ToolError
from toolbox_mcp.plugin.call import StatementInfo
from toolbox_mcp.plugin.errors import Inconclusive
from toolbox_mcp.plugin.sources import Changes
from toolbox_mcp.sources.mysql.analysis import TRANSACTIONAL
from toolbox_mcp.sources.mysql.config import MysqlConfig, read_options
from toolbox_mcp.sources.mysql.dialect import DIALECT
from toolbox_mcp.sources.mysql.driver.connection import MysqlSession, can_run_at_once, presumes_read
from toolbox_mcp.sources.mysql.driver.time_zone import TimeZone
from toolbox_mcp.sources.mysql.driver.values import as_argument
from toolbox_mcp.sources.mysql.driver.wire import (
    MysqlWire,
    Prepared,
    code_and_text,
    connect_error,
    is_connection_lost,
)
from toolbox_mcp.sources.mysql.grants import login_warnings
from toolbox_mcp.sources.mysql.steps import WHOLE, MysqlSteps
from toolbox_mcp.sources.mysql.verify import (
    DEFINITIONS,
    OBJECTS,
    SchemaWatch,
    check_writable,
    check_write_limits,
    may_fire_triggers,
)
from toolbox_mcp.sources.sql.analysis import Kind
from toolbox_mcp.sources.sql.config import tls_context
from toolbox_mcp.sources.sql.database import UNWATCHED, Database, OpenTransaction
from toolbox_mcp.sources.sql.errors import QueryError, WriteRefused, with_readable
from toolbox_mcp.sources.sql.lexer import tokenize, unquoted
from toolbox_mcp.sources.sql.plan import ExecutionPlan, Mode, own_read
from toolbox_mcp.sources.sql.pool import BusyError, Pool
from toolbox_mcp.sources.sql.reach import Reach
from toolbox_mcp.telemetry import DatabaseLabels

_log = logging.getLogger(__name__)

_OWN_LIMITS = Limits()
_CATALOG_LIMITS = Limits(timeout=2.0)
_KILL_ATTEMPTS = 5
_OUTCOME_TIMEOUT = 2.0
# The server, or the session, takes no writes.
_READ_ONLY = {"1290", "1792", "1836"}
# A lock, a deadlock, or an interruption.
_INCONCLUSIVE = {"1205", "1213", "1317", "1969", "3024"}
_HIDDEN_WRITE = "it writes from within a query"
_DENIED = {"1142", "1143"}
_DENIED_TABLE = re.compile(r"SELECT .*[`']([^`']+)[`']$")
_READABLE = """
SELECT CONCAT(table_schema, '.', table_name), column_name FROM information_schema.columns
WHERE table_name = {0} AND find_in_set('select', privileges) AND table_schema IN (
  SELECT table_schema FROM information_schema.column_privileges
  WHERE table_name = {0} AND privilege_type = 'SELECT')
ORDER BY table_schema, ordinal_position LIMIT 4096
"""
_SESSIONS = re.compile(
    r"\b(show (full )?processlist|innodb_(trx|locks|lock_waits)|query_cache_info|(general|slow)_log"
    r"|innodb status|(binlog|relaylog) events|for connection|show (explain|analyze)|events_statements_\w+"
    r"|data_locks|prepared_statements_instances|user_variables_by_thread|ps_thread_\w+|ps_trace_\w+)\b"
)
# This spares most statements a second reading.
_MAY_SHOW_SESSIONS = ("processlist", "_schema", "sys", "innodb", "_log", "events", "connection", "show")
# Other databases have tables of these names too.
_SESSIONS_IN_SYSTEM = re.compile(r"\b(threads|(x\$)?(session|statements?_\w+|\w+_lock_waits)|diagnostics)\b")
_ACCOUNTS = re.compile(r"\b(user|global_priv|password_history|servers|slave_master_info)\b")
_PASSWORD_COLUMNS = re.compile(
    r"(?<!\( )\*|\b(authentication_string|(user_)?password|priv|user_attributes|table|handler)\b"
)


class MysqlDatabase(Database):
    dialect = DIALECT
    objects_query = OBJECTS
    definitions_query = DEFINITIONS
    tables_query = own_read(Path(__file__).with_name("tables.sql").read_text("utf-8"))
    # A login is denied a table that may not exist.
    unknown_table = re.compile(r"Table '(.+?)' doesn't exist|denied .* for table (\S+)")
    unknown_column = re.compile("Unknown column '(.+?)' in")

    def __init__(self, config: MysqlConfig, context: SourceContext) -> None:
        labels = DatabaseLabels("mysql", config.name, config.database, config.host, str(config.port))
        super().__init__(labels, config.comments_statements(context))
        self._config = config
        self._options = read_options(config)
        self.implied_schema = self._options.database
        self._tls = tls_context(self._options.tls)
        self._program = context.user_agent
        self._pool: Pool[MysqlSession] = Pool(self._connect, config.pool, MysqlSession.ping)
        self._zones: dict[tuple[Any, ...], TimeZone] = {}
        self._watch = SchemaWatch(self._options.database)
        self._is_watched = True
        self._reach = Reach()

    def execute(
        self, plan: ExecutionPlan, values: Sequence[Any], call: Call, comment: str = ""
    ) -> Coroutine[Any, Any, Rows]:
        work = self._execute(self._tighten(plan), list(map(as_argument, values)), call, comment)
        return _within(seconds, work) if (seconds := self._config.query_timeout) else work

    async def _execute(self, plan: ExecutionPlan, values: list[Any], call: Call, comment: str) -> Rows:
        reconnected = False
        while True:
            tried = values.copy()
            try:
                return await self._run(plan, comment + plan.sql, values, call)
            except QueryError as error:
                if values != tried and not call.write.stored:
                    continue
                if error.code in _DENIED:
                    raise await self._explain_denial(error) from None
                if plan.read_only or error.code not in _READ_ONLY:
                    raise
                if presumes_read(plan):
                    if plan.limits and plan.limits.counted:
                        raise WriteRefused(plan.limits.refusal(_HIDDEN_WRITE)) from None
                    plan = plan.with_mode(Mode.TRANSACTION)
                    continue
                # After a failover the address leads to the primary, but the connections do not.
                self._pool.clear()
                if reconnected or call.write.stored:
                    raise
                reconnected = True

    @asynccontextmanager
    async def transaction(
        self, call: Call, *, is_isolated: bool = False, has_caller: bool = True
    ) -> AsyncIterator[OpenTransaction]:
        session = await self._begin(WHOLE, call.limits)
        try:
            async with MysqlSteps(session, call.write) as steps:
                if is_isolated:
                    await steps.isolate()
                yield steps
        except QueryError as error:
            if error.code in _READ_ONLY:
                self._pool.clear()  # After a failover, new connections lead to the primary.
            raise
        finally:
            self._release(session)

    def _tighten(self, plan: ExecutionPlan) -> ExecutionPlan:
        keyword = plan.analysis.keyword
        if plan.mode is Mode.AUTOCOMMIT and keyword in TRANSACTIONAL and not self._options.multi_statements:
            return plan.with_mode(Mode.TRANSACTION)  # The server will take only one statement.
        if plan.analysis.asks_if_read_only and presumes_read(plan) and not plan.limits:
            return plan.with_mode(Mode.TRANSACTION)  # A read-only session would change the answer.
        return plan

    async def verify(self, plan: ExecutionPlan) -> StatementInfo:
        named = self._watch.note(plan.analysis.tables)
        if not (plan.read_only or plan.limits):
            plan = plan.with_mode(Mode.AUTOCOMMIT)  # A function in it may write, so it gets no guard.
        try:
            async with self._session(plan, _OWN_LIMITS) as session:
                await session.wire.fetch(f"SET lock_wait_timeout = {not session.wire.mariadb:d}")
                prepared = await session.prepare(plan, plan.sql)
                await self._check_write_limits(session, plan)
                await check_writable(session.wire, plan, self._watch.grants)
        except QueryError as error:
            if plan.limits and not plan.writes and error.code in _READ_ONLY:
                raise WriteRefused(plan.limits.refusal(_HIDDEN_WRITE)) from None
            if error.code in _READ_ONLY:
                self._pool.clear()  # After a failover, new connections lead to the primary.
            if error.code in _INCONCLUSIVE:
                raise Inconclusive("it could not be checked in time; is a table locked?") from None
            raise
        return replace(self._watch.describe(named, prepared), partial=(await self.tables_of(plan)).partial)

    async def _check_write_limits(self, session: MysqlSession, plan: ExecutionPlan) -> bool:
        """Also returns whether the write may change rows that its own count leaves out."""

        async def check() -> bool:
            await check_write_limits(session.wire, plan)
            return plan.caller_written or await may_fire_triggers(session.wire, plan, self._watch.grants)

        key = plan.sql, plan.limits, plan.writes
        return await (self.remembered(key, check) if plan.limits and not plan.caller_written else check())

    def shows_sessions(self, plan: ExecutionPlan) -> str | None:
        text = f"{self.implied_schema} {plan.sql}".lower()
        if not any(map(text.__contains__, _MAY_SHOW_SESSIONS)):
            return None
        words = self._words(plan)
        found = _SESSIONS.search(words)
        if not found and re.search(r"\b(performance_schema|sys)\b", words):
            found = _SESSIONS_IN_SYSTEM.search(words)
        # In a query that names no system schema, processlist is a name of the user's own.
        is_own = plan.analysis.kind is Kind.QUERY and not re.search(r"_schema\b|\bsys\b", words)
        if not (found or is_own):
            found = re.search(r"\b(x\$)?processlist\b", words)
        return found[0] if found else None

    def shows_passwords(self, plan: ExecutionPlan) -> str | None:
        if "mysql" not in f"{self.implied_schema} {plan.sql}".lower():
            return None
        words = self._words(plan)
        table = re.search(rf"\bmysql \. {_ACCOUNTS.pattern}", words)
        if not table and re.search(r"^mysql |\buse mysql\b", words):
            table = _ACCOUNTS.search(words)
        return f"mysql.{table[1]}" if table and _PASSWORD_COLUMNS.search(words) else None

    def _words(self, plan: ExecutionPlan) -> str:
        """The current database and the tokens, in lower case. Strings count only where they may be run."""
        analysis = plan.analysis
        texts = tokenize(plan.sql, DIALECT.syntax).texts
        words = [unquoted(text) for text in texts if not text.startswith("'")]
        if analysis.changes_session or analysis.ambiguous_quotes or analysis.kind is Kind.CALL:
            words += re.findall(r"[\w$]+|[.*(]", plan.sql)
        return " ".join([self.implied_schema, *words]).lower()

    async def check(self) -> Sequence[str]:
        grants, is_first = self._watch.grants, self.fingerprint is None
        with suppress(BusyError):
            await self._pool.probe(self._probe)
        if not is_first and grants != self._watch.grants:
            self._pool.clear()  # A connection keeps the global rights and the roles that it began with.
        warnings = login_warnings(self._watch.grants, read_only=self._config.read_only)
        return warnings if self._is_watched else [*warnings, UNWATCHED]

    async def _probe(self, session: MysqlSession) -> None:
        began = time.monotonic()
        try:
            session.begin_probe()
            await self._watch.read(session.wire)
            self.fingerprint, self._is_watched = self._watch.fingerprint, True
        except MySQLError as error:
            if is_connection_lost(error):
                raise connect_error(error, self._options) from None
            # Calls may work all the same, as on some servers that only speak MySQL's protocol.
            self.fingerprint, self._is_watched = None, False
        self.fingerprint_took = time.monotonic() - began

    async def changes(self, tools: Mapping[str, Collection[str]]) -> Changes | None:
        with suppress(BusyError, QueryError):
            async with self._session(own_read(""), _CATALOG_LIMITS) as session:
                return await self._reach.changes(tools, partial(self._watch.definitions, session.wire))
        return None

    async def _run(self, plan: ExecutionPlan, sql: str, values: list[Any], call: Call) -> Rows:
        session = await self._begin(plan, call.limits)
        try:
            fires_triggers = not plan.limits or await self._check_write_limits(session, plan)
            prepared, at_once = None, can_run_at_once(plan, values)
            if not at_once:
                prepared = await session.prepare(plan, sql)
                if len(values) != (len(prepared.placeholders) if prepared else 0):
                    raise ToolError(f"unable to execute query: {_binding_problem(prepared, len(values))}")
            if plan.mode is Mode.TRANSACTION:
                session.wire.on_cancel = partial(self._stop_write, session)
            return await session.execute(
                plan, prepared or sql, values, call, at_once=at_once, fires_triggers=fires_triggers
            )
        except MySQLError as error:
            raise session.failure(plan, error) from None
        finally:
            self._release(session)
            if session.stopping:
                session.stopping.cancel()
                raise asyncio.CancelledError

    async def _explain_denial(self, denial: QueryError) -> QueryError:
        if table := _DENIED_TABLE.search(str(denial)):
            lookup = own_read(_READABLE.format(DIALECT.literal(table[1])))
            with suppress(ToolError):
                async with self._session(lookup, _OWN_LIMITS) as session:
                    return with_readable(denial, await session.wire.fetch(lookup.sql))
        return denial

    def _stop_write(self, session: MysqlSession) -> None:
        """A cancelled write keeps its connection for a while, on which the server says what it has stored."""
        session.stopping = self._start_stopping(self._kill(session, "QUERY"))
        asyncio.get_running_loop().call_later(_OUTCOME_TIMEOUT, session.wire.abort, context=Context())

    async def _connect(self) -> MysqlSession:
        session = MysqlSession(MysqlWire(self._options, self._tls, self._program), self._options)
        try:
            async with asyncio.timeout(self._options.connect_timeout):
                await session.open(self._zones)
        except (MySQLError, TimeoutError) as error:
            raise connect_error(error, self._options) from None
        finally:
            if not session.usable:
                session.close()
        self.labels = self.labels._replace(system="mariadb" if session.wire.mariadb else "mysql")
        return session

    @asynccontextmanager
    async def _session(self, plan: ExecutionPlan, limits: Limits) -> AsyncIterator[MysqlSession]:
        session = await self._begin(plan, limits)
        try:
            yield session
            session.end(plan)
        except MySQLError as error:
            raise session.failure(plan, error) from None
        finally:
            self._release(session)

    async def _begin(self, plan: ExecutionPlan, limits: Limits, *, retry: bool = True) -> MysqlSession:
        session = await self._pool.acquire()
        try:
            await session.begin(plan, limits)
        except BaseException as error:
            self._pool.release(session)
            if not isinstance(error, MySQLError):
                raise
            if not retry:
                raise connect_error(error, self._options) from None
            # The server went away while the connection was idle, so the other idle ones are dead too.
            self._pool.clear()
            return await self._begin(plan, limits, retry=False)
        return session

    def _release(self, session: MysqlSession) -> None:
        """Closing the socket does not stop a query. It keeps its place in the pool until KILL has."""
        if session.running:
            session.close()
            kill = self._start_stopping(self._kill(session, "CONNECTION"))
            kill.add_done_callback(lambda _: self._pool.release(session))
        else:
            self._pool.release(session)

    async def _kill(self, session: MysqlSession, what: str) -> None:
        problem = "the address led to other servers"
        try:
            for _ in range(_KILL_ATTEMPTS):
                with closing(await self._connect()) as other:
                    # On another server behind the same address, the number is someone else's connection.
                    if other.server == session.server:
                        async with asyncio.timeout(self._options.connect_timeout):
                            await other.wire.fetch(f"KILL {what} {session.wire.thread_id():d}")
                        return
        except (MySQLError, SourceError, TimeoutError) as error:
            code, problem = code_and_text(error)
            if code == ER.NO_SUCH_THREAD:
                return
        _log.warning("Source %s: could not make sure that a query has ended: %s", self._config.name, problem)


async def _within(seconds: float, work: Coroutine[Any, Any, Rows]) -> Rows:
    try:
        async with asyncio.timeout(seconds):
            return await work
    except TimeoutError:
        raise ToolError(f"the query timed out after the source's queryTimeout of {seconds:g}s") from None


def _binding_problem(prepared: Prepared | None, given: int) -> str:
    if prepared is None:
        return "the server cannot bind values to this kind of statement, or to several"
    return f"the statement has {len(prepared.placeholders)} placeholders, but {given} values are bound"
