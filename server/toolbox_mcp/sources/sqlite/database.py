"""An open SQLite source. Its statements run in `connection.py`, in a worker process."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

from toolbox_mcp.plugin import Call, Rows, SourceContext, SourceType
from toolbox_mcp.plugin.footprint import Footprint
from toolbox_mcp.sources.sql.database import Query, terms_of
from toolbox_mcp.sources.sql.embedded import EmbeddedDatabase, Engine, data_roots, database_path
from toolbox_mcp.sources.sql.explore import explore_tool_types
from toolbox_mcp.sources.sql.queries import run_query
from toolbox_mcp.sources.sql.rollback import Terms
from toolbox_mcp.sources.sql.row_format import bindable
from toolbox_mcp.sources.sql.schema import Table
from toolbox_mcp.sources.sql.schema_text import SchemaText
from toolbox_mcp.sources.sql.tools import sql_tool_types
from toolbox_mcp.sources.sqlite.config import Location, SqliteConfig, check_location
from toolbox_mcp.sources.sqlite.introspection import read_counted_tables
from toolbox_mcp.sources.sqlite.script import DIALECT, Script, inspect

_SCHEMA = Path(__file__).with_name("schema.sql").read_text("utf-8")
# One process serves every source. It has SQLite's own heap, and room to turn rows into JSON.
_ENGINE = Engine("toolbox_mcp.sources.sqlite.connection", 224 << 20, repeat_mark=":")


class SqliteDatabase(EmbeddedDatabase):
    def __init__(self, config: SqliteConfig, context: SourceContext) -> None:
        location, sandbox = Location.of(config), context.sandbox
        scratch = None
        if location.path:
            path = database_path(location.path, sandbox)
        else:
            # A database in the worker's memory would be lost when a statement there has to be killed.
            scratch = tempfile.mkdtemp(prefix="toolbox-sqlite-")
            path = Path(scratch, "memory.db")
            path.touch()
        settings = {
            "path": str(path),
            "roots": None if scratch else data_roots(sandbox),
            "options": f"mode={location.mode}&immutable={location.immutable:d}",
            "pragmas": location.pragmas,
            "read_only": config.read_only,
            "confined": sandbox.confined,
            "transient": bool(scratch),
        }
        super().__init__(config, _ENGINE, settings, scratch)

    async def execute(self, query: Query, values: Sequence[Any], call: Call, comment: str = "") -> Rows:
        bound = list(map(bindable, values))
        terms = terms_of(query, call)
        return await self.request(
            "execute",
            _steps(query),
            bound,
            terms,
            query.read_only,
            query.caller_written,
            limits=call.limits,
            write=call.write,
        )

    async def verify(self, query: Query) -> Footprint:
        return await self.footprint(DIALECT.tables(query.sql), _steps(query))

    async def verify_terms(self, query: Query, terms: Terms) -> None:
        """A statement's first word tells all: no function or WITH can write."""

    async def read_tables(self, call: Call) -> list[Table]:
        return await read_counted_tables(self, call)

    async def describe_schema(self, call: Call) -> Rows:
        return await run_query(self, Query(_SCHEMA, inspect(_SCHEMA), read_only=True), (), call)


def _steps(query: Query) -> list[tuple[str, str, int]]:
    return [(step.sql, step.keyword, step.placeholders) for step in cast(Script, query.statement).steps]


SOURCE = SourceType(
    SqliteConfig,
    SqliteDatabase,
    tools=sql_tool_types("sqlite", DIALECT) | explore_tool_types("sqlite", "SQLite", DIALECT, SchemaText()),
    validate=check_location,
    enforces_read_only=True,
)
