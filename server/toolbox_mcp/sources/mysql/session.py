"""One pooled connection. Each call sets the session up, runs one statement, and has the session cleared."""

import asyncio
import re
import time
from collections.abc import Sequence
from typing import Any

import asyncmy
from asyncmy.constants import ER

from toolbox_mcp.plugin import Limits, Rows, ToolError
from toolbox_mcp.sources.mysql.options import Options
from toolbox_mcp.sources.mysql.results import read_results
from toolbox_mcp.sources.mysql.statements import QUERIES, MysqlStatement
from toolbox_mcp.sources.mysql.wire import Prepared, Wire
from toolbox_mcp.sources.sql.database import Query

_RESELECT_SECONDS = 5.0


class Session:
    def __init__(self, wire: Wire, options: Options) -> None:
        self.wire = wire
        self.server: Sequence[Any] = ()
        """Which server this is, behind whatever balances the address."""
        self.running = False
        """The server may still be working on a statement."""
        self._options = options
        self._clean = False
        self._unusual_quoting = False
        self._selected_at = time.monotonic()

    @property
    def usable(self) -> bool:
        return self._clean and self.wire.alive

    def close(self) -> None:
        self.wire.close()

    async def open(self) -> None:
        await self.wire.connect()
        await self.wire.fetch(f"SET {self._options.session}")
        [(*self.server, mode)] = await self.wire.fetch("SELECT @@hostname, @@port, @@SESSION.sql_mode")
        self._unusual_quoting = bool(re.search("ANSI_QUOTES|NO_BACKSLASH_ESCAPES", mode))
        self._clean = True

    async def begin(self, query: Query, limits: Limits) -> None:
        """Runs nothing of the caller's, so it can be tried again on another connection."""
        self._clean = False
        await self.wire.finish_reset()
        if self._options.database and time.monotonic() - self._selected_at > _RESELECT_SECONDS:
            # The server notices a revoked privilege on the current database only when it is selected again.
            await self.wire.select_db(self._options.database)
            self._selected_at = time.monotonic()
        settings = [self._options.session, "autocommit = 1"]
        if query.read_only:
            settings.append(f"@@SESSION.{'tx' if self.wire.mariadb else 'transaction'}_read_only = 1")
        # Not for EXPLAIN, whose plan the limit would change.
        if query.statement.refusal is None and _parsed(query).keyword in QUERIES:
            settings.append(f"sql_select_limit = {limits.max_rows + 1}")
        # Should this process die, nobody is left to send KILL.
        backstop = limits.timeout + 5
        if self.wire.mariadb:
            settings.append(f"max_statement_time = {backstop:.3f}")
        else:
            settings.append(f"max_execution_time = {backstop * 1000:.0f}")
        await self.wire.fetch(f"SET {', '.join(settings)}")

    async def execute(self, query: Query, sql: str, values: Sequence[Any], limits: Limits) -> Rows:
        prepared = await self.prepare(query, sql)
        if len(values) != (prepared.placeholders if prepared else 0):
            raise ToolError(f"unable to execute query: {_binding_problem(prepared, len(values))}")
        self.running = True
        await (self.wire.send_prepared(prepared, values) if prepared else self.wire.send(sql))
        rows, finished = await read_results(
            self.wire, limits, binary=prepared is not None, may_abandon=query.statement.refusal is None
        )
        self.running = not finished
        if finished and self.wire.get_transaction_status():
            raise ToolError(
                "the SQL left a transaction open, so it was rolled back; a transaction cannot span calls"
            )
        return rows

    async def prepare(self, query: Query, sql: str) -> Prepared | None:
        """None for SQL that the server runs only as text, which a read-only query never is."""
        parsed = _parsed(query)
        if query.read_only and self._unusual_quoting and re.search(r"""\\['"]""", sql):
            raise _refused("under this sql_mode a backslash before a quote is ambiguous; double the quote")
        try:
            prepared = await self.wire.prepare_statement(sql)
        except asyncio.CancelledError:
            self.running = True  # Preparing can wait for a table's lock.
            raise
        except asyncmy.errors.MySQLError as error:
            several = parsed.several and self._options.multi_statements
            if not query.read_only and (several or error.args[0] == ER.UNSUPPORTED_PS):
                return None
            raise
        # However the tokens were read, SELECT ... INTO and WITH ... DELETE return no columns.
        if query.read_only and parsed.keyword in QUERIES and not prepared.columns:
            raise _refused("the server says that it returns no rows")
        return prepared

    async def end(self, query: Query) -> None:
        """Make the connection fit for the next caller, if it can be."""
        if self.wire.alive and not (self.running or query.statement.changes_session):
            await self.wire.start_reset()
            self._clean = True


def _parsed(query: Query) -> MysqlStatement:
    """The statements of the catalogue are never parsed."""
    return query.statement if isinstance(query.statement, MysqlStatement) else MysqlStatement()


def _refused(reason: str) -> ToolError:
    return ToolError(
        f"unable to execute query: only reads are allowed, and the statement is refused: {reason}"
    )


def _binding_problem(prepared: Prepared | None, given: int) -> str:
    if prepared is None:
        return "the server cannot bind values to this kind of statement, or to several"
    return f"the statement has {prepared.placeholders} placeholders, but {given} values are bound"
