"""A SQLite source: its fields, and the open database. Its statements run in `driver.py`, in a worker."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote

import msgspec
from pydantic import Field

from toolbox_mcp.plugin import BuildContext, Call, ConfigError, Limits, Rows, SourceContext, SourceType, Text
from toolbox_mcp.search.turns import map_in_turns
from toolbox_mcp.sources.sql.config import SqlSourceConfig
from toolbox_mcp.sources.sql.database import query_tables, run_query
from toolbox_mcp.sources.sql.embedded import EmbeddedDatabase, Engine, Scratch, data_roots, database_path
from toolbox_mcp.sources.sql.errors import ANY_VALUE, QueryError
from toolbox_mcp.sources.sql.plan import ExecutionPlan, own_read
from toolbox_mcp.sources.sql.row_format import bindable
from toolbox_mcp.sources.sql.schema import Table
from toolbox_mcp.sources.sql.tool_types import refuse_max_cost, sql_tool_types
from toolbox_mcp.sources.sqlite.dialect import DIALECT

_OPTIONS = {
    "mode": "ro|rw|rwc|memory",
    "immutable": "[01]",
    "cache": "shared|private",
    "_pragma": r"(busy_timeout|foreign_keys|journal_mode|recursive_triggers|synchronous)(\(\w+\)|=\w+)",
}
_MAYBE_A_STRING = re.compile(r'no such column: (".*") - should this be a string', re.DOTALL)
_ANALYZED = "SELECT tbl AS name, max(CAST(stat AS INTEGER)) AS n FROM sqlite_stat1 GROUP BY tbl"
# SQLite gives up on opening views at the first that is broken.
_UNOPENED = "SELECT name, 0 AS n FROM pragma_table_list WHERE schema = 'main' AND NOT ncol"
_COLUMN_COUNT = "SELECT ?1 AS name, count(*) AS n FROM pragma_table_xinfo(?1)"
_MOST_COUNTED_TABLES = 200
_MOST_COUNTED_ROWS = 20_000
_TABLES = Path(__file__).with_name("tables.sql").read_text("utf-8")


def _bindable(value: Any) -> Any:
    """SQLite's only fraction is a 64-bit float."""
    return float(value) if type(value) is Decimal else bindable(value)


# One process serves every source. It has SQLite's own heap, and room to turn rows into JSON.
_ENGINE = Engine("toolbox_mcp.sources.sqlite.driver", 224 << 20, _bindable)
_OBJECTS = """
SELECT 'main' AS schema_name, name, type AS kind, 1 AS visible FROM sqlite_master
WHERE type IN ('table', 'view')
UNION ALL VALUES ('main', 'sqlite_master', 'table', 1), ('main', 'sqlite_schema', 'table', 1)
"""
_DEFINITIONS = "SELECT type AS kind, sql AS definition FROM sqlite_master WHERE type = 'view' AND name = ?"


class SqliteConfig(SqlSourceConfig):
    """A SQLite database."""

    database: Text = Field(min_length=1, description="The database's file, or :memory:.")


@dataclass(frozen=True, slots=True)
class Location:
    """What `database` says."""

    path: str | None
    """None for a database in memory."""
    mode: str
    immutable: bool
    pragmas: tuple[str, ...]

    @classmethod
    def of(cls, config: SqliteConfig) -> "Location":
        path, _, query = config.database.partition("?")
        if path.startswith("file:"):
            path = unquote(path.removeprefix("file:").removeprefix("//"))
        options = parse_qsl(query, keep_blank_values=True)
        for name, value in options:
            if name not in _OPTIONS:
                raise ConfigError(f"{name} is no known option; use {', '.join(_OPTIONS)}", "database")
            if not re.fullmatch(_OPTIONS[name], value):
                raise ConfigError(f"the option {name} must match {_OPTIONS[name]}", "database")
        mode = dict(options).get("mode", "rwc")
        return cls(
            path=None if path in ("", ":memory:") or mode == "memory" else path,
            mode="ro" if config.read_only else mode.replace("memory", "rwc"),
            immutable=("immutable", "1") in options,
            pragmas=tuple(value for name, value in options if name == "_pragma"),
        )


def _validate(config: SqliteConfig, context: BuildContext) -> None:
    refuse_max_cost(config, DIALECT)
    if path := Location.of(config).path:
        context.sandbox.resolve(path, "database")


class SqliteDatabase(EmbeddedDatabase):
    dialect = DIALECT
    objects_query = _OBJECTS
    definitions_query = _DEFINITIONS
    tables_query = own_read(_TABLES, DIALECT.analyze(_TABLES))
    implied_schema = "main"
    unknown_table = re.compile(r"no such table: (.+?) \(SQLITE")
    unknown_column = re.compile(r'no such column: "?(.+?)"?(?: - | \(SQLITE)')
    repeat_mark = ":"
    drift = re.compile("SQLITE_ERROR .*(no such|has no column)")
    busy = "SQLITE_BUSY"
    about_data = re.compile("bad JSON path|JSON path error|fts5: |unknown (database|special)|parse error in")
    stored_value = re.compile(f"(?P<value>{ANY_VALUE})", re.DOTALL)

    def __init__(self, config: SqliteConfig, context: SourceContext) -> None:
        location, sandbox = Location.of(config), context.sandbox
        scratch = None
        if location.path:
            path = database_path(location.path, sandbox)
        else:
            # A database in the worker's memory would be lost when a statement there has to be killed.
            scratch = Scratch.acquire(config, context)
            path = Path(scratch.path, "memory.db")
            path.touch()
        settings = {
            "path": str(path),
            "roots": None if scratch else data_roots(sandbox),
            "options": f"mode={location.mode}&immutable={location.immutable:d}",
            "may_create": location.mode == "rwc",
            "pragmas": location.pragmas,
            "read_only": config.read_only,
            "confined": sandbox.confined,
            "transient": bool(scratch),
        }
        super().__init__(config, _ENGINE, settings, scratch)

    async def execute(
        self, plan: ExecutionPlan, values: Sequence[Any], call: Call, comment: str = ""
    ) -> Rows:
        """Many callers write name = "Ann". In a fixed statement it may be a column that has been renamed."""
        try:
            return await super().execute(plan, values, call, comment)
        except QueryError as error:
            found = _MAYBE_A_STRING.search(str(error))
            if not (found and plan.caller_written and plan.analysis.quotes_strings):
                raise
        steps = tuple(step._replace(unambiguous=step.sql) for step in plan.analysis.steps)
        lenient = msgspec.structs.replace(plan, analysis=msgspec.structs.replace(plan.analysis, steps=steps))
        rows = await super().execute(lenient, values, call, comment)
        rows.warnings = [f"{found[1]} matches no column, so it was read as a string; use single quotes"]
        return rows

    async def read_tables(self, call: Call, *, count_rows: bool = True) -> list[Table]:
        unopened = await self._counts(_UNOPENED, call)
        broken = [name for name in unopened if not await self._counts(_COLUMN_COUNT, call, name)]
        tables = await query_tables(self, [broken], call)
        if not count_rows:
            return tables
        # SQLite keeps row counts only after ANALYZE, so small tables are counted.
        counts = await self._counts(_ANALYZED, call)
        if 0 < len(names := [each.name for each in tables if each.kind == "table"]) <= _MOST_COUNTED_TABLES:
            counted = await self._counts(" UNION ALL ".join(map(_counting, names)), call)
            counts |= {name: rows for name, rows in counted.items() if rows < _MOST_COUNTED_ROWS}
        return await map_in_turns(lambda it: msgspec.structs.replace(it, rows=counts.get(it.name)), tables)

    async def _counts(self, sql: str, call: Call, *values: str) -> dict[str, int]:
        """Empty if the query names something that is missing."""
        try:
            rows = await run_query(
                self, own_read(sql, DIALECT.analyze(sql)), values, call.with_limits(Limits())
            )
        except QueryError as error:
            if error.code.startswith("SQLITE_ERROR"):
                return {}
            raise
        return {str(row["name"]): row["n"] for row in await map_in_turns(msgspec.json.decode, rows.items)}


def _counting(name: str) -> str:
    rows = f"SELECT 1 FROM {DIALECT.quote(name)} LIMIT {_MOST_COUNTED_ROWS}"
    return f"SELECT {DIALECT.literal(name)} AS name, count(*) AS n FROM ({rows})"


SOURCE = SourceType(
    SqliteConfig,
    SqliteDatabase,
    tools=sql_tool_types(DIALECT),
    validate=_validate,
    enforces_read_only=True,
)
