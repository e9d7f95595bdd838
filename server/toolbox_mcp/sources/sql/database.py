"""What an engine provides, and running a plan on it with its comment, metric and span."""

import asyncio
import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine, Hashable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import replace
from time import monotonic, perf_counter
from typing import Any, Self, TypeVar
from urllib.parse import quote

import msgspec

from toolbox_mcp import __version__, telemetry
from toolbox_mcp.plugin import Call, Limits, Rows, ToolError, Write
from toolbox_mcp.plugin.call import StatementInfo, own_call
from toolbox_mcp.plugin.sources import WatchedSource
from toolbox_mcp.sources.sql.analysis import Kind, Tables
from toolbox_mcp.sources.sql.cost import check_estimate, needs_estimate, one_row_subqueries
from toolbox_mcp.sources.sql.dialect import Dialect
from toolbox_mcp.sources.sql.errors import QueryError
from toolbox_mcp.sources.sql.plan import ExecutionPlan, Mode, own_read
from toolbox_mcp.sources.sql.pool import Pool
from toolbox_mcp.sources.sql.schema import Table, parse_tables
from toolbox_mcp.telemetry.instruments import QUERY_DURATION

UNWATCHED = "the schema is not watched, since its catalogs cannot be read; a change shows when a call fails"

_Execute = Callable[[ExecutionPlan, Sequence[Any], Call, str], Awaitable[Rows]]

_SCHEMA_LIMITS = Limits(max_rows=100_000, max_bytes=32 << 20)
_LONGEST_CALLER = 256
_MOST_REMEMBERED = 4096
# A caller chooses the names, and must not fill the memory with them.
_MOST_QUALIFIED, _LONGEST_QUALIFIED = 64, 4096
# A fingerprint may be read late, and may leave out a part of the schema.
_MEMORY_SECONDS = 10.0
# No guard rests on these, and an agent that pauses between calls must not have the schema read for each.
_NAMES_SECONDS = 300.0
_NAME = re.compile(r"[\w$]+")

T = TypeVar("T")


class SchemaObject(msgspec.Struct, frozen=True, gc=False):
    schema_name: str
    name: str
    kind: str
    """table, view or routine. The engine's own routines are left out."""
    visible: bool
    """Its name alone reaches it."""


class _SchemaNames:
    """What the names in a statement stand for."""

    def __init__(self, objects: Mapping[str, Sequence[SchemaObject]], fingerprint: str | None) -> None:
        self.fingerprint, self.until = fingerprint, monotonic() + _NAMES_SECONDS
        self._objects = objects
        self._routines = {name for name in objects if any(each.kind == "routine" for each in objects[name])}
        self._qualified: dict[Tables, StatementInfo] = {}

    def tables_of(self, plan: ExecutionPlan) -> StatementInfo:
        tables = plan.analysis.tables
        if (info := self._qualified.get(tables)) is None:
            info = self._qualify(tables)
            if len(plan.sql) <= _LONGEST_QUALIFIED and len(self._qualified) < _MOST_QUALIFIED:
                self._qualified[tables] = info
        named = self._routines and self._routines.intersection(_NAME.findall(plan.sql.casefold()))
        if named and named - {each.name.casefold() for each in tables.reads | tables.writes}:
            return replace(info, partial=True)
        return info

    def _qualify(self, tables: Tables) -> StatementInfo:
        reads, writes, partial = tables.qualified(self._schema_of)
        return StatementInfo.of(reads, writes, partial or not all(each.schema for each in reads | writes))

    def _schema_of(self, name: str) -> str:
        known = self._objects.get(name.casefold(), ())
        found = [each for each in known if each.visible and each.kind != "routine"]
        found.sort(key=lambda each: each.name != name)
        return found[0].schema_name if found else ""


class OpenTransaction(ABC):
    """Several plans on one connection, committed together or not at all. An engine's `steps.py` provides it.

    Leaving its `async with` block before `commit` rolls it back. After an error, run nothing more.
    """

    changed = 0
    """The rows that its statements have changed so far."""
    with_cascades = 0
    """With those that foreign keys and triggers have changed, if the plans have a limit on rows.

    It stays 0 on an engine that keeps the limit itself.
    """

    @abstractmethod
    async def execute(
        self, plan: ExecutionPlan, values: Sequence[Any], call: Call, comment: str = ""
    ) -> Rows:
        """As `Database.execute`, but nothing is committed."""

    async def execute_own(self, plan: ExecutionPlan, values: Sequence[str | int | None], call: Call) -> int:
        """A write of ours, in one round trip. Returns how many rows it changed."""
        return (await self.execute(plan, values, call)).affected or 0

    async def run_deferred(self) -> None:  # noqa: B027
        """Run now the checks and triggers that would wait for the commit."""

    @abstractmethod
    async def commit(self) -> None:
        """Marks the call's `Write`."""

    @abstractmethod
    async def close(self) -> None:
        """Rolls back what was not committed, if the connection is free for that."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        if error is None:
            await self.close()
        elif isinstance(error, Exception):
            with suppress(ToolError):  # The connection is then closed, which rolls back too.
                await self.close()


class Database(WatchedSource):
    """An open SQL source."""

    dialect: Dialect
    objects_query: str
    """Gives a row for each `SchemaObject`."""
    definitions_query: str
    """Binds a name, and gives the `kind` and `definition` of each view and routine that has it."""
    opens_files = False
    """SQL can read files, whose columns no schema lists."""
    filters_rows = False
    """Each caller sees only some rows, while the planner's figures count them all."""
    tables_query: ExecutionPlan
    """The engine's tables.sql."""
    implied_schema = ""
    """What the engine calls the schema that is empty in a `Table`."""
    unknown_table: re.Pattern[str]
    unknown_column: re.Pattern[str]
    """Each finds the name, as its last group, in the engine's error for one that it does not know."""
    guesses: re.Pattern[str] | None = None
    """Finds the engine's own suggestions in an error, which may name what the login cannot read."""
    _pool: Pool[Any]

    def __init__(self, labels: telemetry.DatabaseLabels, sql_commenter: bool = False) -> None:
        self.labels = labels
        self.sql_commenter = sql_commenter
        self.server = f"{labels.host}:{labels.port}" if labels.host else None
        self._stopping: set[asyncio.Task[None]] = set()
        self._names: _SchemaNames | None = None
        self._remembered: dict[Hashable, Any] = {}
        self._remembered_for: str | None = None
        self._remembered_until = 0.0

    @abstractmethod
    async def execute(
        self, plan: ExecutionPlan, values: Sequence[Any], call: Call, comment: str = ""
    ) -> Rows:
        """Run `comment + plan.sql` within `call.limits`. When cancelled, end the query in the database.

        Keep a write within `plan.limits`, mark `call.write`, and set the result's `columns`.
        """

    @abstractmethod
    async def verify(self, plan: ExecutionPlan) -> StatementInfo:
        """Raise ToolError if the database would refuse the plan, or Inconclusive. Nothing is run."""

    def transaction(
        self, call: Call, *, is_isolated: bool = False, has_caller: bool = True
    ) -> AbstractAsyncContextManager[OpenTransaction]:
        """If it `is_isolated`, it cannot write a row that has changed since it was read.

        Without a caller it carries no identity, as suits the journal.
        """
        raise NotImplementedError

    async def read_tables(self, call: Call, *, count_rows: bool = True) -> list[Table]:
        """What the login may read now. Without `count_rows`, a table has only an estimate that is free."""
        return await query_tables(self, (), call)

    def memory(self) -> dict[Hashable, Any]:
        """What is known of the schema. It is emptied when the fingerprint moves, or after a while."""
        if self._remembered_for != self.fingerprint or monotonic() > self._remembered_until:
            self._remembered_for, self._remembered_until = self.fingerprint, monotonic() + _MEMORY_SECONDS
            self._remembered = {}
        elif len(self._remembered) > _MOST_REMEMBERED or not self.fingerprint:
            self._remembered = {}
        return self._remembered

    async def remembered(self, key: Hashable, find: Callable[[], Awaitable[T]]) -> T:
        known = self.memory()
        if key not in known:
            known[key] = await find()
        found: T = known[key]
        return found

    def forget(self) -> None:
        self._remembered, self._names = {}, None

    async def objects(self) -> Mapping[str, Sequence[SchemaObject]]:
        """By name, in lower case."""

        async def read() -> Mapping[str, Sequence[SchemaObject]]:
            by_name: dict[str, list[SchemaObject]] = {}
            for item in await self._read_whole(self.objects_query):
                each = msgspec.json.decode(item, type=SchemaObject, strict=False)
                by_name.setdefault(each.name.casefold(), []).append(each)
            return by_name

        return await self.remembered("objects", read)

    async def reserved_words(self) -> frozenset[str] | None:
        """In lower case. None if the engine cannot list them."""
        if not isinstance(query := self.dialect.reserved_words, str):
            return query

        async def read() -> frozenset[str] | None:
            with suppress(QueryError):
                rows = map(msgspec.json.decode, await self._read_whole(query))
                return frozenset(word.lower() for row in rows for word in row.values())
            return None

        return await self.remembered("keywords", read)

    async def definitions(self, name: str) -> list[tuple[str, str]]:
        rows = map(msgspec.json.decode, await self._read_whole(self.definitions_query, name))
        return [(row["kind"], str(row["definition"] or "")) for row in rows]

    async def _read_whole(self, sql: str, *values: str) -> list[bytes]:
        rows = await self.execute(own_read(sql, self.dialect.analyze(sql)), values, own_call(_SCHEMA_LIMITS))
        if rows.truncated:
            raise ToolError(f"the schema cannot be read whole, because of {rows.truncated}")
        return rows.items

    async def tables_of(self, plan: ExecutionPlan) -> StatementInfo:
        """Each with its schema. It is partial where one has none, or a routine may reach others."""
        names, fingerprint = self._names, self.fingerprint
        if not (names and fingerprint and names.fingerprint == fingerprint and monotonic() < names.until):
            try:
                names = self._names = _SchemaNames(await self.objects(), fingerprint)
            except ToolError:
                tables = plan.analysis.tables
                return StatementInfo.of(tables.reads, tables.writes, partial=True)
        return names.tables_of(plan)

    def shows_sessions(self, plan: ExecutionPlan) -> str | None:
        """What the statement names that shows the SQL or values of other sessions."""
        return None

    def shows_passwords(self, plan: ExecutionPlan) -> str | None:
        """What the statement names that holds passwords or their hashes."""
        return None

    def rest(self) -> None:
        self._pool.close_uncalled()

    async def close(self) -> None:
        self._pool.close()
        await asyncio.gather(*self._stopping, return_exceptions=True)

    def _start_stopping(self, stop: Coroutine[None, None, None]) -> asyncio.Task[None]:
        """Ends a query that nobody waits for, in a task that outlives the call."""
        task = asyncio.create_task(stop)
        self._stopping.add(task)
        task.add_done_callback(self._stopping.discard)
        return task


def run_query(database: Database, plan: ExecutionPlan, values: Sequence[Any], call: Call) -> Awaitable[Rows]:
    if call.write.refusal:
        if plan.writes:
            raise call.write.refusal
        plan = msgspec.structs.replace(plan, mode=Mode.READ_ONLY, limits=None)
    if call.write.trial:
        plan = plan.as_dry_run()
    run = _run(database, plan, values, call)
    return _in_span(database, plan, run) if telemetry.exports_traces() else run


def run_step(
    database: Database,
    transaction: OpenTransaction,
    plan: ExecutionPlan,
    values: Sequence[Any],
    own_values: Sequence[Any],
    call: Call,
) -> Awaitable[Rows]:
    """`own_values` are those that the caller sent. An error may quote no others."""

    def execute(plan: ExecutionPlan, _: Sequence[Any], call: Call, comment: str) -> Awaitable[Rows]:
        return transaction.execute(plan, values, call, comment)

    run = _run(database, plan, own_values, call, execute)
    return _in_span(database, plan, run) if telemetry.exports_traces() else run


async def run_own_query(database: Database, plan: ExecutionPlan, values: Sequence[Any] = ()) -> Rows:
    """A read that the server makes for itself, and so has no caller."""
    return await database.execute(plan, values, own_call(Limits()))


async def query_tables(database: Database, values: Sequence[Any], call: Call) -> list[Table]:
    """The call's limits on rows and bytes are for its result, and do not apply here."""
    call = call.with_limits(replace(_SCHEMA_LIMITS, timeout=call.limits.timeout))
    return await parse_tables(await run_query(database, database.tables_query, values, call))


async def _in_span(database: Database, plan: ExecutionPlan, run: Awaitable[Rows]) -> Rows:
    with telemetry.QuerySpan(database.labels, "" if plan.caller_written else plan.sql) as span:
        try:
            rows = await run
        except QueryError as error:
            span.code = error.code
            raise
        finally:
            # Only a connection tells MariaDB from MySQL, and this query may have made the first.
            span.labels = database.labels
        span.rows = len(rows.items)
        return rows


async def _run(
    database: Database,
    plan: ExecutionPlan,
    values: Sequence[Any],
    call: Call,
    execute: _Execute | None = None,
) -> Rows:
    comment = ""
    if database.sql_commenter:
        comment = comment_for(database.labels.system, call, telemetry.trace_carrier().get("traceparent"))
    if plan.caller_written and call.audit.statement:
        call.audit.statement_info = await database.tables_of(plan)
    began, failure = perf_counter(), ("", "")
    try:
        if call.limits.max_cost and plan.caller_written:
            await _check_cost(database, plan, values, call, call.limits.max_cost)
        rows = await (execute or database.execute)(plan, values, call, comment)
        if rows.affected == 0:
            rows.changed_nothing = plan.analysis.kind is Kind.ROW_WRITE
        return rows
    except BaseException as error:
        if isinstance(error, QueryError):
            error.show_own_values(plan.sql, values)
        failure = error.code if isinstance(error, QueryError) else "", type(error).__name__
        raise
    finally:
        QUERY_DURATION.observe(perf_counter() - began, database.labels + failure)
        if plan.writes and (plan.analysis.several or plan.analysis.kind in (Kind.OTHER, Kind.CALL)):
            database.forget()  # It may have changed the schema, which the fingerprint shows only later.


async def _check_cost(
    database: Database, plan: ExecutionPlan, values: Sequence[Any], call: Call, most: int
) -> None:
    planner = database.dialect.planner
    if not (planner and needs_estimate(plan, database.dialect)):
        return
    # MySQL explains no write in a read-only session.
    mode = Mode.READ_ONLY if plan.read_only else Mode.READ
    limits = replace(_SCHEMA_LIMITS, timeout=call.limits.timeout)

    async def check(statement: str, values: Sequence[Any]) -> None:
        sql = planner.explain + statement
        analysis = database.dialect.analyze(sql, tables=False)
        explain = ExecutionPlan(sql, analysis, mode, caller_written=True, is_estimate=True)
        own = msgspec.structs.replace(call, limits=limits, write=Write())
        rows = await database.execute(explain, values, own)
        if rows.truncated:
            raise ToolError("the query was not run: maxCost is set, and its plan is too large to be read")
        estimate = planner.read(list(map(msgspec.json.decode, rows.items)))
        check_estimate(estimate, most, hides_figures=database.filters_rows)

    for subquery in one_row_subqueries(plan.sql, database.dialect) if planner.runs_subqueries else ():
        if not database.dialect.analyze(subquery, tables=False).placeholders:
            with suppress(QueryError):  # It may need the query around it.
                await check(subquery, ())
    await check(plan.sql, values)


def comment_for(system: str, call: Call, traceparent: str | None) -> str:
    """The sqlcommenter prefix, which ties a line in a database's log to its caller, tool and trace."""
    tags = {
        "caller": call.audit.caller[:_LONGEST_CALLER],
        "db.system.name": system,
        "server": f"toolbox-mcp/{__version__}",
        "tool.name": call.name,
        "traceparent": traceparent,
    }
    # Values are percent-encoded, so none can end the comment.
    encoded = {key: quote(value, safe="", errors="replace") for key, value in tags.items() if value}
    pairs = ",".join(f"{key}='{value}'" for key, value in encoded.items())
    return f"/*{pairs}*/ "
