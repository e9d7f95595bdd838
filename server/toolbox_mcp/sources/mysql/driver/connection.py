"""One pooled connection. Each call sets the session up, runs one statement, and has the session cleared."""

import asyncio
import re
import time
from collections.abc import Sequence
from typing import Any

from asyncmy.constants import ER
from asyncmy.errors import MySQLError

from toolbox_mcp.plugin import Call, Limits, Rows, ToolError
from toolbox_mcp.sources.mysql.column_grants import refuse_unchecked
from toolbox_mcp.sources.mysql.config import MysqlOptions
from toolbox_mcp.sources.mysql.driver import transaction as writes
from toolbox_mcp.sources.mysql.driver.errors import code_and_text, is_connection_lost, query_error
from toolbox_mcp.sources.mysql.driver.results import read_results
from toolbox_mcp.sources.mysql.driver.transaction import Mode
from toolbox_mcp.sources.mysql.driver.wire import MysqlWire, Prepared
from toolbox_mcp.sources.mysql.rollback import rows_changed
from toolbox_mcp.sources.mysql.statements import QUERIES, REPORTS, ROW_WRITES, parsed
from toolbox_mcp.sources.sql.database import Query, query_fault, terms_of

_RESELECT_SECONDS = 5.0
# No keyword is a statement of the catalogue's.
_CHECKED_BY_COLUMN = {*QUERIES, *ROW_WRITES, "EXPLAIN", ""}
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

    async def begin(self, query: Query, mode: Mode, limits: Limits) -> None:
        """Runs nothing of the caller's, so it can be tried again on another connection."""
        self._clean = False
        await self.wire.finish_reset()
        if self._options.database and time.monotonic() - self._selected_at > _RESELECT_SECONDS:
            # The server notices a revoked privilege on the current database only when it is selected again.
            await self.wire.select_db(self._options.database)
            self._selected_at = time.monotonic()
        settings = [self._settings, f"autocommit = {mode is not Mode.TRANSACTION:d}"]
        if query.read_only or mode is Mode.PRESUMED_READ:
            settings.append(f"@@SESSION.{'tx' if self.wire.mariadb else 'transaction'}_read_only = 1")
        # Not for EXPLAIN, whose plan the limit would change.
        if mode.reads and parsed(query).keyword in QUERIES:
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

    async def prepare(self, query: Query, sql: str, *, judged: bool = False) -> Prepared | None:
        """None for SQL that the server runs only as text. `judged` says that a guard relies on its tokens."""
        statement = parsed(query)
        if (query.read_only or judged) and re.search(r"""\\['"]""", sql):
            [(sql_mode,)] = await self.wire.fetch("SELECT @@SESSION.sql_mode")
            if re.search("ANSI_QUOTES|NO_BACKSLASH_ESCAPES", sql_mode):
                reason = "under this sql_mode a backslash before a quote is ambiguous; double the quote"
                raise _refused(reason) if query.read_only else ToolError(f"unable to execute query: {reason}")
        if statement.several or statement.keyword not in _CHECKED_BY_COLUMN:
            await refuse_unchecked(self.wire, query.sql)
        try:
            prepared = await self.wire.prepare_statement(sql)
        except asyncio.CancelledError:
            self.running = True  # Preparing can wait for a table's lock.
            raise
        except MySQLError as error:
            if code_and_text(error)[0] == ER.UNSUPPORTED_PS:
                # The server has parsed it as one statement.
                as_text = not query.read_only or statement.keyword in REPORTS
            else:
                as_text = not query.read_only and statement.several and self._options.multi_statements
            if not as_text or is_connection_lost(error):
                raise
            await refuse_unchecked(self.wire, query.sql)
            await self.wire.fetch("DO 0")  # Or SHOW WARNINGS would show this error.
            return None
        # However the tokens were read, SELECT ... INTO and WITH ... DELETE return no columns.
        if query.read_only and statement.keyword in QUERIES and not prepared.columns:
            raise _refused("the server says that it returns no rows")
        return prepared

    async def execute(
        self, query: Query, mode: Mode, sql: Prepared | str, values: Sequence[Any], call: Call
    ) -> Rows:
        """Run the statement, and mark on the call what it has stored."""
        wire, write, binary = self.wire, call.write, isinstance(sql, Prepared)
        if not mode.reads:
            write.sent()
        self.running = True
        try:
            await (wire.send_prepared(sql, values) if isinstance(sql, Prepared) else wire.send(sql))
            rows, finished = await read_results(wire, call.limits, binary=binary, may_abandon=mode.reads)
        except MySQLError as error:
            if mode.reads or is_connection_lost(error):
                raise
            if mode is Mode.TRANSACTION:
                await writes.roll_back(wire, write)
            else:
                await writes.settle_autocommit(wire, write, parsed(query), code_and_text(error)[0])
            self.running = False
            raise
        if mode is Mode.TRANSACTION:
            excess = None
            if (terms := terms_of(query, call)) and terms.counted:
                excess = terms.excess(rows_changed(parsed(query).kinds, wire.outcomes))
            undone = rows is None or self.abandoned or excess or write.trial
            await (writes.roll_back if undone else writes.commit)(wire, write)
            if excess:
                self.running = False
                raise query_fault(excess)
        self.running = not finished
        if mode is Mode.AUTOCOMMIT:
            if wire.get_transaction_status():
                await writes.settle_autocommit(wire, write, parsed(query))
                raise ToolError(
                    "the SQL left a transaction open, so it was rolled back; a transaction cannot span calls"
                )
            write.committed()
        if rows is None:
            raise ToolError("a text value in the result is not valid UTF-8; select it with HEX()")
        return rows

    async def end(self, query: Query) -> None:
        """Make the connection fit for the next caller, if it can be."""
        if self.wire.alive and not (self.running or query.statement.changes_session):
            await self.wire.start_reset()
            self._clean = True


def _literal(value: str) -> str:
    """In hexadecimal, text means the same under every sql_mode."""
    return value if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", value) else f"_utf8mb4 x'{value.encode().hex()}'"


def _refused(reason: str) -> ToolError:
    return ToolError(
        f"unable to execute query: only reads are allowed, and the statement is refused: {reason}"
    )
