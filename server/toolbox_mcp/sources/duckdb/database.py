"""A DuckDB source: its fields, and the open database. Its statements run in `driver.py`, in a worker."""

import os
import re
from dataclasses import replace
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import Field

from toolbox_mcp.plugin import (
    BuildContext,
    ConfigError,
    Sandbox,
    SourceContext,
    SourceError,
    SourceType,
    Text,
    Tool,
    ToolType,
)
from toolbox_mcp.plugin.call import StatementInfo
from toolbox_mcp.plugin.model import ByteSize
from toolbox_mcp.secrets import is_private_file
from toolbox_mcp.sources.duckdb.dialect import DIALECT
from toolbox_mcp.sources.sql.config import SqlSourceConfig, SqlToolConfig
from toolbox_mcp.sources.sql.embedded import EmbeddedDatabase, Engine, Scratch, data_roots, database_path
from toolbox_mcp.sources.sql.errors import ANY_VALUE
from toolbox_mcp.sources.sql.plan import ExecutionPlan, own_read
from toolbox_mcp.sources.sql.row_format import bindable
from toolbox_mcp.sources.sql.tool_types import refuse_max_cost, sql_tool_types

_MISSING = (
    "DuckDB is not installed; install toolbox-operator[duckdb], or use an image built with VARIANT=duckdb"
)
_FILE = re.compile(r"/|\.(parquet|[ct]sv|(nd)?jsonl?|gz|zst)$", re.IGNORECASE)
_OBJECTS = """
SELECT schema_name, name, kind, schema_name = current_schema() AS visible FROM (
    SELECT schema_name, table_name AS name, 'table' AS kind FROM duckdb_tables()
    UNION ALL SELECT schema_name, view_name, 'view' FROM duckdb_views() WHERE NOT internal
    UNION ALL SELECT schema_name, function_name, 'routine' FROM duckdb_functions() WHERE NOT internal
)
"""
_DEFINITIONS = """
SELECT 'view' AS kind, sql AS definition FROM duckdb_views() WHERE view_name = $1
UNION ALL SELECT 'routine', macro_definition FROM duckdb_functions() WHERE function_name = $1 AND NOT internal
"""
_MOST_FILES_EXAMINED = 10_000


class DuckdbConfig(SqlSourceConfig):
    """A DuckDB database, and the Parquet and CSV files beside it."""

    database: Text = Field(min_length=1, description="The database's file, or :memory:.")
    allowed_directories: tuple[Text, ...] = Field(
        (), description="The only folders whose files SQL may read. Default none."
    )
    memory_limit: ByteSize = Field(128 << 20, description="Most memory for all its queries together.")
    threads: int = Field(2, ge=1, le=256, description="How many threads one query may use.")


def _validate(config: DuckdbConfig, context: BuildContext) -> None:
    refuse_max_cost(config, DIALECT)
    if config.journal:
        raise ConfigError("only PostgreSQL, MySQL and SQLite can have a journal; remove it", "journal")
    # The operator judges for a pod whose image may differ from its own.
    if not context.sandbox.confined and not find_spec("duckdb"):
        raise ConfigError(_MISSING, "type")
    if config.database != ":memory:":
        if config.database.startswith((":", "md:")) or "://" in config.database:
            raise ConfigError("must be a local file's path, or :memory:", "database")
        context.sandbox.resolve(config.database, "database")
    for index, folder in enumerate(config.allowed_directories):
        context.sandbox.resolve(folder, "allowedDirectories", index)
        real = database_path(folder, context.sandbox).resolve()
        if not context.sandbox.confined and (private := _private_in(real, context.sandbox)):
            advice = "put the data in a folder of its own, and list that"
            raise ConfigError(f"SQL could read {private} in {folder}; {advice}", "allowedDirectories", index)
    if config.memory_limit < 32 << 20:
        raise ConfigError("must be at least 32MiB", "memoryLimit")


def _private_in(folder: Path, sandbox: Sandbox) -> str | None:
    """DuckDB allows a folder whole, or not at all."""
    if sandbox.folder.resolve().is_relative_to(folder):
        return "the configuration"
    if any(folder.is_relative_to(each) for each in ("/proc", "/sys")) or folder == Path("/dev"):
        return "the server's environment and memory"
    for path in islice(folder.rglob("*"), _MOST_FILES_EXAMINED):
        is_yaml = path.suffix in (".yaml", ".yml") and path.is_file() and os.access(path, os.R_OK)
        if is_private_file(path, path.read_text("utf-8", "replace") if is_yaml else ""):
            return str(path.relative_to(folder))
    return None


class DuckdbDatabase(EmbeddedDatabase):
    dialect = DIALECT
    objects_query = _OBJECTS
    definitions_query = _DEFINITIONS
    reads_files = True
    tables_query = own_read(Path(__file__).with_name("tables.sql").read_text("utf-8"))
    unknown_table = re.compile("Table with name (.+?) does not exist")
    unknown_column = re.compile(
        'Referenced column "(.+?)" (?:was )?not found|does not have a column named "(.+?)"'
    )
    repeat_mark = "_"
    drift = re.compile("(Catalog|Binder)Exception ")
    busy = "OutOfMemory"
    about_data = re.compile("(Conversion|Out of Range|Invalid( Input)?|Constraint|Not implemented) Error: ")
    # What follows "constraint failed" is the schema's, and a key is shown as "column: value".
    stored_value = re.compile(
        r'constraint failed.*|violation: duplicate key |(?<=key )"\w+:'
        rf'|(?P<value>(?<=: ).*(?=" (?:violates|does not exist|is still referenced))|{ANY_VALUE})',
        re.DOTALL,
    )

    def __init__(self, config: DuckdbConfig, context: SourceContext) -> None:
        if not find_spec("duckdb"):
            raise SourceError(_MISSING)
        sandbox, scratch = context.sandbox, Scratch.acquire(config, context)
        # A database in the worker's memory would be lost when a statement there has to be killed.
        transient = config.database == ":memory:"
        folders = [str(database_path(each, sandbox)) for each in config.allowed_directories]
        settings = {
            "path": f"{scratch.path}/memory.duckdb"
            if transient
            else str(database_path(config.database, sandbox)),
            "transient": transient,
            "may_create": not (transient or config.read_only),
            "roots": data_roots(sandbox),
            "folders": folders,
            "start": str(database_path(".", sandbox)),
            "spill": f"{scratch.path}/spill",
            "read_only": config.read_only,
            "memory": config.memory_limit,
            "threads": config.threads,
        }
        # DuckDB's own limit leaves out single values, results and its threads' stacks.
        memory = config.memory_limit * 3 // 2 + ((64 + 8 * config.threads) << 20)
        engine = Engine("toolbox_mcp.sources.duckdb.driver", memory, _bindable)
        super().__init__(config, engine, settings, scratch)
        self.opens_files = bool(folders)

    async def verify(self, plan: ExecutionPlan) -> StatementInfo:
        found = await super().verify(plan)
        return replace(found, reads_files=any(map(_FILE.search, found.reads)))


def _bindable(value: Any) -> Any:
    """An array is a list. A map is JSON text, since DuckDB would guess a struct's or a map's type for it."""
    return list(map(_bindable, value)) if isinstance(value, list | tuple) else bindable(value)


def _build_sql(config: SqlToolConfig, context: BuildContext) -> Tool:
    """Looks for files outside the folders, so that `validate` gives the edit, and not only the first call."""
    tool = _TOOLS["duckdb-sql"].build(config, context)
    if not context.source.allowed_directories:
        # By the name alone, since main.csv may be a table.
        names = sorted(each.name for each in DIALECT.analyze(config.statement).tables.reads)
        for file in filter(_FILE.search, names):
            advice = "list its folder under the source's allowedDirectories"
            raise ConfigError(f"the statement reads {file}; {advice}", "statement")
    return tool


_TOOLS = sql_tool_types(DIALECT)
SOURCE = SourceType(
    DuckdbConfig,
    DuckdbDatabase,
    tools=_TOOLS | {"duckdb-sql": ToolType(SqlToolConfig, _build_sql)},
    validate=_validate,
    enforces_read_only=True,
)
