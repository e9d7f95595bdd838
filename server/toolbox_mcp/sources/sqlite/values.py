"""SQLite's rows as JSON. This runs in the worker process."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from math import inf
from operator import length_hint
from typing import Any

import apsw
import msgspec

from toolbox_mcp.sources.sql.lexer import quoted
from toolbox_mcp.sources.sql.row_format import embedded_json, row_encoder

Description = Sequence[tuple[str, str, str, str, str]]
"""Of each column: its name and declared type, and the schema, table and column that it comes from."""

_INFINITIES = {inf: "Infinity", -inf: "-Infinity"}
# In a row that was encoded as it came, a document is a string and an infinity is null.
_DOCUMENT = re.compile(rb':"[\[{]')
_DOCUMENT_OR_NULL = re.compile(rb':(?:"[\[{]|null)')


class Keys:
    """Knows the columns that identify a row. `[1]` must stay text there, for the caller to send it back."""

    def __init__(self, handle: apsw.Connection) -> None:
        self._handle = handle
        self._known: dict[tuple[str, str], tuple[object, set[str]]] = {}

    def places(self, description: Description) -> list[int]:
        tables = {(schema, table) for _, _, schema, table, _ in description if table}
        keys = {each: self._of_table(*each) for each in tables}
        origins = enumerate(each[2:] for each in description)
        return [at for at, (schema, table, column) in origins if table and column in keys[schema, table]]

    def _of_table(self, schema: str, table: str) -> set[str]:
        version = self._pragma(schema, "schema_version")
        known = self._known.get((schema, table))
        if not (known and known[0] == version):
            known = self._known[schema, table] = version, self._read(schema, table)
        return known[1]

    def _read(self, schema: str, table: str) -> set[str]:
        columns = self._pragma(schema, "table_xinfo", table)
        keys = {name for _, name, _, _, _, in_primary_key, _ in columns if in_primary_key}
        keys.update(name for _, _, _, name, *_ in self._pragma(schema, "foreign_key_list", table))
        documents = {name for _, name, declared, *_ in columns if "json" in declared.lower()}
        for _, index, is_unique, *_ in self._pragma(schema, "index_list", table):
            if is_unique and len(parts := self._pragma(schema, "index_info", index)) == 1:
                keys |= {parts[0][2]} - documents
        return keys

    def _pragma(self, schema: str, name: str, subject: str | None = None) -> list[Any]:
        argument = "" if subject is None else f"({quoted(subject, '`')})"
        return self._handle.execute(f"PRAGMA {quoted(schema, '`')}.{name}{argument}").fetchall()


def encoded_rows(
    columns: Sequence[str],
    description: Description,
    rows: Iterable[Sequence[Any]],
    keys: Keys,
    max_bytes: int,
) -> Iterator[bytes | None]:
    """None stands for a row that is too large."""
    encode = row_encoder(columns)
    places: list[int] | None = None
    for row in rows:
        if sum(map(length_hint, row)) > max_bytes:
            yield None
            continue
        item = encode(row)
        if _DOCUMENT_OR_NULL.search(item) and (_DOCUMENT.search(item) or inf in row or -inf in row):
            del item  # It may be large.
            places = keys.places(description) if places is None else places
            values = list(map(_json_value, row))
            for place in places:
                if type(row[place]) is str:
                    values[place] = row[place]
            item = encode(values)
        yield item


def _json_value(value: Any) -> Any:
    if type(value) is not str:
        return _INFINITIES.get(value, value) if type(value) is float else value
    # SQLite has no JSON type, so text that holds an object or array stands for one.
    if value.startswith(("{", "[")):
        with suppress(msgspec.DecodeError, RecursionError):
            return embedded_json(value.encode())
    return value
