"""The tables that a login may read, in the same terms for every engine.

Each engine's `tables.sql` gives a row for each table, in the shape of `_TableRow`.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Literal

import msgspec
from msgspec import Struct, structs

from toolbox_mcp.plugin import Rows, ToolError
from toolbox_mcp.search.turns import map_in_turns

_SPELT_ENUM = re.compile(r"enum\('.*'\)", re.IGNORECASE | re.DOTALL)
_LABEL = re.compile(r"'((?:[^']|'')*)'")


class TableColumn(Struct, frozen=True, array_like=True, gc=False):
    name: str
    type: str
    """As the engine spells it. `enum` for an enum that has no name of its own."""
    nullable: bool
    comment: str | None = None
    labels: tuple[str, ...] | None = None
    """Those of an enum, in order."""
    base: str | None = None
    """The type under a domain."""


class ForeignKey(Struct, frozen=True, gc=False):
    columns: tuple[str, ...]
    schema: str
    table: str
    references: tuple[str, ...]


class Table(Struct, frozen=True, gc=False):
    """A key is left out unless the login may read all its columns, and all that it refers to."""

    schema: str
    """Empty in SQLite, and for the database that a MySQL source names."""
    name: str
    kind: Literal["table", "view"]
    comment: str | None
    rows: int | None
    """An estimate, if the engine has one."""
    columns: tuple[TableColumn, ...]
    primary_key: tuple[str, ...] = ()
    unique: tuple[tuple[str, ...], ...] = ()
    indexed: tuple[str, ...] = ()
    """The columns that come first in an index, so that a lookup by one of them alone is quick."""
    foreign_keys: tuple[ForeignKey, ...] = ()
    also_in: tuple[str, ...] = ()
    """In the results of a search, the other schemas that have the same table."""


class _KeyRow(Struct, frozen=True, array_like=True, gc=False):
    kind: Literal["primary", "unique", "index", "foreign"]
    columns: tuple[str | None, ...]
    """None for an expression."""
    schema: str | None = None
    table: str | None = None
    references: tuple[str | None, ...] | None = None


class _TableRow(Struct, gc=False):
    schema_name: str
    table_name: str
    kind: Literal["table", "view"]
    comment: str | None
    row_count: int | None
    columns: tuple[TableColumn, ...] | str
    """A string is the same as JSON text, for an engine that has no such type."""
    keys: tuple[_KeyRow, ...] | str | None


async def parse_tables(rows: Rows) -> list[Table]:
    """In order of name."""
    if rows.truncated:
        raise ToolError(f"the schema cannot be read whole, because of {rows.truncated}")
    try:
        tables = await map_in_turns(_table, rows.items)
    except msgspec.DecodeError as error:
        raise ToolError(f"the database's account of its schema cannot be read: {error}") from None
    by_name = {(table.schema, table.name): table for table in tables}
    return await map_in_turns(lambda name: _with_readable_references(by_name[name], by_name), sorted(by_name))


def _table(item: bytes) -> Table:
    row = msgspec.json.decode(item, type=_TableRow, strict=False)
    columns, keys = row.columns, row.keys or ()
    if isinstance(columns, str):
        columns = msgspec.json.decode(columns, type=tuple[TableColumn, ...], strict=False)
    if isinstance(keys, str):
        keys = msgspec.json.decode(keys, type=tuple[_KeyRow, ...])
    names = {column.name for column in columns}

    def whole(kind: str) -> Iterator[tuple[_KeyRow, tuple[str, ...]]]:
        for key in dict.fromkeys(keys):
            if key.kind == kind and names.issuperset(key.columns):
                yield key, tuple(map(str, key.columns))

    primary = next((members for _, members in whole("primary")), ())
    leading = {key.columns[0] for key in keys if key.kind != "foreign" and key.columns}
    return Table(
        row.schema_name,
        row.table_name,
        row.kind,
        row.comment or None,
        row.row_count,
        tuple(map(_with_labels, columns)),
        primary,
        tuple(members for _, members in whole("unique") if members != primary),
        tuple(column.name for column in columns if column.name in leading),
        tuple(
            ForeignKey(members, key.schema or "", key.table, tuple(filter(None, key.references)))
            for key, members in whole("foreign")
            if key.table and key.references
        ),
    )


def _with_labels(column: TableColumn) -> TableColumn:
    if not _SPELT_ENUM.fullmatch(column.type):
        return column
    labels = tuple(label.replace("''", "'") for label in _LABEL.findall(column.type))
    return structs.replace(column, type="enum", labels=labels)


def _with_readable_references(table: Table, tables: Mapping[tuple[str, str], Table]) -> Table:
    def resolved(key: ForeignKey) -> ForeignKey | None:
        target = tables.get((key.schema, key.table))
        names = [column.name for column in target.columns] if target else []
        # A reference may spell a column in another case, where the engine ignores case.
        spelt = {name.lower(): name for name in names} | {name: name for name in names}
        found = tuple(filter(None, (spelt.get(name) or spelt.get(name.lower()) for name in key.references)))
        return structs.replace(key, references=found) if len(found) == len(key.columns) else None

    return structs.replace(table, foreign_keys=tuple(filter(None, map(resolved, table.foreign_keys))))
