"""An open PostgreSQL source."""

import asyncio
import logging
import re
import time
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from toolbox_mcp.plugin import Call, Rows, SourceContext, SourceError, ToolError
from toolbox_mcp.plugin.call import StatementInfo
from toolbox_mcp.plugin.errors import Inconclusive
from toolbox_mcp.plugin.sources import Changes
from toolbox_mcp.sources.postgres.claim_settings import ClaimSettings
from toolbox_mcp.sources.postgres.config import PostgresConfig, read_options
from toolbox_mcp.sources.postgres.dialect import DIALECT
from toolbox_mcp.sources.postgres.driver.connection import STATEMENT_LIFETIME, PostgresConnection
from toolbox_mcp.sources.postgres.driver.messages import NOT_IN_FORCE, Fields, query_error, warning_text
from toolbox_mcp.sources.postgres.driver.session import TERMINATE
from toolbox_mcp.sources.postgres.driver.values import (
    as_argument,
    as_arguments,
    collect_rows,
    rows_affected,
    short_result,
)
from toolbox_mcp.sources.postgres.driver.wire import Reply
from toolbox_mcp.sources.postgres.identity import SignedIdentity
from toolbox_mcp.sources.postgres.steps import PostgresSteps
from toolbox_mcp.sources.postgres.system_catalog import (
    DEFINITIONS,
    OBJECTS,
    SystemCatalog,
    constrained_columns,
    login_warnings,
    readable_columns,
)
from toolbox_mcp.sources.postgres.verify import Verifier, check_writable, check_write_limits, reaches_a_write
from toolbox_mcp.sources.sql import errors
from toolbox_mcp.sources.sql.analysis import Kind
from toolbox_mcp.sources.sql.database import UNWATCHED, Database, OpenTransaction
from toolbox_mcp.sources.sql.errors import QueryError
from toolbox_mcp.sources.sql.plan import ExecutionPlan, Mode, own_read
from toolbox_mcp.sources.sql.pool import BusyError, Pool
from toolbox_mcp.sources.sql.reach import Reach
from toolbox_mcp.telemetry import DatabaseLabels

_log = logging.getLogger(__name__)

_LISTS = frozenset((list, tuple))
_CANCEL_TIMEOUT = 1.0
_READ_ONLY_TRANSACTION = "25006"
_DENIED = "42501"
_CHECK_VIOLATION = "23514"
# A value that misfits its old type, a changed result, a missing statement, an operator that no longer fits,
# and a type that is gone.
_AFTER_MIGRATION = ("22", "0A", "26", "42", "XX000")
_SESSIONS = re.compile(
    r"\b(pg_stat_(get_(backend_)?)?activity|pg_stat_statements|pg_stat_monitor\w*|pg_show_plans|pg_qualstats\w*)\b"
)
_PASSWORDS = re.compile(r"\b(pg_authid|pg_shadow|_?pg_user_mappings?|user_mapping_options)\b")


class PostgresDatabase(Database):
    dialect = DIALECT
    objects_query = OBJECTS
    definitions_query = DEFINITIONS
    tables_query = own_read(Path(__file__).with_name("tables.sql").read_text("utf-8"))
    unknown_table = re.compile('ERROR: relation "(.+?)" does not exist')
    unknown_column = re.compile("ERROR: column (.+?) does not exist")
    guesses = re.compile(r"\nHINT: Perhaps you meant to reference the column .*")

    def __init__(self, config: PostgresConfig, context: SourceContext) -> None:
        labels = DatabaseLabels("postgresql", config.name, config.database, config.host, str(config.port))
        super().__init__(labels, config.comments_statements(context))
        self._config = config
        self._claim_settings = config.claim_settings
        self._identity = _identity_of(config)
        self.filters_rows = self._identity is not None
        self._options = read_options(config, context.sandbox, context.user_agent)
        self._pool: Pool[PostgresConnection] = Pool(self._connect, config.pool, PostgresConnection.ping)
        self._asks_for_read_only = "default_transaction_read_only" in map(str.lower, config.query_params)
        self._catalog = SystemCatalog()
        self._placeholders: dict[str, tuple[list[bytes | None], float]] = {}
        self._warnings: Sequence[str] = ()
        self._reach = Reach()
        self._verifier = Verifier(len(self._claim_settings))

    async def execute(
        self, plan: ExecutionPlan, values: Sequence[Any], call: Call, comment: str = "", *, retry: bool = True
    ) -> Rows:
        connection = await self._pool.acquire()
        try:
            claims: Sequence[bytes] = ()
            if identity := self._identity:
                # A call without a name is the server's own, and reads only the system catalogs.
                claims = (
                    await identity.for_call(connection, plan, call) if call.name else identity.for_check(())
                )
            if not plan.read_only:
                plan = await self._tighten(connection, plan)
            if not _LISTS.isdisjoint(map(type, values)):
                texts = await self._bind_lists(connection, plan, values, claims)
            else:
                texts = list(map(as_argument, values))
            reply = await connection.run(plan, comment, texts, claims, call)
            if reply.error:
                if not (self._recover(connection, plan, reply) and retry and not call.write.stored):
                    raise await _rejection(connection, plan, reply.error)
            elif reply.columns is None:
                return Rows([], rows_affected(reply), warnings=list(map(warning_text, reply.warnings)))
            elif not (encoder := self._catalog.encoders.get(reply.columns)) and connection.idle:
                encoder = await self._catalog.new_encoder(
                    reply.columns, connection.encoding, connection.fetch
                )
        finally:
            self._release(connection)
        if reply.error or reply.columns is None:
            return await self.execute(plan, values, call, comment, retry=False)
        encoder = encoder or await self._catalog.new_encoder(reply.columns, connection.encoding, self._fetch)
        rows = short_result(reply, encoder, call.limits) or await collect_rows(reply, encoder, call.limits)
        if reply.warnings:
            rows.warnings = list(map(warning_text, reply.warnings))
        return rows

    @asynccontextmanager
    async def transaction(
        self, call: Call, *, is_isolated: bool = False, has_caller: bool = True
    ) -> AsyncIterator[OpenTransaction]:
        claims: Sequence[bytes] = ()
        if identity := self._identity:
            claims = identity.for_caller(call) if has_caller else identity.for_check(())
        admit = identity.admit_step if identity else None

        async def has_cascades(plan: ExecutionPlan) -> bool:
            limits = (await self._tighten(connection, plan.with_mode(Mode.TRANSACTION))).limits
            return bool(limits and limits.cascades)

        async with self._borrow() as connection:
            opening = connection.begin_steps(claims, call.limits.timeout, is_isolated=is_isolated)
            try:
                async with PostgresSteps(
                    connection, self._catalog, opening, call.write, has_cascades, admit
                ) as steps:
                    yield steps
            except QueryError as error:
                if error.code == _READ_ONLY_TRANSACTION:
                    self._pool.clear()  # After a failover, new connections lead to the primary.
                raise

    def _recover(self, connection: PostgresConnection, plan: ExecutionPlan, reply: Reply) -> bool:
        """Drop whatever of ours may have caused the error. Says whether another try could succeed."""
        code = (reply.error or {}).get("C", "")
        if code == _READ_ONLY_TRANSACTION and not (plan.read_only or self._asks_for_read_only):
            # After a failover, the address leads to a primary and our connections do not.
            self._pool.clear()
            return True
        if code.startswith(_AFTER_MIGRATION) and not (reply.started or plan.caller_written):
            connection.forget_statements()
            self._placeholders.pop(plan.sql, None)
            if self._identity:
                self._identity.forget()
            return True
        # The operator may have been changing a policy, and then its check, while the call waited.
        return code == NOT_IN_FORCE

    async def _tighten(self, connection: PostgresConnection, plan: ExecutionPlan) -> ExecutionPlan:
        """Adds what the system catalog says of the functions and tables in a plan that is not read-only."""
        analysis, mode, limits = plan.analysis, plan.mode, plan.limits
        if analysis.controls_transaction:
            raise ToolError(
                "unable to execute query: each call is a transaction of its own, so it cannot begin or end "
                "one, or hold a lock; put changes that belong together in one statement, with WITH or DO"
            )
        if mode is Mode.READ:
            if functions := analysis.functions:
                mode = min(await self._catalog.mode_of(functions, connection.fetch), Mode.TRANSACTION)
            known = self.memory()
            for name in analysis.mentions.relations if mode is Mode.READ and not limits else ():
                # A view or a row policy may call a function that writes.
                if (key := ("writes", name)) not in known:
                    known[key] = await reaches_a_write(connection.fetch, name)
                if known[key]:
                    # A read that is cut is stopped, which would undo the write.
                    return plan.with_mode(Mode.TRANSACTION)
        elif analysis.kind is Kind.CALL:
            mode = max(await self._catalog.mode_of(analysis.functions, connection.fetch), mode)
        if not limits:
            return plan.with_mode(mode)
        if mode is not Mode.READ:
            check = partial(check_write_limits, connection.fetch, analysis.mentions, limits)
            if await (check() if plan.caller_written else self.remembered((plan.sql, limits), check)):
                plan = msgspec.structs.replace(plan, limits=limits._replace(cascades=True))
        if limits.counted and not plan.writes:
            # The database then refuses a write that is hidden where the parser does not see it.
            return plan.with_mode(Mode.READ_ONLY)
        return plan.with_mode(max(mode, Mode.TRANSACTION))

    async def _fetch(self, sql: str, values: Fields) -> list[Fields]:
        async with self._borrow() as connection:
            return await connection.fetch(sql, values)

    async def _bind_lists(
        self,
        connection: PostgresConnection,
        plan: ExecutionPlan,
        values: Sequence[Any],
        claims: Sequence[bytes],
    ) -> Fields:
        delimiters, expires = self._placeholders.get(plan.sql, ([], 0.0))
        if time.monotonic() > expires:
            types = await connection.describe(plan.sql, claims)
            delimiters = await self._catalog.array_delimiters(types, connection.fetch)
            if not plan.caller_written:
                self._placeholders[plan.sql] = delimiters, time.monotonic() + STATEMENT_LIFETIME
        return as_arguments(values, delimiters)

    async def verify(self, plan: ExecutionPlan) -> StatementInfo:
        async with self._borrow() as connection:
            info = await self._verifier.verify(connection, plan)
            if self._identity:
                await self._identity.verify(connection, plan)
            if plan.limits:
                await self._tighten(connection, plan)
            try:
                await check_writable(connection, plan)
            except QueryError:
                self._pool.clear()  # After a failover, new connections lead to the primary.
                raise
        return replace(await self.tables_of(plan), columns=info.columns, placeholders=info.placeholders)

    def shows_sessions(self, plan: ExecutionPlan) -> str | None:
        return _named(_SESSIONS, plan)

    def shows_passwords(self, plan: ExecutionPlan) -> str | None:
        return _named(_PASSWORDS, plan)

    async def check(self) -> Sequence[str]:
        try:
            await self._pool.probe(self._probe)
        except BusyError:
            pass
        except ToolError as error:
            # What answers next may be another server, with other types and rights.
            self._pool.clear()
            self._catalog, self.fingerprint = SystemCatalog(), None
            raise error if isinstance(error, SourceError) else SourceError(str(error)) from None
        return self._warnings

    async def _probe(self, connection: PostgresConnection) -> None:
        if self._identity:
            await self._identity.check(connection)
        began = time.monotonic()
        try:
            fingerprint = await self._verifier.fingerprint(connection)
            self.fingerprint_took = time.monotonic() - began
            if fingerprint != self.fingerprint:
                self._warnings = await login_warnings(connection.fetch, self._config)
        except (Inconclusive, QueryError):
            # Calls may work all the same, as on some servers that only speak PostgreSQL's protocol.
            fingerprint, self._warnings = None, [UNWATCHED]
            self.fingerprint_took = time.monotonic() - began
        if fingerprint is None or fingerprint != self.fingerprint:
            self._placeholders.clear()
            self._catalog.forget_functions()
            self._verifier, self.fingerprint = Verifier(len(self._claim_settings)), fingerprint

    async def changes(self, tools: Mapping[str, Collection[str]]) -> Changes | None:
        # What it has looked up may be older than the changes.
        self._verifier = verifier = Verifier(len(self._claim_settings))
        with suppress(Inconclusive):
            async with self._borrow() as connection:
                return await self._reach.changes(tools, partial(verifier.definitions, connection))
        return None

    async def _connect(self) -> PostgresConnection:
        async with self._deadline():
            return await PostgresConnection.open(self._config, self._options, self._identity)

    @asynccontextmanager
    async def _deadline(self) -> AsyncIterator[None]:
        seconds = self._options.connect_timeout
        try:
            async with asyncio.timeout(seconds):
                yield
        except TimeoutError:
            raise errors.no_answer(f"{self._config.host}:{self._config.port}", seconds) from None

    @asynccontextmanager
    async def _borrow(self) -> AsyncIterator[PostgresConnection]:
        connection = await self._pool.acquire()
        try:
            yield connection
        finally:
            self._release(connection)

    def _release(self, connection: PostgresConnection) -> None:
        if connection.running:
            self._start_stopping(self._stop(connection))
        else:
            self._pool.release(connection)

    async def _stop(self, connection: PostgresConnection) -> None:
        """End a query that nobody waits for. A DO block or a function can catch a cancel, but not this."""
        try:
            if pid := await connection.interrupt(_CANCEL_TIMEOUT):
                async with self._deadline():
                    with closing(await PostgresConnection.open(self._config, self._options)) as other:
                        await other.fetch(TERMINATE, [pid, connection.server.started.encode()])
        except ToolError as error:
            _log.warning(
                "Source %s: could not make sure that a query has ended: %s", self._config.name, error
            )
        finally:
            self._pool.release(connection)


def _identity_of(config: PostgresConfig) -> SignedIdentity | ClaimSettings | None:
    if config.row_identity:
        return SignedIdentity(config.row_identity)
    return ClaimSettings(config) if config.claim_settings else None


def _named(pattern: re.Pattern[str], plan: ExecutionPlan) -> str | None:
    """The strings count too, unless the statement is parsed and runs no SQL that it holds as text."""
    analysis = plan.analysis
    names = [*analysis.mentions.relations, *analysis.mentions.routines]
    if analysis.changes_session or any(name.endswith(("_to_xml", "_to_xml_and_xmlschema")) for name in names):
        names.append(plan.sql.lower())
    found = pattern.search(" ".join(names))
    return found[0] if found else None


async def _rejection(
    connection: PostgresConnection, plan: ExecutionPlan, fields: Mapping[str, str]
) -> ToolError:
    parsed = plan.analysis.syntax_error
    if parsed and parsed.startswith(f"{fields.get('M')}, at character"):
        # The database agrees with our parser, which also says where.
        return QueryError(f"unable to execute query: {parsed}", fields.get("C", ""))
    error = query_error(fields)
    if isinstance(error, QueryError) and error.code == _DENIED and connection.idle:
        with suppress(ToolError):
            return errors.with_readable(error, await readable_columns(connection.fetch, fields.get("M", "")))
    if fields.get("C") == _CHECK_VIOLATION and fields.keys() >= {"s", "t", "n"} and connection.idle:
        with suppress(ToolError):
            if columns := await constrained_columns(connection.fetch, fields["s"], fields["t"], fields["n"]):
                error.args = (f"{error}\nDETAIL: The constraint is on {', '.join(columns)}.",)
    return error
