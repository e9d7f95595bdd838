"""A resource that describes a SQL source's tables as they are now."""

from collections.abc import Iterator
from functools import partial

import msgspec

from toolbox_mcp.plugin import BuildContext, Call, ConfigError, Resource, ResourceConfig, RowCollector
from toolbox_mcp.search.turns import map_in_turns
from toolbox_mcp.sources.registry import native_names
from toolbox_mcp.sources.sql.database import Database
from toolbox_mcp.sources.sql.schema import Table

_SOURCE_TYPES = native_names(lambda each: each.schema)


class SchemaResourceConfig(ResourceConfig):
    """The tables and columns of a SQL source, read when a client asks."""


class _Column(msgspec.Struct, omit_defaults=True):
    name: str
    type: str
    nullable: bool
    comment: str | None = None
    labels: tuple[str, ...] | None = None


def build_schema(config: SchemaResourceConfig, context: BuildContext) -> Resource:
    if context.source is None or context.source.type not in _SOURCE_TYPES:
        raise ConfigError(f"must name a source of one of these types: {', '.join(_SOURCE_TYPES)}", "source")
    if config.uri_template:
        raise ConfigError("a schema resource has one address; use uri", "uriTemplate")
    return Resource(_read, mime_type="application/json")


async def _read(database: Database, call: Call) -> str:
    collector = RowCollector(call.limits)
    tables = await database.read_tables(call, count_rows=False)
    for item in await map_in_turns(partial(_describe, database.implied_schema), tables):
        if not (collector.add(item) or await collector.add_when_free(item)):
            break
    document: dict[str, object] = {"tables": [msgspec.Raw(item) for item in collector.rows.items]}
    if collector.rows.truncated:
        document["truncated"] = f"cut at {collector.rows.truncated}"
    return msgspec.json.encode(document).decode()


def _describe(implied_schema: str, table: Table) -> bytes:
    columns = [_Column(it.name, it.type, it.nullable, it.comment, it.labels) for it in table.columns]
    described = {
        "schema_name": table.schema or implied_schema,
        "table_name": table.name,
        "kind": table.kind,
        "comment": table.comment,
        "columns": columns,
        "keys": list(_keys(table)),
    }
    return msgspec.json.encode(described)


def _keys(table: Table) -> Iterator[str]:
    if table.primary_key:
        yield f"PRIMARY KEY ({', '.join(table.primary_key)})"
    for columns in table.unique:
        yield f"UNIQUE ({', '.join(columns)})"
    for key in table.foreign_keys:
        target = key.table if key.schema == table.schema else f"{key.schema}.{key.table}"
        yield f"FOREIGN KEY ({', '.join(key.columns)}) REFERENCES {target}({', '.join(key.references)})"
