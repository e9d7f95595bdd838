"""One pooled connection. Each call sets the session up, runs one statement, and has the session cleared."""

import asyncio
import re
import time
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from typing import Any

from asyncmy.constants import ER, FIELD_TYPE
from asyncmy.errors import MySQLError

from toolbox_mcp.plugin import Call, Limits, RowCollector, Rows, ToolError
from toolbox_mcp.sources.mysql.analysis import QUERIES, REPORTS, ROW_WRITES
from toolbox_mcp.sources.mysql.config import MysqlOptions
from toolbox_mcp.sources.mysql.dialect import DIALECT
from toolbox_mcp.sources.mysql.driver.transaction import MysqlTransaction
from toolbox_mcp.sources.mysql.driver.values import reader, shortest_float
from toolbox_mcp.sources.mysql.driver.wire import (
    MysqlWire,
    Prepared,
    code_and_text,
    is_connection_lost,
    query_error,
)
from toolbox_mcp.sources.mysql.grants import Grants, parse_grants
from toolbox_mcp.sources.sql.plan import ExecutionPlan, Mode
from toolbox_mcp.sources.sql.row_format import row_encoder

_RESELECT_SECONDS = 5.0
# No keyword is a statement of our own.
_CHECKED_BY_COLUMN = {*QUERIES, *ROW_WRITES, "EXPLAIN", ""}
# Looked for in the raw text, strings and comments included, so that no way of quoting can hide one.
_UNCHECKED = re.compile("natural|using|checksum|handler|execute|prepare", re.IGNORECASE)
# Variables that change by themselves, or that each call sets.
_NOT_A_SETTING = re.compile(
    r"timestamp|rand_seed\d|statement_id|pseudo_thread_id|(warning|error)_count|(last_)?insert_id|identity"
    r"|last_gtid|in_transaction|autocommit|character_set_\w+|collation_\w+"
)


class MysqlSession:
    def __init__(self, wire: MysqlWire, options: MysqlOptions) -> None:
        self.wire = wire
        self.server: Sequence[Any] = ()
        """Which server this is, behind whatever balances the address."""
        self.running = False
        """The server may still be working on a statement."""
        self.abandoned = False
        """Nobody waits for the statement any more, so it must not be committed."""
        self._options = options
        self._settings = options.session
        self._time_limit = 0.0
        self._clean = False
        self._selected_at = time.monotonic()

    @property
    def usable(self) -> bool:
        return self._clean and self.wire.alive

    def close(self) -> None:
        self.wire.close()

    async def open(self) -> None:
        await self.wire.connect()
        await self.wire.fetch("SET NAMES utf8mb4, autocommit = 1")
        [(*self.server, init_connect)] = await self.wire.fetch(
            "SELECT @@hostname, @@port, @@init_connect LIMIT 1"
        )
        if init_connect:
            self._settings = ", ".join([*await self._initial_settings(), self._settings])
        await self.wire.fetch(f"SET {self._settings}")
        limit = "max_statement_time" if self.wire.mariadb else "max_execution_time / 1000"
        [(seconds,)] = await self.wire.fetch(f"SELECT @@{limit} LIMIT 1")
        self._time_limit = float(seconds)
        await self.wire.start_reset()
        self._clean = True

    async def _initial_settings(self) -> list[str]:
        """What `init_connect` has set. A reset undoes that, and to run it again would repeat its writes."""
        before = await self.wire.fetch("SHOW SESSION VARIABLES")
        await self.wire.start_reset()
        await self.wire.finish_reset()
        await self.wire.fetch("SET NAMES utf8mb4")
        after = dict(await self.wire.fetch("SHOW SESSION VARIABLES"))
        return [
            f"@@SESSION.{name} = {_literal(value)}"
            for name, value in before
            if value != after.get(name) and not _NOT_A_SETTING.fullmatch(name)
        ]

    async def ping(self) -> None:
        try:
            await self.wire.finish_reset()
            await self.wire.ping(reconnect=False)
        except MySQLError as error:
            raise query_error(error) from None

    async def begin(self, plan: ExecutionPlan, limits: Limits) -> None:
        """Runs nothing of the caller's, so it can be tried again on another connection."""
        self._clean = False
        await self.wire.finish_reset()
        if self._options.database and time.monotonic() - self._selected_at > _RESELECT_SECONDS:
            # The server notices a revoked privilege on the current database only when it is selected again.
            await self.wire.select_db(self._options.database)
            self._selected_at = time.monotonic()
        settings = [self._settings, f"autocommit = {plan.mode is not Mode.TRANSACTION:d}"]
        if plan.read_only or presumes_read(plan):
            settings.append(f"@@SESSION.{'tx' if self.wire.mariadb else 'transaction'}_read_only = 1")
        # Not for EXPLAIN, whose plan the limit would change.
        if not plan.writes and plan.analysis.keyword in QUERIES:
            settings.append(f"sql_select_limit = {limits.max_rows + 1}")
        else:
            settings.append(f"sql_select_limit = {2**64 - 1}")  # The server's own would cut rows unseen.
        # Should this process die, nobody is left to send KILL.
        backstop = limits.timeout + 5
        backstop = min(backstop, self._time_limit or backstop)
        if self.wire.mariadb:
            settings.append(f"max_statement_time = {backstop:.6f}")
        else:
            settings.append(f"max_execution_time = {backstop * 1000:.0f}")
        await self.wire.fetch(f"SET {', '.join(settings)}")

    async def prepare(self, plan: ExecutionPlan, sql: str) -> Prepared | None:
        """None for SQL that the server runs only as text."""
        statement = plan.analysis
        # The read-only guard and the write limits rely on how its tokens were read.
        if (plan.read_only or plan.limits) and statement.ambiguous_quotes:
            [(sql_mode,)] = await self.wire.fetch("SELECT @@SESSION.sql_mode")
            if re.search("ANSI_QUOTES|NO_BACKSLASH_ESCAPES", sql_mode):
                reason = "under this sql_mode a backslash before a quote is ambiguous; double the quote"
                raise _refused(reason) if plan.read_only else ToolError(f"unable to execute query: {reason}")
        if statement.several or statement.keyword not in _CHECKED_BY_COLUMN:
            await _refuse_unchecked(self.wire, plan.sql)
        try:
            prepared = await self.wire.prepare_statement(sql)
        except asyncio.CancelledError:
            self.running = True  # Preparing can wait for a table's lock.
            raise
        except MySQLError as error:
            if code_and_text(error)[0] == ER.UNSUPPORTED_PS:
                # The server has parsed it as one statement.
                as_text = not plan.read_only or statement.keyword in REPORTS
            else:
                as_text = not plan.read_only and statement.several and self._options.multi_statements
            if not as_text or is_connection_lost(error):
                raise
            await _refuse_unchecked(self.wire, plan.sql)
            await self.wire.fetch("DO 0")  # Or SHOW WARNINGS would show this error.
            return None
        # However the tokens were read, SELECT ... INTO and WITH ... DELETE return no columns.
        if plan.read_only and statement.keyword in QUERIES and not prepared.columns:
            raise _refused("the server says that it returns no rows")
        return prepared

    async def execute(
        self, plan: ExecutionPlan, sql: Prepared | str, values: Sequence[Any], call: Call
    ) -> Rows:
        """Run the statement, and mark on the call what it has stored."""
        wire, binary = self.wire, isinstance(sql, Prepared)
        transaction = MysqlTransaction(wire, plan, call.write) if plan.writes else None
        self.running = True
        try:
            await (wire.send_prepared(sql, values) if isinstance(sql, Prepared) else wire.send(sql))
            rows, finished = await _read_results(
                wire, call.limits, binary=binary, may_abandon=not transaction
            )
        except MySQLError as error:
            if transaction and not is_connection_lost(error):
                await transaction.fail(error)
                self.running = False
            raise
        failure = (
            await transaction.end(wanted=rows is not None and not self.abandoned) if transaction else None
        )
        self.running = not finished
        if failure:
            raise failure
        if rows is None:
            raise ToolError("a text value in the result is not valid UTF-8; select it with HEX()")
        return rows

    async def end(self, plan: ExecutionPlan) -> None:
        """Make the connection fit for the next caller, if it can be."""
        if self.wire.alive and not (self.running or plan.analysis.changes_session):
            await self.wire.start_reset()
            self._clean = True


async def show_grants(wire: MysqlWire) -> Grants:
    return parse_grants(line for line, *_ in await wire.fetch("SHOW GRANTS"))


async def _refuse_unchecked(wire: MysqlWire, sql: str) -> None:
    """For SQL that is no prepared query or write, since only in those are column grants fully checked.

    Elsewhere a join by name compares a denied column, CHECKSUM TABLE sums it, and HANDLER returns it.
    """
    found = _UNCHECKED.search(sql)
    if found and (await show_grants(wire)).by_column:
        raise ToolError(
            "unable to execute query: the login may read only some columns, and the server would not check "
            f"that in this statement, which contains {found[0].upper()}"
        )


def presumes_read(plan: ExecutionPlan) -> bool:
    """Whether a query on a writable source is tried in a read-only session.

    That refuses it before it starts if a function writes. A report is spared, since it may show the setting.
    """
    return plan.mode is Mode.READ and bool(plan.limits or plan.analysis.keyword not in REPORTS)


def _literal(value: str) -> str:
    return value if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", value) else DIALECT.literal(value)


def _refused(reason: str) -> ToolError:
    return ToolError(
        f"unable to execute query: only reads are allowed, and the statement is refused: {reason}"
    )


async def _read_results(
    wire: MysqlWire, limits: Limits, *, binary: bool, may_abandon: bool
) -> tuple[Rows | None, bool]:
    """The rows of every result, or None if some text is not UTF-8; and whether the server has finished.

    A read may be abandoned. Anything else is read to its end, which alone tells what it has stored.
    """
    collector = RowCollector(limits)
    rows, affected, decoded = collector.rows, 0, True
    headings: set[tuple[str, ...]] = set()
    while True:
        if columns := await wire.columns():
            readers = [reader(column, binary=binary, mariadb=wire.mariadb) for column in columns]
            ended = False
            if decoded and not rows.truncated:
                if (heading := tuple(column.name for column in columns)) not in headings:
                    headings.add(heading)
                    rows.columns = (*rows.columns, *heading)
                batches = wire.batches(readers, binary=binary, longest=limits.max_bytes)
                try:
                    ended = await _collect(batches, _encoder(columns, binary), collector)
                except UnicodeDecodeError:
                    decoded = False
            if not ended:
                if may_abandon:
                    return rows if decoded else None, False
                async for _ in wire.batches([each.undecoded() for each in readers], binary=binary, longest=0):
                    pass
        else:
            affected += wire.affected
        if not wire.more_results:
            rows.affected = None if headings else affected
            return rows if decoded else None, True


async def _collect(
    batches: AsyncGenerator[Sequence[tuple[Any, ...] | None], None],
    encode: Callable[[Sequence[Any]], bytes],
    collector: RowCollector,
) -> bool:
    """Whether the result was read to its end."""
    rows = collector.rows
    async with aclosing(batches):
        async for batch in batches:
            for row in batch:
                if rows.truncated:
                    return False  # sql_select_limit ends most reads after one surplus row. This is a second.
                if row is None:
                    collector.overflow()
                elif not collector.add(item := encode(row)):
                    await collector.add_when_free(item)
    return True


def _encoder(columns: Sequence[Any], binary: bool) -> Callable[[Sequence[Any]], bytes]:
    encode = row_encoder(column.name for column in columns)
    narrow = [binary and column.type_code == FIELD_TYPE.FLOAT for column in columns]
    if not any(narrow):
        return encode
    return lambda row: encode(
        shortest_float(value) if is_narrow else value for value, is_narrow in zip(row, narrow, strict=True)
    )
