"""Reads a MySQL server's tables, and what reveals what among them.

The server records no dependencies on columns, but it stores each definition with `*` spelled out. So a
definition is taken to use every column whose name occurs in it. A false match only withholds more.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from toolbox_mcp.facade.logins import MysqlWire
from toolbox_mcp.facade.sources import sql_dialect
from toolbox_operator.logins.schema import INTERNAL_TABLE, Link, Relation, Schema, is_internal_schema
from toolbox_operator.render.managed import Access, QualifiedName, TableName

DIALECT = sql_dialect("mysql")
SYSTEM_SCHEMAS = {"mysql", "information_schema"}
# These quote other sessions' statements, with the values in them.
_MONITORING_SCHEMAS = {"performance_schema", "sys"}
_OF_A_JOURNAL = (
    "AND column_name IN ('call_key', 'decided_by', 'applied_at') GROUP BY 1, 2 HAVING count(*) = 3"
)
_REMOTE_ENGINES = {"FEDERATED", "CONNECT", "SPIDER", "SPHINX", "OQGRAPH", "MRG_MYISAM"}


async def read_schema(wire: MysqlWire, access: Access, *, folds_case: bool) -> Schema:
    """Only as much as the plan needs: without exclusions or writes, the names of tables.

    Column names are in lower case, as are those of tables if the server folds them.
    """
    schema = Schema()
    if not access.named_schemas:
        return schema
    listed = SYSTEM_SCHEMAS | _MONITORING_SCHEMAS if access.exclude else access.named_schemas
    literals = ", ".join(map(DIALECT.literal, sorted(listed)))
    scope = f"{'NOT IN' if access.exclude else 'IN'} ({literals})"

    async def rows(
        view: str, fields: str, rest: str = "", key: str = "table_schema"
    ) -> list[tuple[Any, ...]]:
        found = await wire.fetch(
            f"SELECT {key}, table_name, {fields} FROM information_schema.{view} WHERE {key} {scope} {rest}"
        )
        named = [(_folded(row[:2], folds_case), *row[2:]) for row in found]
        return [row for row in named if view == "tables" or row[0] in schema.tables]

    for name, kind, engine in await rows("tables", "table_type, engine"):
        if name[0] not in SYSTEM_SCHEMAS:
            schema.tables[name] = Relation(kind == "VIEW", (engine or "").upper() in _REMOTE_ENGINES)
    for name, _ in await rows("columns", "count(*)", _OF_A_JOURNAL):
        schema.tables[name].is_journal = True
    if not (access.exclude or access.write):
        return schema
    columns = await rows("columns", "column_name, generation_expression", "ORDER BY ordinal_position")
    for name, column, _ in columns:
        known = schema.tables[name].columns
        # A column has no number that lasts. Its neighbour is the next best thing.
        known[column.lower()] = f"{QualifiedName(*name)} after {next(reversed(known), '')}"
    if not access.exclude:
        return schema

    for name, column, expression in columns:
        if expression:
            _link_generated(schema, _column(name, column), expression)
    for name, *expressions in await rows(
        "partitions", "partition_expression, subpartition_expression, partition_method"
    ):
        if expressions[2]:
            text = " ".join(filter(None, expressions[:2]))
            for column in _mentioned(schema.tables[name].columns, text) if text else ():
                schema.links.append(Link(_column(name, column), QualifiedName(*name), "is partitioned by"))
    keys = defaultdict(set)
    fields = (
        "constraint_name, column_name, referenced_table_schema, referenced_table_name, referenced_column_name"
    )
    for name, key, column, *parent, parent_column in await rows("key_column_usage", fields):
        keys[name, key].add(column.lower())
        if parent_column:
            origin = _column(_folded(parent, folds_case), parent_column)
            schema.links.append(Link(origin, _column(name, column), "is a foreign key to"))
    for (name, _), together in keys.items():
        schema.tables[name].constraints.append(together)
    for name in {write.table for write in access.write} & schema.tables.keys():
        await _read_checks(wire, name, schema.tables[name])
    if not wire.mariadb:
        # MySQL shows a column's histogram, with its values, to whoever may read any column of the table.
        for name, column in await rows("column_statistics", "column_name", key="schema_name"):
            schema.links.append(
                Link(_column(name, column), QualifiedName(*name), "has a histogram that shows")
            )
    functions = await wire.fetch(
        "SELECT routine_name FROM information_schema.routines"
        f" WHERE routine_type = 'FUNCTION' AND routine_schema {scope}"
    )
    definitions = dict(await rows("views", "view_definition"))
    for name, table in schema.tables.items():
        if table.is_view:
            table.doubt = _link_view(
                schema, name, definitions.get(name), [f for (f,) in functions], folds_case
            )
        elif is_internal_schema(name[0], access):
            table.doubt = INTERNAL_TABLE
    return schema


def _column(table: TableName, name: str) -> QualifiedName:
    return QualifiedName(*table, name.lower())


def _folded(name: Sequence[str], folds_case: bool) -> TableName:
    return (name[0].lower(), name[1].lower()) if folds_case else (name[0], name[1])


@lru_cache(maxsize=4096)
def _words(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", text.lower()))


def _mentioned(names: Iterable[str], text: str) -> list[str]:
    """By words, so that it does not matter how the server quotes."""
    return [name for name in names if _words(name) <= _words(text)]


def _link_generated(schema: Schema, column: QualifiedName, expression: str) -> None:
    table = schema.tables[column[:2]]
    used = _mentioned(table.columns, expression)
    schema.links += [Link(column._replace(name=name), column, "is generated from") for name in used]
    table.constraints.append({column.name, *used})


async def _read_checks(wire: MysqlWire, name: TableName, table: Relation) -> None:
    """Checks and keys on expressions, which the two servers list in different places, are one to a line."""
    if not table.is_view:
        [(_, definition)] = await wire.fetch(f"SHOW CREATE TABLE {DIALECT.quote(*name)}")
        lines = [line for line in definition.splitlines() if re.search(r"\b(CHECK|UNIQUE KEY) ", line)]
        table.constraints += [set(_mentioned(table.columns, line)) for line in lines]


def _link_view(
    schema: Schema, view: TableName, definition: str | None, functions: list[str], folds_case: bool
) -> str:
    """Returns why the view cannot be cleared, if it cannot."""
    if not definition:
        return "has a definition that the admin cannot read without SHOW VIEW"
    if "`(" in definition or _mentioned(functions, definition):
        return "may call a stored function, which runs with its definer's rights"
    read = _tables_in(definition, view[0])
    if read is None:
        return "has a definition that the operator cannot parse"
    for each in read:
        if (name := _folded(each, folds_case)) not in schema.tables:
            return f"reads {QualifiedName(*name)}, which is hidden from the admin or belongs to the system"
        schema.link_view(view, name, _mentioned(schema.tables[name].columns, definition), "may read")
    return ""


@lru_cache(maxsize=4096)
def _tables_in(definition: str, database: str) -> list[TableName] | None:
    tables = DIALECT.analyze(definition).tables.qualified(lambda _: database)
    return None if tables.partial else sorted(tables.reads | tables.writes)
