"""The tables of a SQLite file. It keeps row counts only after ANALYZE, so small tables are counted."""

from dataclasses import replace
from pathlib import Path

import msgspec

from toolbox_mcp.plugin import Call, Limits
from toolbox_mcp.search.turns import map_in_turns
from toolbox_mcp.sources.sql.database import Database, Query
from toolbox_mcp.sources.sql.errors import QueryError
from toolbox_mcp.sources.sql.queries import run_query
from toolbox_mcp.sources.sql.schema import Table, read_tables, readable_query
from toolbox_mcp.sources.sqlite.script import inspect

_ANALYZED = "SELECT tbl AS name, max(CAST(stat AS INTEGER)) AS n FROM sqlite_stat1 GROUP BY tbl"
# SQLite gives up on opening views at the first that is broken.
_UNOPENED = "SELECT name, 0 AS n FROM pragma_table_list WHERE schema = 'main' AND NOT ncol"
_COLUMN_COUNT = "SELECT ?1 AS name, count(*) AS n FROM pragma_table_xinfo(?1)"
_MOST_COUNTED_TABLES = 200
_MOST_COUNTED_ROWS = 20_000


async def read_counted_tables(database: Database, call: Call) -> list[Table]:
    unopened = await _counts(database, _UNOPENED, call)
    broken = [name for name in unopened if not await _counts(database, _COLUMN_COUNT, call, name)]
    tables = await read_tables(database, _query(readable_query(Path(__file__).parent).sql), call, broken)
    counts = await _counts(database, _ANALYZED, call)
    if 0 < len(names := [each.name for each in tables if each.kind == "table"]) <= _MOST_COUNTED_TABLES:
        counted = await _counts(database, " UNION ALL ".join(map(_counting, names)), call)
        counts |= {name: rows for name, rows in counted.items() if rows < _MOST_COUNTED_ROWS}
    return await map_in_turns(lambda each: msgspec.structs.replace(each, rows=counts.get(each.name)), tables)


def _query(sql: str) -> Query:
    return Query(sql, inspect(sql), read_only=True)


def _counting(name: str) -> str:
    text, table = name.replace("'", "''"), name.replace('"', '""')
    rows = f'SELECT 1 FROM "{table}" LIMIT {_MOST_COUNTED_ROWS}'
    return f"SELECT '{text}' AS name, count(*) AS n FROM ({rows})"


async def _counts(database: Database, sql: str, call: Call, *values: str) -> dict[str, int]:
    """Empty if the query names something that is missing."""
    try:
        rows = await run_query(database, _query(sql), values, replace(call, limits=Limits()))
    except QueryError as error:
        if error.code.startswith("SQLITE_ERROR"):
            return {}
        raise
    return {str(row["name"]): row["n"] for row in await map_in_turns(msgspec.json.decode, rows.items)}
