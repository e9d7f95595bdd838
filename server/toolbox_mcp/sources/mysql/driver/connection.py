"""One pooled connection. Each call sets the session up, runs one statement, and has the session cleared.

A cleared session is at once set up for another read, and so made read-only. A statement can therefore travel
with its own settings: if those fail, it cannot write.
"""

import asyncio
import math
import re
import time
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from asyncmy.constants import ER, FIELD_TYPE
from asyncmy.errors import MySQLError

from toolbox_mcp.plugin import Call, Limits, RowCollector, Rows, SourceError, ToolError
from toolbox_mcp.sources.mysql.analysis import QUERIES, REPORTS, ROW_WRITES
from toolbox_mcp.sources.mysql.config import MysqlOptions
from toolbox_mcp.sources.mysql.dialect import DIALECT
from toolbox_mcp.sources.mysql.driver.time_zone import TimeZone, read_time_zone, with_numeric_offset
from toolbox_mcp.sources.mysql.driver.transaction import MysqlTransaction
from toolbox_mcp.sources.mysql.driver.values import Layout, UnreadableValue, layout_of
from toolbox_mcp.sources.mysql.driver.wire import (
    MysqlWire,
    Prepared,
    code_and_text,
    is_connection_lost,
    query_error,
)
from toolbox_mcp.sources.mysql.grants import Grants, parse_grants
from toolbox_mcp.sources.sql.errors import QueryError
from toolbox_mcp.sources.sql.plan import Backstops, ExecutionPlan, Mode

_RESELECT_SECONDS = 5.0
_PATIENCE = 0.5
_ALL_ROWS = 2**64 - 1
_UNHEARD = "the query was stopped before the server could say whether it misread an argument; narrow it"
_TESTS_FOR_BLANK = re.compile(r"\?\s*(=|<>|!=)\s*''(?!')")
# No keyword is a statement of our own.
_CHECKED_BY_COLUMN = {*QUERIES, *ROW_WRITES, "EXPLAIN", ""}
# Looked for in the raw text, strings and comments included, so that no way of quoting can hide one.
_UNCHECKED = re.compile("natural|using|checksum|handler|execute|prepare", re.IGNORECASE)
# MySQL cannot prepare a query that reads these.
_DIAGNOSTICS = re.compile(r"@@(\w+\.)?(warning|error)_count", re.IGNORECASE)
# A query with none of these returns columns, however its quotes are read. A keyword may follow a digit.
_PLAIN_QUERY = re.compile(r"\s*(select|with)\s", re.ASCII)
_WRITES = ("insert", "replace", "update", "delete")
_WRITE_WORD = re.compile(rf"({'|'.join(_WRITES)})(?![a-z0-9_])")
_MOMENTS = {FIELD_TYPE.DATETIME, FIELD_TYPE.TIMESTAMP}
# Variables that change by themselves, or that each call sets.
_NOT_A_SETTING = re.compile(
    r"timestamp|rand_seed\d|statement_id|pseudo_thread_id|(warning|error)_count|(last_)?insert_id|identity"
    r"|last_gtid|in_transaction|autocommit|character_set_\w+|collation_\w+"
)
_INCORRECT_VALUE = 1292
_MOST_SHOWN = 10
_DATA_TRUNCATED = 1265
# A value that is no number, date, time or address, though one was needed.
_MISREAD = {_INCORRECT_VALUE, 1366, 1367, 1525}
_DEPRECATED = {1287, 1681}
# These quote only names, or are a routine's own words. Any other may quote a stored value.
_WITHOUT_VALUES = {1048, 1263, 1264, _DATA_TRUNCATED, 1364, 1406, 1642, *_DEPRECATED}
_QUOTED = re.compile(r"""['"].*""", re.DOTALL)
# The server cuts a long value, and escapes some characters.
_PLAIN_START = re.compile(r"[ -~]{0,32}")
_OTHER_START = re.compile(r" '([^ -~]|[?\\])")


class _ServerWarning(NamedTuple):
    """A row of SHOW WARNINGS."""

    level: str
    code: int
    text: str

    def misreads(self, value: Any) -> bool:
        return self.level != "Note" and self.code in _MISREAD and _quotes(self.text, value)


class MysqlSession:
    _zone: TimeZone

    def __init__(self, wire: MysqlWire, options: MysqlOptions) -> None:
        self.wire = wire
        self.server: Sequence[Any] = ()
        """Which server this is, behind whatever balances the address."""
        self.running = False
        """The server may still be working on a statement."""
        self.stopping: asyncio.Task[None] | None = None
        """Set once nobody waits for the statement. It is not committed, and the session is not used again."""
        self._options = options
        self._settings = options.session
        self._own_timeouts: Sequence[float] = ()
        self._setup = lru_cache(8)(self._set_statement)
        self._for_probes = self.for_reads = b""
        """The second is in force between calls."""
        self._clean = self._is_read_only = False
        self._selected_at = time.monotonic()

    @property
    def usable(self) -> bool:
        return self._clean and self.wire.alive

    def close(self) -> None:
        self.wire.close()

    async def open(self, zones: dict[tuple[Any, ...], TimeZone]) -> None:
        """`zones` are those that the source's earlier connections have read."""
        await self.wire.connect()
        await self.wire.fetch("SET NAMES utf8mb4, autocommit = 1")
        [(*self.server, init_connect, number)] = await self.wire.fetch(
            "SELECT @@hostname, @@port, @@init_connect, CONNECTION_ID() LIMIT 1"
        )
        # A proxy, or Aurora's front end, may lose a command that comes before the last one is answered.
        is_aurora = await self.wire.fetch("SHOW VARIABLES LIKE 'aurora_version'")
        self.wire.pipelines = number == self.wire.thread_id() and not is_aurora
        if init_connect:
            self._settings = ", ".join([*await self._initial_settings(), self._settings])
        await self.wire.fetch(f"SET {self._settings}")
        limit = "max_statement_time" if self.wire.mariadb else "max_execution_time / 1000"
        [(zone, system_zone, *timeouts)] = await self.wire.fetch(
            f"SELECT @@time_zone, @@system_time_zone, @@{limit}, @@lock_wait_timeout, @@net_write_timeout,"
            " @@wait_timeout LIMIT 1"
        )
        self._own_timeouts = list(map(float, timeouts))
        # A reset takes the server's zone, which may have changed by then.
        self._settings += f", time_zone = {DIALECT.literal(zone)}"
        if (key := (zone, system_zone)) not in zones:
            name = "UTC" if key == ("SYSTEM", "UTC") else zone
            zones[key] = await read_time_zone(name, self.wire.fetch)
        self._zone = zones[key]
        self._for_probes = self.for_reads = self._setup(Limits().timeout, _ALL_ROWS, Mode.READ, True)
        self.wire.start_reset(self.for_reads)
        self._clean = True

    async def _initial_settings(self) -> list[str]:
        """What `init_connect` has set. A reset undoes that, and to run it again would repeat its writes."""
        before = await self.wire.fetch("SHOW SESSION VARIABLES")
        self.wire.start_reset(b"SET NAMES utf8mb4")
        after = dict(await self.wire.fetch("SHOW SESSION VARIABLES"))
        return [
            f"@@SESSION.{name} = {_literal(value)}"
            for name, value in before
            if value != after.get(name) and not _NOT_A_SETTING.fullmatch(name)
        ]

    async def ping(self) -> None:
        try:
            await self.wire.settle()
            await (self._select_database() if self._options.database else self.wire.ping(reconnect=False))
        except MySQLError as error:
            raise query_error(error) from None

    async def _select_database(self) -> None:
        """The server notices a revoked privilege on the current database only when it is selected again."""
        await self.wire.select_db(self._options.database)
        self._selected_at = time.monotonic()

    def begin_probe(self) -> None:
        """For queries of our own that need no reset. The last caller's limits must not apply to them."""
        if self.for_reads != self._for_probes:
            self.for_reads = self._for_probes
            self.wire.post(self.for_reads)

    async def begin(self, plan: ExecutionPlan, limits: Limits) -> None:
        """Runs nothing of the caller's, so it can be tried again on another connection."""
        self._clean = False
        await self.wire.settle()
        if self._options.database and time.monotonic() - self._selected_at > _RESELECT_SECONDS:
            await self._select_database()
        read_only = plan.read_only or presumes_read(plan)
        # Not for EXPLAIN, whose plan the limit would change.
        cuts_rows = plan.analysis.keyword in QUERIES and not plan.writes
        setup = self._setup(
            limits.timeout, limits.max_rows + 1 if cuts_rows else _ALL_ROWS, plan.mode, read_only
        )
        if setup != self.for_reads:
            self.wire.post(setup)
        if read_only:
            self.for_reads = setup
        self._is_read_only = read_only

    def _set_statement(self, timeout: float, most_rows: int, mode: Mode, read_only: bool) -> bytes:
        guard = f"@@SESSION.{'tx' if self.wire.mariadb else 'transaction'}_read_only"
        settings = [
            f"{guard} = DEFAULT",
            self._settings,
            f"autocommit = {mode is not Mode.TRANSACTION:d}",
            # The server's own limit would cut rows unseen.
            f"sql_select_limit = {most_rows}",
            self._backstops(timeout, writes=mode > Mode.READ),
        ]
        if read_only:
            settings.append(f"{guard} = 1")
        return f"SET {', '.join(settings)}".encode()

    def _backstops(self, timeout: float, *, writes: bool) -> str:
        """The settings by which the server ends a call's work itself. A stricter one of its own is kept."""
        ours = Backstops.after(timeout)
        own_run, own_lock, own_send, own_idle = self._own_timeouts
        run, whole = min(ours.statement, own_run or math.inf), math.ceil(ours.statement)
        settings = [
            f"max_statement_time = {run:.6f}"
            if self.wire.mariadb
            else f"max_execution_time = {run * 1000:.0f}",
            # Others queue behind a statement that waits for a table's lock.
            f"lock_wait_timeout = {min(whole, own_lock):.0f}",
            f"net_write_timeout = {min(whole, own_send):.0f}",
        ]
        if writes:
            # It would close the connection in the pool too, but for the reset after the call.
            settings.append(f"wait_timeout = {min(math.ceil(ours.idle), own_idle):.0f}")
        return ", ".join(settings)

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
                as_text = not plan.read_only or statement.keyword in REPORTS or _reads_diagnostics(plan)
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
        self,
        plan: ExecutionPlan,
        sql: Prepared | str,
        values: list[Any],
        call: Call,
        *,
        at_once: bool = False,
        is_step: bool = False,
        fires_triggers: bool = True,
    ) -> Rows:
        """Run the statement, and mark on the call what it has stored. A step is left uncommitted.

        SQL runs as text, unless it is prepared `at_once`. If it fails for a value that has another spelling,
        that is put into `values` for a second try.
        """
        wire, binary = self.wire, at_once or not isinstance(sql, str)
        reset = self.for_reads if self._is_read_only else b""
        if isinstance(sql, str):
            sending = wire.send_at_once(sql, values, reset) if at_once else wire.send(sql, reset)
        else:
            _refuse_blank_floats(sql, values, plan)
            sending = wire.send_prepared(sql, _for_placeholders(sql, values), reset)
        transaction = MysqlTransaction(wire, plan, call.write) if plan.writes and not is_step else None
        self.running = True
        try:
            await sending
            # Only the end of a result tells whether the server misread a text.
            has_text = str in map(type, values)
            patience = None if transaction or is_step else _PATIENCE * has_text
            rows, unreadable, finished = await self._read_results(plan, call.limits, binary, patience)
            if has_text and not finished:
                rows.warnings = [_UNHEARD]
            refusal = ToolError(unreadable) if unreadable else None
            if finished and wire.warnings:
                warnings = list(map(_ServerWarning._make, await wire.show_warnings()))
                rows.warnings = _shown(warnings, caller_written=plan.caller_written)
                refusal = refusal or _misreading(plan, values, warnings)
                for warning in warnings:
                    self._drop_own_offsets(values, warning.code, warning.text)
        except MySQLError as error:
            self._drop_own_offsets(values, *code_and_text(error))
            if transaction and wire.alive and not is_connection_lost(error):
                await transaction.fail(error)
                self.running = False
            raise
        if transaction:
            wanted = not (refusal or self.stopping)
            refusal = await transaction.end(wanted, fires_triggers, self.for_reads) or refusal
        self.running = not finished
        if not is_step:
            self.end(plan)
        if refusal:
            raise refusal
        return rows

    async def _read_results(
        self, plan: ExecutionPlan, limits: Limits, binary: bool, patience: float | None
    ) -> tuple[Rows, str, bool]:
        """The rows of every result; why a value cannot be read, if so; and whether the server has finished.

        A read that is cut is abandoned after `patience` seconds. Anything else is read to its end, which
        alone tells what it has stored.
        """
        wire, collector = self.wire, RowCollector(limits)
        rows, affected, unreadable = collector.rows, 0, ""
        headings: set[tuple[str, ...]] = set()
        # SQL that changes the session may have changed its zone.
        zone = None if plan.analysis.changes_session else self._zone
        while True:
            if definitions := await wire.columns():
                layout = layout_of(definitions, binary, wire.mariadb, zone, plan.sql)
                if not (unreadable or rows.truncated):
                    if layout.names not in headings:
                        headings.add(layout.names)
                        rows.columns = (*rows.columns, *layout.names)
                    try:
                        await _collect(wire, layout, limits.max_bytes, collector)
                    except UnicodeDecodeError:
                        unreadable = "a text value in the result is not valid UTF-8; select it with HEX()"
                    except UnreadableValue as error:
                        unreadable = str(error)
                if wire.more_rows and not await _skip_rest(wire, layout.undecoded(), patience):
                    return rows, unreadable, False
            else:
                affected += wire.affected
            if not wire.more_results:
                rows.affected = None if headings else affected
                return rows, unreadable, True

    def _drop_own_offsets(self, values: list[Any], code: int, message: str) -> None:
        """MariaDB reads no offset. The session's own, which each TIMESTAMP comes with, can be left out."""
        if code == _INCORRECT_VALUE:
            values[:] = [
                self._zone.without_offset(each) if _quotes(message, each) else each for each in values
            ]

    def end(self, plan: ExecutionPlan) -> None:
        """Make the connection fit for the next caller, if it can be."""
        self.wire.on_cancel = None
        if not (self.running or self.stopping or plan.analysis.changes_session):
            self.wire.start_reset(self.for_reads)
            self._clean = True

    def failure(self, plan: ExecutionPlan, error: MySQLError) -> ToolError:
        """Ends a call that this error has broken off, and returns what its caller is told."""
        # It runs on only if we hung up, having waited long enough for a cancelled write.
        self.running = self.running and bool(self.stopping) and not self.wire.alive
        if not isinstance(failure := query_error(error), SourceError):
            self.end(plan)
        return failure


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


def can_run_at_once(plan: ExecutionPlan, values: Sequence[Any]) -> bool:
    """Whether the raw text already settles all that we would learn by preparing the statement first."""
    statement, text = plan.analysis, plan.sql.lower()
    if statement.several or statement.ambiguous_quotes or "@@" in text:
        return False
    # Under MariaDB's MSSQL mode a bracket quotes a name, and so could hide a placeholder.
    if not len(values) == text.count("?") == statement.placeholders or (values and "[" in text):
        return False
    for value in values:
        if isinstance(value, str) and (not value or with_numeric_offset(value) is not value):
            return False
    if plan.writes:
        return plan.mode is Mode.TRANSACTION and statement.keyword in ROW_WRITES
    if not (query := _PLAIN_QUERY.match(text)) or "into" in text:
        return False
    # The pattern alone would read a long query several times as slowly.
    return query[1] == "select" or not (any(word in text for word in _WRITES) and _WRITE_WORD.search(text))


def _reads_diagnostics(plan: ExecutionPlan) -> bool:
    """As text it escapes the check for result columns, so it may not even mention INTO."""
    return bool(_DIAGNOSTICS.search(plan.sql)) and "into" not in plan.sql.lower()


def _for_placeholders(prepared: Prepared, values: Sequence[Any]) -> Sequence[Any]:
    pairs = zip(values, prepared.placeholders, strict=True)
    return [with_numeric_offset(value) if kind in _MOMENTS else value for value, kind in pairs]


def _refuse_blank_floats(prepared: Prepared, values: Sequence[Any], plan: ExecutionPlan) -> None:
    """MySQL reads '' as 0 for a float, and does not warn as it does for other numbers."""
    for number, (value, kind) in enumerate(zip(values, prepared.placeholders, strict=True), 1):
        is_float = kind in (FIELD_TYPE.FLOAT, FIELD_TYPE.DOUBLE)
        if value == "" and is_float and not _TESTS_FOR_BLANK.search(plan.sql):
            raise ToolError(f"unable to execute query: placeholder {number} takes a number, but is blank")


def _misreading(
    plan: ExecutionPlan, values: Sequence[Any], warnings: Sequence[_ServerWarning]
) -> ToolError | None:
    """The server takes '2f1c' for 2, and drops what it cannot read of a time, with only a warning."""
    for number, value in enumerate(values, 1):
        if value == "" and _TESTS_FOR_BLANK.search(plan.sql):
            continue  # An optional filter, as in ? = '' OR day = ?. The server converts the unused value too.
        if misread := [each for each in warnings if each.misreads(value)]:
            problem = (
                f"the server could not read all of the value for placeholder {number}: {_shown(misread)[0]}"
            )
            advice = "send a value of the column's type, and a time without an offset"
            return QueryError(f"unable to execute query: {problem}; {advice}", str(misread[0].code))
    # MySQL refuses such a DELETE by itself, and MariaDB only an UPDATE.
    misread = [each for each in warnings if each.code == _INCORRECT_VALUE and each.level != "Note"]
    if misread and plan.analysis.keyword == "DELETE":
        problem = f"{_shown(misread)[0]}; compare a column only with values of its type"
        return QueryError(f"unable to execute query: {problem}", str(_INCORRECT_VALUE))
    return None


def _quotes(message: str, value: Any) -> bool:
    if not isinstance(value, str):
        return False
    if f"'{value}'" in message:
        return True
    start = _PLAIN_START.findall(value)[0]
    return start != value and bool(f"'{start}" in message if start else _OTHER_START.search(message))


def _shown(warnings: Sequence[_ServerWarning], *, caller_written: bool = False) -> list[str]:
    """A note is left out, unless it says that a value was cut. Only its author can mend deprecated SQL."""
    texts = (
        f"{text if code in _WITHOUT_VALUES else _QUOTED.sub('(hidden)', text)} ({code})"
        for level, code, text in warnings
        if (level != "Note" or code == _DATA_TRUNCATED) and (caller_written or code not in _DEPRECATED)
    )
    return list(dict.fromkeys(texts))[:_MOST_SHOWN]


def _literal(value: str) -> str:
    return value if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", value) else DIALECT.literal(value)


def _refused(reason: str) -> ToolError:
    return ToolError(
        f"unable to execute query: only reads are allowed, and the statement is refused: {reason}"
    )


async def _skip_rest(wire: MysqlWire, layout: Layout, patience: float | None) -> bool:
    """Whether the result ended in time."""
    if patience == 0:
        return False
    try:
        async with asyncio.timeout(patience):
            while wire.more_rows:
                await wire.batch(layout, 0)
    except TimeoutError:
        return False
    return True


async def _collect(wire: MysqlWire, layout: Layout, longest: int, collector: RowCollector) -> None:
    rows, encode = collector.rows, layout.encode
    while wire.more_rows:
        for row in await wire.batch(layout, longest):
            if rows.truncated:
                return  # sql_select_limit ends most reads after one surplus row. This is a second.
            if row is None:
                collector.overflow()
            elif not collector.add(item := encode(row)):
                await collector.add_when_free(item)
