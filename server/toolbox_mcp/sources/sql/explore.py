"""The `-search-schema` and `-query` tool types, whose every answer suits a model's context."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

import msgspec

from toolbox_mcp.budget import NO_ROOM
from toolbox_mcp.plugin import (
    BuildContext,
    Call,
    Content,
    Limits,
    Parameter,
    Rows,
    Tool,
    ToolConfig,
    ToolError,
)
from toolbox_mcp.plugin.call import AuditDetails, LimitsConfig
from toolbox_mcp.sources.sql.config import SqlSourceConfig
from toolbox_mcp.sources.sql.database import Database
from toolbox_mcp.sources.sql.dialect import Dialect
from toolbox_mcp.sources.sql.errors import QueryError
from toolbox_mcp.sources.sql.lexer import tokenize
from toolbox_mcp.sources.sql.privacy import run_callers_sql
from toolbox_mcp.sources.sql.schema_search import current_tables, nearest
from toolbox_mcp.sources.sql.schema_text import MOST_TOKENS, SchemaText, token_bound
from toolbox_mcp.sources.sql.tools import analyze_for_call, plan_for_caller, refuse_forgeable

_MOST_ROWS = 200
_MOST_READ_BYTES = 512 * 1024
_MOST_MEASURING_SECONDS = 5.0
_MOST_ERROR_CHARACTERS = 3000
_MOST_SCANNED_CHARACTERS = 4096
_ADVICE = (
    "For the rest, page with ORDER BY, LIMIT and OFFSET; or filter, aggregate, "
    "or select fewer columns or parts of long values."
)
_UNREAD_ROW_ADVICE = (
    "Not even the first row fits, so paging will not help. Select fewer columns, or find the long one "
    "with length(column) and read it in parts, as substr(column, 1, 4000)."
)


async def _text_for(database: Database) -> SchemaText:
    return SchemaText(database.dialect, await database.reserved_words())


def build_search(config: ToolConfig, _context: BuildContext) -> Tool:
    own = config.limits or LimitsConfig()

    async def run(database: Database, call: Call) -> Content:
        index = await current_tables(database, call)
        text = await _text_for(database)
        room = call.limits.max_bytes * 2 // 3  # That limit counts the text as JSON, with its escapes.
        room = room if own.max_bytes else min(room, MOST_TOKENS)
        if not index.tables:
            return Content.text("-- There is no table that you may read.")
        if not (query := (call.arguments["query"] or "").strip()):
            return Content.text(text.overview(index.by_importance(), room))
        found = await index.search(query, call.arguments["limit"], call.search_model)
        if found:
            return Content.text(text.matches(found, room, query.casefold().split()[:32]))
        hint = await _table_hint(text, database, call, query)
        return Content.text(f"-- Nothing matches. Try other words, or no query for an overview.{hint}")

    parameters = (
        Parameter(name="query", type="string", required=False, description="Words or a table's name."),
        Parameter(name="limit", type="integer", default=10, min_value=1, description="Most matches."),
    )
    description = "Find tables and views, with their columns and keys. Without a query, gives an overview."
    return Tool(run, parameters, read_only=True, description=description)


def build_query(dialect: Dialect, config: ToolConfig, context: BuildContext) -> Tool:
    refuse_forgeable(context.source)
    source = context.source.model_copy(update={"read_only": True})
    own = config.limits or LimitsConfig()

    @lru_cache(maxsize=8)
    def lowered(limits: Limits) -> Limits:
        """The tool's own limits replace these defaults. A source's can only lower them."""
        return replace(
            limits,
            max_rows=limits.max_rows if own.max_rows else min(limits.max_rows, _MOST_ROWS),
            max_bytes=limits.max_bytes if own.max_bytes else min(limits.max_bytes, _MOST_READ_BYTES),
        )

    async def run(database: Database, call: Call) -> Rows:
        sql, limits = call.arguments["sql"], lowered(call.limits)
        analysis = await analyze_for_call(sql, dialect, call)
        try:
            plan = plan_for_caller(sql, analysis, source)
            rows = await run_callers_sql(database, plan, (), call.with_limits(limits), explores=True)
        except ToolError as error:
            message = _shortened(str(error)).replace("the source is read-only", "this tool is read-only", 1)
            if isinstance(error, QueryError):
                message = database.guesses.sub("", message) if database.guesses else message
                with suppress(ToolError):
                    message += await _hint(dialect, database, call, message)
            error.args = (message,)
            raise
        shown = rows if own.max_bytes else _within_tokens(rows, as_table=config.result_format == "table")
        if shown.items or shown.truncated in (None, NO_ROOM):
            shown.advice = _ADVICE
        elif rows.items:
            values = msgspec.json.decode(rows.items[0], type=dict[str, msgspec.Raw])
            longest = max(values, key=lambda column: len(values[column]))
            shown.advice = await _long_row_advice(database, longest)
        elif measured := await _longest_column(database, source, sql, rows.columns, call):
            shown.advice = await _long_row_advice(database, measured)
        else:
            shown.advice = _UNREAD_ROW_ADVICE
        return shown

    sql = Parameter(name="sql", type="string", description="One statement.")
    return Tool(run, (sql,), read_only=True, description=f"Run a read-only {dialect.title} query.")


def _within_tokens(rows: Rows, *, as_table: bool) -> Rows:
    keys = b'"%b":' % '":"'.join(rows.columns).encode()
    if len(keys) + sum(map(len, rows.items)) + len(rows.items) <= MOST_TOKENS:
        return rows  # It would fit at a token for each byte.
    names = token_bound(keys)
    room = MOST_TOKENS - names
    if room < 0:
        raise ToolError("the result has too many columns, or their names are too long; select fewer")
    for count, item in enumerate(rows.items):
        # What is this long cannot fit, even if it is all digits.
        room -= token_bound(item[: 6 * MOST_TOKENS]) + 1 - (names if as_table else 0)
        if room < 0:
            return msgspec.structs.replace(
                rows, items=rows.items[:count], truncated="the limit on a result's size"
            )
    return rows


async def _longest_column(
    database: Database, source: SqlSourceConfig, sql: str, columns: Sequence[str], call: Call
) -> str | None:
    """Has the database measure a result that was too large to read. None if it cannot do that in time."""
    if len(columns) < 2:
        return next(iter(columns), None)
    if len(sql) > _MOST_SCANNED_CHARACTERS:
        return None
    dialect, names = database.dialect, [f"c{number}" for number in range(len(columns))]
    lengths = ", ".join(f"max(length({dialect.as_text.format(name)})) AS {name}" for name in names)
    # The audit record is about the caller's own statement.
    call = msgspec.structs.replace(call, audit=AuditDetails(caller=call.audit.caller))
    with suppress(ToolError, TimeoutError):
        # MariaDB keeps no order in a subquery's rows, so under the caller's own limit all are measured.
        limit = "" if {"LIMIT", "FETCH"} & set(tokenize(sql, dialect.syntax).words) else "LIMIT 1"
        query = f"{sql.rstrip().removesuffix(';')}\n{limit}"
        query = f"WITH too_long ({', '.join(names)}) AS ({query}) SELECT {lengths} FROM too_long"
        plan = plan_for_caller(query, await analyze_for_call(query, dialect, call), source)
        async with asyncio.timeout(_MOST_MEASURING_SECONDS):
            measured = await run_callers_sql(database, plan, (), call, explores=True)
        for row in measured.items:
            sizes = [size or 0 for size in msgspec.json.decode(row).values()]
            return columns[sizes.index(max(sizes))]
    return None


async def _long_row_advice(database: Database, column: str) -> str:
    name = (await _text_for(database)).name(column)[:200]
    text = database.dialect.as_text.format(name)
    return (
        f"Not even the first row fits, and the longest column is {name}. Leave that out, or read it as "
        f"text in parts: substr({text}, 1, 4000), then substr({text}, 4001, 4000), and so on."
    )


def _shortened(message: str) -> str:
    if len(message) <= _MOST_ERROR_CHARACTERS:
        return message
    # Between words, since part of a value could not be recognised and masked later.
    return message[:_MOST_ERROR_CHARACTERS].rpartition(" ")[0] + " ..."


async def _hint(dialect: Dialect, database: Database, call: Call, message: str) -> str:
    if "you may read only" in message:
        return ""
    text = await _text_for(database)
    if found := database.unknown_table.search(message):
        hint = await _table_hint(text, database, call, _last_name(found[found.lastindex or 0]))
        return hint or "\nHINT: no table that you may read has a name like it; search the schema"
    if not (found := database.unknown_column.search(message)):
        return ""
    sql = call.arguments["sql"][:_MOST_SCANNED_CHARACTERS]
    named = {table.name.casefold() for table in dialect.analyze(sql).tables.reads}
    tables = [each for each in (await current_tables(database, call)).tables if each.name.casefold() in named]
    columns = [(table, column.name) for table in tables for column in table.columns]
    near = await nearest(_last_name(found[found.lastindex or 0]), (name for _, name in columns))
    # Where none is near, the first few still show how columns are named.
    shown = [each for name in near for each in columns if each[1] == name][:6] or columns[:12]
    names = ", ".join(f"{text.name(table.name)}.{text.name(name)}"[:200] for table, name in shown)
    return f"\nHINT: {'the nearest' if near else 'some'} columns that you may read: {names}" if shown else ""


async def _table_hint(text: SchemaText, database: Database, call: Call, wanted: str) -> str:
    tables = (await current_tables(database, call)).tables
    near = await nearest(wanted, (table.name for table in tables))
    names = [
        text.table_name(each.schema, name)[:200] for name in near for each in tables if each.name == name
    ]
    return f"\nHINT: the nearest tables that you may read: {', '.join(names[:6])}" if names else ""


def _last_name(qualified: str) -> str:
    return qualified.rpartition(".")[2].strip("\"'`")
